"""The queries behind the web app: their counts are the scorecard's, whether the run has ended or not."""

import itertools
import random
import time
from types import SimpleNamespace

import msgspec
import pytest

from bakeoff_core.coordinator import Coordinator, Setup
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import following, protocol
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import Between, Browse, Filter, Show
from bakeoff_core.queries.text_search import searched_text
from bakeoff_core.records.evidence import HumanLabel, Output, Usage
from bakeoff_core.spec import JudgeSpec, Scorecard
from bakeoff_core.store import Store, expiry, schema
from benchmarks import big_run
from tests.simulation import ERROR, MISSING, PAIRWISE, Runner, Simulation, by_name, spec_of


def ask(store, query, namespace="team"):
    """Through JSON both ways, as from a cluster."""
    sent = msgspec.json.decode(msgspec.json.encode(query), type=protocol.AnyQuery)
    return msgspec.json.decode(msgspec.json.encode(answer(store, namespace, sent)), type=query.answer)


def ids(store, **filters):
    return [int(line.case.id) for line in ask(store, Browse(limit=1000, **filters)).lines]


def noisy(seed):
    dice = random.Random(seed)
    return lambda *_: dice.choices([0, 0.5, 1, ERROR, MISSING], [30, 10, 55, 4, 1])[0]


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize("fields", [{}, {"repeats": 3}])
def test_fixed_and_broken_cases_are_as_many_as_the_scorecard_says(store, fields, saved):
    card = Simulation(store).run(spec_of("a", "b", "c", baseline="a", **fields), 120, noisy(1))
    if not saved:  # As in a store of an earlier release.
        with store.write() as db:
            db.execute(schema.arrays.delete())
    for name in "bc":
        gap = card.result(name).metrics["score"].vs_baseline
        page = ask(store, Browse(focus=name, only="broke", limit=1000))
        assert (page.counts["fixed"], page.total, len(page.lines)) == (gap.fixed, gap.broke, gap.broke)
        assert gap.broke > 10
        assert page.trials[:2] == ["a", name]
        assert page.counts["errors"] == card.result(name).errors + card.result(name).missing
        assert page.counts["failing"] == ask(store, protocol.Worst(trials=Filter(name), only="failing")).total


def test_pages_hold_every_case_once_with_errors_first_and_then_the_worst(store):
    scores = [1, 0.5, MISSING, 0, ERROR, *[0.75] * 40]
    Simulation(store).run(spec_of("a"), len(scores), by_name(a=scores))
    pages = [ask(store, Browse(offset=offset, limit=7)).lines for offset in range(0, 50, 7)]
    assert [int(line.case.id) for page in pages for line in page] == [4, 2, 3, 1, *range(5, 45), 0]
    assert ids(store, order="best")[:2] == [0, 5]
    assert ids(store, order="dataset") == list(range(45))
    assert ids(store, only="passing") == [0]
    assert ids(store, between=[Between("quality", 0.25, 0.5)]) == [1]


def test_a_measure_keeps_its_exact_value(store):
    Simulation(store).run(
        spec_of("a"), 5, lambda _, row, __: Output(1.0, latency=1 + row / 1e6, usage=Usage(1, 70_001))
    )
    assert ids(store, metric="latency", between=[Between("latency", low=1 + 3 / 1e6)]) == [4, 3]
    assert len(ids(store, between=[Between("tokens", 70_001, 70_001)])) == 5


def test_each_confusion_cell_and_slice_leads_to_its_cases(tmp_path):
    card = big_run.fill(tmp_path, 800)
    result = card.result("strict")
    with Store(tmp_path) as store:
        for truth, row in result.metrics["topic"].confusion.items():
            for said, count in row.items():
                page = ask(store, Browse(focus="strict", metric="topic", class_=truth, predicted=said), "")
                assert page.total == count
                assert {line.case.hidden["topic"] for line in page.lines} <= {truth}
        for each in result.slices:
            page = ask(store, Browse(slices={"language": each.value}, counted=True), "")
            assert page.total == each.cases == page.slices["language"][each.value]
            assert {line.case.inputs["language"] for line in page.lines} == {each.value}
        by_rule = ask(store, Browse(rule="1"), "")
        broke = card.result(by_rule.focus).metrics["quality"].vs_baseline.broke
        assert by_rule.total == ask(store, protocol.Worst(rule="1"), "").total == broke


SAID = ["Grüße aus KÖLN", 'say "hi"\nnice', "100% a_b c/d\\e", "line\nice", "مرحبا 你好", "Привет", "the value is low"]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("köln GRÜßE", [0]),
        ('"aus köln"', [0]),
        ('"köln aus"', []),
        ("nice", [1]),
        ('"hi"', [1]),
        ("%", [2]),
        ("_", [2]),
        ("c/d\\e", [2]),
        ("你好", [4]),
        ("привет", [5]),
        ("value", [6]),
        ("latency", []),
        ("role", []),
        ("label", []),
        ("secret low", [6]),
        ("\0", []),
    ],
)
def test_a_search_finds_what_was_written_and_not_how_it_is_stored(store, words, found):
    def said(variant, row, _):
        steps = [{"role": "assistant", "content": SAID[row]}] if variant["name"] == "b" else []
        return Output(1.0, latency=1.0, trajectory=steps)

    Simulation(store).run(spec_of("a", "b"), len(SAID), said)
    assert ids(store, words=words, order="dataset") == found
    terms, lines = protocol.search_terms(words), ask(store, Browse(order="dataset")).lines
    assert [line.slot for line in lines if all(term in searched_text(line) for term in terms)] == found


def test_a_case_comes_whole_with_every_repeat(store):
    steps = [{"role": "tool", "content": "x" * 50_000}] * 30
    Simulation(store).run(spec_of("a", "b", baseline="b", repeats=2), 3, lambda *_: Output(1.0, trajectory=steps))
    whole = ask(store, protocol.ReadCase("test", "2"))
    assert (whole.trials, [line.slot for line in whole.lines]) == (["b", "a"], [4, 5])
    assert (
        whole
        == ask(store, protocol.ReadCase("test", "2", slot=5))
        == ask(store, protocol.ReadCase("test", "2", slot=2))
    )
    assert whole.lines[1].results[1].output.trajectory == steps


def test_a_page_that_holds_some_slots_is_told_which_of_them_match(store):
    Simulation(store).run(spec_of("a"), 5, by_name(a=[0.5, 1, 0, 0.25, 1]))
    [found] = ask(store, protocol.MatchSlots("test", [Browse(only="failing")], [0, 1, 2]))
    assert (found.total, found.slots, found.trials) == (3, [2, 0], ["a"])


def test_a_run_in_another_process_is_seen_as_it_is_now(store):
    spec = spec_of("a", "b", budget={"calls": 500}, limits={"concurrency": 8})
    with store.claim("", "test"):
        runner = Runner(live := Simulation(store, "").open(spec, 60), noisy(2))
        for _ in range(5):
            runner.report()
            runner.tasks.reverse()  # Results come in any order.
            runner.evaluate(5)
            runner.report()
            shown = ask(store, Show(), "")
            assert shown.run.phase == ask(store, protocol.ListExperiments(), "")[0].latest.run.phase == "Running"
            seen, real = Scorecard.model_validate_json(shown.scorecard), live.refresh().scorecard
            assert (seen.phase, seen.progress, seen.results) == ("Running", real.progress, real.results)
            totals = [ask(store, Browse(focus=name), "").total for name in "ab"]
            assert sum(totals) == real.progress.done > 0
    assert (shown.budget["calls"], shown.budget["usd"]) == (500, None)


def test_progress_stays_fresh_where_the_sums_are_too_slow_to_repeat(store, monkeypatch):
    clocks = SimpleNamespace(time=time.time, monotonic=lambda: 0, thread_time=itertools.count().__next__)
    monkeypatch.setattr(following, "time", clocks)
    runner = Runner(live := Simulation(store).open(spec_of("a"), 60), lambda *_: 1)
    runner.report()
    live.refresh()
    seen = []
    for _ in range(4):
        runner.evaluate(3)
        runner.report()
        card = Scorecard.model_validate_json(ask(store, Show()).scorecard)
        seen.append((card.progress.done, card.results[0].cases))
    assert seen == [(3, 3), (6, 6), (9, 6), (12, 6)]


def test_numbers_that_were_saved_are_not_used_once_the_run_goes_on(store):
    simulation = Simulation(store)
    simulation.run(spec_of("a"), 40, by_name(a=[MISSING] + [1] * 39))
    assert ids(store, only="errors") == [0]
    simulation.clock.now += 5
    simulation.live.go_on({})
    Runner(simulation.live, lambda *_: 0).work()
    assert (ids(store, only="errors"), ids(store, only="failing")) == ([], [0])
    simulation.live.refresh()
    assert (ids(store, only="errors"), ids(store, only="failing")) == ([], [0])


def test_a_pruned_run_is_told_from_one_that_never_was(store):
    with pytest.raises(protocol.NoRuns):
        ask(store, Show())
    for size in (3, 4):
        Simulation(store).run(spec_of("a"), size, lambda *_: 1)
    ask(store, protocol.Prune(keep=1))
    for run, error in (("test@1", protocol.RunPruned), ("test@3", protocol.NoSuchRun), ("x", protocol.NoSuchRun)):
        with pytest.raises(error):
            ask(store, Browse(run))
    ask(store, protocol.Prune(everything=True))
    with pytest.raises(protocol.RunPruned):
        ask(store, Show("test"))
    with pytest.raises(protocol.NoRuns):
        ask(store, Show("test"), "other")


def test_the_history_has_each_figure_and_what_changed(store):
    simulation, edited = Simulation(store), {"name": "a", "version": "2", "python": {"function": "app:f"}}
    simulation.run(spec_of("a"), 10, lambda *_: 0.5)
    simulation.run(spec_of(edited, "b"), 10, lambda *_: 0.75)
    card = simulation.run(spec_of(edited, gate={"rules": [{"metric": "score", "atLeast": 0.1}]}), 12, lambda *_: 0.75)
    third, second, first = ask(store, protocol.ReadHistory("te")).runs
    assert [(each.mean, each.cost, each.latency) for each in first.trials] == [pytest.approx((0.5, 0.01, 1))]
    assert [(each.name, each.is_new, [one.path for one in each.changes]) for each in second.trials] == [
        ("a", False, ["version"]),
        ("b", True, []),
    ]
    assert {change.part for change in third.changes} == {"data"}
    assert (second.changes, third.trials[0].changes) == ([], [])
    assert third.trials[0].low == card.results[0].metrics["score"].low
    [brief] = ask(store, protocol.ListExperiments())
    assert (brief.runs, brief.means, brief.decided.verdict) == (3, [0.5, 0.75, 0.75], "Passed")


def test_a_label_disputes_only_the_output_that_was_read(store):
    judge = JudgeSpec(model="openai/judge", questions=[{"name": "quality", "ask": "Good?"}])
    spec = spec_of("a", metrics=[{"name": "quality", "judge": {"name": "judge"}}])
    Simulation(store).run(spec, 4, by_name(a=[1, 1, 0, 1]), judges={"judge": judge})
    said = [("0", 1.0, 0), ("0", 1.0, 1), ("1", 1.0, 0), ("2", 0.0, 0), ("3", "another output", 0)]
    labels = [HumanLabel("quality", "a", case, digest(output), value) for case, output, value in said]
    found = ask(store, protocol.ReadDisputes("test", "quality", labels))
    assert (found.compared, [(each.row.case.id, each.label) for each in found.disputes]) == (3, [("1", 0)])


def test_a_tie_with_the_baseline_is_no_failure(store):
    spec = spec_of("a", "b", baseline="a", metrics=[{"name": "quality", "judge": {"name": "judge"}}])
    Simulation(store).run(spec, 3, by_name(a=[0.5] * 3, b=[0.5, 0, 1]), judges=PAIRWISE)
    assert ids(store, only="failing") == [1]


def test_either_database_saves_the_numbers_and_searches(either_store):
    Simulation(either_store).run(spec_of("a"), len(SAID), lambda _, row, __: Output(1.0, thinking=SAID[row]))
    assert [ids(either_store, words=words) for words in ("köln AUS", "c/d\\e", "%", "thinking")] == [[0], [2], [2], []]


def test_the_text_of_a_search_is_not_found_once_it_has_expired(store):
    Simulation(store).run(spec_of("a"), 4, lambda *_: Output(1.0, thinking="private"))
    assert len(ids(store, words="private")) == 4
    with pytest.raises(InvalidInput, match="at most 20 words"):
        ids(store, words=" ".join(map(str, range(21))))
    with store.write() as db:
        kept = {"namespace": "team", "source": "s", "sample": 1, "keep": 1, "since": 0, "until": 0, "hidden": ()}
        db.execute(schema.subscriptions.insert().values(run_id=1, wanted=0, cursor=0, erased=0, settled=0, **kept))
        expiry.note_arrivals(db, 1, 0, [1, 2, 100, 100])
        expiry.expire(db, 50)
    assert (ids(store, words="private"), ask(store, Browse()).expired) == ([2, 3], 2)
    assert [ask(store, protocol.ReadCase("test", case)).expired for case in "12"] == [True, False]
    assert ask(store, protocol.ReadSample("test", "quality")).total == 2


def test_only_the_holdout_counts_for_a_trial_that_was_measured_there(store):
    search = {"variant": "a", "algorithm": "grid", "space": {"python.config.k": {"values": [1, 2]}}, "holdout": 0.3}
    dice = random.Random(3)

    def score(variant, *_):
        return float(dice.random() < 0.4 + 0.2 * variant["python"].get("config", {}).get("k", 0))

    card = Simulation(store).run(spec_of("a", search=search), 200, score)
    gap, page = card.results[0].metrics["score"].vs_baseline, ask(store, Browse(counted=True))
    assert (page.focus, page.total, ask(store, Browse()).total) == (card.best, 60, 200)
    assert (page.counts["fixed"], ask(store, Browse(only="broke")).total) == (gap.fixed, gap.broke)


def test_a_run_with_no_cases_yet_has_empty_pages(store):
    for name, dataset in (("loading", {"path": "cases.csv"}), ("waiting", {"traffic": {"source": "shop", "cases": 5}})):
        live = Coordinator(store).open(Setup("team", name, spec_of("a", dataset=dataset)), reopen_finished=True)
        live.refresh()
        for query in (Browse(name), Browse(name, words="x", only="broke"), protocol.Worst(name)):
            assert ask(store, query).total == 0
        assert ask(store, protocol.ReadHistory(name)).runs[0].run.ended_at is None
