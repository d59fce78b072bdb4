"""What an importer gives, and its record of all that did not carry over."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bakeoff.authoring import models
from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.variants import ModelSettings
from bakeoff_core.textfiles import decode, read_bytes


class Unconvertible(Exception):
    """This part is left out. The message says why."""


@dataclass
class Conversion:
    name: str
    chosen_model: ModelSettings | None
    spec: Json = field(default_factory=dict)
    judges: dict[str, Json] = field(default_factory=dict)
    _places: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def lose(self, where: str, why: str) -> None:
        self._places["Not converted", why].append(where)

    def change(self, where: str, how: str) -> None:
        self._places["Changed", how].append(where)

    def fields(self, value: Any, where: str, known: Collection[str]) -> Json:
        """A mapping, whose other fields are named as lost. Their values may be keys, so none is shown."""
        found = mapping(value, where)
        for name in found:
            if name not in known:
                self.lose(where, f"`{name}` has no counterpart here")
        return found

    def model(self, where: str) -> Json:
        """For a part that needs a model, and names none."""
        settings = self.chosen_model or models.FALLBACK
        advice = "" if self.chosen_model else "; --model chooses another"
        self.change(where, f"the file names no model, so it uses {settings.model}{advice}")
        return models.steady(settings)

    def notes(self) -> Iterator[str]:
        for (kind, what), places in sorted(self._places.items(), key=lambda each: each[0][0] == "Changed"):
            yield f"{kind} ({'; '.join(dict.fromkeys(places))}): {what}."


def mapping(value: Any, where: str) -> Json:
    if value is not None and not isinstance(value, dict):
        raise InvalidInput(f"{where} must be a mapping of names to values.")
    return value or {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def read_text(path: Path) -> str:
    return decode(read_bytes(path, kubeyaml.MAX_SIZE), str(path))


def parse_yaml(text: str, source: str) -> Any:
    """As YAML 1.2, in which yes and no are text."""

    def scalar(plain: str) -> Any:
        return plain if plain.lower() in ("y", "n", "yes", "no", "on", "off") else kubeyaml.kubectl_scalar(plain)

    documents = kubeyaml.load_all(text, source, scalar)
    if len(documents) != 1:
        raise InvalidInput(f"{source} holds {len(documents)} YAML documents. It must hold one.")
    return documents[0]
