"""Reads the ConfigMaps that a spec names, and records what a pass has read for `status.judged`."""

import asyncio

from bakeoff_core.crds.names import digest_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import cluster_names
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import CLUSTER_MODEL, CONFIG_MAP, JUDGE, Key, Kind
from bakeoff_operator.stalls import Blocked
from bakeoff_operator.workloads.sources import Sources


async def read_sources(kube: Kube, owner: Json, needed: dict[str, bool], uses: set[Key], grace: float) -> Sources:
    keys = [Key(CONFIG_MAP, owner["metadata"]["namespace"], name) for name in needed]
    uses.update(keys)
    content = {}
    for key, found in zip(keys, await asyncio.gather(*map(kube.get, keys)), strict=True):
        if found:
            content[key.name] = {part: found[part] for part in ("data", "binaryData") if found.get(part)}
        elif needed[key.name]:
            message = f"There is no ConfigMap {key.name!r} in {key.namespace}. Create it, or correct the name."
            raise Blocked(Reason.CONFIG_MAP_MISSING, message, grace)
    return Sources(owner, content)


class InputRecorder(Kube):
    """Notes a digest of the Experiment, of each ConfigMap and Judge that is fetched through it, and of the
    ClusterModels that they name.
    """

    def __init__(self, kube: Kube, experiment: Json) -> None:
        super().__init__(kube._api, kube._before_write)
        self.digests: dict[str, str] = {}
        self._kube = kube
        self._seen: dict[Key, Json | None] = {}
        self._named: set[str] = set()
        self._note(Key.of(experiment), experiment)

    async def get(self, key: Key) -> Json | None:
        """Each is fetched once, so that a Judge and the Experiment cannot see two versions of one ConfigMap."""
        if key.kind not in (CONFIG_MAP, JUDGE):
            return await self._kube.get(key)
        if key not in self._seen:
            self._note(key, await self._kube.get(key))
        return self._seen[key]

    async def find(self, kind: Kind, namespace: str | None, *, bare: bool = False, **selectors: str) -> list[Json]:
        """The first version that a pass saw is noted, so a verdict never looks newer than it is."""
        found = await self._kube.find(kind, namespace, bare=bare, **selectors)
        for body in found if kind == CLUSTER_MODEL else ():
            key = Key(kind, "", body["metadata"]["name"])
            if key.name in self._named and key not in self._seen:
                self._note(key, body)
        return found

    def _note(self, key: Key, body: Json | None) -> None:
        group = key.kind.api_version.rpartition("/")[0]
        resource = f"{key.kind.plural}.{group}" if group else key.kind.plural
        self._seen[key] = body
        spec = (body or {}).get("spec", {})
        self._named.update(cluster_names({field: spec[field] for field in spec.keys() - {"dataset", "calibration"}}))
        self.digests[f"{resource}/{key.name}"] = digest_of(resource, body)
