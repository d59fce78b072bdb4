import csv
import json
from pathlib import Path

import pytest
from pyarrow import parquet

from tests.client.commandline import bakeoff, enter, printed_json, recorded, resource, save

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\tx"]
PLAIN = ["-5", "007", 'naïve, "so"\nit goes', "a=b"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def run_on(texts):
    cases = [{"=question": text, "said": text} for text in texts]
    spec = {"dataset": {"cases": cases}, "variants": [{"name": "a", "recorded": {"column": "said"}}]}
    save(resource("Experiment", "texts", spec))
    bakeoff("run", "e.yaml")


def test_csv_holds_no_formula_and_jsonl_is_exact():
    run_on(FORMULAS + PLAIN)
    assert "An apostrophe" in bakeoff("export", "--dataset", "--to", "out.csv").stderr
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {row["'=question"] for row in csv.DictReader(file)}
    assert cells == {*PLAIN, *(f"'{text}" for text in FORMULAS)}
    assert {json.loads(line)["output"] for line in bakeoff("export").stdout.splitlines()} == {*FORMULAS, *PLAIN}


def test_every_result_is_exported_once_across_pages():
    save(recorded(repeats=15))
    bakeoff("run", "e.yaml")
    bakeoff("export", "quiz", "--to", "out.parquet")
    rows = parquet.read_table("out.parquet").to_pylist()
    assert len(rows) == len({(row["trial"], row["case"], row["repeat"]) for row in rows}) == 1200
    assert sum(row["metrics.accuracy"] for row in rows) == (20 + 38) * 15
    assert len(bakeoff("export", "--variant", "new").stdout.splitlines()) == 600


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl", "cases.parquet"])
def test_an_exported_dataset_runs_again(name):
    save(recorded())
    first = printed_json("run", "e.yaml")
    bakeoff("export", "--dataset", "--to", name)
    again = printed_json("run", "e.yaml", "--set", "dataset.cases=null", "--set", f"dataset.path={name}")
    assert again["results"][0]["metrics"]["score"] == first["results"][0]["metrics"]["score"]


def test_a_refused_export_writes_nothing():
    run_on(PLAIN)
    Path("mine.csv").write_text("precious")
    assert "--force" in bakeoff("export", "--to", "mine.csv", status=2).stderr
    bakeoff("export", "--to", "mine.csv", "--force", "--variant", "absent", status=2)
    assert Path("mine.csv").read_text() == "precious"
    assert "csv, jsonl, parquet" in bakeoff("export", "--to", "out.xlsx", status=2).stderr
    assert "folder that exists" in bakeoff("export", "--to", "absent/out.csv", status=2).stderr
