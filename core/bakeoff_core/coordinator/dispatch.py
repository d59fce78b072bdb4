"""Which work is open to a pool, and the tasks that carry it."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from bakeoff_core.evidence import Case, Output, Result
from bakeoff_core.planner.state import RunState, TrialState
from bakeoff_core.planner.tally import FINAL, OPEN, PRODUCED
from bakeoff_core.resources import ExperimentSpec, Variant
from bakeoff_core.resources.resolve import resolve
from bakeoff_core.store import cases, results, trials
from bakeoff_core.wire import Pool, Task, TrialBrief

Held = Collection[tuple[int, int]]

_WINDOW = 2048


def pools_of(variant: Variant) -> list[Pool]:
    if variant.has_own_image:
        return [Pool("produce", variant.name), Pool("score")]
    return [Pool("evaluate", variant.name)]


def all_pools(spec: ExperimentSpec) -> list[Pool]:
    return list(dict.fromkeys(pool for variant in spec.variants for pool in pools_of(variant)))


def serves(pool: Pool, variant: Variant) -> bool:
    return pool == Pool("evaluate") or pool in pools_of(variant)


def open_work(run: RunState, pool: Pool, held: Held) -> Iterator[tuple[int, int]]:
    """The (slot, trial id) pairs that nobody holds. Early cases go first, which keeps a race's Trials in step."""
    baseline = run.baseline
    waits = baseline is not None and not baseline.halted and pool.role != "produce" and run.pairwise

    def of(trial: TrialState) -> Iterator[int]:
        state, id_ = trial.tally.state, trial.record.id
        wanted = {"produce": (OPEN,), "score": (PRODUCED,)}.get(pool.role, (OPEN, PRODUCED))
        # A pairwise question needs the baseline's output for the same case.
        ready = baseline.tally.prefix if baseline and waits and trial is not baseline else len(state)
        end = min(trial.record.target * run.spec.repeats, ready)
        for start in range(trial.tally.prefix, end, _WINDOW):
            for slot in (start + np.flatnonzero(state[start : min(start + _WINDOW, end)] != FINAL)).tolist():
                if (id_, slot) not in held and state[slot] in wanted:
                    yield slot
        for slot in sorted(trial.asked):
            if end <= slot < ready and (id_, slot) not in held and state[slot] in wanted:
                yield slot

    # A merge that looks into a Trial only when its turn comes, as there may be ten thousand.
    served = {variant.name for variant in run.spec.variants if serves(pool, variant)}
    heads: list[tuple[int, int, TrialState | Iterator[int]]] = [
        (t.tally.prefix, t.record.id, t)
        for t in run.trials
        if t.record.variant in served and (t.busy or (t.asked and not t.halted))
    ]
    heapq.heapify(heads)
    while heads:
        slot, id_, rest = heapq.heappop(heads)
        if isinstance(rest, TrialState):
            rest = of(rest)
        else:
            yield slot, id_
        if (following := next(rest, None)) is not None:
            heapq.heappush(heads, (following, id_, rest))


def make_tasks(
    db: sa.Connection, run: RunState, pool: Pool, work: Sequence[tuple[int, TrialState]]
) -> tuple[list[Task], list[Result]]:
    """The tasks for this work, and the results that need no runner."""
    repeats, baseline = run.spec.repeats, run.baseline
    by_position = cases.at(db, run.record.id, {slot // repeats for slot, _ in work})
    slots_of = defaultdict(list)
    for slot, trial in work:
        slots_of[trial].append(slot)
    against: dict[int, Result] = {}
    if baseline and pool.role != "produce" and run.pairwise:
        against = results.at(db, baseline.record.id, {slot for slot, _ in work})
    tasks, settled = [], []
    for trial, slots in slots_of.items():
        trial_id = trial.record.id
        produced = [slot for slot in slots if trial.tally.state[slot] == PRODUCED]
        own = results.at(db, trial_id, produced) if produced else {}
        wanted = {slot: (by_position[slot // repeats].key, slot % repeats) for slot in slots if slot not in own}
        earlier = _earlier_outputs(db, run, trial, wanted)
        for slot in slots:
            case = by_position[slot // repeats]
            output, reused = (
                (own[slot].output, own[slot].reused) if slot in own else (earlier.get(slot), slot in earlier)
            )
            if output is None and trial.role == "earlierRun":
                settled.append(Result(trial_id, slot, missing="The earlier run has no output for this case."))
                continue
            if pool.role == "produce":
                case = Case(case.id, case.key, case.inputs)
            tasks.append(Task(trial_id, slot, case, output, reused, against[slot].output if slot in against else None))
    return sorted(tasks, key=lambda task: task.slot), settled


def _earlier_outputs(
    db: sa.Connection, run: RunState, trial: TrialState, wanted: dict[int, tuple[str, int]]
) -> dict[int, Output]:
    record = trial.record
    if record.source is not None:
        return results.outputs_for(db, record.source, wanted)
    if record.key is None or run.record.number == run.record.epoch:
        return {}
    found: dict[int, Output] = {}
    for source in trials.sharing_outputs(db, run.record, record):
        if lacking := {slot: each for slot, each in wanted.items() if slot not in found}:
            found |= {slot: old for slot, old in results.outputs_for(db, source, lacking).items() if old.error is None}
    return found


def brief(db: sa.Connection, run: RunState, trial: TrialState) -> TrialBrief:
    variant = resolve(run.spec, trial.record.variant, trial.record.params)
    ids = variant.chat.examples if variant.chat else []
    named = cases.named(db, run.record.id, ids) if ids else {}
    return TrialBrief(
        trial.name, variant.written(), trial is run.baseline, [named[id_][1] for id_ in ids if id_ in named]
    )


def demand(run: RunState, under_way: Iterable[TrialState], most: int) -> dict[Pool, int]:
    """For each pool that has work, how many tasks it has (up to `most`), counting those that are under way."""
    counts = {pool: len(list(itertools.islice(open_work(run, pool, ()), most))) for pool in all_pools(run.spec)}
    for trial in under_way:
        for pool in pools_of(trial.variant):
            counts[pool] = counts[pool] or 1
    return {pool: count for pool, count in counts.items() if count}
