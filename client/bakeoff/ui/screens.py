"""Each screen of the web app: what it asks the reader, and the template that draws the answer."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from msgspec.structs import replace
from multidict import MultiMapping

from bakeoff import labelling, winners
from bakeoff.cluster.kubectl import ClusterError
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Browse, Evidence, Filter, Line, Reader, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import ACTIVE_PHASES, Phase
from bakeoff_core.store import StoreError
from bakeoff_views.page import addresses, history, run, templates, timeline
from bakeoff_views.page.addresses import Links
from bakeoff_views.page.cases import CaseWriter, apart
from bakeoff_views.report import comparison
from bakeoff_views.report.history import what_changed

_EXAMPLES = 5
_FIRST_STEPS = "bakeoff init demo\nbakeoff run demo/experiment.yaml"
_TRIES_AGAIN = "This page tries again by itself."


class Asked(NamedTuple):
    name: str  # The run or the Experiment in the path.
    query: MultiMapping[str]
    form: dict[str, str]

    def count(self, name: str, default: int = 0) -> int:
        given = self.query.get(name) or str(default)
        if not (given.isdecimal() and len(given) < 10):
            raise InvalidInput(f"In the address, `{name}` must be a whole number.")
        return int(given)


class Redirect(NamedTuple):
    address: str


class _Opened(NamedTuple):
    """A run, with what drawing its cases takes."""

    run: RunSummary
    name: str
    card: Scorecard
    writer: CaseWriter

    @property
    def metrics(self) -> list[tuple[str, str]]:
        names = [SCORE, *(name for result in self.card.results for name in result.metrics)]
        return [(name, name) for name in dict.fromkeys(names)]


class Screens:
    def __init__(self, reader: Reader, base: str, place: str, files: Sequence[Path] = ()) -> None:
        """`place` says which store it reads. `files` are manifests, which say where labels go."""
        self.reader, self.base, self._place, self._files = reader, base, place, files
        self._sessions: dict[tuple[int, str, str | None], labelling.Session] = {}
        self.routes: list[tuple[str, str, Callable[[Asked], str | Redirect]]] = [
            ("GET", "", self.experiments),
            ("GET", "experiments/{name}", self.history),
            ("GET", "runs/{name}", self.verdict),
            ("GET", "runs/{name}/cases", self.cases),
            ("GET", "runs/{name}/case", self.case),
            ("GET", "runs/{name}/compare", self.compare),
            ("GET", "runs/{name}/label", self.label),
            ("POST", "runs/{name}/label", self.save_label),
            ("GET", "runs/{name}/disputes", self.disputes),
            ("GET", "{name:.*}", self.unknown),
        ]

    def answer(self, screen: Callable[[Asked], str | Redirect], asked: Asked) -> tuple[int, str | Redirect]:
        """The screen, or else a page that says what went wrong and what to do, with its HTTP status."""
        home = "All Experiments", self.base
        try:
            return 200, screen(asked)
        except protocol.NoRuns as error:
            advice = "Run an Experiment, and it will appear here. This makes one that needs no key:"
            return 200, self._problem("Nothing has been run yet", error, advice, commands=_FIRST_STEPS, live=True)
        except protocol.RunPruned as error:
            advice = "A run that has a tag is never pruned. To keep one, use `bakeoff run --tag NAME`."
            way_out = "Its other runs", f"{self.base}experiments/{asked.name.partition('@')[0]}"
            return 410, self._problem("This run was pruned", error, advice, way_out)
        except protocol.NoSuchRun as error:
            return 404, self._problem("There is no such page", error, way_out=home)
        except InvalidInput as error:
            way_out = ("Back to the run", Links(self.base, asked.name).run) if asked.name else home
            return 400, self._problem("That cannot be shown", error, way_out=way_out)
        except ClusterError as error:
            advice = f"Check your connection and your login with `kubectl get experiments`. {_TRIES_AGAIN}"
            return 503, self._problem("The cluster cannot be reached", error, advice, live=True)
        except (StoreError, OSError) as error:
            return 503, self._problem("A file or the store cannot be used", error, _TRIES_AGAIN, live=True)
        except Exception:
            logging.exception("This is a fault in bakeoff.")
            return 500, self._problem("This is a fault in bakeoff", "The terminal has the details.", way_out=home)

    def experiments(self, asked: Asked) -> str:
        query = protocol.ListExperiments(asked.count("offset"))
        if not (found := self.reader.ask(query)):
            raise protocol.NoRuns(f"There are no runs in {self._place}.")
        following = query.offset + query.limit if len(found) == query.limit else None
        return self._draw("experiments.html", "Experiments", None, experiments=found, following=following, live=True)

    def history(self, asked: Asked) -> str:
        offset, wanted = asked.count("offset"), Filter(asked.query.get("variant"))
        found = self.reader.ask(protocol.ReadHistory(asked.name, wanted, asked.query.get("metric") or None, offset))
        latest = found.runs[0].run if found.runs else None
        return self._draw(
            "history.html",
            "History",
            latest,
            history=found,
            charts=list(history.charts(found)),
            groups=history.groups(found),
            what_changed=what_changed,
            offset=offset,
            live=latest and latest.phase in ACTIVE_PHASES,
        )

    def verdict(self, asked: Asked) -> str:
        shown = self.reader.ask(protocol.Show(asked.name))
        card, links = Scorecard.model_validate_json(shown.scorecard), Links(self.base, reference_to(shown.run))
        values = run.values(self.reader, shown, card, winners.as_yaml)
        sections = templates.draw("run.html", **values, links=links, served=True)
        # A run that stalled or was interrupted goes on once its cause is gone.
        is_live = card.phase not in (Phase.SUCCEEDED, Phase.FAILED) and not shown.run.status.superseded
        return self._draw("app.html", "Verdict", shown.run, sections=sections, live=is_live)

    def cases(self, asked: Asked) -> str:
        opened = self._open(asked.name)
        view = addresses.view_of(opened.name, asked.query.items())
        if not (opened.card.dataset.holdout or (opened.card.gate and opened.card.gate.early)):
            view.counted = False  # Every case counts, so it is no filter worth showing.
        page = self.reader.ask(view)
        lines = [
            opened.writer.write(each, page.trials, page.metric, expired=each.slot < page.expired) for each in page.lines
        ]
        values = {column: list(counts) for column, counts in page.slices.items()}
        for column, value in view.slices.items():  # A link may name a rare value, or a column that is no slice.
            values[column] = list(dict.fromkeys([*values.get(column, ()), value]))
        slices = {
            column: [(addresses.slice_term(column, each), each[:60] or "(empty)") for each in choices]
            for column, choices in values.items()
        }
        return self._draw(
            "cases.html",
            "Cases",
            page.run,
            view=view,
            page=page,
            lines=lines,
            slices=slices,
            titles=opened.writer.titles,
            metrics=opened.metrics,
            narrowing=addresses.narrowing(view),
            slice_term=addresses.slice_term,
            only=addresses.ONLY,
            orders=addresses.ORDERS,
        )

    def case(self, asked: Asked) -> str:
        opened, id_, first = self._open(asked.name), asked.query.get("id", ""), asked.count("repeat")
        trials = asked.query.getall("with", [])[: protocol.MOST_LINEUP_TRIALS]
        found = self.reader.ask(protocol.ReadCase(opened.name, id_, trials, first))
        lines = [opened.writer.write(each, found.trials, SCORE, expired=found.expired) for each in found.lines]
        later = first + len(lines)
        following = later < found.run.repeats and urlencode({"id": id_, "with": trials, "repeat": later}, doseq=True)
        titles = opened.writer.titles
        return self._draw(
            "case.html", "Cases", found.run, id=id_, found=found, lines=lines, titles=titles, following=following
        )

    def compare(self, asked: Asked) -> str:
        opened = self._open(asked.name)
        listed = [each.run for each in self.reader.ask(protocol.ListRuns(limit=200)).runs]
        own = [each for each in listed if each.name == opened.run.name]
        trials = [(f"{opened.name}/{name}", title) for name, title in opened.writer.titles.items()]
        sides = {
            "Runs": [(reference_to(each), " ".join([reference_to(each), *each.tags])) for each in own],
            f"Trials of run {opened.run.number}": trials,
            "Other Experiments": [(reference_to(each),) * 2 for each in listed if each not in own],
        }
        if earlier := [each for each in own if each.number < opened.run.number]:
            pair = [reference_to(earlier[0]), opened.name]
        else:
            pair = sorted(
                (name for name, _ in trials), key=lambda name: name != f"{opened.name}/{opened.card.baseline}"
            )
        before, after = (
            asked.query.get(name) or [*pair, opened.name, opened.name][at]
            for at, name in enumerate(("before", "after"))
        )
        limit = min(asked.count("cases", _EXAMPLES), protocol.MOST_ROWS)
        query = protocol.Compare(
            before, after, Filter(asked.query.get("variant")), asked.query.get("metric") or None, limit
        )
        values: dict[str, Any] = {"blocks": [], "examples": [], "refusal": ""}
        try:
            found = self.reader.ask(query)
        except InvalidInput as error:  # It is shown beside the form, so that another pair can be chosen.
            values["refusal"] = str(error)
        else:
            bare = replace(found, pairs=[replace(pair, fixed_cases=[], broken_cases=[]) for pair in found.pairs])
            values["blocks"] = list(comparison.blocks(bare, full=True))[1:]
            values["examples"] = list(self._moved(found, query, asked))
        return self._draw(
            "compare.html", "Compare", opened.run, sides=sides, asked=query, metrics=opened.metrics, **values
        )

    def _moved(self, found: protocol.Comparison, query: protocol.Compare, asked: Asked) -> Iterator[dict[str, Any]]:
        writer, links = self._open(reference_to(found.after)).writer, Links(self.base, reference_to(found.after))
        in_one_run = found.before.id == found.after.id
        for pair in found.pairs:
            names = [pair.before, pair.after]
            if not in_one_run:
                names = [f"{reference_to(found.before)} · {pair.before}", f"{reference_to(found.after)} · {pair.after}"]
            for only, total, changes in (
                ("broke", pair.broke, pair.broken_cases),
                ("fixed", pair.fixed, pair.fixed_cases),
            ):
                lines = []
                for before, after in ((each.before, each.after) for each in changes):
                    line = Line(after.case, after.slot, [_evidence(before), _evidence(after)])
                    note = "the case was edited" if before.case.columns != after.case.columns else ""
                    lines.append((writer.write(line, names, pair.metric), note))
                if in_one_run:
                    more = links.cases(Browse(focus=pair.after, against=pair.before, metric=pair.metric), only=only)
                else:
                    more = "?" + urlencode({**asked.query, "cases": query.limit * 4})
                if lines:
                    title = f"{pair.after}: cases that {'broke' if only == 'broke' else 'were fixed'}"
                    has_more = len(lines) < total and (in_one_run or query.limit < protocol.MOST_ROWS)
                    yield {"title": title, "total": total, "lines": lines, "links": links, "more": has_more and more}

    def label(self, asked: Asked) -> str:
        summary, topics, topic = self._topic(asked)
        session, skipped = self._session(summary, topic, asked), asked.query.getall("skip", [])
        item = session.item(asked.query["case"]) if "case" in asked.query else session.next(skipped)
        kept = _kept(asked)
        return self._draw(
            "label.html",
            "Label",
            summary,
            metrics=list(topics),
            metric=topic.metric.name,
            disputes=None,
            session=session,
            item=item,
            here=urlencode(kept),
            skipping=item and urlencode([*kept, ("skip", item.case)]),
            back="last" in asked.query and urlencode([*kept, ("case", asked.query["last"])]),
            apart=apart,
            timeline=timeline.of,
        )

    def save_label(self, asked: Asked) -> Redirect:
        summary, _, topic = self._topic(asked)
        case, label = asked.form.get("case", ""), asked.form.get("label") or asked.form.get("share", "")
        self._session(summary, topic, asked).answer(case, label)
        links = Links(self.base, reference_to(summary))
        return Redirect(f"{links.run}/label?{urlencode([*_kept(asked), ('last', case)])}")

    def disputes(self, asked: Asked) -> str:
        summary, topics, topic = self._topic(asked)
        opened, offset, metric = self._open(asked.name), asked.count("offset"), topic.metric.name
        found, lines = labelling.disputes(self.reader, topic, opened.name, offset), []
        for row, label in ((each.row, each.label) for each in found.disputes):
            results = {opened.card.baseline or "": Evidence(row.baseline, None, {}, {})} if row.baseline else {}
            results[row.trial] = _evidence(row)
            line = opened.writer.write(Line(row.case, row.slot, list(results.values())), list(results), metric)
            lines.append((line, f"people gave {label:.3g}, the Judge {row.measures[metric]:.3g}"))
        return self._draw(
            "label.html",
            "Label",
            summary,
            metrics=list(topics),
            metric=metric,
            disputes=found,
            lines=lines,
            offset=offset,
        )

    def unknown(self, asked: Asked) -> str:
        raise protocol.NoSuchRun(f"Nothing is at {asked.name[:200]!r}.")

    def _topic(self, asked: Asked) -> tuple[RunSummary, dict[str, labelling.Topic], labelling.Topic]:
        summary = self.reader.ask(protocol.Describe(asked.name)).run
        topics = {
            each.metric.name: each for each in labelling.topics_of(self.reader, reference_to(summary), self._files)
        }
        if not topics:
            raise InvalidInput("Labels check a Judge, and no metric of this run asks one. Add a `judge` metric.")
        if (name := asked.query.get("metric") or next(iter(topics))) not in topics:
            raise InvalidInput(f"No Judge scores {name[:80]!r}. Choose from: {', '.join(topics)}.")
        return summary, topics, topics[name]

    def _session(self, summary: RunSummary, topic: labelling.Topic, asked: Asked) -> labelling.Session:
        key = summary.id, topic.metric.name, asked.query.get("variant")
        if key not in self._sessions:
            self._sessions[key] = labelling.Session(self.reader, topic, reference_to(summary), key[2], None)
        return self._sessions[key]

    def _open(self, reference: str) -> _Opened:
        shown = self.reader.ask(protocol.Show(reference))
        card, name = Scorecard.model_validate_json(shown.scorecard), reference_to(shown.run)
        return _Opened(shown.run, name, card, CaseWriter(card, self.reader.ask(protocol.ReadDefinition(name))))

    def _problem(
        self,
        title: str,
        cause: object,
        advice: str = "",
        way_out: tuple[str, str] | None = None,
        commands: str = "",
        *,
        live: bool = False,
    ) -> str:
        said = {"message": str(cause), "advice": advice, "commands": commands, "way_out": way_out}
        return self._draw("problem.html", title, None, live=live, **said)

    def _draw(self, template: str, tab: str, summary: RunSummary | None, **values: Any) -> str:
        links = summary and Links(self.base, reference_to(summary))
        shared = {"base": self.base, "place": self._place, "tab": tab, "run": summary, "links": links, "live": False}
        return str(templates.draw(template, **shared | values))


def _evidence(row: Row) -> Evidence:
    return Evidence(row.output, row.missing, row.measures, row.reasons)


def _kept(asked: Asked) -> list[tuple[str, str]]:
    """What a labelling address keeps from one output to the next."""
    return [(name, value) for name, value in asked.query.items() if name in ("metric", "variant", "skip")]
