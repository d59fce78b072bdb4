"""As many cases as a page can hold, in words. The worst come first, with those on which Trials differ most."""

from typing import Any

import msgspec
from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.queries import protocol
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.report import trials
from bakeoff_views.report.blocks import printable
from bakeoff_views.report.cases import scores_of, trajectory, used

MOST_BYTES = 24 * 2**20
_BYTES_WITH_IMAGES = 8 * 2**20  # Past this, the room that is left goes to text.
_LARGEST_IMAGE = 2 * 2**20
_LONGEST_TEXT = 5000


class TrialColumn(Struct):
    name: str
    baseline: bool


class Cases(Struct):
    columns: list[TrialColumn]
    metric: str
    repeats: int
    lines: list[msgspec.Raw]
    changes: list[dict[str, list[int]]]  # As in a Lineup.
    cuts: list[str]  # What was left out, in words.


def read(reader: protocol.Reader, summary: RunSummary, wanted: protocol.Filter, card: Scorecard) -> Cases:
    run, metric = reference_to(summary), trials.quality_metric(card)
    lineup = reader.ask(protocol.ChooseLineup(run, metric, wanted))
    lines: list[msgspec.Raw] = []
    asked = size = cut = 0
    while size < MOST_BYTES and (slots := lineup.slots[asked : asked + protocol.MOST_SLOTS]):
        largest_image = _LARGEST_IMAGE if size < _BYTES_WITH_IMAGES else 0
        found = reader.ask(protocol.ReadLines(run, lineup.trials, slots, largest_image))
        asked += len(found)
        for line in filter(None, found):
            if size < MOST_BYTES:
                writer = _LineWriter(metric, largest_image)
                lines.append(msgspec.Raw(msgspec.json.encode(writer.line(line))))
                size += len(lines[-1])
                cut += writer.cut

    unit, cuts = "repeats of cases" if summary.repeats > 1 else "cases", []
    if len(lines) < lineup.all_slots:
        cuts.append(
            f"This page holds {len(lines):,} of {lineup.all_slots:,} {unit}: the worst, and those on which Trials "
            "differ most. Its counts and its search cover only those."
        )
    if 0 < len(lineup.trials) < lineup.all_trials:
        cuts.append(f"This page has the outputs of {len(lineup.trials)} of {lineup.all_trials:,} Trials.")
    if cut:
        what = f"a text is cut at {_LONGEST_TEXT:,} characters or an image is left out"
        cuts.append(f"In {wording.count(cut, 'case')}, {what}.")
    if cuts:
        cuts.append(f"`bakeoff export {run}` has everything.")
    names = {result.name: trials.short_name(result) for result in card.results}
    columns = [TrialColumn(printable(names.get(name, name)), name == card.baseline) for name in lineup.trials]
    return Cases(columns, printable(metric), summary.repeats, lines, lineup.changes, cuts)


class _LineWriter:
    """Puts one line into the arrays that `cases.js` reads, and notes whether anything was left out."""

    def __init__(self, metric: str, largest_image: int) -> None:
        self.metric, self.largest_image, self.cut = metric, largest_image, False

    def line(self, line: protocol.Line) -> tuple[Any, ...]:
        case, cells = line.case, [each and self._cell(each) for each in line.results]
        return self._text(case.id), line.slot, self._fields(case.inputs), self._fields(case.hidden), cells

    def _text(self, value: Any) -> str:
        text = wording.as_text(value)
        if wording.is_image(text):
            if text != protocol.EMPTY_IMAGE and len(text) <= self.largest_image:
                return text
            self.cut = True
            return "(an image, left out)"
        self.cut |= len(text) > _LONGEST_TEXT
        return printable(wording.clipped(text, _LONGEST_TEXT))

    def _fields(self, columns: dict[str, Any]) -> list[tuple[str, str]]:
        fields = []
        for name, value in columns.items():
            has_images = isinstance(value, list) and any(map(wording.is_image, value))
            fields += [(printable(name), self._text(each)) for each in (value if has_images else [value])]
        return fields

    def _cell(self, result: protocol.Evidence) -> tuple[Any, ...]:
        output, measures, reasons = result.output, result.measures, result.reasons
        if output is None:
            state, said = "missing", result.missing or ""
        elif output.error is not None:
            state, said, reasons = "error", output.error, {}
        else:
            state, said = "truncated" if output.truncated else "", output.value
        scores = [
            (printable(name), value, self._text(reasons.get(name, "")))
            for name, value in scores_of(measures, output).items()
        ]
        if output and result.missing:
            scores.append(("scores", None, self._text(result.missing)))
        steps = self._text(trajectory(output.trajectory, full=True)) if output else ""
        thinking = self._text(output.thinking) if output else ""
        usage = used(measures, output, [name for name in output.unknown if name in RESERVED] if output else [])
        return measures.get(self.metric), state, self._text(said), scores, usage, steps, thinking
