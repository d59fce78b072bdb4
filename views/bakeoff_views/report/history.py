"""Each Trial's figure over an Experiment's runs, with what changed."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Change, PastRun, RunHistory, TrialFigure
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Estimate
from bakeoff_views.report.blocks import Block, Heading, Paragraph, Table

_LONGEST_VALUE = 24


def what_changed(changes: Sequence[Change]) -> str:
    """In a few words. A lone setting with short values is spelt out."""
    parts: dict[str, list[Change]] = {}
    for change in changes:
        parts.setdefault(change.part, []).append(change)
    return ", ".join(_part(part, found) for part, found in parts.items())


def _part(part: str, changes: list[Change]) -> str:
    if part != "settings":
        return part
    names = [change.path.rpartition(".")[2] for change in changes]
    values = ["unset" if each is None else wording.as_text(each) for each in (changes[0].before, changes[0].after)]
    if len(changes) == 1 and max(map(len, values)) <= _LONGEST_VALUE:
        return f"{names[0]} {' -> '.join(values)}"
    return wording.some(names)


def blocks(history: RunHistory) -> Iterator[Block]:
    """A table for each variant, oldest run first."""
    yield Heading(f"{history.name}: {history.metric} over {wording.count(len(history.runs), 'run')}", level=1)
    figures = [(past, each) for past in reversed(history.runs) for each in past.trials]
    for variant in dict.fromkeys(each.variant for past in history.runs for each in past.trials):
        own = [(past, each) for past, each in figures if each.variant == variant]
        rows = [_row(history.metric, past, each) for past, each in own]
        header = ["Run", f"{history.metric} (95%)", "cases", "cost", "latency"]
        kept = [at for at in range(len(header)) if at < 3 or any(row[at] != wording.NOTHING for row in rows)]
        kept = [at for at in kept if header[at] != history.metric]
        notes = [_note(past, each) for past, each in own]
        yield Heading(variant)
        yield Table([header[at] for at in kept], [[row[at] for at in kept] for row in rows], notes=notes * any(notes))
    if any(past.changes for past in history.runs):
        yield Paragraph(
            "Across a change to the data, metrics or Judge, figures do not measure the same thing.", "quiet"
        )
    if not figures:
        yield Paragraph("No run has a result yet.")


def _row(metric: str, past: PastRun, each: TrialFigure) -> list[str]:
    found = None if each.mean is None else Estimate(mean=each.mean, stderr=0, low=each.low, high=each.high)
    used = (("cost", each.cost), ("latency", each.latency))
    amounts = [wording.NOTHING if value is None else wording.figure(name, value) for name, value in used]
    tags = f" ({', '.join(past.run.tags)})" if past.run.tags else ""
    return [f"{past.run.number}{tags}", wording.estimate(metric, found), f"{each.cases:,}", *amounts]


def _note(past: PastRun, each: TrialFigure) -> str:
    changed = what_changed([*each.changes, *past.changes])
    notes = [
        each.name if each.name != each.variant else "",
        "new" if each.is_new else f"changed: {changed}" if changed else "",
        "" if each.phase == Phase.SUCCEEDED else f"{each.phase.lower()}, so partial",
        f"gate {past.run.verdict.lower()}" if past.run.verdict and each.name == past.candidate else "",
    ]
    return "; ".join(filter(None, notes))


def as_json(history: RunHistory) -> Json:
    runs = [
        {
            "run": past.run.number,
            "tags": past.run.tags,
            "started": datetime.fromtimestamp(past.run.created_at, UTC).isoformat(timespec="seconds"),
            "phase": past.run.phase,
            "verdict": past.run.verdict,
            "best": past.best,
            "usd": past.usd,
            "changes": past.changes,
            "trials": past.trials,
        }
        for past in history.runs
    ]
    return {"experiment": history.name, "metric": history.metric, "runs": runs}
