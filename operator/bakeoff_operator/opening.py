"""From an Experiment and all that it names, to its run."""

import asyncio
import time
from dataclasses import dataclass, replace

from bakeoff_core.coordinator import Coordinator, LiveRun, Setup
from bakeoff_core.crds.judged import LOOSENED
from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.credentials import refuse_signed_dataset
from bakeoff_core.spec.manifests import parse
from bakeoff_core.store import runs
from bakeoff_operator import conditions, judges, sources, triggers
from bakeoff_operator.context import Context
from bakeoff_operator.kube import JUDGE, Key, annotations
from bakeoff_operator.trouble import ENDLESS, Held, Trouble


@dataclass(frozen=True)
class Opened:
    spec: ExperimentSpec
    sources: sources.Sources
    live: LiveRun
    measures: str  # A digest of what was asked for.
    follows_verdict: bool  # It is a scheduled run, and status still holds the verdict of the one before.


async def open_run(context: Context, body: Json, finished: str | None, uses: set[Key]) -> Opened:
    """`finished` is what the published results measured. Raises Held, InvalidInput and StoreError."""
    key, patience = Key.of(body), context.settings.stall_after.missing
    spec = await asyncio.to_thread(parse, ExperimentSpec, body.get("spec", {}), "spec")
    refuse_signed_dataset(spec.dataset.url)
    runners = [spec.runner, *(variant.runner for variant in spec.variants if variant.runner)]
    found = await sources.read(context.kube, body, sources.named(spec.files, runners), uses, patience)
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

    def begin() -> Opened:
        coordinator = context.evidence.coordinator()
        latest = coordinator.latest(key.namespace, key.name)
        last = latest.record if latest and latest.record.triggers.get("uid") == setup.triggers["uid"] else None
        measures = digest(body["metadata"]["generation"], setup.definition.judges, setup.sources, setup.triggers)
        if measures == finished and is_lost(body, last):
            raise Held(
                "EvidenceLost",
                "It had finished, but the store no longer holds that run. Restore the store, or pay to measure "
                "afresh with `bakeoff rerun`.",
            )
        due = {**setup.triggers, **triggers.scheduled(body, spec, last, time.time())}
        live = coordinator.open(replace(setup, triggers=due), reopen_finished=True)
        return Opened(spec, found, live, measures, _follows_verdict(coordinator, body, live.record))

    return await asyncio.to_thread(begin)


def is_lost(body: Json, last: RunRecord | None) -> bool:
    """For an Experiment that has finished. A store restored from an older backup may lack only its latest run."""
    return last is None or last.number < body.get("status", {}).get("run", 0)


def _follows_verdict(coordinator: Coordinator, body: Json, record: RunRecord) -> bool:
    shown = body.get("status", {}).get("run")
    if "schedule" not in record.triggers or shown != record.number - 1 or not conditions.current(body, "Complete"):
        return False
    with coordinator.store.read() as db:
        before = [each for each in runs.find(db, record.namespace, record.name, limit=2) if each.number == shown]
        earlier = runs.get(db, before[0].id) if before else None
    return earlier is not None and triggers.only_the_clock_moved(earlier, record)


async def _ready_judge(context: Context, key: Key, uses: set[Key]) -> judges.JudgeState:
    uses.add(key)
    if (body := await context.kube.get(key)) is None:
        message = f"There is no Judge {key.name!r} in {key.namespace}. Create it, or correct the name."
        raise Held("JudgeMissing", message, context.settings.stall_after.missing)
    try:
        found = await judges.standing(context, body, uses)
        if (trouble := found.trouble) is None:
            return found
    except Held as held:
        trouble = held.trouble
    stall = conditions.current(body, "Stalled")
    # Only the Judge's own pass knows why a calibration is stuck. A shortfall in status is of an older calibration.
    if trouble.patience == ENDLESS and stall and stall["reason"] != "BelowMinKappa":
        trouble = Trouble(stall["reason"], stall["message"], context.settings.stall_after.missing)
    raise Held(trouble.reason, f"The Judge {key.name} is not Ready. {trouble.message}", trouble.patience)
