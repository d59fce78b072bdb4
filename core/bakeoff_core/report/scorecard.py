"""A scorecard, as a report that fits 80 columns however large the run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from bakeoff_core.report import wording
from bakeoff_core.report.blocks import Block, Bullets, Heading, Paragraph, Table, Tone, left_out
from bakeoff_core.report.headline import headline, tied, tone
from bakeoff_core.report.wording import NOTHING
from bakeoff_core.resources.metrics import RESERVED, SCORE
from bakeoff_core.resources.scorecard import Scorecard, TrialResult

MOST_TRIALS = 15
MOST_ROWS = 30
_ROOM_FOR_METRICS = 60
_MOST_NOTES = 5
LONGEST_NAME = 20
_VERDICT_TONES: dict[str, Tone] = {"Passed": "good", "Failed": "bad", "Inconclusive": "unsure"}


def blocks(card: Scorecard, only: Sequence[str] | None = None) -> Iterator[Block]:
    """With `only`, the tables hold just the Trials of those names."""
    yield Heading(f"{card.experiment}, run {card.run}" if card.run else card.experiment, level=1)
    if card.description:
        yield Paragraph(wording.clipped(card.description, 1000), "quiet")
    yield Paragraph(headline(card), tone(card))
    yield from _verdict(card)
    if card.findings:
        yield Heading("Findings")
        yield Bullets(card.findings)
    chosen = [result for result in card.results if only is None or result.name in only]
    needed = {card.baseline, card.gate and card.gate.candidate}
    measured = [result for result in chosen if result.metrics]
    shown = [result for place, result in enumerate(measured) if place < MOST_TRIALS or result.name in needed]
    if shown:
        yield from _ranking(card, shown)
        yield from left_out(len(measured), len(shown), "Trials")
        # Means of different cases do not belong in one column, where no interval or note would warn of it.
        alike = [each for each in shown if each.split == shown[0].split and each.phase != "Pruned"]
        for section in (_metrics, _corrected, _repeats, _slices, _costs):
            yield from section(card, shown if only or not alike else alike)
    yield from _faults(chosen)
    yield from _search(card)
    yield from _spend(card)


def _verdict(card: Scorecard) -> Iterator[Block]:
    if card.verdict is None or card.gate is None:
        return
    gate = card.gate
    subject = f" for {gate.candidate}" if gate.candidate else ""
    among = f" It was chosen from {gate.comparisons:,}, so the bounds are wider." if gate.comparisons > 1 else ""
    yield Paragraph(f"Gate: {card.verdict}{subject}.{among}", _VERDICT_TONES[card.verdict])
    yield Bullets([f"{rule.verdict}: {rule.rule}. {rule.message}" for rule in gate.rules])


def _name(result: TrialResult) -> str:
    """Short enough for a column. Commands take either name."""
    return result.name if len(result.name) <= LONGEST_NAME or not result.params else f"{result.variant}#{result.number}"


def _note(result: TrialResult) -> str:
    settings = result.name.partition("[")[2][:-1].replace(",", ", ") if _name(result) != result.name else ""
    state = "" if result.phase == "Succeeded" else f"{result.phase} at {wording.count(result.cases, 'case')}"
    return "; ".join(filter(None, [settings, state]))


def _label(card: Scorecard, result: TrialResult) -> str:
    notes = {
        "baseline": result.name == card.baseline,
        "anchor": result.role == "anchor",
        "earlier run": result.role == "earlierRun",
        "tied": result.name in tied(card),
        "breaks a rule": result.phase == "Succeeded" and result.message,
    }
    said = ", ".join(note for note, holds in notes.items() if holds)
    return f"{_name(result)} ({said})" if said else _name(result)


def _own_metrics(results: Sequence[TrialResult]) -> list[str]:
    return list({name: None for result in results for name in result.metrics if name not in RESERVED})


def _ranking(card: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    if (metric := card.ranked_by) is None:
        if any(map(_note, shown)):
            yield Table(["Trial", ""], [[_label(card, each), _note(each)] for each in shown], prose=(0, 1))
        return
    holdout = card.dataset.holdout
    titles = {
        None: "Ranking",
        "holdout": f"On the holdout ({wording.count(holdout, 'case')} that the search never saw)",
        "search": f"On the search's {wording.count(card.dataset.cases - holdout, 'case')}",
    }
    for split, title in titles.items():
        if results := [result for result in shown if result.split == split]:
            rows = []
            for result in results:
                found = result.metrics.get(metric)
                gap = found.vs_baseline if found else None
                against = [wording.difference(metric, gap), wording.fixed_and_broke(metric, gap)]
                rows.append([_label(card, result), wording.estimate(metric, found), *against])
            yield Heading(title)
            table = _table(["Trial", f"{metric} (95%)", "vs baseline", "fixed/broke"], rows)
            yield replace(table, notes=list(map(_note, results)))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], prose: Sequence[int] = (0,)) -> Table:
    """Without the columns that hold nothing."""
    kept = [place for place in range(len(header)) if place in prose or any(row[place] != NOTHING for row in rows)]
    return Table([header[place] for place in kept], [[row[place] for place in kept] for row in rows], prose)


def _focus(card: Scorecard, shown: list[TrialResult]) -> tuple[TrialResult, TrialResult | None]:
    """The Trial that a reader is deciding about, and the baseline if that was measured on the same cases."""
    candidate = card.gate and card.gate.candidate
    focus = min(shown, key=lambda each: (each.name != candidate, each.role != "contestant", each.name == card.baseline))
    baseline = card.result(card.baseline)
    return focus, baseline if baseline and baseline is not focus and baseline.split == focus.split else None


def _mean(result: TrialResult | None, metric: str) -> str:
    return wording.figure(metric, result.metrics[metric].mean) if result and metric in result.metrics else NOTHING


def _metrics(card: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    names = _own_metrics(shown)
    if not names or (len(names) == 1 and card.ranked_by in (SCORE, names[0])):
        return
    focus, baseline = _focus(card, shown)
    if len(shown) > (2 if baseline else 1):
        widths = accumulate(max(len(name), len("0.000")) + 2 for name in names)
        columns = names[: max(sum(width <= _ROOM_FOR_METRICS for width in widths), 1)]
        yield Heading("Metrics")
        yield Table(["Trial", *columns], [[_name(each), *(_mean(each, name) for name in columns)] for each in shown])
        yield from left_out(len(names), len(columns), "metrics")
    own = _own_metrics([focus])
    rows = [
        [name, wording.estimate(name, found), _mean(baseline, name), wording.difference(name, found.vs_baseline)]
        for name in own[:MOST_ROWS]
        if (found := focus.metrics[name])
    ]
    if rows:
        yield Heading(f"Metrics of {_name(focus)}")
        yield _table(["Metric", "mean (95%)", "baseline", "vs baseline"], rows)
        yield from left_out(len(own), len(rows), "metrics")


def _corrected(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    rows = [
        [_name(result), name, wording.figure(name, found.mean), wording.estimate(name, found.corrected)]
        for result in shown
        for name, found in result.metrics.items()
        if found.corrected
    ]
    if rows:
        yield Heading("Judges' scores, corrected by people's labels")
        yield Table(["Trial", "Metric", "judge", "corrected (95%)"], rows[:MOST_ROWS], prose=(0, 1))
        yield from left_out(len(rows), MOST_ROWS, "scores")


def _repeats(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    passing = (name for name in (SCORE, *_own_metrics(shown)) for each in shown if name in each.metrics)
    metric = next((name for name in passing if any(_passes(each, name) for each in shown)), None)
    if metric is None:
        return
    passes = {_name(each): found for each in shown if (found := _passes(each, metric))}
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
    focus, baseline = _focus(card, shown)
    theirs = {(each.column, each.value): each for each in baseline.slices} if baseline else {}
    rows = [
        [
            f"{each.column}: {wording.clipped(each.value, 60) or '(empty)'}",
            f"{each.cases:,}",
            wording.estimate(SCORE, each),
            wording.estimate(SCORE, theirs.get((each.column, each.value))),
        ]
        for each in sorted(focus.slices, key=lambda each: (each.column, each.mean))
    ]
    if rows:
        yield Heading(f"Slices of {_name(focus)}, worst first")
        yield _table(["Slice", "cases", "score (95%)", "baseline"], rows[:MOST_ROWS])
        yield from left_out(len(rows), MOST_ROWS, "slices")


def _costs(_: Scorecard, shown: list[TrialResult]) -> Iterator[Block]:
    def used(metric: str) -> bool:
        return any(metric in each.metrics and each.metrics[metric].mean for each in shown)

    def row(result: TrialResult) -> list[str]:
        timed = result.metrics.get("latency")
        times = (timed.p50, timed.p95) if timed else (None, None)
        return [
            _name(result),
            *(_mean(result, metric) if used(metric) else NOTHING for metric in ("cost", "tokens")),
            *(NOTHING if seconds is None else wording.figure("latency", seconds) for seconds in times),
            *(f"{lost:,}" if lost else NOTHING for lost in (result.errors, result.missing)),
        ]

    table = _table(["Trial", "cost", "tokens", "p50 time", "p95 time", "errors", "missing"], list(map(row, shown)))
    if len(table.header) > 1:
        yield Heading("Cost and time per case")
        yield table


def _faults(results: list[TrialResult]) -> Iterator[Block]:
    failed = [result for result in results if result.phase == "Failed"]
    if failed:
        yield Heading("Failed Trials")
        yield Bullets([f"{each.name}: {wording.clipped(each.message or '', 400)}" for each in failed[:_MOST_NOTES]])
        yield from left_out(len(failed), _MOST_NOTES, "failed Trials")


def _search(card: Scorecard) -> Iterator[Block]:
    if (search := card.search) is None or not search.trials:
        return
    yield Heading("Search")
    made = f"{search.algorithm} made {wording.count(search.trials, 'Trial')} of {search.variant}."
    yield Paragraph(f"{made} {wording.clipped(search.stopped or '', 500)}".strip())
    best = card.result(card.best)
    if best and best.variant == search.variant and card.phase == "Succeeded":
        changes = [(path, search.original.get(path), value) for path, value in best.params.items()]
        changes = [each for each in changes if each[1] != each[2]]
        yield Paragraph("The winner changes:" if changes else f"Nothing beat {search.variant} as written, so keep it.")
        if short := [wording.change(*each) for each in changes if wording.is_short(*each[1:])]:
            yield Bullets(short)
        for path, before, after in changes:
            if not wording.is_short(before, after):
                yield Heading(path, level=3)
                yield wording.patch(before, after)
    if search.importances:
        ranked = sorted(search.importances.items(), key=lambda each: -each[1])
        yield Table(["Setting", "importance"], [[path, f"{share:.0%}"] for path, share in ranked[:MOST_ROWS]])
        yield from left_out(len(ranked), MOST_ROWS, "settings")
    if front := [result for name in search.front[:MOST_TRIALS] if (result := card.result(name))]:
        columns = list(dict.fromkeys([card.ranked_by or SCORE, SCORE, "cost", "latency", "tokens"]))
        yield Heading("The front: no other Trial beats these on every objective", level=3)
        rows = [[_name(each), *(_mean(each, name) for name in columns)] for each in front]
        yield replace(_table(["Trial", *columns], rows), notes=list(map(_note, front)))
        yield from left_out(len(search.front), len(front), "Trials on the front")


def _spend(card: Scorecard) -> Iterator[Block]:
    spent, progress = card.spent, card.progress
    if not (spent.calls or spent.evaluated or spent.reused):
        return
    text = f"Spent: {wording.spend(spent)}." if spent.calls or spent.tokens or spent.usd else "No calls were made."
    text += f" Outputs: {spent.evaluated:,} evaluated, {spent.reused:,} reused."
    if progress.saved:
        text += f" Racing skipped {progress.saved:,} ({progress.saved / (progress.saved + progress.done):.0%})."
    yield Paragraph(text)
