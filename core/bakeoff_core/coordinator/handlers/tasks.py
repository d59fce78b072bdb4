"""Makes the tasks that carry some work, each with the earlier output that spares it a call."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import PRODUCED
from bakeoff_core.coordinator import provenance
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.reusing import Reusable, Wanted, restored
from bakeoff_core.records.evidence import Case, Output, Result
from bakeoff_core.records.wire import Pool, Task
from bakeoff_core.reuse import compares_latency
from bakeoff_core.store import cases, results, trials

_FRESH_CALLS = 3  # If so many show no model's id, the rest are run too.


def make_tasks(
    db: sa.Connection, ledger: Ledger, pool: Pool, work: Sequence[tuple[int, int]], outdated: Collection[str]
) -> tuple[list[Task], list[Result]]:
    """The tasks for these (slot, trial id) pairs, and the results that need no runner."""
    run = ledger.run
    repeats, baseline = run.spec.repeats, run.baseline
    by_position = cases.at(db, run.record.id, {slot // repeats for slot, _ in work})
    slots_of = defaultdict(list)
    for slot, trial_id in work:
        slots_of[ledger.by_id[trial_id]].append(slot)
    against: dict[int, Result] = {}
    if baseline and pool.role != "produce" and run.pairwise:
        against = results.at(db, baseline.record.id, {slot for slot, _ in work})
    tasks: list[Task] = []
    settled: list[Result] = []
    for trial, slots in slots_of.items():
        trial_id = trial.record.id
        produced = [slot for slot in slots if trial.tally.state[slot] == PRODUCED]
        own = results.at(db, trial_id, produced) if produced else {}
        given = {slot: (result.output, result.reused) for slot, result in own.items()}
        wanted = {slot: (by_position[slot // repeats].key, slot % repeats) for slot in slots if slot not in own}
        if trial.role == "earlierRun":
            outputs, without = _of_earlier_run(db, trial, wanted)
            settled += without
            slots = [*own, *outputs]
        elif _waits_for_fresh_call(db, ledger, trial, outdated):
            outputs = {}
            under_way = any(id_ == trial_id for id_, _ in ledger.held)
            slots = [*own, *([] if under_way else list(wanted)[:1])]
        else:
            outputs = _reused(db, ledger, trial, wanted, outdated)
        given |= {slot: (output, True) for slot, output in outputs.items()}
        for slot in slots:
            case = by_position[slot // repeats]
            if pool.role == "produce":
                case = Case(case.id, case.key, case.inputs)
            output, reused = given.get(slot, (None, False))
            tasks.append(Task(trial_id, slot, case, output, reused, against[slot].output if slot in against else None))
    places = {each: place for place, each in enumerate(work)}
    return sorted(tasks, key=lambda task: places[task.slot, task.trial]), settled


def _of_earlier_run(db: sa.Connection, trial: TrialState, wanted: Wanted) -> tuple[dict[int, Output], list[Result]]:
    """Its outputs, and a result for each slot that has none. Nothing applies to a case that the run never had."""
    assert trial.record.source is not None
    source, had = trials.source(db, trial.record.source), results.of_cases(db, trial.record.source, wanted)
    outputs, without = {}, []
    for slot in wanted:
        result = had.get(slot)
        if output := result and source and restored(result, source):
            outputs[slot] = output
        elif slot in had:
            without.append(Result(trial.record.id, slot, missing="The earlier run has no output for this case."))
        else:
            without.append(Result(trial.record.id, slot, scores={}))
    return outputs, without


def _waits_for_fresh_call(db: sa.Connection, ledger: Ledger, trial: TrialState, outdated: Collection[str]) -> bool:
    run = ledger.run
    # Times are compared only if they were taken together, so then both sides are run again anyway.
    if trial.tally.done >= _FRESH_CALLS or compares_latency(run.spec):
        return False
    return ledger.earlier(db, trial).needs_fresh_call(outdated, run.now)


def _reused(
    db: sa.Connection, ledger: Ledger, trial: TrialState, wanted: Wanted, outdated: Collection[str]
) -> dict[int, Output]:
    found = ledger.earlier(db, trial).find(db, wanted, outdated, ledger.run.now)
    if found and compares_latency(ledger.run.spec) and trial.role == "contestant":
        found = _timed_together(db, ledger, found, wanted, outdated)
    if provenance.note_reused(trial.record.provenance, found.values(), ledger.files):
        trials.save_provenance(db, trial.record)
    return {slot: each.output for slot, each in found.items()}


def _timed_together(
    db: sa.Connection, ledger: Ledger, found: dict[int, Reusable], wanted: Wanted, outdated: Collection[str]
) -> dict[int, Reusable]:
    """Those for which every contestant has an output from one and the same run."""
    run = ledger.run
    assert run.layout
    if run.spec.search:  # Its winner is not known yet. The gate judges on the holdout, if there is one.
        judged = run.layout.holdout or run.layout.search
        return {slot: each for slot, each in found.items() if slot // run.spec.repeats not in judged}
    for other in run.trials:
        if other.facts.is_live_contestant and not other.halted:
            theirs = ledger.earlier(db, other).find(db, {slot: wanted[slot] for slot in found}, outdated, run.now)
            found = {
                slot: each
                for slot, each in found.items()
                if slot in theirs and each.output.made_in and each.output.made_in == theirs[slot].output.made_in
            }
    return found
