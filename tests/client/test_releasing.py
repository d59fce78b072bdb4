"""What a release is given: the variant that passed, and advice about a file that a pod lacks."""

from pathlib import Path

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import read_bytes
from tests.client.commandline import bakeoff, enter, printed_json, recorded, save


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


@pytest.mark.parametrize("wrong", [0, 1])
def test_best_yaml_holds_the_candidate_that_passed_though_the_baseline_is_no_worse(wrong):
    rules = [{"metric": "accuracy", "maxRegression": 0.2}]
    experiment = recorded(baseline="old", gate={"candidate": "new", "rules": rules})
    for number, case in enumerate(experiment["spec"]["dataset"]["cases"]):
        case |= {"old": "right", "new": "wrong" if number < wrong else "right"}
    save(experiment)
    card = printed_json("run", "e.yaml")
    assert (card["verdict"], card["best"], card["bestVariant"]["name"]) == ("Passed", "old", "new")
    assert "column: new" in Path(".bakeoff/results/quiz/best.yaml").read_text()
    assert "column: new" in bakeoff("show", "-o", "yaml").stdout


def test_a_pod_with_no_files_is_told_how_to_get_them(monkeypatch):
    monkeypatch.setenv("BAKEOFF_API", "http://operator:8080")
    with pytest.raises(InvalidInput, match=r"no such file\. A runner has only the files that `files`.*`bakeoff apply`"):
        read_bytes(Path("/cases.csv"), 1)
