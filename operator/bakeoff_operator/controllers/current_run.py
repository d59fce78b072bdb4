"""Reads an Experiment and all that it names, and opens its current run in the store."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from bakeoff_core.coordinator import Coordinator, LiveRun, Setup
from bakeoff_core.coordinator.teams.binding import Endpoints, bind_experiment
from bakeoff_core.crds.names import LOOSENED
from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.credentials import refuse_signed_dataset
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import Store, runs
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import conditions, teams, triggers
from bakeoff_operator.controllers.inputs import read_sources
from bakeoff_operator.controllers.judge_plan import JudgeState
from bakeoff_operator.controllers.judges import read_judge
from bakeoff_operator.kube.objects import JUDGE, Key, annotations
from bakeoff_operator.stalls import NEVER_STALLS, Blocked, Blocker
from bakeoff_operator.workloads import sources


@dataclass(frozen=True)
class OpenedRun:
    spec: ExperimentSpec
    sources: sources.Sources
    live: LiveRun
    measures: str  # A digest of what was asked for.
    follows_verdict: bool  # It is a scheduled run, and status still holds the verdict of the one before.
    models: Endpoints  # Every ClusterModel.


async def open_run(context: OperatorContext, body: Json, finished: str | None, uses: set[Key]) -> OpenedRun:
    """`finished` is what the published results measured. Raises Blocked, InvalidInput and StoreError."""
    key, grace = Key.of(body), context.settings.stall_after.missing
    spec = await asyncio.to_thread(parse, ExperimentSpec, body.get("spec", {}), "spec")
    spec = context.settings.runner.under(spec)
    refuse_signed_dataset(spec.dataset.url)
    models = await teams.read_policies(context, key.namespace, uses)
    spec = bind_experiment(spec, models)
    runners = [spec.runner, *(variant.runner for variant in spec.variants if variant.runner)]
    found = await read_sources(context.kube, body, sources.named(spec.files, runners), uses, grace)
    named = {name: await _ready_judge(context, Key(JUDGE, key.namespace, name), uses) for name in spec.judge_names}
    setup = Setup(
        key.namespace,
        key.name,
        spec,
        {name: judge.spec for name, judge in named.items()},
        {name: judge.calibration for name, judge in named.items() if judge.calibration},
        found.digests,
        triggers.requested(body),
        triggers.tags(body),
        loosened=annotations(body).get(LOOSENED) == "true",
        passed_before=conditions.remembered_pass(body) is not None,
    )

    endpoints = [each.filled() for each in spec.cluster_models.values()]

    def begin() -> OpenedRun:
        coordinator = context.evidence.coordinator()
        latest = coordinator.latest(key.namespace, key.name)
        last = latest.record if latest and latest.record.triggers.get("uid") == setup.triggers["uid"] else None
        measures = digest(
            body["metadata"]["generation"], setup.definition.judges, setup.sources, setup.triggers, *endpoints
        )
        # A store that was restored from an older backup may lack only the latest run.
        if measures == finished and (last is None or last.number < body.get("status", {}).get("run", 0)):
            raise Blocked(
                Reason.EVIDENCE_LOST,
                "It had finished, but the store no longer holds that run. Restore the store, or pay to measure "
                "afresh with `bakeoff rerun`.",
            )
        due = {**setup.triggers, **triggers.scheduled(body, spec, last, time.time())}
        live = coordinator.open(replace(setup, triggers=due), reopen_finished=True)
        return OpenedRun(spec, found, live, measures, _follows_verdict(coordinator, body, live.record), models)

    return await asyncio.to_thread(begin)


def first_passed(store: Store, body: Json, current: RunRecord) -> str | None:
    """When the first run that passed began. Status remembers that even if the store is lost.

    The current run's pass is looked up again, because an edit to the gate can take it back.
    """
    shown: str | None = body.get("status", {}).get("firstPassed")
    if shown and shown != _iso(current.created_at):
        return shown
    with store.read() as db:
        found = runs.find(db, current.namespace, current.name)
    return next((_iso(run.created_at) for run in reversed(found) if runs.can_be_last_passed(run)), None)


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def _follows_verdict(coordinator: Coordinator, body: Json, record: RunRecord) -> bool:
    shown = body.get("status", {}).get("run")
    if "schedule" not in record.triggers or shown != record.number - 1 or not conditions.current(body, "Complete"):
        return False
    with coordinator.store.read() as db:
        before = [each for each in runs.find(db, record.namespace, record.name, limit=2) if each.number == shown]
        earlier = runs.get(db, before[0].id) if before else None
    return earlier is not None and triggers.only_the_clock_moved(earlier, record)


async def _ready_judge(context: OperatorContext, key: Key, uses: set[Key]) -> JudgeState:
    uses.add(key)
    if (body := await context.kube.get(key)) is None:
        message = f"There is no Judge {key.name!r} in {key.namespace}. Create it, or correct the name."
        raise Blocked(Reason.JUDGE_MISSING, message, context.settings.stall_after.missing)
    try:
        found = await read_judge(context, body, uses)
        if (blocker := found.blocker) is None:
            return found
    except Blocked as blocked:
        blocker = blocked.blocker
    stall = conditions.current(body, "Stalled")
    # Only the Judge's own pass knows why a calibration is stuck. BelowMinKappa in status is about an older one.
    if blocker.grace == NEVER_STALLS and stall and stall["reason"] != Reason.BELOW_MIN_KAPPA:
        blocker = Blocker(stall["reason"], stall["message"], context.settings.stall_after.missing)
    raise Blocked(blocker.reason, f"The Judge {key.name} is not Ready. {blocker.message}", blocker.grace)
