import csv
import json
import re
from pathlib import Path

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from bakeoff.labelling.session import Session
from bakeoff.labelling.topics import read_disputes, topics_of
from bakeoff.readers import open_reader
from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import Store, expiry, schema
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


def sheet(path):
    if path.endswith(".xlsx"):
        return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def filled(path, *answers):
    header, *rows = sheet(path)
    return [header, *([row[0], answer, *row[2:]] for row, answer in zip(rows, answers, strict=True))]


def save_as_csv(rows, encoding="utf-8", **dialect):
    with Path("back.csv").open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


@pytest.mark.parametrize("path", ["review.xlsx", "review.csv"])
def test_a_sheet_gives_the_labels_that_the_terminal_would(stub, path):
    stub.reply = saying("tie")
    write(stub, {"pairwise": True})
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--count", "9", "--to", "typed.jsonl", typed="a\nb\nt\n" * 3)
    bakeoff("label", "e.yaml", "--count", "9", "--to", path)
    assert not Path("labels.jsonl").exists()
    assert not re.search("SECRET|new|old", str(sheet(path)))
    assert "exists" in bakeoff("label", "e.yaml", "--to", path, status=2).stderr
    header, *rows = filled(path, *["A", " b", "Tie"] * 3)
    with xlsxwriter.Workbook("back.xlsx") as book:  # Sorted, filtered, and with notes of the reviewer's own.
        book.add_worksheet().write("A1", "My notes")
        page = book.add_worksheet()
        for line, row in enumerate([["Reviewed on Monday"], header, *sorted(rows)]):
            page.write_row(line, 1, row)
        page.set_row(4, options={"hidden": True})
    assert "Added 9 labels" in bakeoff("label", "e.yaml", "--from", "back.xlsx").stderr
    assert "Added 0 labels" in bakeoff("label", "e.yaml", "--from", "back.xlsx").stderr
    assert Path("labels.jsonl").read_text() == Path("typed.jsonl").read_text()


def test_text_stays_whole_and_stays_text_in_a_sheet(stub):
    said = ["=1+1", "007", "#N/A", "http://a.example", "Grüße\n你好", "😀" * 20_000, "<r>a & b</r>"]
    write(stub)
    experiment, judge = kubeyaml.load_all(Path("e.yaml").read_text(), "e.yaml")
    cases = [{"id": f"c{n}", "gold": "x", "old": "x", "new": text, "Your label": "y"} for n, text in enumerate(said)]
    experiment["spec"]["dataset"]["cases"] = cases
    save(experiment, judge)
    bakeoff("run", "e.yaml")
    for path in ("review.xlsx", "review.csv"):
        bakeoff("label", "e.yaml", "--variant", "new", "--to", path)
        header, *rows = sheet(path)
        outputs = {"".join(row[header.index("output") :]).strip() for row in rows}
        assert outputs == ({*said} if path.endswith("xlsx") else {"'=1+1", *said[1:]})
    save_as_csv(filled("review.csv", *"ynynyny"), "cp1252", delimiter=";")
    bakeoff("label", "e.yaml", "--from", "back.csv")
    assert {row["output"] for row in labels()} == {*said}


def test_a_sheet_with_a_bad_row_saves_nothing_and_names_each(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--count", "5", "--to", "review.csv")
    assert "no answer" in bakeoff("label", "e.yaml", "--from", "review.csv", status=2).stderr
    rows = filled("review.csv", "yes", "maybe", "no", "no", "")
    rows[3][0], rows[4][0] = "", rows[4][0][:-12] + "0" * 12
    save_as_csv([*rows, [rows[1][0], "no"]])
    assert re.findall(r"row (\d):", bakeoff("label", "e.yaml", "--from", "back.csv", status=2).stderr) == [*"3457"]
    assert not Path("labels.jsonl").exists()
    assert "no columns" in bakeoff("label", "e.yaml", "--from", "e.yaml", status=2).stderr


def test_a_sheet_that_comes_back_late_labels_the_outputs_that_it_showed(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    bakeoff("label", "e.yaml", "--variant", "new", "--count", "3", "--to", "review.csv")
    Path("e.yaml").write_text(Path("e.yaml").read_text().replace("new: right", "new: changed"))
    bakeoff("run", "e.yaml")
    save_as_csv(filled("review.csv", "yes", "", "no"))
    assert "Left blank: 1" in bakeoff("label", "e.yaml", "--from", "back.csv").stderr
    assert [(row["output"], row["label"]) for row in labels()] == [("right", "yes"), ("right", "no")]
    bakeoff("prune", "--keep", "1")
    assert "no such output" in words(bakeoff("label", "e.yaml", "--from", "back.csv", status=2).stderr)


def test_a_stored_run_is_labelled_beside_its_manifest_and_shows_where_people_disagree(stub):
    write(stub)
    Path("evals").mkdir()
    Path("e.yaml").rename("evals/e.yaml")
    bakeoff("run", "evals/e.yaml")
    with open_reader(lasting=True) as reader:
        [topic] = topics_of(reader, "quiz")
        session = Session(reader, topic, "quiz", None, None)
        first = session.next()
        second = session.next([first.case])
        session.answer(first.case, "no")
        session.answer(second.case, "no")
        session.answer(first.case, "yes")
        assert "3 of 40" in bakeoff("label", "evals/e.yaml", typed="y\n").stdout
        assert (session.labelled, session.path) == (3, Path("evals/labels.jsonl"))
        found = read_disputes(reader, topic, "quiz")
        assert (found.compared, [each.row.case.id for each in found.disputes]) == (3, [second.case])
        Path("copy.yaml").write_text(Path("evals/e.yaml").read_text())
        with pytest.raises(InvalidInput, match="Name the manifests"):
            topics_of(reader, "quiz")
        assert topics_of(reader, "quiz", [Path("evals")])[0].file == session.path


def test_a_session_shows_no_text_that_has_expired_since_it_began(stub):
    write(stub)
    bakeoff("run", "e.yaml")
    with open_reader(lasting=True) as reader, Store(".bakeoff") as store:
        session = Session(reader, topics_of(reader, "quiz")[0], "quiz", None, None)
        assert session.next()
        with store.write() as db:
            kept = {"namespace": "", "source": "s", "sample": 1, "keep": 1, "since": 0, "until": 0, "hidden": ()}
            db.execute(schema.subscriptions.insert().values(run_id=1, wanted=0, cursor=0, erased=0, settled=0, **kept))
            expiry.note_arrivals(db, 1, 0, [0] * 40)
            expiry.expire(db, 50)
        assert session.next() is None
