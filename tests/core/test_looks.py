"""Each look at the same evidence is another chance to pass by luck, so each is counted."""

import pytest

from bakeoff_core.records import stored
from bakeoff_core.records.evidence import Output
from bakeoff_core.records.wire import Conclude, Evaluate, Pool
from bakeoff_core.store import cases, retention, schema
from bakeoff_views.report.headline import gate_sentences
from benchmarks import gates
from tests.simulation import Runner, Simulation, by_name, spec_of

TEN = list("abcdefghij")
K = "python.config.k"


def gate(margin=0.02, **fields):
    return {"rules": [{"metric": "quality", "maxRegression": margin}], **fields}


def perfect(*_):
    return 1


@pytest.mark.parametrize("first_gate", [gate(), gate(candidate="a"), None], ids=["any", "another", "none"])
@pytest.mark.parametrize("kept", [TEN, ["c"]], ids=["others kept", "others deleted"])
def test_naming_the_winner_afterwards_does_not_narrow_its_bounds(store, first_gate, kept):
    sim = Simulation(store)
    sim.run(spec_of("old", *TEN, gate=first_gate), 200, perfect)
    card = sim.run(spec_of("old", *kept, gate=gate(candidate="c")), 200, perfect)
    assert (card.gate.comparisons, card.verdict) == (10, "Inconclusive")


def test_a_look_outlasts_a_new_name_a_fresh_run_and_pruning(store):
    sim = Simulation(store)
    sim.run(spec_of("old", *TEN), 200, perfect)
    assert retention.prune(store, namespace=None, now=sim.clock.now, everything=True)
    sim.restart()
    renamed = {"name": "new", "version": "c", "python": {"function": "app:f"}}
    assert sim.run(spec_of("old", renamed, gate=gate()), 220, perfect).gate.comparisons == 10


def test_naming_the_leader_of_an_unfinished_run_does_not_narrow_its_bounds(store):
    sim = Simulation(store)
    runner = Runner(sim.open(spec_of("old", *TEN, gate=gate()), 200), perfect)
    for _ in range(5):
        runner.evaluate()
        runner.report()
    runner.report(leaving=True)
    assert sim.run(spec_of("old", *TEN, gate=gate(candidate="c")), 200, perfect).gate.comparisons == 10


def test_a_candidate_named_in_advance_or_judged_on_new_cases_has_the_narrowest_bounds(store):
    sim = Simulation(store)
    for margin in (0.02, 0.03):
        assert sim.run(spec_of("old", *TEN, gate=gate(margin, candidate="a")), 200, perfect).gate.comparisons == 1
    card = sim.run(spec_of("old", "c", gate=gate()), range(200, 400), perfect)
    assert (card.gate.comparisons, card.verdict) == (1, "Passed")


def test_runs_that_were_stored_before_looks_were_kept_count_too(store):
    sim = Simulation(store)
    sim.run(spec_of("old", *TEN, gate=gate()), 200, perfect)
    with store.write() as db:
        db.execute(schema.looks.delete())
    assert sim.run(spec_of("old", "c", gate=gate()), 200, perfect).gate.comparisons == 10


class Tries:
    """Each run measures afresh. The candidate loses `lost` cases, which are other ones each time."""

    def __init__(self, store):
        self.sim, self.count = Simulation(store), 0

    def run(self, lost, *names, margin=0.05, **setup):
        self.count += 1
        spec = spec_of("old", *(names or ["new"]), gate=gate(margin))

        def answer(variant, row, _):
            return variant["name"] == "old" or not self.count <= row < self.count + lost

        return self.sim.run(spec, 200, answer, **({"triggers": {"rerun": str(self.count)}} | setup))


def test_each_try_of_an_unchanged_candidate_is_stricter(store):
    tries = Tries(store)
    cards = [tries.run(lost) for lost in (8, 4, 4, 4)]
    assert [card.verdict for card in cards] == ["Inconclusive"] * 4
    assert cards[1].gate.rules[0].low > cards[2].gate.rules[0].low == cards[3].gate.rules[0].low
    assert "try 2 of a candidate that did not pass before, so it gets 1/10 " in gate_sentences("", cards[1].gate)[1]


def test_a_pass_or_a_change_starts_the_count_again(store):
    tries = Tries(store)
    assert [tries.run(lost).verdict for lost in (8, 0, 4, 8)] == ["Inconclusive", "Passed", "Passed", "Inconclusive"]
    assert tries.run(4, "changed").verdict == "Passed"
    assert tries.run(4).verdict == "Inconclusive"


def test_a_pass_under_a_loosened_gate_does_not_start_the_count_again(store):
    tries = Tries(store)
    assert [tries.run(8).ready, tries.run(8, margin=0.5, loosened=True).ready, tries.run(4).ready] == [0, 1, 0]


def test_a_try_counts_for_every_candidate_that_could_have_passed(store):
    tries = Tries(store)
    assert tries.run(8, "a", "b").gate.candidate == "a"
    assert tries.run(8, "b").gate.attempt == 2


def test_judging_the_same_evidence_again_is_no_try(store):
    sim, answer = Simulation(store), by_name(old=[1] * 200, new=[0] * 4 + [1] * 196)
    assert sim.run(spec_of("old", "new", gate=gate(0.02)), 200, answer).verdict == "Inconclusive"
    edited = [{"name": "renamed", "value": {}}, {"name": "quality", "value": {}}]
    again = [
        sim.run(spec_of("old", "new", gate=gate(0.03)), 200, answer),
        sim.run(spec_of("old", "new", gate=gate(0.03), metrics=edited), 200, answer),
        sim.run(spec_of("old", "new", gate=gate(0.05)), range(199, -1, -1), answer, triggers={"rerun": "1"}),
    ]
    assert [(card.gate.attempt, card.ready) for card in again] == [(1, False), (1, False), (1, True)]


def test_more_cases_after_an_inconclusive_are_a_try(store):
    sim, spec = Simulation(store), spec_of("old", "new", gate=gate())
    assert [sim.run(spec, rows, perfect).verdict for rows in (100, 160)] == ["Inconclusive"] * 2


def test_a_gate_that_could_not_be_judged_is_no_try(store):
    sim, spec = Simulation(store), spec_of("a", gate={"rules": [{"metric": "cost", "atMost": 1}]})
    assert sim.run(spec, 50, lambda *_: Output(1.0)).verdict == "Inconclusive"
    assert sim.run(spec, 50, perfect, triggers={"rerun": "1"}).gate.attempt == 1


def test_a_file_that_the_candidate_reads_is_part_of_it(store):
    sim, spec, attempts = Simulation(store), spec_of("old", "new", gate=gate()), []
    for rows, content in ((50, "one"), (51, "one"), (52, "two")):
        live = sim.open(spec, rows)
        with store.write() as db:
            db.execute(schema.trials.update().values(provenance=stored.Provenance(reads={"prompt.md": content})))
        sim.restart()
        live = sim.coordinator.run(live.id)
        Runner(live, perfect).work()
        attempts.append(live.refresh().scorecard.gate.attempt)
    assert attempts == [1, 2, 1]


def searching(values, holdout=0.3, **fields):
    tuned = {"name": "app", "version": "1", "python": {"function": "app:f", "config": {"k": 0}}}
    search = {"algorithm": "grid", "space": {K: {"values": values}}, "holdout": holdout}
    return spec_of(tuned, search=search, **fields)


def higher_is_better(variant, row, _):
    return variant["python"]["config"]["k"] / 10


def held_out(sim, card):
    size, count = card.dataset.cases, card.dataset.holdout
    with sim.store.read() as db:
        return {int(case.id) for case in cases.at(db, sim.live.id, range(size - count, size)).values()}


def test_turns_on_one_holdout_are_counted_across_runs(store):
    sim = Simulation(store)
    cards = [
        sim.run(searching([k], gate=gate()), 100, higher_is_better, triggers={"run": str(turn)})
        for turn, k in enumerate((1, 2, 3, 3))
    ]
    assert [card.gate.comparisons for card in cards] == [1, 2, 3, 3]
    assert any("2 other candidates on this holdout" in finding for finding in cards[2].findings)


def test_another_order_of_the_cases_puts_no_tuned_case_in_the_holdout(store):
    sim, in_pairs = Simulation(store), {"group": lambda row: str(row // 2)}
    first = held_out(sim, sim.run(searching([1]), 100, higher_is_better, **in_pairs))
    second = sim.run(searching([2]), range(99, -1, -1), higher_is_better, **in_pairs)
    assert held_out(sim, second) == first == set(range(70, 100))
    larger = sim.run(searching([3], holdout=0.5), 100, higher_is_better, **in_pairs)
    assert held_out(sim, larger) == first
    assert any("The holdout has only 30 cases" in finding for finding in larger.findings)


def test_with_every_case_tuned_on_there_is_no_holdout(store):
    sim = Simulation(store)
    sim.run(searching([1], holdout=0), 100, higher_is_better)
    card = sim.run(searching([2, 3], gate=gate()), 100, higher_is_better)
    assert (card.dataset.holdout, card.gate.comparisons, card.verdict) == (0, 2, "Passed")


def chat(name, prompt="{{ row }}", **fields):
    return {"name": name, "version": "1", "chat": {"model": "openai/m", "prompt": prompt, **fields}}


def test_a_worked_example_is_never_held_out(store):
    sim, search = Simulation(store), {"algorithm": "grid", "space": {"chat.temperature": {"values": [0, 1]}}}
    card = sim.run(spec_of(chat("app", examples=["95", "99"], temperature=0), search=search), 100, perfect)
    assert card.dataset.holdout == 30
    assert not held_out(sim, card) & {95, 99}


def test_a_pasted_prompt_is_judged_on_the_cases_that_it_was_not_written_from(store):
    def memorised(variant, row, _):
        return variant["chat"]["prompt"] == "answers" and row < 70

    sim = Simulation(store)
    live = sim.open(spec_of(chat("app"), search={"algorithm": "gepa", "space": {"chat.prompt": {"text": {}}}}), 100)
    optimizer, proposal = Runner(live, None, Pool("optimize")), Evaluate({"chat.prompt": "answers"}, [0])
    optimizer.send(proposal)
    Runner(live, memorised).work()
    optimizer.send(Conclude(optimizer.send(proposal).trial, "Done."))
    Runner(live, memorised).work()
    assert live.refresh().scorecard.phase == "Succeeded"
    pasted = spec_of(chat("best", "answers"), gate={"rules": [{"metric": "quality", "atLeast": 0.5}]})
    card = sim.run(pasted, range(99, -1, -1), memorised)
    assert (card.verdict, card.gate.rules[0].value) == ("Failed", 0)


def test_false_passes_stay_rare_when_the_winner_is_named_afterwards(store):
    """benchmarks/gates.py runs this and the next many more times. The allowance is two standard errors."""
    assert gates.false_passes_of_a_winner_named_afterwards(store, runs=40, cases=60, seed=1) <= 0.05 + 2 * 0.034


def test_false_passes_stay_rare_over_five_tries(store):
    assert gates.false_passes_in_five_tries(store, runs=40, cases=60, seed=1) <= 0.07
