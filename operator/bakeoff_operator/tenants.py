"""Keeps a namespace from the evidence of an earlier one that had its name."""

import asyncio
import logging
from dataclasses import dataclass

from bakeoff_core.spec.base import Json
from bakeoff_core.store import namespaces
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import JUDGE, NAMESPACE, Key, created

_log = logging.getLogger(__name__)


async def find_namespace(kube: Kube, name: str) -> Json:
    if (body := await kube.get(Key(NAMESPACE, "", name))) is None:
        raise ApiError(404, f"There is no namespace {name}.")
    return body


@dataclass(frozen=True)
class Tenants:
    kube: Kube
    evidence: Evidence
    lock: asyncio.Lock

    async def admit(self, name: str) -> None:
        """Call it before evidence is read or written under a namespace's name. Raises ApiError and StoreError."""
        body = await find_namespace(self.kube, name)
        if await asyncio.to_thread(self._owner, name) == body["metadata"]["uid"]:
            return
        # Asked again in turn, so that a slow answer about the old namespace cannot take the name back.
        async with self.lock:
            body = await find_namespace(self.kube, name)
            judges = await self.kube.find(JUDGE, name)
            calibrated = [each["metadata"]["name"] for each in judges if each.get("status", {}).get("questions")]
            if aside := await asyncio.to_thread(self._assign, body, calibrated):
                _log.warning("The namespace %s is new. The evidence of the one before is set aside as %s.", name, aside)

    def _owner(self, name: str) -> str | None:
        with self.evidence.store().read() as db:
            return namespaces.owner(db, name)

    def _assign(self, body: Json, calibrated: list[str]) -> str | None:
        with self.evidence.store().write() as db:
            return namespaces.assign(db, body["metadata"]["name"], body["metadata"]["uid"], created(body), calibrated)
