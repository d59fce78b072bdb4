"""What starts a run apart from an edit: annotations, and the schedule."""

import math
from datetime import UTC, datetime

from cronsim import CronSim

from bakeoff_core.crds.names import RERUN, RETRY, TAGS
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_operator.kube.objects import annotations, timestamp


def requested(body: Json) -> dict[str, str]:
    notes = annotations(body)
    asked = {name: notes[key] for name, key in (("rerun", RERUN), ("retry", RETRY)) if key in notes}
    return {"uid": body["metadata"]["uid"], **asked}


def tags(body: Json) -> list[str]:
    written = annotations(body).get(TAGS, "").split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, written))))


def scheduled(body: Json, spec: ExperimentSpec, last: RunRecord | None, now: float) -> dict[str, str]:
    """The latest scheduled time since the last run began, if there is one.

    It waits until that run's end is in status. Otherwise a run longer than the period would never give a verdict.
    """
    if not spec.schedule or spec.suspend or last is None or last.ended_at is None:
        return {}
    status = body.get("status", {})
    shown = (status.get("observedGeneration"), status.get("run"), status.get("phase"))
    if shown != (body["metadata"]["generation"], last.number, last.phase):
        return {}
    tick = next(CronSim(spec.schedule, datetime.fromtimestamp(now + 1, UTC), reverse=True), None)
    return {"schedule": timestamp(tick.timestamp())} if tick and tick.timestamp() > last.created_at else {}


def until_next_tick(schedule: str | None, now: float) -> float:
    tick = next(CronSim(schedule, datetime.fromtimestamp(now, UTC)), None) if schedule else None
    return tick.timestamp() - now if tick else math.inf


def only_the_clock_moved(earlier: RunRecord, later: RunRecord) -> bool:
    """Whether the later run measures just what the earlier one did, and began only because it was scheduled."""
    changed = {name for name, value in later.triggers.items() if earlier.triggers.get(name) != value}
    same = (earlier.fingerprint, earlier.definition) == (later.fingerprint, later.definition)
    return same and changed == {"schedule"}
