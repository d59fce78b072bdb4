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
from bakeoff_core.spec.scorecard import Scorecard, TrialResult
from bakeoff_views.page import cases, charts, intervals
from bakeoff_views.report import agreement, gate, headline, scorecard, search, trials
from bakeoff_views.report.blocks import Block, Heading, Paragraph, printable

MOST_TRIALS = 200
_START = "<!doctype html>\n<!-- bakeoff report -->\n"
_ASSETS = files("bakeoff_views.page") / "assets"


def render(reader: Reader, shown: Shown, wanted: Filter) -> str:
    card, run = Scorecard.model_validate_json(shown.scorecard), reference_to(shown.run)
    outline = reader.ask(Describe(run))
    chosen = [result for result in card.results if shown.trials is None or result.name in shown.trials]
    measured = [result for result in chosen if result.metrics]
    ranked = trials.leading(card, measured, MOST_TRIALS)
    first = trials.leading(card, measured, trials.MOST_TRIALS)
    comparable = first if wanted else trials.alike(first)
    figures = {"cost": charts.cost_against_quality(card, measured), "progress": charts.progress(card, measured)}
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
        tiles=list(_tiles(card)),
        boards=intervals.leaderboards(card, ranked),
        left_out=len(measured) - len(ranked),
        rules=intervals.rules(card),
        slices=intervals.slices(card, comparable),
        tables=list(_tables(card, comparable, chosen)),
        search=list(search.details(card, card.search, chosen, shown.proposals)) if card.search else [],
        judges=list(_judges(outline)),
        figures=figures,
        cases=side_by_side,
        data=_json({"charts": figures, "cases": side_by_side}),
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
    environment.globals |= {"wording": wording, "headline": headline, "gate": gate, "search_summary": search.summary}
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


def _tiles(card: Scorecard) -> Iterator[tuple[str, str, str]]:
    dataset, spent, progress = card.dataset, card.spent, card.progress
    yield "Cases", f"{dataset.cases:,}", f"{dataset.holdout:,} held out" if dataset.holdout else ""
    pruned = sum(result.phase == "Pruned" for result in card.results)
    yield "Trials", f"{len(card.results):,}", f"{pruned:,} pruned" if pruned else ""
    if card.phase == "Succeeded":
        yield "Outputs", f"{progress.done:,}", f"{spent.reused:,} reused" if spent.reused else ""
    else:
        yield "Outputs", f"{progress.done:,}", f"of {progress.planned:,} asked for"
    if progress.saved:
        share = progress.saved / (progress.saved + progress.done)
        yield "Racing skipped", f"{share:.0%}", wording.count(progress.saved, "output")
    if not spent.nothing:
        yield "Spent", wording.dollars(spent.usd), wording.usage(spent)


def _tables(card: Scorecard, comparable: list[TrialResult], chosen: list[TrialResult]) -> Iterator[Block]:
    if comparable:
        for section in (scorecard.metrics, scorecard.corrected, scorecard.repeats, scorecard.costs):
            yield from section(card, comparable)
    yield from scorecard.faults(chosen)


def _judges(outline: Outline) -> Iterator[Block]:
    for name, questions in outline.judges.items():
        yield Heading(f"Judge {name}")
        yield from agreement.questions(questions, level=3)
        if not questions:
            yield Paragraph("It has not been checked against labels. `bakeoff label` starts that.", "unsure")
