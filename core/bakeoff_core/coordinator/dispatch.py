"""Which work is open to a pool."""

import heapq
from collections.abc import Collection, Iterator

import numpy as np

from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.analysis.tally import FINAL, OPEN, PRODUCED
from bakeoff_core.records.wire import MOST_PROCESSES, Pool
from bakeoff_core.spec import ExperimentSpec, Variant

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


def open_work(run: RunState, pool: Pool, held: Held, paused: Collection[int] = ()) -> Iterator[tuple[int, int]]:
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
    waiting = [
        t
        for t in run.active_trials
        if t.record.variant in served and t.record.id not in paused and (t.busy or (t.asked and not t.halted))
    ]
    # Each python Trial has a process of its own, so they go as many at a time as a runner keeps processes.
    turns = {t: place // MOST_PROCESSES for place, t in enumerate(t for t in waiting if t.facts.is_own_code)}
    heads: list[tuple[int, int, int, TrialState | Iterator[int]]] = [
        (turns.get(t, 0), t.tally.prefix, t.record.id, t) for t in waiting
    ]
    heapq.heapify(heads)
    while heads:
        turn, slot, id_, rest = heapq.heappop(heads)
        if isinstance(rest, TrialState):
            rest = of(rest)
        else:
            yield slot, id_
        if (following := next(rest, None)) is not None:
            heapq.heappush(heads, (turn, following, id_, rest))
