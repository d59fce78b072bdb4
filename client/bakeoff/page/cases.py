"""Reads as many cases as a page can hold, the most telling first."""

import msgspec
from msgspec import Struct

from bakeoff.readers import Reader
from bakeoff_core import wording
from bakeoff_core.queries.protocol import LONGEST_TEXT, MOST_SLOTS, Filter, SideBySide, Telling
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.report import trials
from bakeoff_views.report.blocks import printable

MOST_BYTES = 24 * 2**20
_BYTES_WITH_IMAGES = 8 * 2**20  # Past this, the room that is left goes to text.


class TrialColumn(Struct):
    name: str
    baseline: bool


class Cases(Struct):
    columns: list[TrialColumn]
    metric: str
    repeats: bool
    lines: list[msgspec.Raw]
    cuts: list[str]  # What was left out, in words.


def read(reader: Reader, run: str, wanted: Filter, card: Scorecard) -> Cases:
    lineup = reader.ask(Telling(run, wanted))
    lines: list[msgspec.Raw] = []
    asked = size = cut = repeats = 0
    while size < MOST_BYTES and (slots := lineup.slots[asked : asked + MOST_SLOTS]):
        found = reader.ask(SideBySide(run, lineup.trials, lineup.metric, slots, images=size < _BYTES_WITH_IMAGES))
        asked += len(found)
        for line in filter(None, found):
            if size < MOST_BYTES:
                lines.append(msgspec.Raw(msgspec.json.encode(line)))
                size, cut, repeats = size + len(lines[-1]), cut + line.cut, repeats or line.repeat

    unit, cuts = "repeats of cases" if repeats else "cases", []
    if len(lines) < lineup.all_slots:
        cuts.append(
            f"This page holds {len(lines):,} of {lineup.all_slots:,} {unit}: the worst, and those on which Trials "
            "differ most. Its counts and its search cover only those."
        )
    if 0 < len(lineup.trials) < lineup.all_trials:
        cuts.append(f"This page has the outputs of {len(lineup.trials)} of {lineup.all_trials:,} Trials.")
    if cut:
        what = f"a text is cut at {LONGEST_TEXT:,} characters or an image is left out"
        cuts.append(f"In {wording.count(cut, 'case')}, {what}.")
    if cuts:
        cuts.append(f"`bakeoff export {run}` has everything.")
    names = {result.name: trials.short_name(result) for result in card.results}
    columns = [TrialColumn(printable(names.get(name, name)), name == card.baseline) for name in lineup.trials]
    return Cases(columns, printable(lineup.metric), bool(repeats), lines, cuts)
