"""What the page holds, without a browser."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from bakeoff import winners
from bakeoff_core.queries import protocol
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import AnyQuery
from bakeoff_core.records.evidence import Output
from bakeoff_core.spec.scorecard import Estimate
from bakeoff_views import page
from bakeoff_views.page import document, texts
from bakeoff_views.page.charts import Charts
from bakeoff_views.page.intervals import Bar, Scale
from bakeoff_views.report.model import Report
from tests.client.commandline import bakeoff, chatting, enter, printed_json, recorded, save, words
from tests.simulation import ERROR, MISSING, Simulation, by_name, spec_of
from tests.stub_model import StubModel


class Remote:
    """Both ways through JSON, as with a cluster."""

    def __init__(self, store):
        self.store = store

    def ask(self, query):
        found = answer(self.store, "team", msgspec.json.decode(msgspec.json.encode(query), type=AnyQuery))
        return msgspec.json.decode(msgspec.json.encode(found), type=query.answer)


def rendered(store, **wanted):
    reader, wanted = Remote(store), protocol.Filter(**wanted)
    html = page.render(reader, reader.ask(protocol.Show("", wanted)), wanted, winners.as_yaml)
    return html, json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def test_it_is_printed_or_saved_and_replaces_only_a_page(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    save(recorded())
    bakeoff("run", "e.yaml")
    printed = bakeoff("show", "--output", "html").stdout
    assert "new wins clearly: score 0.950" in printed
    for _ in range(2):
        bakeoff("show", "--to", "report.html")
    assert Path("report.html").read_text(encoding="utf-8") == printed
    Path("mine.html").write_text("my own")
    assert "is not a page that bakeoff made" in bakeoff("show", "--to", "mine.html", status=2).stderr
    assert Path("mine.html").read_text() == "my own"
    assert "redirect" in bakeoff("show", "--output", "json", "--to", "r.json", status=2).stderr


def test_a_page_that_is_cut_keeps_the_telling_cases_and_says_so(store, monkeypatch):
    old, new = [1] * 50, [1] * 50
    old[7], new[20], old[30], new[30], new[40] = 0, ERROR, 0, 0, MISSING
    Simulation(store).run(spec_of("old", "new"), 50, by_name(old=old, new=new))
    html, data = rendered(store)
    assert (len(data["lines"]), 'id="cuts"' in html) == (50, False)

    monkeypatch.setattr(protocol, "MOST_LINEUP_RESULTS", 8)
    html, data = rendered(store)
    assert {line["id"] for line in data["lines"]} == {"7", "20", "30", "40"}
    assert "This page holds 4 of 50 cases" in html

    monkeypatch.setattr(document, "MOST_BYTES", 1)
    assert "This page holds 1 of 50 cases" in rendered(store)[0]


def test_no_text_is_cut_and_it_says_which_trials_are_left_out(store):
    names = [f"v{number}" for number in range(12)]
    steps = [{"role": "assistant", "content": "x" * 9000}, {"content": [1, {"text": "odd"}], "tool_calls": ["any"]}]
    Simulation(store).run(
        spec_of(*names), 2, lambda variant, *_: Output(int(variant["name"][1:]) / 20, trajectory=steps)
    )
    html, data = rendered(store)
    assert re.findall(r'data-trial="(\w+)', data["lines"][0]["html"])[:3] == ["v0", "v11", "v10"]
    assert "the outputs of 10 of 12 Trials" in html
    assert ("focus=v3&" in html, "focus=v2&" in html) == (True, False)  # No figure leads to outputs that it lacks.
    assert data["lines"][0]["html"].count("x" * 9000) == 10


def test_charts_plot_the_scorecards_figures(store):
    card = Simulation(store).run(spec_of("old", "new"), 4, by_name(old=[1, 0, 0, 0], new=[1, 1, 1, 0]))
    by_cost, by_time = Charts(Report(card)).cost_against_quality()
    assert [(p.group, p.x, p.y) for p in by_cost.points] == [("best", 0.01, 0.75), ("baseline", 0.01, 0.25)]
    assert by_time.points[0].x == 1
    assert by_cost.points[0].low == card.results[0].metrics["score"].low


@pytest.mark.parametrize(
    "text", ["[" * 5000, "[" * 900 + "]" * 900, '["\\ud800"]', "- " * 5000, "```<b>\n<b>", "\ud800", "1. a\n" * 9000]
)
def test_odd_text_is_drawn_and_compared(text):
    for drawn in texts.compared([texts.formatted(text), texts.formatted(text + " <b>")]):
        assert b"<b>" not in drawn.html.encode()


def test_show_has_the_winners_worked_examples(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    with StubModel(lambda request: request.prompt if len(request.messages) > 1 else "pardon?") as stub:
        save(chatting(stub, cases=40, search={"algorithm": "fewShot", "trials": 2}))
        bakeoff("run", "e.yaml")
    case = printed_json("show")["bestVariant"]["chat"]["examples"][0]
    word = printed_json("cases", "--case", case)["rows"][0]["case"]["inputs"]["word"]
    assert f"worked example 1 case {case} word {word} gold {word}" in words(bakeoff("show").stdout)
    assert f'<dt>gold</dt><dd class="as-written">{word}</dd>' in bakeoff("show", "--output", "html").stdout


def test_a_run_with_no_results_claims_nothing(store):
    Simulation(store).open(spec_of("old", "new"), 5)
    html, _ = rendered(store)
    assert re.search("The run has not (started|finished)", html)
    assert 'id="cases"' not in html
    assert 'class="tag best"' not in html


@pytest.mark.parametrize(
    ("metric", "low", "high", "labels"),
    [
        ("score", 0.31, 0.99, ["0.2", "0.4", "0.6", "0.8", "1.0"]),
        ("score", 0.902, 0.918, ["0.900", "0.905", "0.910", "0.915", "0.920"]),
        ("score", 1, 1, ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]),
        ("tokens", 250, 290, ["0.0", "100", "200", "300"]),
    ],
)
def test_a_scale_has_round_ends_around_the_intervals(metric, low, high, labels):
    scale = Scale.around(metric, [Estimate(mean=low, stderr=0, low=low, high=high)])
    assert [text for _, text in scale.ticks] == labels


def test_a_missing_bound_runs_to_the_edge():
    assert Scale(0.5, 1).bar(0.75, 0.6, None) == Bar(50, 20, 100)


SLOW = Output(1.0, latency=9.0)
QUICK_ENOUGH = {"rules": [{"metric": "latency", "statistic": "p95", "atMost": 2}]}
FLOOR = {"name": "floor", "anchor": "majority"}
LABELLED = {"path": "cases.csv", "expected": "label"}


@pytest.mark.parametrize(
    ("spec", "new", "said", "tag"),
    [
        (spec_of("old", "new"), 1, "new wins clearly", "best"),
        (spec_of("old", "new"), 0.01, "No clear winner", "first"),
        (spec_of("old", "new", gate=QUICK_ENOUGH), SLOW, "new comes first but breaks a rule", "first"),
        (spec_of("old", "new", FLOOR, dataset=LABELLED), 1, "No clear winner", "first"),
    ],
)
def test_the_tag_on_the_winner_agrees_with_the_headline(store, spec, new, said, tag):
    Simulation(store).run(spec, 80, by_name(old=[0] * 80, new=[new] * 80, floor=[1] * 80))
    html, _ = rendered(store)
    assert said in html
    assert re.findall(r'class="tag best">(\w+)', html) == [tag]
    assert set(re.findall(r'class="dot best"></i>(\w+)', html)) == {tag}  # The charts' legend.


def test_an_image_that_is_too_large_is_left_out_and_it_says_so(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    small, large = (f"data:image/png;base64,{'A' * size}" for size in (4, 400))
    experiment = recorded()
    experiment["spec"]["dataset"]["cases"][0]["photos"] = [small, large]
    save(experiment)
    bakeoff("run", "e.yaml")
    monkeypatch.setattr(document, "_LARGEST_IMAGE", 100)
    html = bakeoff("show", "--output", "html").stdout
    assert (small in html, large in html) == (True, False)
    assert "In 1 case, an image is left out." in html
