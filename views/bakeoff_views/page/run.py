"""What `run.html` shows of a run: its verdict, its evidence and its winner."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Best, Browse, Describe, Outline, Reader, Shown, Winner
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec.metrics import SCORE, direction
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_views.page import intervals
from bakeoff_views.page.charts import Charts
from bakeoff_views.page.intervals import Scale
from bakeoff_views.report import agreement, scorecard, search
from bakeoff_views.report.blocks import Block, Heading, Paragraph
from bakeoff_views.report.model import Report

AsYaml = Callable[[Winner], str]

_MOST_TRIALS = 200
_MOST_SLICES = 100


class Tile(NamedTuple):
    title: str
    value: str
    detail: str = ""
    share: float | None = None  # Of what was asked for, or allowed.


def values(reader: Reader, shown: Shown, card: Scorecard, as_yaml: AsYaml) -> dict[str, Any]:
    run = reference_to(shown.run)
    report = Report(card, shown.trials and [*shown.trials, card.baseline or ""])
    standings, slices, charts = report.standings(_MOST_TRIALS), report.slices[:_MOST_SLICES], Charts(report)
    found = card.search if card.search and card.search.trials else None
    has_winner = report.winner and card.best_variant and not card.best_variant.keys() & {"recorded", "anchor"}
    winner = reader.ask(Best(run)) if has_winner else None
    if winner and shown.expired:
        winner.examples = []  # Their text may be gone.
    return {
        "card": card,
        "run": shown.run,
        "obstacle": shown.obstacle,
        "report": report,
        "tiles": list(_tiles(report, shown)),
        "boards": report.leaderboards(standings) if card.ranked_by else {},
        "lower_is_better": direction(card.ranked_by or SCORE) < 0,
        "scale": Scale.around(card.ranked_by or SCORE, (row.estimate for row in standings if row.estimate)),
        "baseline_row": next((row for row in standings if row.estimate and row.result.name == card.baseline), None),
        "left_out": len(report.measured) - len(standings),
        "rules": [(rule, intervals.of_rule(rule)) for rule in card.gate.rules] if card.gate else [],
        "slices": slices,
        "slice_scale": Scale.around(SCORE, (each for pair in slices for each in pair if each)),
        "tables": list(scorecard.tables(report, with_slices=False)),
        "search": found and search.summary(found),
        "importances": search.importances(found) if found else [],
        "search_details": list(search.details(card, found, report.chosen, shown.proposals)) if found else [],
        "changes": list(search.winner(card, found, shown.proposals, full=True)) if found else [],
        "prompts": list(_prompts(winner)) if winner else [],
        "winner_yaml": winner and as_yaml(winner),
        "judges": list(_judges(reader.ask(Describe(run)))) if card.ended else [],
        "cost_charts": list(charts.cost_against_quality()),
        "progress_charts": list(charts.progress()),
        "view": Browse,
    }


def _tiles(report: Report, shown: Shown) -> Iterator[Tile]:
    card, budget = report.card, shown.budget
    dataset, spent, progress = card.dataset, card.spent, card.progress
    yield Tile("Cases", f"{dataset.cases:,}", f"{dataset.holdout:,} held out" if dataset.holdout else "")
    pruned = sum(result.phase == Phase.PRUNED for result in card.results)
    yield Tile("Trials", f"{len(card.results):,}", f"{pruned:,} dropped out" if pruned else "")
    if card.phase == Phase.SUCCEEDED:
        yield Tile("Outputs", f"{progress.done:,}", f"{spent.reused:,} reused" if spent.reused else "")
    else:
        share = progress.done / (progress.planned or 1)
        yield Tile("Outputs", f"{progress.done:,}", f"of {progress.planned:,} asked for", share)
    if progress.saved:
        yield Tile("Racing skipped", report.skipped, wording.count(progress.saved, "output"))
    if not (spent.nothing or budget.get("usd")):
        yield Tile("Spent", wording.dollars(spent.usd), wording.usage(spent))
    limits: list[tuple[str, str, float | None, Callable[[Any], str]]] = [
        ("Spent", "usd", spent.usd, wording.dollars),
        ("Calls", "calls", spent.calls, "{:,.0f}".format),
        ("Tokens", "tokens", spent.tokens, "{:,.0f}".format),
        ("Time", "time", shown.run.status.seconds, "{:,.0f}s".format),
    ]
    for title, name, used, written in limits:
        if limit := budget.get(name):
            held = spent.reserved.get(name, 0)
            detail = f"of a budget of {written(limit)}" + (f", and {written(held)} reserved" if held else "")
            yield Tile(title, written(used), detail, None if used is None else (used + held) / limit)


def _prompts(winner: Winner) -> Iterator[tuple[str, str]]:
    """Its texts, each ready to paste into an app."""

    def within(value: Any, path: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict | list):
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                yield from within(each, f"{path}.{key}")
        elif isinstance(value, str) and (path.endswith((".system", ".prompt")) or "\n" in value or len(value) > 80):
            yield path[1:], value

    yield from within(winner.variant, "")
    if winner.prompt is not None:
        yield "chat.promptFile", winner.prompt


def _judges(outline: Outline) -> Iterator[Block]:
    for name, questions in outline.judges.items():
        yield Heading(f"Judge {name}")
        yield from agreement.questions(questions, level=3)
        if not questions:
            yield Paragraph("It has not been checked against labels. `bakeoff label` starts that.", "unsure")
