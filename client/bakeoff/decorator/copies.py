"""Copies, so that no branch can change what another is given."""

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
    """Makes copies of a config, having worked out once what in it can change. A client or the like stays shared."""
    if (kind := type(config)) in (list, tuple, set):
        items = list(map(copier, config))
        return lambda: kind([item() for item in items])
    if kind is not dict and not hasattr(kind, "model_copy") and not hasattr(kind, "__dataclass_fields__"):
        return lambda: config
    fields = config if kind is dict else getattr(config, "__dict__", {})
    changeable = [(name, copier(value)) for name, value in fields.items() if type(value) not in IMMUTABLE]
    shallow = config.copy if kind is dict else getattr(config, "__copy__", lambda: copy(config))

    def deep() -> Any:
        made = shallow()
        own = made if kind is dict else made.__dict__
        for name, value in changeable:
            own[name] = value()
        return made

    return deep if changeable else shallow
