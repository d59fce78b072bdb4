"""The screen that compares any two runs or Trials."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace

from bakeoff.ui.base import OpenRun, Visit, WebApp, evidence_of
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import MOST_ROWS, Browse, Compare, Comparison, Filter, Line, ListRuns
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_views.report import comparison

_EXAMPLES = 5
_MOST_RUNS = 200


def compare(app: WebApp, visit: Visit) -> str:
    opened = app.open(visit.name)
    runs = [each.run for each in app.reader.ask(ListRuns(limit=_MOST_RUNS)).runs]
    own = [each for each in runs if each.name == opened.run.name]
    before, after = _usual_sides(opened, own)
    query = Compare(
        visit.query.get("before") or before,
        visit.query.get("after") or after,
        Filter(visit.query.get("variant")),
        visit.query.get("metric") or None,
        min(visit.number("cases", _EXAMPLES), MOST_ROWS),
    )
    sides = {
        "Runs": [(reference_to(each), " ".join([reference_to(each), *each.tags])) for each in own],
        f"Trials of run {opened.run.number}": [(f"{opened.name}/{n}", t) for n, t in opened.writer.titles.items()],
        "Other Experiments": [(reference_to(each),) * 2 for each in runs if each.name != opened.run.name],
    }
    offered = {value for choices in sides.values() for value, _ in choices}
    sides["From the address"] = [(each, each) for each in (query.before, query.after) if each not in offered]
    values: dict[str, Any] = {"blocks": [], "examples": [], "refusal": ""}
    try:
        found = app.reader.ask(query)
    except InvalidInput as error:  # It is shown below the form, so that another pair can be chosen.
        values["refusal"] = str(error)
    else:
        bare = replace(found, pairs=[replace(pair, fixed_cases=[], broken_cases=[]) for pair in found.pairs])
        _title, *values["blocks"] = comparison.blocks(bare, full=True)
        values["examples"] = list(_moved(app, found, query, visit))
    return app.draw("compare.html", "Compare", opened.run, sides=sides, asked=query, metrics=opened.metrics, **values)


def _usual_sides(opened: OpenRun, own: list[RunSummary]) -> tuple[str, str]:
    """The run before and this one, or in a first run, the baseline and the best other Trial."""
    if earlier := [each for each in own if each.number < opened.run.number]:
        return reference_to(earlier[0]), opened.name
    names = sorted(opened.writer.titles, key=lambda name: name != opened.card.baseline)
    return (f"{opened.name}/{names[0]}", f"{opened.name}/{names[1]}") if names[1:] else (opened.name, opened.name)


def _moved(app: WebApp, found: Comparison, query: Compare, visit: Visit) -> Iterator[dict[str, Any]]:
    """For each pair of Trials: some cases that broke, and some that were fixed."""
    writer, links = app.open(reference_to(found.after)).writer, app.links(found.after)
    in_one_run = found.before.id == found.after.id
    for pair in found.pairs:
        sides = (found.before, pair.before), (found.after, pair.after)
        names = [trial if in_one_run else f"{reference_to(run)} · {trial}" for run, trial in sides]
        for only, moved, total, changes in (
            ("broke", "broke", pair.broke, pair.broken_cases),
            ("fixed", "were fixed", pair.fixed, pair.fixed_cases),
        ):
            lines = []
            for before, after in ((each.before, each.after) for each in changes):
                line = Line(after.case, after.slot, [evidence_of(before), evidence_of(after)])
                lines.append(writer.write(line, names, pair.metric, earlier=before.case))
            if in_one_run:
                more = links.cases(Browse(focus=pair.after, against=pair.before, metric=pair.metric), only=only)
            else:
                more = "?" + urlencode({**visit.query, "cases": query.limit * 4}) if query.limit < MOST_ROWS else ""
            if lines:
                title = f"{pair.after}: cases that {moved}"
                yield {"title": title, "total": total, "lines": lines, "links": links, "more": more}
