"""Finds Trials that gave the same output on every case, which often means that a setting had no effect."""

from collections.abc import Iterator

import sqlalchemy as sa

from bakeoff_core import wording
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.digests import digest
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.store import results

_FEWEST_CASES = 5
_FIRST_SLOTS, _MOST_SLOTS = 8, 2000
_MOST_FINDINGS = 3


def identical_outputs(db: sa.Connection, run: RunState, step: Plan) -> Iterator[str]:
    if step.phase != Phase.SUCCEEDED or run.layout is None or run.layout.search_size < _FEWEST_CASES:
        return
    cases = range(step.early.cases) if step.early else run.layout.search
    by_scores: dict[bytes, list[TrialState]] = {}
    for trial in run.trials:
        if trial.role == "contestant" and trial.finished(cases) and trial.tally.errors < trial.tally.done:
            scores = (trial.tally.by_slot(metric.name, cases).tobytes() for metric in run.spec.metrics)
            by_scores.setdefault(b"".join(scores), []).append(trial)
    groups = [group for group in by_scores.values() if len(group) > 1]
    start, count, end = 0, _FIRST_SLOTS, len(cases) * run.spec.repeats
    while groups and start < end:
        slots = range(start, min(start + count, end))
        groups = [alike for group in groups for alike in _split(db, group, slots)]
        start, count = slots.stop, min(count * 4, _MOST_SLOTS)
    for group in groups[:_MOST_FINDINGS]:
        names = wording.some([trial.name for trial in group], most=5)
        yield f"{names} gave the same output on every case. If they should differ, check that their settings act."


def _split(db: sa.Connection, group: list[TrialState], slots: range) -> list[list[TrialState]]:
    by_outputs: dict[str, list[TrialState]] = {}
    for trial in group:
        stored = results.at(db, trial.record.id, slots)
        if outputs := [(slot, output.whole) for slot in slots if (output := stored[slot].output)]:
            by_outputs.setdefault(digest(outputs), []).append(trial)
    return [alike for alike in by_outputs.values() if len(alike) > 1]
