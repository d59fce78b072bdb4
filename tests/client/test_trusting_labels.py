"""A label stays with its output and its Judge, and a Judge that labels discredit passes no gate."""

import json
from pathlib import Path

import pytest

from bakeoff.labelling.session import Session
from bakeoff.labelling.topics import topics_of
from bakeoff.readers import open_reader
from tests.client.commandline import bakeoff, enter, recorded, resource, save, words
from tests.client.test_labelling import CALIBRATED, filled, labels, save_as_csv, saying, write
from tests.stub_model import StubModel


@pytest.fixture
def stub(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel(saying("yes")) as stub:
        yield stub


def gated(stub, rule, right, wrong, **calibration):
    """The Judge says yes to all. Its labels are of outputs that the run does not have."""
    rows = [{"input": "q", "output": f"o{n}", "label": "no" if n < wrong else "yes"} for n in range(right + wrong)]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    questions = [{"name": "good", "ask": "Is it good?"}]
    judge = {"model": "openai/stub", "baseUrl": stub.url, "questions": questions}
    experiment = recorded(metrics=[{"name": "good", "judge": {"name": "critic"}}], gate={"rules": [rule]})
    experiment["spec"]["dataset"]["slices"] = ["gold"]
    save(experiment, resource("Judge", "critic", judge | {"calibration": CALIBRATED | calibration}))


@pytest.mark.parametrize(
    "rule",
    [
        {"metric": "score", "maxRegression": 0.2},
        {"metric": "good", "atLeast": 0.5},
        {"metric": "good", "eachSlice": "gold", "atLeast": 0.5},
    ],
)
def test_a_judge_that_is_no_better_than_chance_passes_no_gate(stub, rule):
    gated(stub, rule, right=10, wrong=10)
    said = words(bakeoff("run", "e.yaml", status=1).stdout)
    assert "Gate: Inconclusive" in said
    assert "kappa 0.00 on 20 labels" in said
    assert "Ready to use" not in bakeoff("calibrate", "e.yaml").stdout


@pytest.mark.parametrize(("wrong", "calibration"), [(0, {}), (1, {}), (10, {"minKappa": 0})])
def test_a_stray_label_or_a_bar_of_ones_own_lets_the_gate_pass(stub, wrong, calibration):
    gated(stub, {"metric": "good", "atLeast": 0.5}, 20, wrong, **calibration)
    assert "Gate: Passed" in bakeoff("run", "e.yaml").stdout


def test_a_sort_that_parts_the_ids_from_their_texts_saves_nothing(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--count", "4", "--to", "review.csv")
    header, *rows = filled("review.csv", *"ynyn")
    save_as_csv([header, *([row[0], *other[1:]] for row, other in zip(rows, reversed(rows), strict=True))])
    assert "because of 4 rows" in words(bakeoff("label", "e.yaml", "--from", "back.csv", status=2).stderr)
    assert not Path("labels.jsonl").exists()


@pytest.mark.parametrize("other", [{}, {"calibration": CALIBRATED}])
def test_two_judges_in_a_folder_keep_their_labels_apart(stub, other):
    write(stub)
    judge = {"model": "openai/stub", "baseUrl": stub.url, "questions": [{"name": "good", "ask": "Is it short?"}]}
    save(resource("Judge", "other", judge | other), path="other.yaml")
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--count", "1", typed="y\n")
    Path("labels.jsonl").touch(exist_ok=False)
    with open_reader(lasting=True) as reader:
        [topic] = topics_of(reader, "quiz")
        assert Session(reader, topic, "quiz", None, None).labelled == 1
    assert (topic.file, labels()) == (Path("labels-critic.jsonl"), [])
