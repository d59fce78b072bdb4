"""The classes of a `classification` metric, and what they were taken for."""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.scorecard import UNCLASSED, Estimate, TrialResult
from bakeoff_core.wording import NOTHING
from bakeoff_views.report.blocks import Block, Heading, Paragraph, Table, left_out
from bakeoff_views.report.trials import filled_table, linked

_MOST_CLASSES = 15
_MOST_MISTAKES = 10
_WIDEST_TABLE = 78
_MOST_METRICS = 5


def blocks(focus: TrialResult, baseline: TrialResult | None, name: str) -> Iterator[Block]:
    """`name` introduces the Trial in focus."""
    for metric in [metric for metric, found in focus.metrics.items() if found.classes][:_MOST_METRICS]:
        yield Heading(f"Classes of {name} on {metric}, worst first")
        yield from _figures(focus, baseline, metric)
        yield from _confusion(focus, metric)


def _figures(focus: TrialResult, baseline: TrialResult | None, metric: str) -> Iterator[Block]:
    found = focus.metrics[metric]
    theirs = baseline.metrics[metric].classes if baseline and metric in baseline.metrics else {}
    rows = [
        [
            name,
            f"{each.cases:,}",
            linked(_brief(each.precision), focus, metric, predicted=name),
            linked(_brief(each.recall), focus, metric, class_=name),
            linked(_brief(each.f1), focus, metric, class_=name),
            linked(f"{theirs[name].f1.mean:.2f}", baseline, metric, class_=name) if name in theirs else NOTHING,
        ]
        for name, each in list(found.classes.items())[:_MOST_CLASSES]
    ]
    yield filled_table(["Class", "cases", "precision", "recall", "F1", "baseline F1"], rows)
    total = found.class_count or len(rows)
    yield Paragraph(f"The {found.average} F1 of {total:,} classes is {wording.estimate(SCORE, found)}.", "quiet")
    yield from left_out(total, len(rows), "classes", f"The JSON output has {len(found.classes):,}.")


def _brief(found: Estimate | None) -> str:
    """Three of these fit a row."""
    return f"{found.mean:.2f} ({found.low:.2f}-{found.high:.2f})".replace("0.", ".") if found else NOTHING


def _confusion(focus: TrialResult, metric: str) -> Iterator[Block]:
    """The whole table where it fits, and otherwise the commonest mistakes."""
    table = focus.metrics[metric].confusion

    def cell(truth: str, said: str) -> str:
        return linked(f"{table[truth].get(said, 0):,}", focus, metric, class_=truth, predicted=said)

    mistakes = [(truth, said, count) for truth, row in table.items() for said, count in row.items() if said != truth]
    if not mistakes:
        return
    classes = focus.metrics[metric].classes
    is_repeated = any(sum(row.values()) > classes[truth].cases for truth, row in table.items() if truth in classes)
    unit = ", counting each repeat" if is_repeated else ""
    columns = sorted({said for row in table.values() for said in row}, key=lambda name: (name == UNCLASSED, name))
    if max(map(len, [*table, "True class"])) + sum(max(len(name), 5) + 2 for name in columns) <= _WIDEST_TABLE:
        yield Heading(f"What each class was taken for{unit}", level=3)
        rows = [[truth, *(cell(truth, said) for said in columns)] for truth in sorted(table)]
        yield Table(["True class", *columns], rows)
        return
    commonest = sorted(mistakes, key=lambda each: -each[2])[:_MOST_MISTAKES]
    yield Heading(f"The commonest mistakes{unit}", level=3)
    rows = [[truth, said, cell(truth, said)] for truth, said, _ in commonest]
    yield Table(["True class", "taken for", "times"], rows, prose=(0, 1))
