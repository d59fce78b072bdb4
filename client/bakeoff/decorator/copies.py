"""Copies, so that no branch can change what another is given."""

import dataclasses
import operator
from collections.abc import Callable, Collection
from copy import copy, deepcopy
from typing import Any

Arguments = dict[str, Any]
IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def own_copy(arguments: Arguments, shared: Collection[str]) -> Arguments:
    copies = arguments.copy()
    seen: dict[int, Any] = {}
    for name, value in arguments.items():
        if type(value) in IMMUTABLE or name in shared:
            continue
        try:
            copies[name] = deepcopy(value, seen)
        except Exception:
            kind = type(value).__name__
            raise TypeError(f"`{name}`, a {kind}, cannot be copied for another branch. List it in `shared`.") from None
    return copies


def copier(config: Any) -> Callable[[], Any]:
    """A function that copies the config. Containers and models are copied; other objects, as a client, are shared."""
    if (kind := type(config)) in (list, tuple, set):
        items = list(map(copier, config))
        return lambda: kind([item() for item in items])
    if (fields := _fields(config)) is None:
        return lambda: config
    changeable = [(name, copier(value)) for name, value in fields.items() if type(value) not in IMMUTABLE]
    shallow = config.copy if kind is dict else getattr(config, "__copy__", lambda: copy(config))
    put: Any = operator.setitem if fields is config else object.__setattr__

    def deep() -> Any:
        made = shallow()
        for name, value in changeable:
            put(made, name, value())
        return made

    return deep if changeable else shallow


def _fields(value: Any) -> dict[Any, Any] | None:
    """The fields of a dict, a pydantic model or a dataclass."""
    if isinstance(value, dict):
        return value
    if hasattr(type(value), "model_copy"):
        return {**vars(value), "__pydantic_extra__": value.__pydantic_extra__}
    if dataclasses.is_dataclass(type(value)):
        declared = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return {**getattr(value, "__dict__", {}), **declared}
    return None
