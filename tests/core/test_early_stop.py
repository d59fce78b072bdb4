"""A gate stops as soon as the verdict of the whole dataset is nearly certain."""

import pytest

from bakeoff_core.records.evidence import Output, Result, Usage
from bakeoff_core.records.wire import Hello
from bakeoff_core.stats import bounded_interval
from bakeoff_core.stats.curtailment import look_levels, look_sizes
from bakeoff_core.store import cases
from bakeoff_views.report.headline import gate_sentences
from benchmarks.gates import JUDGED, labels_of
from tests.simulation import ERROR, MISSING, Runner, Simulation, spec_of

NO_WORSE = {"metric": "quality", "maxRegression": 0.02}
UNVERSIONED = {"name": "new", "python": {"function": "app:f"}}


def gated(*variants, rules=(NO_WORSE,), gate=None, **fields):
    return spec_of(*(variants or ("old", "new")), gate={"rules": list(rules), **(gate or {})}, **fields)


def differing(gap):
    """`gap(n)` is 1 where the candidate wins, -1 where it loses and 0 where they tie."""
    return lambda variant, n, _: int(gap(n) <= 0 if variant["name"] == "old" else gap(n) >= 0)


LOSES_ALL = differing(lambda n: -1)
LOSES_A_FIFTH = differing(lambda n: -(n % 5 == 0))
WINS_A_TENTH = differing(lambda n: n % 10 == 0)
TIES = differing(lambda n: 0)
AT_THE_MARGIN = differing(lambda n: {0: 1, 25: -1, 50: -1, 75: -1}.get(n % 100, 0))


def outcome(card):
    return card.verdict, card.gate.early and card.gate.early.cases


def order_of(sim):
    with sim.store.read() as db:
        return cases.keys(db, sim.live.id)


def test_the_looks_and_their_levels():
    sizes = [16, 20, 24, 30, 37, 46, 57, 71, 88, 109, 136, 169, 211, 263, 328, 410, 512, 640, 800, 1000]
    assert look_sizes(1000) == sizes
    levels = [look_levels(size / 1000, 0.05) for size in (16, 512, 800, 1000)]
    rounded = [(round(strict, 5), round(loose, 3)) for strict, loose in levels]
    assert rounded == [(0.00053, 0.907), (0.00043, 0.461), (0.00216, 0.218), (0.05, 0.05)]


def test_no_bound_is_above_the_exact_one_for_equal_scores():
    assert bounded_interval([1.0] * 16, 0.05).low == pytest.approx(0.05 ** (1 / 16))
    assert bounded_interval([0.0] * 16, 0.05).high == pytest.approx(1 - 0.05 ** (1 / 16))


@pytest.mark.parametrize("concurrency", [1, 200])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (LOSES_ALL, ("Failed", 16)),
        (LOSES_A_FIFTH, ("Failed", 57)),
        (WINS_A_TENTH, ("Passed", 71)),
        (TIES, ("Passed", 410)),
        (AT_THE_MARGIN, ("Inconclusive", 512)),
    ],
)
def test_it_stops_at_the_first_look_that_decides(store, answer, expected, concurrency):
    sim = Simulation(store)
    card = sim.run(gated(limits={"concurrency": concurrency}), 1000, answer, by_position=True)
    assert outcome(card) == expected
    assert 2 * expected[1] <= len(sim.produced) <= 2 * expected[1] + concurrency
    assert [(each.phase, each.cases) for each in card.results] == [("Succeeded", expected[1])] * 2
    assert (card.dataset.cases, card.gate.early.saved) == (1000, 2000 - len(sim.produced))
    assert card.progress.done == card.progress.planned


def test_the_report_says_when_it_was_decided_and_what_that_saved(store):
    card = Simulation(store).run(gated(limits={"concurrency": 1}), 1000, LOSES_A_FIFTH, by_position=True)
    said = "Decided after 57 of 1,000 cases, which saved 1,886 outputs (94%)."
    assert (card.message, gate_sentences(card.verdict, card.gate)[0]) == (said, f"Gate: Failed for new. {said}")


def test_the_runners_have_work_while_a_look_waits_for_its_slowest_case(store):
    runner = Runner(Simulation(store).open(gated(limits={"concurrency": 64}), 1000), TIES)
    for _ in range(8):
        runner.report()
        assert len(runner.tasks) == 64
        runner.evaluate()


def test_quick_results_past_a_look_decide_nothing(store):
    """The candidate loses the first case, which is slow, and wins all the others."""
    live = Simulation(store).open(gated(limits={"concurrency": 400}), 1000)
    runner = Runner(live, differing(lambda n: 1), by_position=True)
    runner.report()
    slow = runner.tasks.pop(0)
    for _ in range(3):
        runner.evaluate()
        runner.tasks.append(slow)
        runner.report()
        runner.tasks.remove(slow)
    card = live.refresh().scorecard
    assert (card.phase, card.progress.done) == ("Running", 2 * 16 + 400 - 1)


def test_calls_in_flight_land_before_the_verdict(store):
    live = Simulation(store).open(gated(limits={"concurrency": 64}), 1000)
    runner = Runner(live, LOSES_ALL)
    runner.report()
    runner.evaluate(32)
    in_flight = runner.tasks[:5]
    assert not runner.report().tasks
    assert live.refresh().scorecard.reason == "Stopping"
    runner.tasks = in_flight
    runner.evaluate()
    runner.report()
    card = live.refresh().scorecard
    assert (outcome(card), card.spent.evaluated) == (("Failed", 16), 37)


RECORDED = [{"name": name, "recorded": {"column": "label"}} for name in ("old", "new")]
PREVIOUS = {"name": "before", "recorded": {"run": "previous", "ifNone": "skip"}}
ONE_LOOK = {
    "all cases": (gated(gate={"allCases": True}), 200),
    "too few cases": (gated(), 199),
    "low confidence": (gated(gate={"confidence": 0.85}), 200),
    "nothing to pay": (gated(*RECORDED), 200),
    "pass^k": (gated(rules=[{"metric": "quality", "statistic": "pass^2", "atLeast": 0.5}], repeats=2), 200),
    "ranked by a metric": (gated(rankBy="quality"), 200),
    "a whole table": (gated("old", "new", "other"), 200),
    "the next run compares with it": (gated("old", "new", PREVIOUS), 200),
}


@pytest.mark.parametrize(("spec", "size"), ONE_LOOK.values(), ids=ONE_LOOK)
def test_some_gates_look_once(store, spec, size):
    card = Simulation(store).run(spec, size, LOSES_ALL)
    assert (outcome(card), card.result("new").cases) == (("Failed", None), size)


def test_a_gate_with_peoples_labels_looks_once(store):
    labels = labels_of(range(60), new=([1] * 60, [0] * 60), old=([1] * 60, [1] * 60))
    card = Simulation(store).run(gated(metrics=JUDGED, rules=[NO_WORSE | {"maxRegression": 0.2}]), 300, TIES, **labels)
    assert outcome(card) == ("Failed", None)


def costing(score, usd):
    return lambda variant, n, _: Output(score(variant, n, 0), latency=1.0, usage=Usage(1, usd=usd(n)))


def test_a_mean_cost_is_judged_on_every_case_but_does_not_delay_a_failure(store):
    spec = gated(rules=[NO_WORSE, {"metric": "cost", "atMost": 1.2}])
    rarely_dear = costing(WINS_A_TENTH, lambda n: 50 if n >= 380 else 1)
    assert outcome(Simulation(store).run(spec, 400, rarely_dear, by_position=True)) == ("Failed", None)
    card = Simulation(store, name="other").run(spec, 1000, costing(LOSES_ALL, lambda n: 1))
    assert (outcome(card), card.gate.rules[1].value) == (("Failed", 16), None)


def test_a_percentile_takes_part(store):
    spec = gated(rules=[{"metric": "latency", "statistic": "p95", "atMost": 0.5}])
    assert outcome(Simulation(store).run(spec, 1000, TIES)) == ("Failed", 16)


def test_all_rules_must_pass_at_the_same_look(store):
    spec = gated(rules=[{"metric": "quality", "atLeast": 0.5}, NO_WORSE])
    assert outcome(Simulation(store).run(spec, 1000, TIES)) == ("Passed", 410)


def test_a_look_counts_whole_groups_with_all_their_repeats(store):
    sim = Simulation(store)
    card = sim.run(gated(repeats=2), 3000, LOSES_ALL, group=lambda row: str(row // 3))
    assert (outcome(card), card.result("new").metrics["quality"].groups) == (("Failed", 48), 16)
    rows = [int(key.removeprefix("key")) for key in order_of(sim)]
    assert all(rows[at] // 3 == rows[at + 2] // 3 for at in range(0, 3000, 3))


def test_missing_scores_count_against_a_pass_and_against_the_whole_dataset(store):
    def losing(count):
        return lambda variant, n, _: MISSING if variant["name"] == "new" and n < count else WINS_A_TENTH(variant, n, 0)

    verdict, decided_after = outcome(Simulation(store).run(gated(), 1000, losing(4), by_position=True))
    assert (verdict, decided_after > 71) == ("Passed", True)
    card = Simulation(store, name="other").run(gated(), 1000, losing(51), by_position=True)
    assert (card.phase, card.verdict) == ("Failed", "Inconclusive")


def losing_results(of, where, answer):
    return lambda variant, n, _: MISSING if variant["name"] == of and where(n) else answer(variant, n, 0)


@pytest.mark.parametrize("candidate", ["new", UNVERSIONED], ids=["reused", "the same results"])
@pytest.mark.parametrize(("side", "all_cases"), [("new", True), ("old", True), ("new", False)])
def test_a_rerun_that_fills_in_missing_results_is_advised_and_is_the_same_try(store, candidate, side, all_cases):
    sim, spec = Simulation(store), gated("old", candidate, gate={"allCases": all_cases})
    first = sim.run(spec, 400, losing_results(side, lambda n: n % 25 == 7, lambda *_: 0.5), by_position=not all_cases)
    [rule] = first.gate.rules
    assert (first.verdict, rule.cases_needed, bool(first.gate.early)) == ("Inconclusive", None, not all_cases)
    assert "annotation, which retries the" in rule.message
    if candidate == "new" or all_cases:
        again = sim.run(spec, 400, lambda *_: 0.5, triggers={"retry": "1"})
        assert (again.run, again.verdict, again.gate.attempt) == (2, "Passed", 1)


def test_missing_results_do_not_excuse_other_new_ones(store):
    sim, spec = Simulation(store), gated("old", UNVERSIONED, gate={"allCases": True})
    sim.run(spec, 400, losing_results("new", lambda n: n % 50 == 7, differing(lambda n: -(n == 0))))
    assert sim.run(spec, 400, TIES, triggers={"retry": "1"}).gate.attempt == 2


def test_a_missing_result_is_filled_in_only_once_at_no_cost(store):
    sim, spec = Simulation(store), gated("old", UNVERSIONED, gate={"allCases": True})
    answers = losing_results("new", lambda n: n % 50 == 0, TIES), differing(lambda n: -(n % 50 == 0)), TIES
    cards = [sim.run(spec, 400, answer, triggers={"retry": str(n)}) for n, answer in enumerate(answers)]
    assert [card.gate.attempt for card in cards] == [1, 1, 2]


def test_more_cases_are_advised_where_the_missing_results_would_not_decide(store):
    answer = losing_results("new", lambda n: n == 7, differing(lambda n: {0: 1, 1: -1}.get(n % 10, 0)))
    [rule] = Simulation(store).run(gated(gate={"allCases": True}), 400, answer).gate.rules
    assert (rule.cases_needed > 400, "retries" in rule.message) == (True, False)


def test_a_lucky_start_does_not_hide_a_flawed_baseline(store):
    def answer(variant, n, _):
        is_broken = variant["name"] == "old" and (n == 3 or (n > 100 and n % 10 == 1))
        return ERROR if is_broken else WINS_A_TENTH(variant, n, 0)

    assert outcome(Simulation(store).run(gated(), 1000, answer, by_position=True)) == ("Inconclusive", None)


def test_other_trials_and_anchors_run_to_the_same_look(store):
    floor, dataset = {"name": "floor", "anchor": "majority"}, {"path": "cases.csv", "expected": "label"}
    spec = gated("old", "new", "other", floor, gate={"candidate": "new"}, dataset=dataset)
    card = Simulation(store).run(spec, 1000, LOSES_A_FIFTH, by_position=True)
    assert [(each.phase, each.cases) for each in card.results] == [("Succeeded", 57)] * 4


def test_a_race_ends_when_the_one_candidate_left_has_passed(store):
    spec = gated("old", "bad", "good", "worse", race={"enabled": True})
    sim = Simulation(store)
    card = sim.run(spec, 1000, lambda v, n, _: n % 10 < {"old": 7, "bad": 4, "good": 9, "worse": 0}[v["name"]])
    assert (card.verdict, card.gate.candidate, card.gate.comparisons) == ("Passed", "good", 3)
    assert len(sim.produced) < 600


def test_a_race_ends_when_no_candidate_is_left(store):
    spec = gated("old", "bad", "worse", race={"enabled": True})
    sim = Simulation(store)
    card = sim.run(spec, 1000, lambda v, n, _: n % 10 < {"old": 9, "bad": 6, "worse": 0}[v["name"]])
    assert (card.verdict, card.gate.candidate, card.result("worse").phase) == ("Failed", "bad", "Pruned")
    assert len(sim.produced) < 400


@pytest.mark.parametrize("answer", [LOSES_A_FIFTH, WINS_A_TENTH, AT_THE_MARGIN])
def test_an_unchanged_run_costs_nothing_and_is_no_new_try(store, answer):
    sim = Simulation(store)
    first = sim.run(gated(limits={"concurrency": 1}), 1000, answer, by_position=True)
    sim.clock.now += 60
    again = sim.run(gated(limits={"concurrency": 64}), 1000, answer, by_position=True, triggers={"again": "1"})
    assert (again.run, sim.produced, outcome(again), again.gate.attempt) == (2, [], outcome(first), 1)


def test_a_changed_candidate_has_a_new_order_and_the_baseline_is_reused_in_it(store):
    sim = Simulation(store)
    sim.run(gated(gate={"allCases": True}), 300, TIES)
    before = order_of(sim)
    card = sim.run(gated("old", UNVERSIONED | {"version": "2"}), 300, LOSES_A_FIFTH)
    assert (order_of(sim) != before, sorted(order_of(sim))) == (True, sorted(before))
    assert (card.verdict, {name for name, _ in sim.produced}) == ("Failed", {"new"})


@pytest.mark.parametrize(
    ("mended", "triggers"),
    [(UNVERSIONED | {"version": "2"}, {}), (UNVERSIONED, {"again": "1"}), ("new", {"rerun": "1"})],
    ids=["a new version", "no version", "measured afresh"],
)
def test_mending_the_first_cases_does_not_pass(store, mended, triggers):
    sim, rule = Simulation(store), NO_WORSE | {"maxRegression": 0.1}
    sim.run(gated("old", UNVERSIONED if mended is UNVERSIONED else "new", rules=[rule]), 1000, LOSES_ALL)
    shown = set(order_of(sim)[:150])
    answer = differing(lambda row: -(f"key{row}" not in shown))
    assert sim.run(gated("old", mended, rules=[rule]), 1000, answer, triggers=triggers).verdict == "Failed"


@pytest.mark.parametrize("candidate", ["new", UNVERSIONED], ids=["a version", "no version"])
def test_code_has_another_order_in_each_empty_store(store, candidate):
    first, second = Simulation(store), Simulation(store, name="next-job")
    second.clock.now += 60
    for sim in (first, second):
        sim.open(gated("old", candidate), 200)
    assert order_of(first) != order_of(second)


def test_a_run_whose_every_output_is_stored_uses_them_all(store):
    sim = Simulation(store)
    sim.run(gated(gate={"allCases": True}), 200, LOSES_ALL)
    sim.clock.now += 60
    card = sim.run(gated(), 200, LOSES_ALL, triggers={"again": "1"})
    assert (outcome(card), sim.produced) == (("Failed", None), [])


def test_a_candidate_whose_file_was_edited_under_the_same_version_does_not_pass_early(store):
    def reading(content, answer):
        return lambda *case: Output(answer(*case), latency=1.0, reads={f"{case[0]['name']}.txt": content})

    sim, spec = Simulation(store), gated(rules=[NO_WORSE | {"maxRegression": 0.1}])
    sim.run(spec, 1000, reading("first", LOSES_ALL))
    live = sim.open(spec, 1000, triggers={"again": "1"})
    runner = Runner(live, reading("second", differing(lambda n: -(n >= 150))), by_position=True)
    outdated = list(runner.send(Hello()).reads)
    while runner.report(outdated=outdated).tasks or runner.tasks:
        runner.evaluate()
    assert live.refresh().scorecard.verdict == "Failed"


def test_an_edit_to_the_gate_judges_the_same_look_and_goes_on_if_need_be(store):
    sim = Simulation(store)

    def with_margin(margin):
        sim.restart()
        return sim.run(gated(rules=[NO_WORSE | {"maxRegression": margin}]), 1000, TIES)

    assert outcome(with_margin(0.02)) == ("Passed", 410)
    assert (outcome(with_margin(0.5)), sim.produced) == (("Passed", 410), [])
    card = with_margin(0.01)
    assert (card.run, outcome(card)) == (1, ("Passed", 800))


@pytest.mark.parametrize("candidate", ["new", UNVERSIONED], ids=["reused", "the same results"])
def test_running_all_cases_after_an_early_verdict_is_the_same_try(store, candidate):
    sim = Simulation(store)
    assert sim.run(gated("old", candidate), 300, LOSES_A_FIFTH).gate.early
    card = sim.run(gated("old", candidate, gate={"allCases": True}), 300, LOSES_A_FIFTH, triggers={"again": "1"})
    assert (card.run, outcome(card), card.gate.attempt) == (2, ("Failed", None), 1)


@pytest.mark.parametrize(
    ("size", "fields", "triggers"),
    [(1000, {}, {"rerun": "1"}), (2000, {}, {}), (1000, {"seed": 1}, {})],
    ids=["new outputs", "more cases", "another order"],
)
def test_another_try_after_an_early_verdict_is_stricter(store, size, fields, triggers):
    sim = Simulation(store)
    sim.run(gated(), 1000, LOSES_A_FIFTH)
    card = sim.run(gated(**fields), size, LOSES_A_FIFTH, triggers=triggers)
    assert (card.verdict, card.gate.attempt) == ("Failed", 2)


def test_a_pass_on_all_cases_is_not_given_up_on_when_it_is_run_again(store):
    sim, late_wins = Simulation(store), differing(lambda n: -(n % 50 == 0) if n < 700 else 1)
    assert sim.run(gated(), 1000, late_wins, by_position=True).verdict == "Inconclusive"
    for number, spec in enumerate((gated(gate={"allCases": True}), gated())):
        card = sim.run(spec, 1000, late_wins, by_position=True, triggers={"again": str(number)})
        assert (card.verdict, card.gate.attempt) == ("Passed", 1)


def test_a_run_that_later_ones_compare_with_finishes_only_if_it_passes(store):
    released = {"name": "old", "recorded": {"run": "lastPassed", "ifNone": "skip"}}
    rules = [{"metric": "quality", "atLeast": 0.5}, NO_WORSE]
    sim = Simulation(store)
    assert outcome(sim.run(gated(released, "new", rules=rules), 300, TIES)) == ("Passed", None)
    verdict, decided_after = outcome(sim.run(gated(released, "next", rules=rules), 300, LOSES_ALL))
    assert (verdict, decided_after < 20) == ("Failed", True)


def test_a_tag_makes_a_run_that_passed_early_finish(store):
    sim = Simulation(store)
    assert sim.run(gated(), 300, WINS_A_TENTH).gate.early
    card = sim.run(gated(), 300, WINS_A_TENTH, tags=["v1"])
    assert (card.run, outcome(card)) == (1, ("Passed", None))


def test_a_run_that_stopped_early_is_refused_as_a_baseline(store):
    sim = Simulation(store)
    sim.run(gated(), 300, WINS_A_TENTH)
    card = sim.run(gated({"name": "old", "recorded": {"run": "lastPassed"}}, "new"), 300, WINS_A_TENTH)
    assert card.verdict == "Inconclusive"
    assert "allCases" in card.gate.rules[0].message


def test_a_case_that_always_times_out_does_not_hold_up_its_look(store):
    class TimesOut(Runner):
        def _result(self, task):
            if task.slot == 15:
                return Result(task.trial, task.slot, missing="No answer came.", outage=True)
            return super()._result(task)

    sim = Simulation(store)
    runner = TimesOut(sim.open(gated(limits={"concurrency": 8}), 1000), LOSES_ALL)
    for _ in range(100):
        sim.clock.now += 5
        runner.report()
        runner.tasks.sort(key=lambda task: task.slot == 15)
        runner.evaluate(1)  # It is the slowest, so no other answer follows it.
    assert sim.live.refresh().scorecard.verdict == "Failed"
