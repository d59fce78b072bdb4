"""The screens for labelling, and for the outputs on which a Judge and people disagree."""

from urllib.parse import urlencode

from bakeoff.labelling.session import Session
from bakeoff.labelling.topics import Topic, read_disputes, topics_of
from bakeoff.ui.base import Redirect, Visit, WebApp, evidence_of
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Describe, Line, LineResult
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_views.page import timeline
from bakeoff_views.page.cases import apart

_NO_JUDGE = "Labels check a Judge, and no metric of this run asks one."


class Labeller:
    """It keeps each sample that it has read, so that the next output comes at once."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[object, ...], Session] = {}
        self._found: dict[str, list[Topic]] = {}

    def ask(self, app: WebApp, visit: Visit) -> str:
        run, topics = self._topics(app, visit)
        if not topics:
            return app.notice("Label", _NO_JUDGE, run, advice="Add a `judge` metric, and run the Experiment again.")
        session, kept = self._session(app, visit, run, topics), _kept(visit)
        query = visit.query
        item = session.item(query["case"]) if "case" in query else session.next(query.getall("skip", []))
        return app.draw(
            "label.html",
            "Label",
            run,
            metrics=list(topics),
            metric=session.topic.metric.name,
            disputes=None,
            session=session,
            item=item,
            here=urlencode(kept),
            skipping=item and urlencode([*kept, ("skip", item.case), ("last", item.case)]),
            back="last" in query and urlencode([*kept, ("case", query["last"])]),
            apart=apart,
            timeline=timeline.of,
        )

    def save(self, app: WebApp, visit: Visit) -> Redirect:
        run, topics = self._topics(app, visit)
        case, label = visit.form.get("case", ""), visit.form.get("label") or visit.form.get("share", "")
        self._session(app, visit, run, topics).answer(case, label)
        return Redirect(f"{app.links(run).run}/label?{urlencode([*_kept(visit), ('last', case)])}")

    def disputes(self, app: WebApp, visit: Visit) -> str:
        run, topics = self._topics(app, visit)
        opened, offset, topic = app.open(reference_to(run)), visit.number("offset"), _chosen(visit, topics)
        found, metric, lines = read_disputes(app.reader, topic, opened.name, offset), topic.metric.name, []
        for row, label in ((each.row, each.label) for each in found.disputes):
            results = {opened.card.baseline or "": LineResult(row.baseline, None, {}, {})} if row.baseline else {}
            results[row.trial] = evidence_of(row)
            line = opened.writer.write(Line(row.case, row.slot, list(results.values())), list(results), metric)
            lines.append((line, f"people gave {label:.3g}, the Judge {row.measures[metric]:.3g}"))
        values = {"metrics": list(topics), "metric": metric, "lines": lines, "offset": offset}
        return app.draw("label.html", "Label", run, disputes=found, **values)

    def _topics(self, app: WebApp, visit: Visit) -> tuple[RunSummary, dict[str, Topic]]:
        """Manifests are looked for when someone comes to the screen, and not at each answer."""
        name = reference_to(run := app.reader.ask(Describe(visit.name)).run)
        if name not in self._found or not (visit.form or "last" in visit.query):
            self._found[name] = topics_of(app.reader, name, app.files)
        return run, {each.metric.name: each for each in self._found[name]}

    def _session(self, app: WebApp, visit: Visit, run: RunSummary, topics: dict[str, Topic]) -> Session:
        topic, variant = _chosen(visit, topics), visit.query.get("variant")
        key = run.id, run.created_at, topic.metric.name, topic.file, variant
        if key not in self._sessions:
            self._sessions[key] = Session(app.reader, topic, reference_to(run), variant, None)
        return self._sessions[key]


def _chosen(visit: Visit, topics: dict[str, Topic]) -> Topic:
    if not topics:
        raise InvalidInput(_NO_JUDGE)
    if (name := visit.query.get("metric") or next(iter(topics))) not in topics:
        raise InvalidInput(f"No Judge scores {name[:80]!r}. Choose from: {', '.join(topics)}.")
    return topics[name]


def _kept(visit: Visit) -> list[tuple[str, str]]:
    """What the address keeps from one output to the next."""
    return [(name, value) for name, value in visit.query.items() if name in ("metric", "variant", "skip")]
