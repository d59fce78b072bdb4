"""Puts the page together. Users' text reaches it only through the template's escaping, or as JSON."""

import base64
import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup, escape

from bakeoff_core import wording
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Describe, Filter, Outline, Reader, Shown
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec.metrics import SCORE, direction
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.page import cases, intervals
from bakeoff_views.page.charts import Charts
from bakeoff_views.page.intervals import Scale
from bakeoff_views.report import agreement, headline, scorecard, search, trials
from bakeoff_views.report.blocks import Block, Heading, Paragraph, printable
from bakeoff_views.report.model import Report

_MOST_TRIALS = 200
_MOST_SLICES = 100
_START = "<!doctype html>\n<!-- bakeoff report -->\n"
_ASSETS = files("bakeoff_views.page") / "assets"


def render(reader: Reader, shown: Shown, wanted: Filter) -> str:
    card = Scorecard.model_validate_json(shown.scorecard)
    report = Report(card, shown.trials)
    standings, slices = report.standings(_MOST_TRIALS), report.slices[:_MOST_SLICES]
    charts = Charts(report)
    figures = {"cost": list(charts.cost_against_quality()), "progress": list(charts.progress())}
    side_by_side = cases.read(reader, shown.run, wanted, card)

    scripts = [_asset("theme.js"), _asset("cases.js")]
    taken_ids = []
    if any(figures.values()):
        from plotly.offline import get_plotlyjs

        plotly = get_plotlyjs()
        scripts += [plotly, _asset("charts.js")]
        # It adds a style sheet for maps, which the policy would refuse, unless the sheet's id is taken.
        taken_ids = re.findall(r'getElementById\("([0-9a-f]{64})"\)', plotly)
    style = _asset("page.css")
    return _START + _template().render(
        card=card,
        run=shown.run,
        started=f"{datetime.fromtimestamp(shown.run.created_at, UTC):%Y-%m-%d %H:%M} UTC",
        report=report,
        tiles=list(_tiles(report)),
        boards=report.leaderboards(standings) if card.ranked_by else {},
        scale=Scale.around(card.ranked_by or SCORE, (row.estimate for row in standings if row.estimate)),
        baseline_row=next((row for row in standings if row.estimate and row.result.name == card.baseline), None),
        left_out=len(report.measured) - len(standings),
        rules=[(rule, intervals.of_rule(rule)) for rule in card.gate.rules] if card.gate else [],
        slices=slices,
        slice_scale=Scale.around(SCORE, (each for pair in slices for each in pair if each)),
        tables=list(scorecard.tables(report, with_slices=False)),
        search=list(search.details(card, card.search, report.chosen, shown.proposals)) if card.search else [],
        judges=list(_judges(reader.ask(Describe(reference_to(shown.run))))),
        figures=figures,
        cases=side_by_side,
        data=_json({"charts": figures, "cases": side_by_side, "tag": report.tag}),
        taken_ids=taken_ids,
        style=Markup(style),
        scripts=list(map(Markup, scripts)),
        # plotly adds empty style elements, and fills them through the CSS object model.
        policy=f"default-src 'none'; img-src data:; style-src {_hashes(style, '')}; script-src {_hashes(*scripts)}; "
        "base-uri 'none'; form-action 'none'",
    )


def save(html: str, path: Path) -> None:
    """Replaces an earlier page, but no other file."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_START)) != _START.encode():
                raise InvalidInput(f"{path} exists, and is not a page that bakeoff made. Name another file with --to.")
    path.write_bytes(html.encode())


def _template() -> jinja2.Template:
    def finalize(value: Any) -> Any:
        return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "headline": headline, "trials": trials}
    environment.globals |= {"search_summary": search.summary, "direction": direction}
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["with_code"] = _with_code
    return environment.get_template("page.html")


def _with_code(text: str) -> Markup:
    """For bakeoff's own sentences, which put fields and commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hashes(*sources: str) -> str:
    return " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in sources)


def _json(value: Any) -> Markup:
    """With no `<`, nothing in it can end its script element."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


def _tiles(report: Report) -> Iterator[tuple[str, str, str]]:
    card = report.card
    dataset, spent, progress = card.dataset, card.spent, card.progress
    yield "Cases", f"{dataset.cases:,}", f"{dataset.holdout:,} held out" if dataset.holdout else ""
    pruned = sum(result.phase == Phase.PRUNED for result in card.results)
    yield "Trials", f"{len(card.results):,}", f"{pruned:,} pruned" if pruned else ""
    if card.phase == Phase.SUCCEEDED:
        yield "Outputs", f"{progress.done:,}", f"{spent.reused:,} reused" if spent.reused else ""
    else:
        yield "Outputs", f"{progress.done:,}", f"of {progress.planned:,} asked for"
    if progress.saved:
        yield "Racing skipped", report.skipped, wording.count(progress.saved, "output")
    if not spent.nothing:
        yield "Spent", wording.dollars(spent.usd), wording.usage(spent)


def _judges(outline: Outline) -> Iterator[Block]:
    for name, questions in outline.judges.items():
        yield Heading(f"Judge {name}")
        yield from agreement.questions(questions, level=3)
        if not questions:
            yield Paragraph("It has not been checked against labels. `bakeoff label` starts that.", "unsure")
