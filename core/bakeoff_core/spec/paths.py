"""Dotted paths into a manifest. A list item goes by its name, or by its position."""

import copy
from collections.abc import Mapping
from typing import Any

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Json

MAX_DEPTH = 32


def _key(container: Any, step: str, path: str) -> Any:
    if isinstance(container, dict):
        return step
    if not isinstance(container, list):
        raise InvalidInput(f"{path}: what comes before {step!r} is a plain value, with nothing inside it.")
    names = {str(index): index for index in range(len(container))}
    named = {str(item["name"]): i for i, item in enumerate(container) if isinstance(item, dict) and "name" in item}
    if step not in names and step not in named:
        raise InvalidInput(f"{path}: the list has no item {step!r}. {suggest(step, named or names)}")
    return (names | named)[step]


def _steps(path: str) -> list[str]:
    steps = path.split(".")
    if not all(steps) or len(steps) > MAX_DEPTH:
        raise InvalidInput(f"{path[:100]!r} is not a path; write up to {MAX_DEPTH} names joined by dots.")
    return steps


def get_path(root: Json, path: str) -> Any:
    value: Any = root
    for step in _steps(path):
        key = _key(value, step, path)
        if isinstance(value, dict) and key not in value:
            raise InvalidInput(f"{path}: there is no {step!r} here. {suggest(step, value)}")
        value = value[key]
    return value


def set_paths(root: Json, values: Mapping[str, Any]) -> Json:
    """A copy of `root` with these values set. Absent mappings on the way are made."""
    root = copy.deepcopy(root)
    for path, value in values.items():
        *way, last = _steps(path)
        container: Any = root
        for step in way:
            key = _key(container, step, path)
            if isinstance(container, dict) and container.get(key) is None:
                container[key] = {}
            container = container[key]
        container[_key(container, last, path)] = copy.deepcopy(value)
    return root


def merged(under: Json, over: Json) -> Json:
    """Mappings merge; anything else in `over` replaces. A schema is one value, so it is replaced whole."""
    result = dict(under)
    for key, value in over.items():
        mergeable = isinstance(value, dict) and isinstance(under.get(key), dict) and key != "responseSchema"
        result[key] = merged(under[key], value) if mergeable else value
    return result
