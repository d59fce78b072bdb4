"""Which results `bakeoff cases` shows, and in what order."""

import heapq
import math

import numpy as np

from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import changes
from bakeoff_core.queries.protocol import Browse, Rows, Worst
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.selecting import CaseFilter, first
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues, TrialValues
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.scorecard.arrays import ERROR, MISSING
from bakeoff_core.spec.metrics import SCORE


def worst(run: StoredRun, catalogue: Catalogue, query: Worst) -> Rows:
    values = RunValues(run)
    selection = CaseFilter(
        values, Browse(metric=query.metric, slices=query.slices, class_=query.class_, rule=query.rule)
    )
    named = selection.query.metric
    if query.only == "failing" and named and run.is_measure(named):
        raise InvalidInput(f"No result fails on {named}. Leave out --failing: the highest come first.")
    chosen, why = _trials(run, catalogue, query)
    of_case = values.by_slot(_of_case(run, query.case)) if query.case is not None else True
    total, found, wanted = 0, [], query.offset + query.limit
    for place, trial in enumerate(chosen):
        own = TrialValues(run, values.layout, trial)
        matching = selection.of(own) & of_case
        if query.only != "all":
            matching &= selection.failing(own) if query.only == "failing" else own.slots_that(ERROR | MISSING)
        slots, (tiers, gains) = (
            np.flatnonzero(matching),
            selection.worst_first(own, named or run.card.ranked_by or SCORE),
        )
        total, slots = total + len(slots), first(slots, tiers, gains, wanted)
        keys = tiers[slots].tolist(), np.nan_to_num(gains[slots], nan=math.inf).tolist(), slots.tolist()
        found += [(*each, place) for each in zip(*keys, strict=True)]
    page = heapq.nsmallest(wanted, found)[query.offset :]
    rows = (row for *_, slot, place in page for row in run.rows(chosen[place], [slot]))
    why = f"These count against the rule: {selection.result.rule}." if selection.result else why
    return Rows(run.summary, [trial.name for trial in chosen], total, batch(rows, query.limit), why)


def _of_case(run: StoredRun, start: str) -> np.ndarray:
    ids = run.case_ids
    found = np.array([each == start for each in ids] if start in ids else [each.startswith(start) for each in ids])
    if not found.any():
        raise InvalidInput(f"{run.name} has no case whose id starts with {start[:80]!r}.")
    return found


def _trials(run: StoredRun, catalogue: Catalogue, query: Worst) -> tuple[list[TrialRecord], str]:
    """With why they were chosen, if a reader would not expect them."""
    favourite = run.favourite
    if query.trials or query.case or query.only == "errors" or favourite is None:
        return run.chosen(query.trials), ""
    edited = [] if query.rule is not None or run.spec.search else _edited(run, catalogue)
    if not edited or favourite in edited:
        return [favourite], ""
    trial = min(edited, key=run.place)
    return [trial], f"{trial.name} changed since the last run. For {favourite.name}, add --variant."


def _edited(run: StoredRun, catalogue: Catalogue) -> list[TrialRecord]:
    """The contestants that are new since the run before, or whose settings, prompts or files differ."""
    summary = run.summary
    last = next((each for each in catalogue.runs if each.name == summary.name and each.number < summary.number), None)
    if last is None:
        return []
    before = StoredRun(run.db, last)

    def differs(trial: TrialRecord) -> bool:
        old = before.trial(trial.name)
        return old is None or bool(changes.of_trials(before, old, run, trial))

    contestants = (trial for trial in run.trials if run.spec.variant(trial.variant).facts.role == "contestant")
    return list(filter(differs, contestants))
