"""Starts the watches, the reconcilers and the servers, and does the periodic housekeeping."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing

import prometheus_client
from aiohttp import web

from bakeoff_core.calibration import agreements
from bakeoff_core.store import StoreError, namespaces, retention, runs
from bakeoff_operator import metrics
from bakeoff_operator.api.limits import BodyReader, Connections
from bakeoff_operator.api.runners import RunnerApi
from bakeoff_operator.api.tickets import Tickets
from bakeoff_operator.api.traffic import TrafficApi
from bakeoff_operator.api.web import application
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers.experiments import Experiments
from bakeoff_operator.controllers.judges import Judges
from bakeoff_operator.controllers.teams import Quotas
from bakeoff_operator.controllers.watches import Watcher
from bakeoff_operator.kube.client import ApiError
from bakeoff_operator.kube.objects import EXPERIMENT, JUDGE, TRIAL, Key
from bakeoff_operator.leadership import Leadership
from bakeoff_operator.metrics import SeriesValue
from bakeoff_operator.settings import RESYNC_SECONDS

_log = logging.getLogger(__name__)
_WORKERS = 8
_RETRY_SECONDS = 2.0
_PRUNE_SECONDS = 3600.0
_STALE_SECONDS = 10 * RESYNC_SECONDS


class Operator:
    def __init__(self, context: OperatorContext, leadership: Leadership) -> None:
        self._context = context
        self._leadership = leadership
        self._experiments = Experiments(context)
        self._judges = Judges(context)
        self._quotas = Quotas(context)
        bodies = BodyReader()
        self._runner_api = RunnerApi(context, bodies, self._experiments, self._judges)
        self._tickets = Tickets(context)
        self._traffic = TrafficApi(context, bodies)
        self._watcher = Watcher(context, self._experiments.trials)
        self._listed = asyncio.Event()
        self._listed_at = math.inf  # A standby lists nothing, so it is never behind.
        self._pruned_at = 0.0

    async def run(self) -> None:
        health = application(
            web.get("/metrics", self._metrics), web.get("/healthz", self._healthy), web.get("/readyz", self._ready)
        )
        async with _serving(health, self._context.settings.metrics_port):
            await self._leadership.wait()
            await self._lead()

    async def _lead(self) -> None:
        context, trials = self._context, self._experiments.trials
        self._listed_at = time.time()
        prometheus_client.REGISTRY.register(metrics.ScrapeCollector(self._samples))
        api = application(*self._runner_api.routes(), *self._tickets.routes(), *self._traffic.routes())
        async with _serving(api, context.settings.api_port), asyncio.TaskGroup() as group:
            endless = (
                self._leadership.keep(),
                self._housekeeping(),
                self._traffic.enforce_keep(),
                self._quotas.run(),
                self._watcher.follow_config_maps(),
            )
            tasks = [group.create_task(each) for each in endless]
            await self._leadership.labelled.wait()
            # kopf looks for each kind only once, so the CRDs have to be served by then.
            await self._listed.wait()
            tasks.append(group.create_task(context.queue.serve(self._reconcile, _WORKERS)))
            tasks.append(group.create_task(trials.queue.serve(trials.reconcile, 2)))
            await self._watcher.run()
            for task in tasks:
                task.cancel()

    async def _reconcile(self, key: Key) -> None:
        await (self._experiments if key.kind == EXPERIMENT else self._judges).reconcile(key)

    async def _housekeeping(self) -> None:
        while True:
            try:
                existing = await self._resync()
                self._runner_api.authenticator.sweep()
                await self._tickets.sweep()
                if time.time() - self._pruned_at > _PRUNE_SECONDS:
                    for key in await asyncio.to_thread(self._unfinished) - existing:
                        self._context.queue.wake(key)  # It was deleted unseen. Its pass ends the run.
                    await asyncio.to_thread(self._prune, existing)
            except (ApiError, StoreError) as error:
                _log.warning("Housekeeping failed: %s", error)
            await asyncio.sleep(RESYNC_SECONDS if self._listed.is_set() else _RETRY_SECONDS)

    async def _resync(self) -> set[Key]:
        """Makes up for any event that a watch missed."""
        context, trials = self._context, self._experiments.trials
        namespace, first = context.settings.namespace, not self._listed.is_set()
        before = {trial["metadata"]["uid"]: trial for trial in trials.everything()}
        listed = {trial["metadata"]["uid"]: trial for trial in await context.kube.find(TRIAL, namespace)}
        after = {trial["metadata"]["uid"]: trial for trial in trials.everything()}
        for uid in before.keys() | listed.keys():
            if after.get(uid) is before.get(uid):  # Otherwise the watch has brought something newer meanwhile.
                self._watcher.note(TRIAL, listed.get(uid) or before[uid], deleted=uid not in listed)
        found = [await context.kube.find(kind, namespace, bare=True) for kind in (JUDGE, EXPERIMENT)]
        existing = {Key.of(body) for bodies in found for body in bodies}
        for key in {*existing, *self._experiments.known, *self._judges.known}:
            # Spread out, so that a new Experiment never queues behind all the others.
            context.queue.wake(key, 0 if first else random.uniform(0, RESYNC_SECONDS))
        self._listed_at = time.time()
        self._listed.set()
        return existing

    def _unfinished(self) -> set[Key]:
        with self._context.evidence.store().read() as db:
            found = runs.find(db, self._context.settings.namespace)
        return {Key(EXPERIMENT, run.namespace, run.name) for run in found if run.namespace and run.ended_at is None}

    def _prune(self, existing: set[Key]) -> None:
        settings, now = self._context.settings, time.time()
        if settings.retention:
            protect = {(key.namespace, key.name) for key in existing if key.kind == EXPERIMENT}
            store = self._context.evidence.store()
            with store.read() as db:
                names = namespaces.with_evidence(db)
            served = [name for name in names if settings.namespace == namespaces.namespace_of(name)]
            for name in served if settings.namespace else [None]:
                removed = retention.prune(
                    store, namespace=name, older_than=settings.retention, now=now, protect=protect
                )
                _log.info("Retention removed %d runs.", len(removed))
        self._pruned_at = now

    def _samples(self) -> Iterator[SeriesValue]:
        for key, known in self._experiments.known.copy().items():
            if known.card:
                yield from metrics.of_experiment(key, known.card, known.budget, known.seconds)
            yield from known.activity.calls.samples(key)
        for key, judge in self._judges.known.copy().items():
            calibration = judge.state.calibration if judge.state else None
            yield from metrics.of_judge(key, judge.ready, agreements(calibration))
        yield from self._quotas.samples()
        queue = self._context.queue
        yield SeriesValue("operator_queue_depth", queue.depth)
        yield SeriesValue("operator_last_resync_timestamp_seconds", self._listed_at)
        yield SeriesValue("operator_passes_total", queue.passes)
        yield SeriesValue("operator_pass_errors_total", queue.errors)
        yield SeriesValue("operator_pass_seconds_total", queue.busy_seconds)
        for name, count in self._runner_api.requests.copy().items():
            yield SeriesValue("operator_runner_requests_total", count, {"request": name})

    async def _metrics(self, _: web.Request) -> web.Response:
        text = await asyncio.to_thread(prometheus_client.generate_latest)
        return web.Response(body=text, headers={"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4})

    async def _healthy(self, _: web.Request) -> web.Response:
        return web.Response(status=200 if time.time() - self._listed_at < _STALE_SECONDS else 503)

    async def _ready(self, _: web.Request) -> web.Response:
        """A standby is ready too, or no rollout or drain could end. The Service goes by the leader's label."""
        leads = self._listed.is_set() and self._leadership.labelled.is_set()
        return web.Response(status=200 if leads or self._leadership.has_stood_by else 503)


@asynccontextmanager
async def _serving(app: web.Application, port: int) -> AsyncIterator[None]:
    server = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await server.setup()
    try:
        with closing(await Connections(server).listen(port)):
            yield
    finally:
        await server.cleanup()
