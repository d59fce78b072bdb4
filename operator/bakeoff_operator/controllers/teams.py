"""Gives SpendQuotas and ClusterModels to the coordinator, and writes each quota's status."""

import asyncio
import logging
import time
from collections.abc import Iterator

from bakeoff_core.coordinator.teams.quotas import NamespaceQuotas
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import ClusterModelSpec, QuotaAmount, SpendQuotaSpec, SpendQuotaStatus
from bakeoff_core.store import StoreError, spending
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import conditions
from bakeoff_operator.controllers.conditions import ConditionValue
from bakeoff_operator.kube.client import ApiError
from bakeoff_operator.kube.objects import CLUSTER_MODEL, SPEND_QUOTA, Key, Kind, timestamp
from bakeoff_operator.metrics import SeriesValue

_log = logging.getLogger(__name__)
_STATUS_SECONDS = 5.0


def _all_of(kind: Kind, namespace: str = "") -> Key:
    """What a pass depends on when it has listed a kind."""
    return Key(kind, namespace, "")


async def read_policies(context: OperatorContext, namespace: str, uses: set[Key]) -> dict[str, ClusterModelSpec]:
    """Gives the ClusterModels. A pass does this first, so a quota holds for what was applied together with it."""
    uses.update((_all_of(SPEND_QUOTA, namespace), _all_of(CLUSTER_MODEL)))
    async with context.reading_policies:  # Or a slow pass could put an older list back.
        quotas, found = await asyncio.gather(
            context.kube.find(SPEND_QUOTA, namespace), context.kube.find(CLUSTER_MODEL, None)
        )
        models = {}
        for body in found:
            name = body["metadata"]["name"]
            try:
                models[name] = parse(ClusterModelSpec, body["spec"], f"The ClusterModel {name} is left out")
            except InvalidInput as error:  # It must not stop those who do not use it.
                _log.warning("%s", error)

        def save() -> None:
            teams = context.evidence.coordinator().teams
            teams.set_quotas(namespace, _specs(quotas))
            teams.set_models(models)

        await asyncio.to_thread(save)
    return models


def _specs(quotas: list[Json]) -> dict[str, SpendQuotaSpec]:
    return {body["metadata"]["name"]: SpendQuotaSpec.model_validate(body["spec"]) for body in quotas}


class Quotas:
    def __init__(self, context: OperatorContext) -> None:
        self._context = context
        self._series: list[SeriesValue] = []

    async def run(self) -> None:
        """For ever."""
        namespace = self._context.settings.namespace
        await asyncio.gather(self._follow(SPEND_QUOTA, namespace), self._follow(CLUSTER_MODEL, None), self._repeat())

    def samples(self) -> list[SeriesValue]:
        return self._series

    async def _follow(self, kind: Kind, namespace: str | None) -> None:
        versions: dict[str, int] = {}
        async for event in self._context.kube.changes(kind, namespace):
            metadata = event["object"]["metadata"]
            # Our own write of status is no news.
            if versions.pop(metadata["uid"], None) != metadata["generation"] or event["type"] == "DELETED":
                self._context.wake_users(_all_of(kind, metadata.get("namespace", "")))
            if event["type"] != "DELETED":
                versions[metadata["uid"]] = metadata["generation"]

    async def _repeat(self) -> None:
        while True:
            try:
                await self.update()
            except (ApiError, StoreError) as error:
                _log.warning("The SpendQuotas' status was not written: %s", error)
            await asyncio.sleep(_STATUS_SECONDS)

    async def update(self) -> None:
        """Writes each status that has changed, and wakes the work in a namespace that has room again."""
        context = self._context
        bodies = await context.kube.find(SPEND_QUOTA, context.settings.namespace)
        statuses, self._series = await asyncio.to_thread(self._observe, bodies)
        for body, status in zip(bodies, statuses, strict=True):
            before = body.get("status", {}).get("used", {})
            if any(status["used"][unit] < used for unit, used in before.items()):
                context.wake_users(_all_of(SPEND_QUOTA, body["metadata"]["namespace"]))
            if status != body.get("status"):
                await context.kube.set_status(body, status)

    def _observe(self, bodies: list[Json]) -> tuple[list[Json], list[SeriesValue]]:
        coordinator, statuses = self._context.evidence.coordinator(), []
        with coordinator.store.read() as db:
            series = list(_counters(spending.ever(db), self._context.settings.namespace))
            for body in bodies:
                key = Key.of(body)
                quota = NamespaceQuotas(key.namespace, _specs([body]), time.time())
                used, reserved = quota.usage(db, key.name)
                need = coordinator.teams.next_call(key.namespace)
                is_full = bool(quota.without_room(db, need))
                spec = quota.by_name[key.name]
                resets = spec.period_at(quota.now)[1].timestamp()
                statuses.append(_status(body, used, reserved, is_full, resets))
                series += _gauges(key, spec, used, is_full, resets)
        return statuses, series


def _status(body: Json, used: Amount, reserved: Amount, is_full: bool, resets: float) -> Json:
    def rounded(amount: Amount) -> QuotaAmount:
        return QuotaAmount(usd=round(amount.usd, 6), calls=round(amount.calls), tokens=round(amount.tokens))

    full = ConditionValue(True, Reason.SPEND_QUOTA_EXHAUSTED, "It has no room for another call.")
    values = {
        "Ready": ConditionValue(True, Reason.ENFORCED, ""),
        "Exhausted": full if is_full else ConditionValue(False, Reason.HAS_ROOM, ""),
    }
    status = SpendQuotaStatus(
        observed_generation=body["metadata"]["generation"],
        used=rounded(used),
        reserved=rounded(reserved),
        resets_at=timestamp(resets),
    )
    return status.filled() | {"conditions": conditions.conditions(body, values, time.time())}


def _counters(spent: dict[tuple[str, str], Amount], only: str | None) -> Iterator[SeriesValue]:
    for (namespace, model), amount in spent.items():
        if only in (None, namespace):
            for unit in ("usd", "calls", "tokens"):
                yield SeriesValue(
                    f"spend_{unit}_total", getattr(amount, unit), {"namespace": namespace, "model": model}
                )


def _gauges(key: Key, spec: SpendQuotaSpec, used: Amount, is_full: bool, resets: float) -> Iterator[SeriesValue]:
    labels = {"namespace": key.namespace, "quota": key.name}
    for unit, cap in spec.caps.items():
        yield SeriesValue("quota_cap", cap, labels | {"unit": unit})
        yield SeriesValue("quota_used", getattr(used, unit), labels | {"unit": unit})
    yield SeriesValue("quota_exhausted", is_full, labels)
    yield SeriesValue("quota_reset_timestamp_seconds", resets, labels)
