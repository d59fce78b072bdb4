import asyncio
from contextlib import ExitStack
from pathlib import Path

import pytest

from bakeoff.readers import open_reader
from bakeoff_core.queries.protocol import ListExperiments, NoRuns, Show
from bakeoff_core.store import Store
from tests.client.commandline import bakeoff, enter, printed_json, recorded, resource, save, words


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def test_each_run_has_its_figure_and_what_changed():
    save(recorded())
    bakeoff("run", "e.yaml", "--tag", "v1")
    bakeoff("run", "e.yaml", "--set", "variants.old.recorded.column=new")
    bakeoff("run", "e.yaml", "--set", "dataset.limit=30")
    printed = words(bakeoff("history", "qu", "--variant", "old").stdout)
    assert "1 (v1) 0.500 (0.34 to 0.66) 40" in printed
    assert "changed: column old -> new" in printed
    assert "changed: column new -> old, data" in printed
    runs = printed_json("history", "quiz", "--metric", "accuracy", "--limit", "2", "--offset", "1")["runs"]
    assert [{each["name"]: each["mean"] for each in run["trials"]} for run in runs] == [
        {"old": 0.95, "new": 0.95},
        {"old": 0.5, "new": 0.95},
    ]
    assert "'accuracy'?" in bakeoff("history", "--metric", "acuracy", status=2).stderr
    assert "'old'?" in bakeoff("history", "--variant", "olde", status=2).stderr


def test_an_edit_to_a_file_that_the_code_imports_is_a_change():
    variants = [{"name": "app", "python": {"function": "app:answer"}}]
    save(resource("Experiment", "quiz", recorded()["spec"] | {"variants": variants}))
    Path("app.py").write_text("import words\n\ndef answer(case):\n    return words.SAID\n")
    for said in ("wrong answer", "right"):
        Path("words.py").write_text(f"SAID = {said!r}\n")
        bakeoff("run", "e.yaml")
    [[later], [earlier]] = (run["trials"] for run in printed_json("history")["runs"])
    assert (earlier["mean"], later["mean"]) == (0, 1)
    assert ("code", "content of words.py") in [(each["part"], each["path"]) for each in later["changes"]]


def test_a_lasting_reader_finds_a_store_that_is_made_or_replaced_later():
    with open_reader(lasting=True) as reader:
        with pytest.raises(NoRuns):
            reader.ask(Show())
        for name in ("first", "second"):
            save(recorded(name))
            bakeoff("run", "e.yaml")
            assert [each.name for each in reader.ask(ListExperiments())] == [name]
            Path(".bakeoff").rename(name)


def test_a_run_starts_though_a_reader_has_just_tried_its_claim(monkeypatch):
    save(recorded())
    sleep = asyncio.sleep
    with Store(".bakeoff") as store, ExitStack() as trying:
        trying.enter_context(store.claim("", "quiz"))
        monkeypatch.setattr(asyncio, "sleep", lambda seconds: trying.close() or sleep(seconds))
        bakeoff("run", "e.yaml")
