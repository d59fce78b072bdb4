"""A run's numbers as named arrays. They are saved when it ends, so that a filter need not read a million rows."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakeoff_core.analysis import classes
from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.records.evidence import CLASS_OF

# A Trial's arrays, by slot. In a metric's values, NaN is no value, and LOST one that a fault lost.
STATE, VALUES_OF, PREDICTED_BY, MADE_IN = "state", "values of ", "predicted by ", "made in"
REUSED = "reused"  # Just one number: how many of its outputs were.
LOST = -np.inf
SCORED, ERROR, MISSING = 1, 2, 4  # The bits of STATE.
# The cases' arrays, by position: the number of each one's label in a column, or -1.
SLICE_BY = "slice by "


class NamedArray(NamedTuple):
    values: NDArray[Any]
    labels: tuple[str, ...] = ()


def of_cases(layout: Layout) -> dict[str, NamedArray]:
    by_column: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for (column, value), positions in layout.slices.items():
        by_column[column][value] = positions
    found = {}
    for column, groups in by_column.items():
        numbers = np.full(layout.size, -1, np.int32)
        for number, positions in enumerate(groups.values()):
            numbers[positions] = number
        found[SLICE_BY + column] = NamedArray(numbers, tuple(groups))
    for metric, each in layout.classes.items():
        found[CLASS_OF + metric] = NamedArray(each.truth.astype(np.int32), tuple(each.names))
    return found


def of_trial(tally: Tally) -> dict[str, NamedArray]:
    layout, cases = tally.layout, range(tally.layout.size)
    values = {name: tally.by_slot(name, cases, missing=LOST) for name in tally.metrics}
    errors = tally.by_slot("errors", cases, missing=LOST)
    state = np.zeros(len(errors), np.uint8)
    state[~np.isnan(errors)] |= SCORED
    state[errors == 1] |= ERROR
    for each in values.values():
        state[each == LOST] |= MISSING
    found = {VALUES_OF + name: _smallest(each) for name, each in values.items()}
    found |= {STATE: state, MADE_IN: _smallest(tally.made_in[: len(state)]), REUSED: np.array([tally.reused])}
    for metric in layout.classes:
        found[PREDICTED_BY + metric] = _smallest(classes.of_tally(tally, metric, cases).predicted)
    return {name: NamedArray(each) for name, each in found.items()}


def _smallest(values: NDArray[Any]) -> NDArray[Any]:
    """Two bytes hold most scores and counts exactly."""
    with np.errstate(over="ignore"):
        small = values.astype(np.float16)
    return small if np.array_equal(small, values, equal_nan=True) else values
