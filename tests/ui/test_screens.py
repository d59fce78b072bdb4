"""Each screen of runs in unusual states, without a browser."""

import html
import re

import pytest
from multidict import MultiDict
from yarl import URL

from bakeoff.ui import routes, screens
from bakeoff.ui.base import Visit, WebApp
from bakeoff_core.queries.protocol import Between, Browse, Obstacle, Show
from bakeoff_core.records.evidence import ModelCall, Output, Usage
from bakeoff_views.page import addresses, timeline
from tests.client.test_page import Remote
from tests.simulation import ERROR, MISSING, Runner, Simulation, by_name, spec_of


def drawn(reader, screen, name="test", **query):
    status, page = routes.answer(WebApp(reader, "/", "here"), screen, Visit(name, MultiDict(query), {}))
    assert status == 200, page[page.index("<main") :][:1000]
    return html.unescape(page[page.index("<main") :])


def partly(simulation):
    runner = Runner(simulation.open(spec_of("old", "new"), 5), lambda *_: 1)
    runner.report()
    runner.evaluate(3)
    runner.report()


@pytest.mark.parametrize(
    "make",
    [
        lambda simulation: simulation.open(spec_of("old", "new"), 5),
        partly,
        lambda simulation: simulation.run(spec_of("only"), 1, lambda *_: 1),
        lambda simulation: simulation.run(spec_of("old", "new", repeats=2), 3, lambda *_: ERROR),
        lambda simulation: simulation.run(spec_of("old", "new"), 3, lambda *_: MISSING),
        lambda simulation: simulation.run(spec_of("old", "new", rankBy="cost"), 3, lambda *_: 0),
    ],
    ids=["not started", "under way", "one result", "all errors", "all missing", "ranked by cost"],
)
def test_every_screen_is_drawn(store, make):
    make(Simulation(store))
    for method, path, screen in routes.table()[:-2]:
        if method == "GET":
            assert "<h1" in drawn(Remote(store), screen, id="0"), path


def test_a_run_says_why_it_waits(store):
    class Blocked(Remote):
        def ask(self, query):
            found = super().ask(query)
            if isinstance(query, Show):
                found.obstacle = Obstacle("MissingSecret", "There is no Secret `keys`.", stalled=False)
            return found

    Simulation(store).open(spec_of("old", "new"), 5)
    page = drawn(Blocked(store), screens.verdict)
    assert re.search(r"It is waiting \(MissingSecret\)\.</b>\s+There is no Secret <code>keys", page)
    assert page.startswith("<main data-live")


def test_a_trial_that_lost_the_race_is_shown_to_have_dropped_out(store):
    spec = spec_of("old", "poor", "new", race={"enabled": True})
    Simulation(store).run(spec, 200, by_name(old=[1] * 200, poor=[0] * 200, new=[1] * 200))
    assert re.search(
        r'class="dropped">\s+<th scope="row"><b>poor.*?Pruned at \d+', drawn(Remote(store), screens.verdict), re.S
    )


def test_an_output_is_not_green_for_having_what_a_rule_forbids(store):
    spec = spec_of("only", gate={"rules": [{"metric": "quality", "atMost": 0.1}]})
    Simulation(store).run(spec, 4, by_name(only=[1, 1, 1, 0]))
    assert re.findall(r'class="cell (\w+)', drawn(Remote(store), screens.cases, rule="1")) == ["bad"] * 3


def test_any_view_is_the_same_after_its_address():
    odd = "a:b%3A&c=d #é"
    view = Browse("r", odd, odd, [odd, "b"], odd, "broke", [Between(odd, 0, None)], {odd: odd, "e": ""}, odd, odd, "2")
    view.counted, view.words, view.order, view.offset = True, odd, "best", 25
    assert addresses.view_of("r", URL(f"/?{addresses.query_of(view)}").query.items()) == view


def test_calls_of_agents_that_may_overlap_are_not_credited_to_a_step():
    steps = [{"role": "assistant", "agent": name, "content": "yes"} for name in ("slow", "quick")]
    calls = [ModelCall("quick", Usage(1), 0.1), ModelCall("slow", Usage(1), 2.0)]
    found = timeline.of(Output("yes", trajectory=steps, calls=calls))
    assert ([step.call for step in found.steps], found.calls) == ([None, None], calls)
