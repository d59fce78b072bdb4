"""How a report names and describes Trials."""

from collections.abc import Sequence
from typing import Any

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Browse
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, RESERVED, SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard, TrialResult, own_measures
from bakeoff_core.wording import NOTHING
from bakeoff_views.report.blocks import Table

MOST_TRIALS = 15
LONGEST_NAME = 20


class Linked(str):
    """A figure that knows which cases it comes from. A page makes it a link, and to all else it is plain text."""

    view: Browse


def linked(text: str, result: TrialResult | None, metric: str | None = None, **filters: Any) -> str:
    if result is None or text in (NOTHING, "0"):
        return text
    figure = Linked(text)
    figure.view = Browse(focus=result.name, metric=metric, counted=True, **filters)
    return figure


def short_name(result: TrialResult) -> str:
    """Short enough for a column. Commands take either name."""
    return result.name if len(result.name) <= LONGEST_NAME or not result.params else f"{result.variant}#{result.number}"


def note(result: TrialResult) -> str:
    settings = result.name.partition("[")[2][:-1].replace(",", ", ") if short_name(result) != result.name else ""
    state = "" if result.phase == Phase.SUCCEEDED else f"{result.phase} at {wording.count(result.cases, 'case')}"
    return "; ".join(filter(None, [settings, state]))


def coverage(result: TrialResult, metrics: Sequence[str]) -> str:
    """Says which of these means are of fewer cases than the Trial met."""
    measured = {name: found.cases for name in metrics if (found := result.metrics.get(name))}
    return "; ".join(
        f"{name} on {cases:,} of {wording.count(result.cases, 'case')}"
        for name, cases in measured.items()
        if cases < result.cases
    )


def quality_metric(card: Scorecard) -> str:
    """What says how good an output is, also where Trials are ranked by cost or time."""
    return SCORE if card.ranked_by is None or card.ranked_by in LOWER_IS_BETTER else card.ranked_by


def own_metrics(results: Sequence[TrialResult]) -> list[str]:
    unscored = {*RESERVED, *own_measures(results)}
    return list({name: None for result in results for name in result.metrics if name not in unscored})


def mean(result: TrialResult | None, metric: str) -> str:
    found = result and result.metrics.get(metric)
    return linked(wording.figure(metric, found.mean), result, metric) if found else NOTHING


def filled_table(header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> Table:
    """Without the columns that hold nothing."""
    kept = [place for place in range(len(header)) if place == 0 or any(row[place] != NOTHING for row in rows)]
    return Table([header[place] for place in kept], [[row[place] for place in kept] for row in rows], notes=notes)
