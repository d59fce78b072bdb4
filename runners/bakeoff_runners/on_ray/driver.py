"""Keeps one pool's actors at work: relays their messages, and replaces those that are lost."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import AnyRequest, Assignment, Grant, Link, Report, Request
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.resolve import runner_of
from bakeoff_core.spec.runner import RaySettings
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import scrub
from bakeoff_runners.on_ray.actor import Actor
from bakeoff_runners.on_ray.connection import Site
from bakeoff_runners.usercode.sources import named_in
from bakeoff_runners.worker import session

# In a row, for one replica, with no result in between.
MOST_LOSSES = 3
SECONDS_FOR_ROOM = 300.0

_log = logging.getLogger(__name__)
_requests = msgspec.json.Decoder(AnyRequest)
_SECONDS_TO_LEAVE = 10.0
_TICK = 0.25
# A dying worker would first kill the process with the user's code, and could live to post that as the variant's crash.
_ACTOR_VARIABLES = {"RAY_kill_child_processes_on_worker_exit": "false"}


async def drive(
    link: Link, folder: Path, settings: RaySettings, site: Site, *, idle_seconds: float | None = None
) -> None:
    """As `session.work`, on actors. Raises Fatal if Ray cannot keep one going."""
    if assignment := await session.join(link, folder):
        await _Driver(link, assignment, settings, site).run(idle_seconds)


class _Replica:
    """One actor, and those that replace it."""

    def __init__(self) -> None:
        self.actor: Any = None  # While one is at work.
        self.report: Report | None = None  # Its last.
        self.losses = 0


class _Driver:
    def __init__(self, link: Link, assignment: Assignment, settings: RaySettings, site: Site) -> None:
        import ray

        spec = ExperimentSpec.model_validate(assignment.spec)
        self._link = link
        self._settings = settings
        self._replicas = [
            _Replica() for _ in range(int(min(settings.workers, spec.limits.concurrency, site.most_actors)))
        ]
        self._kind = ray.remote(
            num_cpus=settings.cpus, num_gpus=settings.gpus, runtime_env={"env_vars": _ACTOR_VARIABLES}
        )(Actor)
        # As arguments, since Ray shows a runtime environment in its dashboard and logs.
        names = [str(each.get("name")) for each in runner_of(spec, assignment.pool.variant).env]
        names += (name for name in os.environ if name.startswith("OTEL_"))
        named = msgspec.json.encode([assignment.spec, assignment.judges]).decode()
        self._arguments = (
            site.folder,
            {name: os.environ[name] for name in names if name in os.environ},
            named_in(named),
        )
        self._busy_at = self._had_actor_at = time.monotonic()
        self._ending = False

    async def run(self, idle_seconds: float | None) -> None:
        keeping = {asyncio.create_task(self._keep_running(replica)): replica for replica in self._replicas}
        try:
            while not (ended := (await asyncio.wait(keeping, timeout=_TICK, return_when=asyncio.FIRST_COMPLETED))[0]):
                if self._is_idle(idle_seconds):
                    return
            for task in ended:
                task.result()
            # There is no more work. Those that are at their last cases finish them.
            self._dismiss_waiting(keeping)
            if working := [task for task, replica in keeping.items() if replica.actor]:
                await asyncio.wait(working)
                for task in working:
                    task.result()
        finally:
            self._dismiss_waiting(keeping)
            for replica in self._replicas:
                if replica.actor:
                    replica.actor.stop.remote()
            await asyncio.wait(keeping, timeout=_SECONDS_TO_LEAVE)
            for task in keeping:
                task.cancel()
            await asyncio.gather(*keeping, return_exceptions=True)

    def _dismiss_waiting(self, keeping: dict[asyncio.Task[None], _Replica]) -> None:
        self._ending = True
        for task, replica in keeping.items():
            if not replica.actor:
                task.cancel()

    def _is_idle(self, idle_seconds: float | None) -> bool:
        """The actors leave together, so that one which waits for the others keeps its model loaded."""
        now, settings = time.monotonic(), self._settings
        if any(replica.actor for replica in self._replicas):
            self._had_actor_at = now
            return idle_seconds is not None and now - self._busy_at > idle_seconds
        if now - self._had_actor_at > SECONDS_FOR_ROOM:
            raise Fatal(
                Reason.RAY_HAS_NO_ROOM,
                f"For {SECONDS_FOR_ROOM:g} s Ray has had no room for an actor with {settings.cpus:g} CPUs and "
                f"{settings.gpus:g} GPUs. Add a node, or lower `runner.ray.cpus` or `gpus`.",
            )
        return False

    async def _keep_running(self, replica: _Replica) -> None:
        from ray import exceptions

        while not self._ending:
            try:
                with self._new_actor() as actor:
                    await self._start(actor)
                    replica.actor, self._busy_at = actor, time.monotonic()
                    await self._serve(replica)
                return
            except (exceptions.RayError, ConnectionError) as error:
                if isinstance(error, exceptions.RayTaskError) and replica.actor:
                    raise  # A fault in the runner, which another actor would meet too.
                cause = str(error)
                if replica.report:
                    await self._link.send(Report(replica.report.worker, replica.report.sequence + 1, lost=True))
            finally:
                replica.actor = replica.report = None
            replica.losses += 1
            cause = scrub(cause, limit=len(cause))[-400:]
            if replica.losses > MOST_LOSSES:
                raise Fatal(
                    Reason.RAY_WORKERS_LOST, f"Ray lost {replica.losses} actors in a row. Of the last it says: {cause}"
                )
            _log.warning("A Ray actor was lost. Its cases go to the others, and a new one takes its place.")

    @contextmanager
    def _new_actor(self) -> Iterator[Any]:
        import ray

        actor = self._kind.remote()
        try:
            yield actor
        finally:
            with suppress(ConnectionError):
                ray.kill(actor)

    async def _start(self, actor: Any) -> None:
        try:
            started = actor.start.remote(*self._arguments)
        except TypeError as error:
            raise InvalidInput(f"runner.ray: a function cannot be pickled. Name it as module:name. {error}") from None
        await started

    async def _serve(self, replica: _Replica) -> None:
        """Results that were fetched are posted, even if the actor dies meanwhile."""
        fault = None
        try:
            async with asyncio.TaskGroup() as relays:
                try:
                    while message := await replica.actor.fetch.remote():
                        relays.create_task(self._relay(replica, *message))
                except Exception as error:
                    fault = error
        except ExceptionGroup as refusals:
            raise refusals.exceptions[0] from None
        if fault:
            raise fault

    async def _relay(self, replica: _Replica, number: int, content: bytes) -> None:
        request: Request[Any] = _requests.decode(content)
        if isinstance(request, Report):
            request.actors = len(self._replicas)
            replica.report = request
            replica.losses = 0 if request.results else replica.losses
        answer: Any = await self._link.send(request)
        if isinstance(request, Report) and isinstance(answer, Grant) and (request.holding or answer.tasks):
            self._busy_at = time.monotonic()
        replica.actor.answer.remote(number, msgspec.json.encode(answer))
