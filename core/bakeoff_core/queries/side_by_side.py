"""Several Trials' results for the same cases, side by side."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bakeoff_core import wording
from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Cell, Line, Lineup
from bakeoff_core.queries.stored import Evidence, StoredRun
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.store import cases
from bakeoff_views.report import cases as in_words
from bakeoff_views.report.blocks import printable
from bakeoff_views.report.trials import quality_metric

_LARGEST_IMAGE = 2 * 2**20
_AT_A_TIME = 100


def lineup(run: StoredRun, query: protocol.Telling) -> Lineup:
    chosen, metric = run.chosen(query.trials), quality_metric(run.card)
    places = {result.name: place for place, result in enumerate(run.card.results)}
    baseline, favourite = run.trial(run.card.baseline), run.favourite
    chosen.sort(key=lambda t: (t is not baseline, t is not favourite, places.get(t.name, len(places))))
    measured = {trial.name: _numbers(run, trial, metric) for trial in chosen[: protocol.MOST_TRIALS_ABREAST]}
    measured = {name: found for name, found in measured.items() if len(found[0])}
    if not measured:
        return Lineup([], len(chosen), metric, [], 0)

    slots = np.unique(np.concatenate([own for own, *_ in measured.values()]))
    values = np.full((len(measured), len(slots)), np.nan)
    faults = np.zeros(len(slots))
    for row, (own, scores, faulty) in zip(values, measured.values(), strict=True):
        at = np.searchsorted(slots, own)
        row[at] = scores
        faults[at] += faulty
    known = ~np.isnan(values)
    means = np.where(known.any(0), np.nansum(values, 0) / np.maximum(known.sum(0), 1), np.inf)
    spreads = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    worst, disputed = np.lexsort((means, -faults)), np.lexsort((means, -spreads))
    order = np.argsort(np.minimum(np.argsort(worst), np.argsort(disputed)), kind="stable")
    first = slots[order[: protocol.MOST_RESULTS_ABREAST // len(measured)]]
    return Lineup(list(measured), len(chosen), metric, first.tolist(), len(slots))


def _numbers(run: StoredRun, trial: TrialRecord, metric: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Its scored slots, their values, and whether each has an error or a missing score."""
    slots, measures = run.measures(trial)
    values = np.array([each.get(metric) for each in measures], dtype=float)
    return np.array(slots), values, np.array([bool(each["errors"]) or None in each.values() for each in measures])


def lines(run: StoredRun, query: protocol.SideBySide) -> list[Line | None]:
    trials = [trial for name in query.trials if (trial := run.trial(name))]
    if len(trials) < len(query.trials):
        raise InvalidInput(f"{run.name} does not have all of those Trials.")
    return batch(_lines(run, trials, query), len(query.slots))


def _lines(run: StoredRun, trials: list[TrialRecord], query: protocol.SideBySide) -> Iterator[Line | None]:
    repeats = run.summary.repeats
    for start in range(0, len(query.slots), _AT_A_TIME):
        slots = query.slots[start : start + _AT_A_TIME]
        bodies = cases.at(run.db, run.summary.id, {slot // repeats for slot in slots})
        stored = [run.evidence(trial, slots) for trial in trials]
        for slot in slots:
            case = bodies.get(slot // repeats)
            yield _Writer(query).line(case, slot % repeats, [each.get(slot) for each in stored]) if case else None


class _Writer:
    """Puts one line into words, and notes whether it left anything out."""

    def __init__(self, query: protocol.SideBySide) -> None:
        self.query, self.cut = query, False

    def line(self, case: Case, repeat: int, results: list[Evidence | None]) -> Line:
        cells = [each and self._cell(each) for each in results]
        return Line(self._text(case.id), repeat, self._fields(case.inputs), self._fields(case.hidden), cells, self.cut)

    def _text(self, value: Any) -> str:
        text = wording.as_text(value)
        if wording.is_image(text):
            if self.query.images and len(text) <= _LARGEST_IMAGE:
                return text
            self.cut = True
            return "(an image, left out)"
        self.cut |= len(text) > protocol.LONGEST_TEXT
        return printable(wording.clipped(text, protocol.LONGEST_TEXT))

    def _fields(self, columns: dict[str, Any]) -> list[tuple[str, str]]:
        fields = []
        for name, value in columns.items():
            pictures = isinstance(value, list) and any(map(wording.is_image, value))
            fields += [(printable(name), self._text(each)) for each in (value if pictures else [value])]
        return fields

    def _cell(self, result: Evidence) -> Cell:
        output, missing, measures, reasons = result
        state: Literal["", "error", "missing", "truncated"]
        if output is None:
            state, said = "missing", missing or ""
        elif output.error is not None:
            state, said, reasons = "error", output.error, {}
        else:
            state, said = "truncated" if output.truncated else "", output.value
        scores = [
            (printable(name), value, self._text(reasons[name]) if name in reasons else "")
            for name, value in measures.items()
            if name not in RESERVED
        ]
        if output and missing:
            scores.append(("scores", None, self._text(missing)))
        steps = self._text(in_words.trajectory(output.trajectory, full=True)) if output and output.trajectory else ""
        unknown = (f"{name} not known" for name in (output.unknown if output else ()) if name in RESERVED)
        used = ", ".join(filter(None, [in_words.used(measures), *unknown]))
        thinking = self._text(output.thinking) if output else ""
        return Cell(measures.get(self.query.metric), state, self._text(said), scores, used, steps, thinking)
