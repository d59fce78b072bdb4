"""Turns watch events into keys on the queue. This is all that kopf is used for."""

from typing import Any

import kopf

from bakeoff_core.crds.names import RESULTS_SUFFIX
from bakeoff_core.spec.base import Json
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers.trials import Trials
from bakeoff_operator.kube.objects import CONFIG_MAP, EXPERIMENT, JOB, JUDGE, POD, TRIAL, Key, Kind, annotations
from bakeoff_operator.kube.ownership import MANAGED, made_for


class Watcher:
    def __init__(self, context: OperatorContext, trials: Trials) -> None:
        self._context = context
        self._trials = trials
        self._versions: dict[Key, object] = {}

    async def run(self) -> None:
        """Until SIGTERM or SIGINT, which kopf handles."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.watching.server_timeout, settings.watching.client_timeout = 600, 630
        settings.watching.connect_timeout = 10
        settings.watching.chunk_size = 100  # Or it would hold a whole kind in memory at once.
        settings.networking.error_backoffs = [1] * 5 + [2] * 300  # Outwait a restart of the API server.
        settings.watching.label_selectors["batch", "jobs"] = MANAGED
        settings.watching.label_selectors["", "v1", "pods"] = MANAGED
        kopf.on.login(registry=registry)(kopf.login_via_client)
        for kind in (EXPERIMENT, JUDGE, TRIAL, JOB, POD):
            kopf.on.event(kind.api_version, kind.plural, id=kind.plural, param=kind, registry=registry)(self._handle)
        namespace = self._context.settings.namespace
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=namespace is None,
            namespaces=[namespace] if namespace else [],
        )

    async def follow_config_maps(self) -> None:
        """For ever. kopf would fetch the content of every one in the cluster, and only their names are needed."""
        context = self._context
        async for event in context.kube.changes(CONFIG_MAP, context.settings.namespace):
            metadata = event["object"]["metadata"]
            key = Key(CONFIG_MAP, metadata["namespace"], metadata["name"])
            context.wake_users(key)
            # One that stood in the way of NAME-results is not marked as ours.
            if event["type"] == "DELETED" and key.name.endswith(RESULTS_SUFFIX):
                context.queue.wake(Key(EXPERIMENT, key.namespace, key.name.removesuffix(RESULTS_SUFFIX)))

    async def _handle(self, **given: Any) -> None:
        event = given["event"]
        self.note(given["param"], event["object"], deleted=event["type"] == "DELETED")

    def note(self, kind: Kind, body: Json, *, deleted: bool) -> None:
        context, metadata = self._context, body["metadata"]
        key = Key(kind, metadata["namespace"], metadata["name"])
        if kind == TRIAL:
            woken = self._trials.note(body, deleted=deleted)
        elif kind in (JOB, POD):
            woken = made_for(body)
        else:
            # Our own write of status is no news.
            version = (metadata["uid"], metadata["generation"], annotations(body), metadata.get("deletionTimestamp"))
            woken = key if self._versions.pop(key, None) != version or deleted else None
            if not deleted:
                self._versions[key] = version
        if woken:
            context.queue.wake(woken, urgent=kind in (EXPERIMENT, JUDGE))
        if kind == JUDGE:
            context.wake_users(key)
