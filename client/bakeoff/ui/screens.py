"""The screens that show Experiments, a run and its cases: what each asks the reader, and its template."""

from urllib.parse import urlencode

from bakeoff import winners
from bakeoff.ui.base import Visit, WebApp
from bakeoff_core.queries import protocol
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase
from bakeoff_views.page import addresses, run, templates
from bakeoff_views.page.history import charts, groups
from bakeoff_views.report.history import what_changed


def experiments(app: WebApp, visit: Visit) -> str:
    query = protocol.ListExperiments(visit.number("offset"))
    found = app.reader.ask(query)
    if not (found or query.offset):
        raise protocol.NoRuns(f"There are no runs in {app.place}.")
    following = query.offset + query.limit if len(found) == query.limit else None
    return app.draw("experiments.html", "Experiments", None, experiments=found, following=following, live=True)


def history(app: WebApp, visit: Visit) -> str:
    offset, wanted = visit.number("offset"), protocol.Filter(visit.query.get("variant"))
    found = app.reader.ask(protocol.ReadHistory(visit.name, wanted, visit.query.get("metric") or None, offset))
    latest = found.runs[0].run if found.runs else None
    return app.draw(
        "history.html",
        "History",
        latest,
        history=found,
        charts=list(charts(found)),
        groups=groups(found),
        what_changed=what_changed,
        offset=offset,
        live=latest and latest.phase in ACTIVE_PHASES,
    )


def verdict(app: WebApp, visit: Visit) -> str:
    shown = app.reader.ask(protocol.Show(visit.name))
    card = Scorecard.model_validate_json(shown.scorecard)
    values = run.values(app.reader, shown, card, winners.as_yaml)
    sections = templates.draw("run.html", **values, links=app.links(shown.run), served=True)
    # A run that stalled or was interrupted goes on once its cause is gone.
    is_live = card.phase not in (Phase.SUCCEEDED, Phase.FAILED) and not shown.run.status.superseded
    return app.draw("app.html", "Verdict", shown.run, sections=sections, live=is_live)


def cases(app: WebApp, visit: Visit) -> str:
    opened = app.open(visit.name)
    view, card, writer = addresses.view_of(opened.name, visit.query.items()), opened.card, opened.writer
    has_uncounted = bool(card.dataset.holdout or (card.gate and card.gate.early))
    if not has_uncounted:
        view.counted = False  # Every case counts, so it is no filter worth showing.
    page = app.reader.ask(view)
    values = {column: list(counts) for column, counts in page.slices.items()}
    for column, value in view.slices.items():  # A link may name a rare value, or a column that is no slice.
        values[column] = list(dict.fromkeys([*values.get(column, ()), value]))
    return app.draw(
        "cases.html",
        "Cases",
        page.run,
        view=view,
        page=page,
        has_uncounted=has_uncounted,
        lines=[writer.write(each, page.trials, page.metric, expired=each.slot < page.expired) for each in page.lines],
        slices={
            column: [(addresses.slice_term(column, each), each[:60] or "(empty)") for each in choices]
            for column, choices in values.items()
        },
        titles=writer.titles,
        metrics=opened.metrics,
        addresses=addresses,
    )


def case(app: WebApp, visit: Visit) -> str:
    opened, id_, first = app.open(visit.name), visit.query.get("id", ""), visit.number("repeat")
    trials = visit.query.getall("with", [])[: protocol.MOST_LINEUP_TRIALS]
    found = app.reader.ask(protocol.ReadCase(opened.name, id_, trials, first, visit.number("slot")))
    later = first + len(found.lines)
    return app.draw(
        "case.html",
        "Cases",
        found.run,
        id=id_,
        found=found,
        lines=[opened.writer.write(each, found.trials, SCORE, expired=found.expired) for each in found.lines],
        titles=opened.writer.titles,
        following=later < found.run.repeats and urlencode({"id": id_, "with": trials, "repeat": later}, doseq=True),
    )
