"""A scorecard, as a report that fits 80 columns however large the run."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Proposals
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard, TrialResult, own_measures
from bakeoff_core.wording import NOTHING
from bakeoff_views.report import classes, search
from bakeoff_views.report.blocks import MOST_ROWS, Block, Bullets, Heading, Paragraph, Table, left_out
from bakeoff_views.report.headline import VERDICT_TONES, gate_sentences, headline, tone
from bakeoff_views.report.model import Report, Standing
from bakeoff_views.report.trials import MOST_TRIALS, coverage, filled_table, linked, mean, note, own_metrics, short_name

_ROOM_FOR_METRICS = 60
_MOST_NOTES = 5
_MOST_MEASURES = 8


def blocks(card: Scorecard, only: Sequence[str] | None = None, proposals: Proposals | None = None) -> Iterator[Block]:
    """With `only`, the tables hold just the Trials of those names."""
    yield Heading(f"{card.experiment}, run {card.run}" if card.run else card.experiment, level=1)
    if card.description:
        yield Paragraph(wording.clipped(card.description, 1000), "quiet")
    yield Paragraph(headline(card), tone(card))
    if card.verdict and card.gate:
        yield Paragraph(" ".join(gate_sentences(card.verdict, card.gate)).strip(), VERDICT_TONES[card.verdict])
        yield Bullets([f"{rule.verdict}: {rule.rule}. {rule.message}" for rule in card.gate.rules])
    if card.findings:
        yield Heading("Findings")
        yield Bullets(card.findings)
    report = Report(card, only)
    if rows := report.standings(MOST_TRIALS):
        yield from _ranking(report, rows)
        yield from left_out(len(report.measured), len(rows), "Trials")
    yield from tables(report, with_slices=True)
    yield from search.blocks(card, report.chosen, proposals)
    yield from _spend(report)


def tables(report: Report, *, with_slices: bool) -> Iterator[Block]:
    """What follows the leaderboard. The page draws the slices in its own way."""
    if report.comparable:
        yield from _metrics(report)
        yield from classes.blocks(*report.focus, _introduced(report.card, report.focus[0]))
        yield from _corrected(report.comparable)
        yield from _repeats(report.comparable)
        if with_slices:
            yield from _slices(report)
        yield from _costs(report.comparable)
        yield from _measures(report.comparable)
    yield from _faults(report.chosen)


def _ranking(report: Report, standings: list[Standing]) -> Iterator[Block]:
    def label(row: Standing) -> str:
        return short_name(row.result) + (f" ({', '.join(row.marks)})" if row.marks else "")

    if (metric := report.card.ranked_by) is None:
        if any(note(row.result) for row in standings):
            yield Table(["Trial", ""], [[label(row), note(row.result)] for row in standings], prose=(0, 1))
        return
    for title, board in report.leaderboards(standings).items():
        rows, notes = [], []
        for row in board:
            against = [wording.difference(metric, row.gap), wording.fixed_and_broke(metric, row.gap)]
            rows.append([label(row), wording.estimate(metric, row.estimate), *against])
            notes.append("; ".join(filter(None, [note(row.result), coverage(row.result, [metric])])))
        yield Heading(title)
        yield filled_table(["Trial", f"{metric} (95%)", "vs baseline", "fixed/broke"], rows, notes)


def _introduced(card: Scorecard, focus: TrialResult) -> str:
    """Its name and, unless it is the best, why it is singled out."""
    if card.best in (None, focus.name) or focus.role != "contestant" or focus.name == card.baseline:
        return short_name(focus)
    is_candidate = card.gate and card.gate.candidate == focus.name
    return short_name(focus) + (" (the gate's candidate)" if is_candidate else " (a challenger)")


def _metrics(report: Report) -> Iterator[Block]:
    card, shown = report.card, report.comparable
    names = own_metrics(shown)
    is_score = card.ranked_by == SCORE and not any(found.average for found in shown[0].metrics.values())
    if not names or (len(names) == 1 and (is_score or card.ranked_by == names[0])):
        return
    focus, baseline = report.focus
    if len(shown) > (2 if baseline else 1):
        widths = accumulate(max(len(name), len("0.000")) + 2 for name in names)
        columns = names[: max(sum(width <= _ROOM_FOR_METRICS for width in widths), 1)]
        yield Heading("Metrics")
        means = [[short_name(each), *(mean(each, name) for name in columns)] for each in shown]
        covered = [coverage(each, columns) for each in shown]
        # What holds for all of them is said once, in the next table.
        yield Table(["Trial", *columns], means, notes=covered if len(set(covered)) > 1 else [])
        yield from left_out(len(names), len(columns), "metrics")
    own = [(name, focus.metrics[name]) for name in own_metrics([focus])]
    rows = [
        [name, linked(wording.estimate(name, found), focus, name), mean(baseline, name), _gap(focus, name)]
        for name, found in own[:MOST_ROWS]
    ]
    if rows:
        yield Heading(f"Metrics of {_introduced(card, focus)}")
        notes = [coverage(focus, [name]) for name, _ in own[:MOST_ROWS]]
        yield filled_table(["Metric", "mean (95%)", "baseline", "vs baseline"], rows, notes)
        yield from left_out(len(own), len(rows), "metrics")


def _gap(result: TrialResult, metric: str) -> str:
    """It leads to the cases that moved the same way."""
    gap = found.vs_baseline if (found := result.metrics.get(metric)) else None
    if gap and found and found.is_measure and metric not in UNBOUNDED:  # Only its counts tell which way is better.
        gained = gap.fixed > gap.broke
    else:
        gained = gap is not None and direction(metric) * gap.delta > 0
    return linked(wording.difference(metric, gap), result, metric, only="fixed" if gained else "broke")


def _corrected(shown: list[TrialResult]) -> Iterator[Block]:
    rows = [
        [short_name(result), name, mean(result, name), wording.estimate(name, found.corrected)]
        for result in shown
        for name, found in result.metrics.items()
        if found.corrected
    ]
    if rows:
        yield Heading("Judges' scores, corrected by people's labels")
        yield Table(["Trial", "Metric", "judge", "corrected (95%)"], rows[:MOST_ROWS], prose=(0, 1))
        yield from left_out(len(rows), MOST_ROWS, "scores")


def _repeats(shown: list[TrialResult]) -> Iterator[Block]:
    passing = (name for name in (SCORE, *own_metrics(shown)) for each in shown if name in each.metrics)
    metric = next((name for name in passing if any(_passes(each, name) for each in shown)), None)
    if metric is None:
        return
    passes = [(each, found) for each in shown if (found := _passes(each, metric))]
    most = min(len(any_of) for _, (any_of, _) in passes)
    ks = sorted({min(2, most), (most + 1) // 2, most} - {1})
    header = ["Trial", "pass@1", *(f"pass{sign}{k}" for sign in "@^" for k in ks)]
    rows = []
    for result, (any_of, all_of) in passes:
        rates = [any_of[0], *(any_of[k - 1] for k in ks), *(all_of[k - 1] for k in ks)]
        rows.append([short_name(result), *(linked(f"{rate:.2f}", result, metric) for rate in rates)])
    yield Heading(f"Repeats of {metric}")
    yield Table(header, rows)
    yield Paragraph("pass@k: at least one of k tries passes. pass^k: all k pass.", "quiet")


def _passes(result: TrialResult, metric: str) -> tuple[list[float], list[float]] | None:
    found = result.metrics.get(metric)
    return (found.pass_at_k, found.pass_all_k) if found and found.pass_at_k and found.pass_all_k else None


def _slices(report: Report) -> Iterator[Block]:
    rows = [
        [
            f"{each.column}: {wording.clipped(each.value, 60) or '(empty)'}",
            f"{each.cases:,}",
            wording.estimate(SCORE, each),
            wording.estimate(SCORE, theirs),
        ]
        for each, theirs in report.slices
    ]
    if rows:
        yield Heading(f"Slices of {_introduced(report.card, report.focus[0])}, worst first")
        yield filled_table(["Slice", "cases", "score (95%)", "baseline"], rows[:MOST_ROWS])
        yield from left_out(len(rows), MOST_ROWS, "slices")


def _costs(shown: list[TrialResult]) -> Iterator[Block]:
    def used(metric: str) -> bool:
        return any(metric in each.metrics and each.metrics[metric].mean for each in shown)

    def row(result: TrialResult) -> list[str]:
        timed = result.metrics.get("latency")
        times = (timed.p50, timed.p95) if timed else (None, None)
        return [
            short_name(result),
            *(mean(result, metric) if used(metric) else NOTHING for metric in ("cost", "tokens")),
            *(NOTHING if at is None else linked(wording.figure("latency", at), result, "latency") for at in times),
            *(
                linked(f"{lost:,}", result, only="errors") if lost else NOTHING
                for lost in (result.errors, result.missing)
            ),
        ]

    header = ["Trial", "cost", "tokens", "p50 time", "p95 time", "errors", "missing"]
    table = filled_table(header, list(map(row, shown)), [coverage(each, UNBOUNDED) for each in shown])
    if len(table.header) > 1:
        yield Heading("Cost and time per case")
        yield table


def _measures(shown: list[TrialResult]) -> Iterator[Block]:
    names = own_measures(shown)
    for name in names[:_MOST_MEASURES]:
        rows = []
        for result in shown:
            found = result.metrics.get(name)
            values = (found.mean, found.p50, found.p95) if found else (None, None, None)
            figures = [
                "unknown" if value is None else linked(wording.figure(name, value), result, name) for value in values
            ]
            rows.append([short_name(result), *figures, _gap(result, name)])
        yield Heading(f"{name} per case")
        notes = [coverage(each, [name]) for each in shown]
        yield filled_table(["Trial", "mean", "p50", "p95", "vs baseline"], rows, notes)
    yield from left_out(len(names), min(len(names), _MOST_MEASURES), "measures")


def _faults(results: list[TrialResult]) -> Iterator[Block]:
    failed = [result for result in results if result.phase == Phase.FAILED]
    if failed:
        yield Heading("Failed Trials")
        yield Bullets([f"{each.name}: {wording.clipped(each.message or '', 400)}" for each in failed[:_MOST_NOTES]])
        yield from left_out(len(failed), _MOST_NOTES, "failed Trials")


def _spend(report: Report) -> Iterator[Block]:
    spent, progress = report.card.spent, report.card.progress
    if not (spent.calls or spent.evaluated or spent.reused):
        return
    cost = "cost unknown" if spent.usd is None else wording.dollars(spent.usd)
    text = "No calls were made." if spent.nothing else f"Spent: {wording.usage(spent)}, {cost}."
    text += f" Outputs: {spent.evaluated:,} evaluated, {spent.reused:,} reused."
    if progress.saved:
        text += f" Racing skipped {progress.saved:,} ({report.skipped})."
    yield Paragraph(text)
