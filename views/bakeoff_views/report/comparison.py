"""What changed between two runs or Trials, what got fixed and what broke."""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.queries.protocol import CaseChange, Change, Comparison, Pair, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Difference
from bakeoff_views.report import cases, edits
from bakeoff_views.report.blocks import Block, Bullets, Fields, Heading, Paragraph, Table, Tone, left_out

_MOST_CHANGES = 12
_MOST_METRICS = 30
_READINGS: dict[int, tuple[str, Tone]] = {
    1: ("Better", "good"),
    0: ("No clear change", "unsure"),
    -1: ("Worse", "bad"),
}


def blocks(found: Comparison, *, full: bool) -> Iterator[Block]:
    runs = {reference_to(run): run for run in (found.before, found.after)}
    yield Heading(" -> ".join(runs), level=1)
    for name, run in runs.items():
        if run.phase != Phase.SUCCEEDED:
            yield Paragraph(f"{name} did not finish ({run.phase}), so its results are partial.", "unsure")
    if found.stopped_early:
        yield Paragraph(
            f"The gate of {wording.some(found.stopped_early)} stopped early, so only the cases that both runs reached "
            "are compared. To see what a gate judged, compare its two Trials: `bakeoff diff BASELINE CANDIDATE`.",
            "unsure",
        )
    if len(runs) > 1:
        yield from _changes(found.changes, found.same, full=full)
    if found.added or found.removed:
        on_one_side = {"Added": found.added, "Removed": found.removed}
        yield Bullets([f"{what}: {wording.some(names, 8)}" for what, names in on_one_side.items() if names])
    if not found.pairs:
        yield Paragraph("The runs have no Trial in common. Name two, as RUN/TRIAL RUN/TRIAL.")
    if found.compared > len(found.pairs):
        yield Paragraph(f"In {found.regressed:,} of {found.compared:,} Trials, a case got worse.")
    for pair in found.pairs:
        yield from _pair(pair, full=full)
    yield from left_out(found.compared, len(found.pairs), "Trials", "Choose another with --variant.")
    for pair in found.pairs:
        if pair.gone:
            gone = f"{wording.count(pair.gone, 'earlier case')} left the dataset or {pair.metric}"
            yield Paragraph(f"{pair.after}: {gone}, and cannot be compared.", "unsure")
        if pair.times_apart and (pair.changes or pair.fixed or pair.broke):
            old, new = (wording.figure("latency", mean) for mean in pair.times_apart)
            yield Paragraph(f"{pair.after}: latency was {old} and is {new}, but those times were not taken together.")


def _changes(changes: list[Change], same: list[str], *, full: bool) -> Iterator[Block]:
    changed = list({change.part: None for change in changes})
    said = [f"{what}: {', '.join(parts)}." for what, parts in (("Changed", changed), ("The same", same)) if parts]
    if said:
        yield Paragraph(" ".join(said))
    shown = changes[: None if full else _MOST_CHANGES]
    yield from edits.blocks(((change.path, change.before, change.after) for change in shown), full=full)
    yield from left_out(len(changes), len(shown), "changes", "--full shows them all.")


def _pair(pair: Pair, *, full: bool) -> Iterator[Block]:
    yield Heading(pair.after if pair.before == pair.after else f"{pair.before} -> {pair.after}")
    yield _summary(pair)
    if pair.on_holdout:
        yield Paragraph("These are the holdout's cases. The search's own would flatter its winner.", "quiet")
    if not (pair.changes or pair.fixed or pair.broke or pair.lost or pair.classes):
        return
    yield from _changes(pair.changes, pair.same, full=full)
    own = [each for each in pair.metrics if each.name not in RESERVED][:_MOST_METRICS]
    rows = []
    for each in pair.metrics:
        # Cost, tokens and errors are noise where they are 0 on both sides.
        if each in own or (each.name in RESERVED and (each.before or each.after or each.name == pair.metric)):
            gap = Difference.model_validate(each.difference)
            means = (wording.figure(each.name, mean) for mean in (each.before, each.after))
            moved = wording.NOTHING if each.name in pair.measures else wording.fixed_and_broke(each.name, gap)
            rows.append([each.name, *means, wording.difference(each.name, gap), moved])
    if rows:
        yield Table(["Metric", "before", "after", "change (95%)", "fixed/broke"], rows)
        yield from left_out(sum(each.name not in RESERVED for each in pair.metrics), len(own), "metrics")
    if pair.classes:
        rows = [[each.name, each.metric, f"{each.before:.3f}", f"{each.after:.3f}"] for each in pair.classes]
        yield Table(["Class that moved most", "Metric", "F1 before", "F1 after"], rows, prose=(0, 1))
    worse, better = ("Broke", "Fixed") if pair.direction else ("Rose", "Fell")
    for title, total, examples in ((worse, pair.broke, pair.broken_cases), (better, pair.fixed, pair.fixed_cases)):
        for example in examples:
            yield Heading(f"{title}: case {example.after.case.id}", level=3)
            yield _example(example, full=full)
        if examples:
            yield from left_out(
                total, len(examples), f"cases that {'were fixed' if title == 'Fixed' else title.lower()}", ""
            )


def _summary(pair: Pair) -> Paragraph:
    lost = f" {wording.count(pair.lost, 'case')} lost a result to a fault." if pair.lost else ""
    main = next((each for each in pair.metrics if each.name == pair.metric), None)
    if main is None:
        return Paragraph(f"They have no case in common with a result for {pair.metric}.{lost}", "unsure")
    if not (pair.fixed or pair.broke or any(each.metric == pair.metric for each in pair.classes)):
        untouched = "" if pair.changes else " The variant is the same."
        return Paragraph(f"No change in {pair.metric} on any of {wording.count(pair.cases, 'case')}.{lost}{untouched}")
    gap = Difference.model_validate(main.difference)
    if pair.direction is None:
        counts = f"Of {wording.count(pair.cases, 'case')}, {pair.fixed:,} fell and {pair.broke:,} rose."
        return Paragraph(f"Changed: {pair.metric} {wording.difference(pair.metric, gap)}. {counts}{lost}")
    reading, tone = _READINGS[wording.clear_gain(pair.metric, gap, pair.direction)]
    counts = f"Of {wording.count(pair.cases, 'case')}, {pair.fixed:,} got fixed and {pair.broke:,} broke."
    return Paragraph(f"{reading}: {pair.metric} {wording.difference(pair.metric, gap)}. {counts}{lost}", tone)


def _example(example: CaseChange, *, full: bool) -> Fields:
    def said(row: Row) -> str:
        return "\n".join([cases.outcome(row, full=full), *(f"[{line}]" for line in cases.verdicts(row, full=full))])

    before, after = example.before, example.after
    earlier = before.case.columns
    edited = [
        (f"{name} was", cases.shown(earlier[name], full=full))
        for name, value in after.case.columns.items()
        if earlier.get(name, value) != value
    ]
    return Fields(
        [*cases.case_fields(after.case, full=full), *edited, ("before", said(before)), ("after", said(after))]
    )
