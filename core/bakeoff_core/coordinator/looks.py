"""Keeps what each run has shown, and tells the planner what the earlier ones did."""

from collections.abc import Collection, Sequence

import numpy as np
import sqlalchemy as sa

from bakeoff_core.analysis.looks import Looks
from bakeoff_core.analysis.state import History, RunState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec import ExperimentSpec, Scorecard
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_core.store import cases, looks


def recall(db: sa.Connection, run: RunState, step: Plan) -> History:
    """Only a verdict and a holdout's figures depend on it, so no other scorecard pays for it."""
    if step.phase != Phase.SUCCEEDED or not (run.spec.gate or run.spec.search):
        return run.history
    return history(db, run.record.experiment_id, cases.keys(db, run.record.id))


def history(db: sa.Connection, experiment: int, keys: list[str]) -> History:
    """`keys` are those of a run's cases, by position."""
    found = History(looks.of_experiment(db, experiment), keys)
    for name in {name for look in found.looks for name in (look.cases, look.judged) if name}:
        held = looks.cases(db, experiment, name)
        found.shared[name] = np.array([key in held for key in keys], dtype=bool)
    return found


def record(db: sa.Connection, run: RunState, card: Scorecard | None) -> None:
    """Notes what the run has shown so far. `card` holds its verdict, if it has one."""
    if run.layout is None:
        return
    experiment = run.record.experiment_id
    run.history = history(db, experiment, keys := cases.keys(db, run.record.id))
    for look, seen in Looks(run).taken(card):
        if look.split != "all" or any(trial.among > 1 for trial in look.trials):
            look.cases = looks.save_cases(db, experiment, keys[seen.start : seen.stop])
        if card and card.gate and card.gate.early:
            look.judged = looks.save_cases(db, experiment, keys[: card.gate.early.cases])
        looks.save(db, experiment, look)


def tuned_on(db: sa.Connection, experiment: int, spec: ExperimentSpec) -> set[str]:
    """The keys of the cases that the Experiment's searches have used, if a run of this spec must keep them apart."""
    searches = [look for look in looks.of_experiment(db, experiment) if look.split == "search"]
    written = any(trial.written for look in searches for trial in look.trials)
    if not (spec.search.holdout if spec.search else spec.gate and written):
        return set()
    names = {look.cases for look in searches if look.cases}
    return set().union(*(looks.cases(db, experiment, name) for name in names))


def worked_examples(spec: ExperimentSpec) -> set[str]:
    """The ids of the cases that a search's variants are shown with their answers."""
    variants = possible_variants(spec) if spec.search and spec.search.holdout else ()
    return {id_ for variant in variants for id_ in variant.facts.example_ids}


def tuned_first(keys: Sequence[str], groups: Sequence[str | None], tuned: Collection[str]) -> tuple[list[int], int]:
    """The positions in an order that starts with the tuned-on cases, in whole groups, and how many those are."""
    spoiled = {group for key, group in zip(keys, groups, strict=True) if key in tuned} - {None}
    used = [key in tuned or group in spoiled for key, group in zip(keys, groups, strict=True)]
    return sorted(range(len(keys)), key=lambda position: not used[position]), sum(used)
