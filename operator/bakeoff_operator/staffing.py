"""Which workloads to start and stop. It does no I/O, and does not know what kind they are."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from bakeoff_core.spec.base import GROUP, Json
from bakeoff_operator.kube import annotations
from bakeoff_operator.trouble import ENDLESS, Trouble, worst

RECORD = f"{GROUP}/attempts"
# The wait after each crash in a row that made no progress. After the last, only an edit or a retry starts it again.
RETRY_SECONDS = (0, 0, 60, 120, 300, 900, 3600)
CRASHES_TO_STALL = 3

_WAITS_FOR_ROOM = ("QuotaExceeded", "Unschedulable")


class Crash(msgspec.Struct, frozen=True):
    reason: str
    message: str
    permanent: bool = False


class CrashHistory(msgspec.Struct, frozen=True):
    """How the earlier workloads for the same work fared. Each hands it to the next, so it outlives the operator."""

    progress: int = 0
    crashes: int = 0
    last: Crash | None = None


@dataclass(frozen=True)
class Workload:
    """A Job or a RayJob, as seen."""

    body: Json
    running: bool = False
    blocked: Trouble | None = None
    ended_at: float | None = None
    crash: Crash | None = None

    @property
    def record(self) -> CrashHistory:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(annotations(self.body).get(RECORD, ""), type=CrashHistory)
        return CrashHistory()


@dataclass(frozen=True)
class Opening:
    """A workload that may exist."""

    manifest: Json
    has_work: bool = True
    progress: int = 0  # Any count that grows when its pods get something done.

    def filled(self, record: CrashHistory) -> Json:
        metadata = self.manifest["metadata"]
        notes = metadata["annotations"] | {RECORD: msgspec.json.encode(record).decode()}
        return self.manifest | {"metadata": metadata | {"annotations": notes}}


@dataclass
class Staffing:
    stop: list[Json] = field(default_factory=list)
    start: list[Json] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)
    look_again: float = math.inf
    vacant: bool = False  # Some opening is left with no workload.
    working: bool = False

    @property
    def trouble(self) -> Trouble | None:
        """While one runner works, those that wait for room are only taking turns."""
        return worst(
            replace(each, patience=ENDLESS) if self.working and each.reason in _WAITS_FOR_ROOM else each
            for each in self.troubles
        )


def staff(openings: Sequence[Opening], seen: Sequence[Workload], now: float) -> Staffing:
    by_stem = {workload.body["metadata"].get("generateName"): workload for workload in seen}
    paired = [(opening, by_stem.get(opening.manifest["metadata"]["generateName"])) for opening in openings]
    # A second for one opening goes too. A request that timed out may have made it.
    kept = {id(workload) for _, workload in paired}
    plan = Staffing(stop=[workload.body for workload in seen if id(workload) not in kept])
    for opening, workload in paired:
        if not opening.has_work:
            # A warm runner stays until it has been idle for a while, since a race or a search may bring more work.
            spent = workload and (workload.ended_at is not None or workload.blocked)
            plan.stop += [workload.body] if workload and spent else []
            plan.vacant |= bool(spent) or workload is None
        elif workload is None:
            plan.start.append(opening.filled(CrashHistory(opening.progress)))
        else:
            _keep_staffed(plan, opening, workload, now)
    plan.working = any(workload.running for _, workload in paired if workload)
    if any(workload.ended_at is not None and workload.body in plan.stop for workload in seen):
        # Room was freed. The Job controller backs off for up to a minute, where a new Job tries at once.
        for opening, workload in paired:
            if opening.has_work and workload and workload.blocked and workload.blocked.reason == "QuotaExceeded":
                plan.stop.append(workload.body)
                plan.start.insert(0, opening.filled(workload.record))
    return plan


def _keep_staffed(plan: Staffing, opening: Opening, workload: Workload, now: float) -> None:
    record = workload.record
    if opening.progress != record.progress:
        record = CrashHistory(opening.progress)
    elif crash := workload.crash:
        record = CrashHistory(record.progress, max(record.crashes + 1, CRASHES_TO_STALL * crash.permanent), crash)
    if record.last and record.crashes >= CRASHES_TO_STALL:
        plan.troubles.append(Trouble(record.last.reason, record.last.message))
    if workload.blocked:
        plan.troubles.append(workload.blocked)
    if workload.ended_at is None or record.crashes > len(RETRY_SECONDS):
        return
    wait = RETRY_SECONDS[record.crashes - 1] if workload.crash and record.crashes else 0
    if wait and (left := workload.ended_at + wait - now) > 0:
        plan.look_again = min(plan.look_again, left)
    else:
        plan.stop.append(workload.body)
        plan.start.append(opening.filled(record))
