"""What an importer gives, and its record of all that did not carry over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from bakeoff.authoring import models
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings

_MOST_PLACES = 20
SECRET = re.compile(r"(?i)(^key|api.?key|[-_]key|token|secret|password|authorization|^auth|cookie|signature|^sig)$")


class Unconvertible(Exception):
    """This part is left out. The message says why."""


@dataclass
class Conversion:
    name: str
    chosen_model: ModelSettings | None
    spec: Json = field(default_factory=dict)
    judges: dict[str, Json] = field(default_factory=dict)
    lost_a_test: bool = False
    _places: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def lose(self, where: str, why: str) -> None:
        self._places["Not converted", why].append(where)

    def change(self, where: str, how: str) -> None:
        self._places["Changed", how].append(where)

    def fields(self, value: Any, where: str, known: Collection[str]) -> Json:
        """`value` as a mapping. Unknown fields are noted as lost, by name only, as a value may be an API key."""
        found = mapping(value, where)
        for name in found:
            if name not in known:
                self.lose(where, f"`{name}` has no counterpart here")
        return found

    def model(self, where: str) -> Json:
        """The model settings for a part that needs a model and names none."""
        settings = self.chosen_model or models.FALLBACK
        advice = "" if self.chosen_model else "; --model chooses another"
        self.change(where, f"the file names no model, so it uses {settings.model}{advice}")
        return models.steady(settings)

    def notes(self) -> Iterator[str]:
        for (kind, what), places in sorted(self._places.items(), key=lambda each: each[0][0] == "Changed"):
            named = list(dict.fromkeys(places))
            if len(named) > _MOST_PLACES:
                named[_MOST_PLACES:] = [f"and {len(named) - _MOST_PLACES:,} more"]
            yield f"{kind} ({'; '.join(named)}): {what}."


def mapping(value: Any, where: str) -> Json:
    if value is not None and not isinstance(value, dict):
        raise InvalidInput(f"{where} must be a mapping of names to values.")
    return value or {}


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def refuse_others(given: Json, known: Collection[str]) -> None:
    """Refuses a part with an unknown field, as it would measure something else without that field."""
    if others := [name for name in given if name not in known]:
        raise Unconvertible(f"its `{others[0]}` has no counterpart here")


def refuse_secrets(value: Any) -> None:
    """A manifest is committed and stored, so no key goes into it."""
    if not isinstance(value, dict | list):
        return
    for name, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(each, str) and SECRET.search(str(name)) and "{{" not in each:
            raise Unconvertible(f"its `{name}` looks like a key, which is not copied; read it from the environment")
        refuse_secrets(each)
