"""Lets an optimizer, which can only average the scores of cases, compare candidates by F1."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from bakeoff_core.records.evidence import Case, Result
from bakeoff_core.records.notes import predicted_class
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.stats.classification import NO_CLASS, Figure, Predictions


def averaging_to_f1(
    spec: ExperimentSpec, rightness: list[float | None], cases: Sequence[Case], results: Sequence[Result]
) -> list[float | None]:
    """A right case keeps its 1. The wrong ones share what F1 falls short by, so they may score below 0."""
    known = [each for each in rightness if each is not None]
    if not known or min(known) == 1:
        return rightness
    scale = (1 - _f1(spec, cases, results)) / (1 - fmean(known))
    return [None if each is None else 1 - (1 - each) * scale for each in rightness]


def _f1(spec: ExperimentSpec, cases: Sequence[Case], results: Sequence[Result]) -> float:
    metric, rows = spec.objectives[0], []
    numbers: dict[str | None, int] = {None: NO_CLASS}
    for place, result in enumerate(results):
        if (score := (result.scores or {}).get(metric)) and score.value is not None:
            truth = cases[place // spec.repeats].classes[metric]
            names = truth, predicted_class(truth, score.value, score.note)
            rows.append([*(numbers.setdefault(name, len(numbers) - 1) for name in names), place // spec.repeats])
    truths, predicted, case = np.array(rows).T
    predictions = Predictions(len(numbers) - 1, truths, predicted, case, 1 / np.bincount(case)[case])
    return Figure("f1", spec.classifications[metric]).value(predictions)
