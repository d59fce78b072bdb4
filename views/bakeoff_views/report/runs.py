"""A list of runs."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Listed
from bakeoff_core.queries.references import reference_to
from bakeoff_core.records.stored import RunSummary
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_views.report.blocks import Table, Tone
from bakeoff_views.report.headline import VERDICT_TONES
from bakeoff_views.report.trials import LONGEST_NAME

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def table(listed: Sequence[Listed]) -> Table:
    return Table(["Run", "age", "Outcome", "Best", "score", "cases", "spent"], list(map(_row, listed)), prose=(0, 2, 3))


def _row(each: Listed) -> list[str]:
    run = each.run
    name = reference_to(run) + (f" ({', '.join(run.tags)})" if run.tags else "")
    best = short_name(each.best or wording.NOTHING)
    return [name, age(run), outcome(run), best, _mean(each), f"{each.cases:,}", wording.dollars(each.usd)]


def outcome(run: RunSummary) -> str:
    return f"Gate {run.verdict.lower()}" if run.phase == Phase.SUCCEEDED and run.verdict else run.phase


def tone(run: RunSummary) -> Tone:
    if run.phase == Phase.SUCCEEDED:
        return VERDICT_TONES.get(run.verdict or "", "plain")
    return "bad" if run.phase in (Phase.FAILED, Phase.STALLED) else "unsure"


def short_name(name: str) -> str:
    variant, bracket, _ = name.partition("[")
    return f"{variant}[...]" if bracket and len(name) > LONGEST_NAME else name


def _mean(each: Listed) -> str:
    if each.metric is None or each.mean is None:
        return wording.NOTHING
    return ("" if each.metric == SCORE else f"{each.metric} ") + wording.figure(each.metric, each.mean)


def age(run: RunSummary) -> str:
    seconds = time.time() - run.created_at
    return next((f"{seconds // size:.0f}{unit}" for unit, size in _UNITS if seconds >= size), f"{max(seconds, 0):.0f}s")


def as_json(each: Listed) -> Json:
    run = each.run
    return {
        "experiment": run.name,
        "run": run.number,
        "tags": run.tags,
        "started": datetime.fromtimestamp(run.created_at, UTC).isoformat(timespec="seconds"),
        "phase": run.phase,
        "verdict": run.verdict,
        "best": each.best,
        "rankedBy": each.metric,
        "mean": each.mean,
        "cases": each.cases,
        "usd": each.usd,
    }
