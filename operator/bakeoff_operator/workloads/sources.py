"""The ConfigMaps that a spec names.

Pods read immutable copies. The kubelet updates a mounted ConfigMap in place, which would mix an edit into a run.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import TypeAdapter, ValidationError

from bakeoff_core.digests import child_name, digest
from bakeoff_core.spec.base import GROUP, Json, ObjectName
from bakeoff_core.spec.runner import FileSource, Runner
from bakeoff_operator.kube.objects import CONFIG_MAP
from bakeoff_operator.kube.ownership import child

COPY_OF = f"{GROUP}/copy-of"

# Where a ConfigMap can be named.
_IN_CONTAINER = (("envFrom", "configMapRef"), ("env", "valueFrom", "configMapKeyRef"))
_IN_VOLUME = (("configMap",), ("projected", "sources", "configMap"))

_names = TypeAdapter(ObjectName)


@dataclass(frozen=True)
class Sources:
    owner: Json
    content: dict[str, Json]  # By name: `data` and `binaryData`. An optional one that is absent is left out.

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: digest(content) for name, content in self.content.items()}

    def copy_name(self, name: str) -> str:
        metadata = self.owner["metadata"]
        return child_name(metadata["name"], name, unique=(metadata["uid"], self.digests.get(name)))

    def copies(self) -> list[Json]:
        return [
            child(self.owner, CONFIG_MAP, self.copy_name(name), {COPY_OF: name}, immutable=True, **content)
            for name, content in self.content.items()
        ]

    def pinned(self, runner: Runner) -> Runner:
        """The runner, with its variables and volumes read from the copies."""
        runner = copy.deepcopy(runner)
        for each in _references(runner):
            each["name"] = self.copy_name(each["name"])
        return runner


def _references(runner: Runner) -> Iterator[Json]:
    settings = {"env": runner.env, "envFrom": runner.env_from}
    found = [each for path in _IN_CONTAINER for each in _at([settings, *runner.pod.init_containers], path)]
    found += [each for path in _IN_VOLUME for each in _at(runner.pod.volumes, path)]
    # One that is malformed is left for the API server to explain with the Job. Reading it would fail every pass.
    return (each for each in found if isinstance(each, dict) and _is_name(each.get("name")))


def _at(value: object, path: Sequence[str]) -> Iterator[object]:
    """What lies at the end of these keys, in every item of each list on the way."""
    if isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict):
        yield from _at(value.get(path[0]), path[1:])


def _is_name(value: object) -> bool:
    try:
        _names.validate_python(value)
    except ValidationError:
        return False
    return True


def named(files: Sequence[FileSource], runners: Iterable[Runner]) -> dict[str, bool]:
    """Each ConfigMap's name, and whether it has to exist."""
    needed = {source.config_map: True for source in files if source.config_map}
    for each in (each for runner in runners for each in _references(runner)):
        needed[each["name"]] = needed.get(each["name"]) or not each.get("optional")
    return needed
