"""A scorecard, as a report that fits 80 columns however large the run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Proposals
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED
from bakeoff_core.spec.scorecard import Scorecard, TrialResult
from bakeoff_core.wording import NOTHING
from bakeoff_views.report import gate, search
from bakeoff_views.report.blocks import Block, Bullets, Heading, Paragraph, Table, left_out
from bakeoff_views.report.headline import headline, tone
from bakeoff_views.report.trials import (
    MOST_ROWS,
    MOST_TRIALS,
    alike,
    by_split,
    coverage,
    filled_table,
    focus_of,
    introduced,
    label,
    leading,
    mean,
    note,
    own_metrics,
    paired_slices,
    short_name,
)

_ROOM_FOR_METRICS = 60
_MOST_NOTES = 5


def blocks(card: Scorecard, only: Sequence[str] | None = None, proposals: Proposals | None = None) -> Iterator[Block]:
    """With `only`, the tables hold just the Trials of those names."""
    yield Heading(f"{card.experiment}, run {card.run}" if card.run else card.experiment, level=1)
    if card.description:
        yield Paragraph(wording.clipped(card.description, 1000), "quiet")
    yield Paragraph(headline(card), tone(card))
    if card.verdict and card.gate:
        yield Paragraph(" ".join(gate.sentences(card.verdict, card.gate)).strip(), gate.VERDICT_TONES[card.verdict])
        yield Bullets([f"{rule.verdict}: {rule.rule}. {rule.message}" for rule in card.gate.rules])
    if card.findings:
        yield Heading("Findings")
        yield Bullets(card.findings)
    chosen = [result for result in card.results if only is None or result.name in only]
    measured = [result for result in chosen if result.metrics]
    if shown := leading(card, measured, MOST_TRIALS):
        yield from _ranking(card, shown)
        yield from left_out(len(measured), len(shown), "Trials")
        for section in (metrics, corrected, repeats, _slices, costs):
            yield from section(card, shown if only else alike(shown))
    yield from faults(chosen)
    yield from search.blocks(card, chosen, proposals)
    yield from _spend(card)


def _ranking(card: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    if (metric := card.ranked_by) is None:
        if any(map(note, shown)):
            yield Table(["Trial", ""], [[label(card, each), note(each)] for each in shown], prose=(0, 1))
        return
    for title, results in by_split(card, shown).items():
        rows = []
        for result in results:
            found = result.metrics.get(metric)
            gap = found.vs_baseline if found else None
            against = [wording.difference(metric, gap), wording.fixed_and_broke(metric, gap)]
            rows.append([label(card, result), wording.estimate(metric, found), *against])
        yield Heading(title)
        table = filled_table(["Trial", f"{metric} (95%)", "vs baseline", "fixed/broke"], rows)
        yield replace(table, notes=[_noted(each, metric) for each in results])


def _noted(result: TrialResult, metric: str) -> str:
    return "; ".join(filter(None, [note(result), coverage(result, [metric])]))


def metrics(card: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    names = own_metrics(shown)
    if not names or (len(names) == 1 and card.ranked_by in (SCORE, names[0])):
        return
    focus, baseline = focus_of(card, shown)
    if len(shown) > (2 if baseline else 1):
        widths = accumulate(max(len(name), len("0.000")) + 2 for name in names)
        columns = names[: max(sum(width <= _ROOM_FOR_METRICS for width in widths), 1)]
        yield Heading("Metrics")
        means = [[short_name(each), *(mean(each, name) for name in columns)] for each in shown]
        covered = [coverage(each, columns) for each in shown]
        # What holds for all of them is said once, in the next table.
        yield Table(["Trial", *columns], means, notes=covered if len(set(covered)) > 1 else [])
        yield from left_out(len(names), len(columns), "metrics")
    own = own_metrics([focus])
    rows = [
        [name, wording.estimate(name, found), mean(baseline, name), wording.difference(name, found.vs_baseline)]
        for name in own[:MOST_ROWS]
        if (found := focus.metrics[name])
    ]
    if rows:
        yield Heading(f"Metrics of {introduced(card, focus)}")
        table = filled_table(["Metric", "mean (95%)", "baseline", "vs baseline"], rows)
        yield replace(table, notes=[coverage(focus, [name]) for name in own[:MOST_ROWS]])
        yield from left_out(len(own), len(rows), "metrics")


def corrected(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    rows = [
        [short_name(result), name, wording.figure(name, found.mean), wording.estimate(name, found.corrected)]
        for result in shown
        for name, found in result.metrics.items()
        if found.corrected
    ]
    if rows:
        yield Heading("Judges' scores, corrected by people's labels")
        yield Table(["Trial", "Metric", "judge", "corrected (95%)"], rows[:MOST_ROWS], prose=(0, 1))
        yield from left_out(len(rows), MOST_ROWS, "scores")


def repeats(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    passing = (name for name in (SCORE, *own_metrics(shown)) for each in shown if name in each.metrics)
    metric = next((name for name in passing if any(_passes(each, name) for each in shown)), None)
    if metric is None:
        return
    passes = {short_name(each): found for each in shown if (found := _passes(each, metric))}
    most = min(len(any_of) for any_of, _ in passes.values())
    ks = sorted({min(2, most), (most + 1) // 2, most} - {1})
    header = ["Trial", "pass@1", *(f"pass{sign}{k}" for sign in "@^" for k in ks)]
    rows = [
        [name, *(f"{value:.2f}" for value in (both[0][0], *(by_k[k - 1] for by_k in both for k in ks)))]
        for name, both in passes.items()
    ]
    yield Heading(f"Repeats of {metric}")
    yield Table(header, rows)
    yield Paragraph("pass@k: at least one of k tries passes. pass^k: all k pass.", "quiet")


def _passes(result: TrialResult, metric: str) -> tuple[list[float], list[float]] | None:
    found = result.metrics.get(metric)
    return (found.pass_at_k, found.pass_all_k) if found and found.pass_at_k and found.pass_all_k else None


def _slices(card: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    focus, baseline = focus_of(card, shown)
    rows = [
        [
            f"{each.column}: {wording.clipped(each.value, 60) or '(empty)'}",
            f"{each.cases:,}",
            wording.estimate(SCORE, each),
            wording.estimate(SCORE, theirs),
        ]
        for each, theirs in paired_slices(focus, baseline)
    ]
    if rows:
        yield Heading(f"Slices of {introduced(card, focus)}, worst first")
        yield filled_table(["Slice", "cases", "score (95%)", "baseline"], rows[:MOST_ROWS])
        yield from left_out(len(rows), MOST_ROWS, "slices")


def costs(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    def used(metric: str) -> bool:
        return any(metric in each.metrics and each.metrics[metric].mean for each in shown)

    def row(result: TrialResult) -> list[str]:
        timed = result.metrics.get("latency")
        times = (timed.p50, timed.p95) if timed else (None, None)
        return [
            short_name(result),
            *(mean(result, metric) if used(metric) else NOTHING for metric in ("cost", "tokens")),
            *(NOTHING if seconds is None else wording.figure("latency", seconds) for seconds in times),
            *(f"{lost:,}" if lost else NOTHING for lost in (result.errors, result.missing)),
        ]

    table = filled_table(
        ["Trial", "cost", "tokens", "p50 time", "p95 time", "errors", "missing"], list(map(row, shown))
    )
    if len(table.header) > 1:
        yield Heading("Cost and time per case")
        yield replace(table, notes=[coverage(each, UNBOUNDED) for each in shown])


def faults(results: list[TrialResult]) -> Iterator[Block]:
    failed = [result for result in results if result.phase == "Failed"]
    if failed:
        yield Heading("Failed Trials")
        yield Bullets([f"{each.name}: {wording.clipped(each.message or '', 400)}" for each in failed[:_MOST_NOTES]])
        yield from left_out(len(failed), _MOST_NOTES, "failed Trials")


def _spend(card: Scorecard) -> Iterator[Block]:
    spent, progress = card.spent, card.progress
    if not (spent.calls or spent.evaluated or spent.reused):
        return
    text = "No calls were made." if spent.nothing else f"Spent: {wording.spend(spent)}."
    text += f" Outputs: {spent.evaluated:,} evaluated, {spent.reused:,} reused."
    if progress.saved:
        text += f" Racing skipped {progress.saved:,} ({progress.saved / (progress.saved + progress.done):.0%})."
    yield Paragraph(text)
