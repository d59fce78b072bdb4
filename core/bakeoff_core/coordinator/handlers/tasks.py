"""Makes the tasks that carry some work, each with the earlier output that spares it a call."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import sqlalchemy as sa

from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import PRODUCED
from bakeoff_core.coordinator import provenance
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.reusing import Wanted, restored, reusable
from bakeoff_core.records.evidence import Case, Output, Result
from bakeoff_core.records.wire import Pool, Task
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
        elif trial.tally.done < _FRESH_CALLS and ledger.earlier(db, trial).needs_fresh_call(outdated, run.now):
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


def _reused(
    db: sa.Connection, ledger: Ledger, trial: TrialState, wanted: Wanted, outdated: Collection[str]
) -> dict[int, Output]:
    found = reusable(db, ledger.run, trial, partial(ledger.earlier, db), wanted, outdated)
    if provenance.note_reused(trial.record.provenance, found.values(), ledger.files):
        trials.save_provenance(db, trial.record)
    return {slot: each.output for slot, each in found.items()}
