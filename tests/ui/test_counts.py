"""A page shows numbers as they were written, and says what each count is of."""

import pytest

from bakeoff.readers import open_reader
from bakeoff.ui import screens
from bakeoff_views.page import texts
from tests.client.commandline import bakeoff, chatting, enter, save, words
from tests.client.test_page import Remote
from tests.simulation import Simulation, spec_of
from tests.stub_model import StubModel
from tests.ui.test_screens import drawn


@pytest.mark.parametrize("written", ["2*3*4", "2**3 + 4**2", "(a+b)*c*(d)"])
def test_markdown_keeps_the_stars_of_a_sum(written):
    assert f"<strong>So</strong> <em>it</em> is {written}" in texts.formatted(f"**So** *it* is {written}").html


def test_markdown_keeps_the_numbers_of_a_list():
    assert '<li value="7">b' in texts.formatted("1. a\n7. b").html


def test_cases_says_that_it_counts_repeats_and_where_its_pages_end(store):
    Simulation(store).run(spec_of("old", "new", repeats=2), 3, lambda *_: 1)
    assert "each repeat is counted, but Worse and Better count cases" in drawn(Remote(store), screens.cases)
    assert "past the last of 6" in drawn(Remote(store), screens.cases, offset="500")


def test_a_confusion_table_says_that_it_counts_repeats(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel("w0") as stub:
        save(chatting(stub, 2, repeats=2, metrics=[{"name": "f1", "classification": {}}]))
        assert "taken for, counting each repeat" in bakeoff("run", "e.yaml").stdout


def test_a_searchs_winner_is_listed_and_compared_on_the_holdout(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    search = {"algorithm": "grid", "space": {"chat.system": {"values": ["Echo"]}}, "holdout": 0.5}
    with StubModel(lambda request: request.prompt if len(request.messages) > 1 else "no") as stub:
        save(chatting(stub, 20, search=search))
        bakeoff("run", "e.yaml")
    said = words(bakeoff("diff", "echo", "echo[system=Echo]").stdout)
    assert "Of 10 cases, 10 got fixed and 0 broke. These are the holdout's cases." in said
    assert "left the dataset" not in said
    with open_reader(lasting=True) as reader:
        assert ", on 10 cases" in drawn(reader, screens.experiments)
        assert "Worse and Better count only" in drawn(reader, screens.cases, "chat")
