"""The local engine: the operator's coordinator and a runner, in this process."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict

from bakeoff_core.coordinator import Coordinator, LiveRun, Setup, check_spec, resuming, shares
from bakeoff_core.coordinator.pools import runner_pools
from bakeoff_core.records.evidence import Calibration, Case, Snapshot, Usage
from bakeoff_core.records.wire import Caller, Hello, Pool, Request
from bakeoff_core.spec import Experiment, JudgeSpec, Scorecard
from bakeoff_core.spec.teams import ClusterModelSpec
from bakeoff_core.spec.trial import TrialSpec
from bakeoff_core.store import Store, StoreError, leases
from bakeoff_runners.worker import preparation, session, sources

LOCAL_NAMESPACE = ""
_CLAIM_AGAIN_SECONDS = 0.3

R = TypeVar("R")


@dataclass(frozen=True)
class LocalRun:
    """An Experiment to run here, with what it names."""

    experiment: Experiment
    folder: Path
    judges: Mapping[str, JudgeSpec] = field(default_factory=dict)
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    trials: Sequence[TrialSpec] = ()
    tags: Sequence[str] = ()
    fresh: bool = False
    loosened: bool = False  # An override loosened its gate or cut its cases.
    calibration_spend: Usage | None = None  # What calibrating its Judges for this run has just cost.
    calibration_seconds: float = 0.0
    models: Mapping[str, ClusterModelSpec] = field(default_factory=dict)  # For their limits.

    def prepare(self) -> tuple[Snapshot, list[Case]]:
        """Checks all that can be checked without a call. Raises InvalidInput."""
        check_spec(self.experiment.spec, self.judges)
        return preparation.prepare(self.experiment.spec, self.judges, self.folder)

    def setup(self, snapshot: Snapshot) -> Setup:
        spec = self.experiment.spec
        return Setup(
            LOCAL_NAMESPACE,
            self.experiment.name,
            spec,
            self.judges,
            self.calibrations,
            # Two parts follow from the rest. Without them, a run that 0.1.0 left unfinished goes on.
            sources={name: part for name, part in asdict(snapshot).items() if name not in ("withheld", "classes")},
            triggers={"rerun": secrets.token_hex(8)} if self.fresh else {},
            tags=self.tags,
            loosened=self.loosened,
            calibration_spend=self.calibration_spend,
            calibration_seconds=self.calibration_seconds,
            outdated=partial(sources.outdated, spec, self.folder),
        )


class LocalLink:
    """The runner API, as a call. It runs in a thread, so that a write to disk delays no reply's timing."""

    def __init__(self, run: LiveRun, pool: Pool, owner: str) -> None:
        self._run = run
        self._caller = Caller(run.id, pool, owner)

    async def send(self, request: Request[R], /) -> R:
        answer: R = await asyncio.to_thread(self._run.handle, self._caller, request)
        return answer


async def run(local_run: LocalRun, store: Store, started: Callable[[LiveRun], Any] = lambda _: None) -> Scorecard:
    """Runs to the end. If it is cancelled, every finished result is kept, and the next call goes on from there.

    `started` is given the run, whose `progress` and `refresh` any thread may call.
    """
    name = local_run.experiment.name
    snapshot, cases = local_run.prepare()
    setup = local_run.setup(snapshot)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(store.claim(LOCAL_NAMESPACE, name))
        except StoreError:  # A reader takes the claim for a moment, to see whether a run was interrupted.
            await asyncio.sleep(_CLAIM_AGAIN_SECONDS)
            held.enter_context(store.claim(LOCAL_NAMESPACE, name))
        coordinator = Coordinator(store)
        coordinator.teams.use_models(local_run.models)
        live = coordinator.open(setup, reopen_finished=False)
        owner = secrets.token_hex(8)
        link = LocalLink(live, Pool("evaluate"), owner)
        live.release(alive=())
        if (await link.send(Hello())).load:
            await preparation.upload(link, snapshot, cases)
        del cases
        live.adopt(local_run.trials)
        started(live)
        try:
            await _work(live, local_run, owner)
        except BaseException:
            with contextlib.suppress(Exception):  # What went wrong first is what to report.
                live.refresh(alive=())
            raise
        return live.refresh(alive=()).scorecard


def spent_before(local_run: LocalRun, store: Store) -> tuple[Usage, float]:
    """What the run that this would continue has spent, and its seconds. Nothing, if it would start another."""
    if last := Coordinator(store).latest(LOCAL_NAMESPACE, local_run.experiment.name):
        setup = replace(local_run, calibrations=last.record.definition.calibrations).setup(local_run.prepare()[0])
        with store.read() as db:
            if resuming.course(db, last.record, setup, reopen_finished=False) == "resume":
                return shares.total_spent(leases.of_run(db, last.id)), last.record.status.seconds
    return Usage(), 0.0


async def _work(live: LiveRun, local_run: LocalRun, owner: str) -> None:
    spec, folder = local_run.experiment.spec, local_run.folder
    pools = {pool: runner.ray for pool, runner in runner_pools(spec, local=True).items()}
    async with contextlib.AsyncExitStack() as stack:
        if on_ray := [settings for settings in pools.values() if settings]:
            from bakeoff_runners.on_ray.connection import connect
            from bakeoff_runners.on_ray.driver import drive

            site = await stack.enter_async_context(connect(on_ray, folder))
        try:
            async with asyncio.TaskGroup() as runners:
                for pool, ray in pools.items():
                    link = LocalLink(live, pool, owner)
                    runners.create_task(drive(link, folder, ray, site) if ray else session.work(link, folder))
        except ExceptionGroup as crashes:
            raise crashes.exceptions[0] from None
