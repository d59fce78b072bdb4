"""A list of runs."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Listed
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import SCORE
from bakeoff_views.report.blocks import Table
from bakeoff_views.report.trials import LONGEST_NAME

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def table(listed: Sequence[Listed]) -> Table:
    rows = [
        [
            reference_to(each.run) + (f" ({', '.join(each.run.tags)})" if each.run.tags else ""),
            _age(time.time() - each.run.created_at),
            (each.run.phase == "Succeeded" and each.run.verdict and f"Gate {each.run.verdict.lower()}")
            or each.run.phase,
            _best(each.best or wording.NOTHING),
            _mean(each),
            f"{each.cases:,}",
            wording.dollars(each.usd),
        ]
        for each in listed
    ]
    return Table(["Run", "age", "Outcome", "Best", "score", "cases", "spent"], rows, prose=(0, 2, 3))


def _best(name: str) -> str:
    variant, bracket, _ = name.partition("[")
    return f"{variant}[...]" if bracket and len(name) > LONGEST_NAME else name


def _mean(each: Listed) -> str:
    if each.metric is None or each.mean is None:
        return wording.NOTHING
    return ("" if each.metric == SCORE else f"{each.metric} ") + wording.figure(each.metric, each.mean)


def _age(seconds: float) -> str:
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
