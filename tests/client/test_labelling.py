import json
import re
from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, enter, printed_json, recorded, resource, save, words
from tests.stub_model import StubModel

CALIBRATED = {"labels": {"path": "labels.jsonl"}}


def saying(verdict):
    return json.dumps({"reason": "SECRET REASON", "verdict": verdict})


@pytest.fixture
def stub(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel(saying("yes")) as stub:
        yield stub


def write(stub, question=None, **more):
    questions = [{"name": "good", "ask": "Is it good?"} | (question or {})]
    judge = {"model": "openai/stub", "baseUrl": stub.url, "version": "1", "questions": questions} | more
    save(recorded(metrics=[{"name": "good", "judge": {"name": "critic"}}]), resource("Judge", "critic", judge))


def labels():
    return [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]


def test_answers_are_kept_and_a_session_resumes(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    first = bakeoff("label", "e.yaml", typed="y\nwhat\ns\nN\nq\n")
    assert "SECRET" not in first.output
    assert [row["label"] for row in labels()] == ["yes", "no"]
    Path("labels.jsonl").write_text(Path("labels.jsonl").read_text().rstrip())  # As some editors save it.
    assert "3 of 40" in bakeoff("label", "e.yaml", typed="y\n").stdout
    bakeoff("label", "e.yaml", typed="y\n" * 50)
    assert len(labels()) == len({row["case"] for row in labels()}) == 40


def test_levels_go_by_number_or_name(stub):
    stub.reply = saying("fair")
    write(stub, {"levels": ["poor", "fair", "great"]})
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--count", "2", typed="3\nPoor\n2\n")
    assert [row["label"] for row in labels()] == ["great", "poor"]


def test_pairwise_sides_are_shuffled_and_labels_follow_them(stub):
    stub.reply = saying("tie")
    write(stub, {"pairwise": True})
    bakeoff("run", "e.yaml")
    shown = re.findall(r"^  A +(\w+)", bakeoff("label", "e.yaml", typed="a\n" * 40).stdout, re.MULTILINE)
    assert {row["label"] for row in labels()} == {"output", "other"}
    assert [row[row["label"]] for row in labels()] == shown
    assert {row["trial"] for row in labels()} == {"new"}


def test_labels_calibrate_once_and_correct_the_next_run(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--variant", "old", "--count", "20", typed="y\nn\n" * 10)
    write(stub, calibration=CALIBRATED)
    [report] = printed_json("calibrate", "e.yaml")
    assert report["questions"][0]["confusion"] == {"no": {"yes": 10}, "yes": {"yes": 10}}
    calls = stub.calls
    assert "accuracy 0.500" in words(bakeoff("calibrate", "e.yaml").stdout)
    assert "corrected by people's labels" in bakeoff("run", "e.yaml").stdout
    assert stub.calls == calls
    bakeoff("label", "e.yaml", "--variant", "old", "--count", "21", typed="y\n")
    assert printed_json("calibrate", "e.yaml")[0]["questions"][0]["labels"] == 21


@pytest.mark.parametrize(("version", "after_edit"), [("1", 1), (None, 7)])
def test_an_edit_to_the_labels_pays_only_for_new_verdicts(stub, version, after_edit):
    def calibrated(labels, *options):
        rows, before = [{"input": "q", "output": f"o{n}", "label": label} for n, label in enumerate(labels)], stub.calls
        write(stub, version=version, calibration={"labels": {"cases": rows}})
        [report] = printed_json("calibrate", "e.yaml", *options)
        return stub.calls - before, report["questions"][0]["confusion"]["no"]["yes"]

    assert calibrated("ynynyn") == (6, 3)
    assert calibrated("nnynynn") == (after_edit, 5)
    assert calibrated("nnynynn", "--fresh") == (7, 5)


def test_a_judge_below_min_kappa_refuses_the_run(stub):
    rows = [{"input": "q", "output": f"o{n}", "label": "yes" if n % 2 else "no"} for n in range(6)]
    write(stub, calibration={"labels": {"cases": rows}, "minKappa": 0.6})
    card = printed_json("run", "e.yaml", status=3)
    assert (card["phase"], card["reason"], stub.calls) == ("Stalled", "JudgeNotReady", 6)
    assert "below minKappa 0.6" in card["message"]
    bakeoff("calibrate", "e.yaml", status=1)


def test_a_damaged_labels_file_is_left_alone(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    Path("labels.jsonl").write_text('{"label": ')
    assert "line 1" in bakeoff("label", "e.yaml", typed="y\n", status=2).stderr
    assert Path("labels.jsonl").read_text() == '{"label": '
