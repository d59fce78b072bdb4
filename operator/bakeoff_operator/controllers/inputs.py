"""What a pass has read, for `status.judged`."""

from bakeoff_core.crds.judged import digest_of
from bakeoff_core.spec.base import Json
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import CONFIG_MAP, JUDGE, Key


class InputRecorder(Kube):
    """Notes a digest of the Experiment, and of each ConfigMap and Judge that is fetched through it."""

    def __init__(self, kube: Kube, experiment: Json) -> None:
        super().__init__(kube._api, kube._before_write)
        self.digests: dict[str, str] = {}
        self._kube = kube
        self._seen: dict[Key, Json | None] = {}
        self._note(Key.of(experiment), experiment)

    async def get(self, key: Key) -> Json | None:
        """Each is fetched once, so that a Judge and the Experiment cannot see two versions of one ConfigMap."""
        if key.kind not in (CONFIG_MAP, JUDGE):
            return await self._kube.get(key)
        if key not in self._seen:
            self._note(key, await self._kube.get(key))
        return self._seen[key]

    def _note(self, key: Key, body: Json | None) -> None:
        group = key.kind.api_version.rpartition("/")[0]
        resource = f"{key.kind.plural}.{group}" if group else key.kind.plural
        self._seen[key] = body
        self.digests[f"{resource}/{key.name}"] = digest_of(resource, body)
