"""From what `configs=` lists to one named config for each branch."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput

MOST_CONFIGS = 1000
_YAML = (".yaml", ".yml")
_TOO_MANY = f"There are over {MOST_CONFIGS:,} configs. To explore so many, use an Experiment's `search`."


class Each:
    """Stands for each of these values in turn. Several in one config give every combination."""

    def __init__(self, values: Iterable[Any]) -> None:
        if isinstance(values, str | bytes):
            raise InvalidInput("Each was given one text. Put it in a list.")
        # A set's order differs from process to process, and the first config is the primary.
        ordered = sorted(values, key=repr) if isinstance(values, Set) else values
        self.values = _bounded(ordered)
        if not self.values:
            raise InvalidInput("Each was given no values.")

    def __repr__(self) -> str:
        return f"Each({self.values!r})"


def _bounded(values: Iterable[Any]) -> list[Any]:
    taken = list(itertools.islice(values, MOST_CONFIGS + 1))
    if len(taken) > MOST_CONFIGS:
        raise InvalidInput(_TOO_MANY)
    return taken


def load(sources: Any) -> dict[str, dict[str, Any]]:
    """The configs by id, in the order given."""
    if isinstance(sources, str | PathLike | Mapping | Each) or hasattr(sources, "model_dump"):
        sources = [sources]
    configs: dict[str, dict[str, Any]] = {}
    found = (each for source in sources for each in _read(source))
    for place, (words, config) in enumerate(_bounded(found), 1):
        joined = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(words)).strip("-_")
        stem = joined[-56:].lstrip("-_") or f"config-{place}"
        ids = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        configs[next(id_ for id_ in ids if id_ not in configs)] = config
    if not configs:
        raise InvalidInput("`configs` is empty. List at least one.")
    return configs


def _read(source: Any) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each config, with the words that name it."""
    if isinstance(source, Each):
        for each in source.values:
            yield from _read(each)
    elif isinstance(source, str | PathLike):
        for file in _files(Path(source)):
            yield from (([file.stem], config) for config in _documents(file))
    elif isinstance(source, Mapping) or hasattr(source, "model_dump"):
        written = dict(source) if isinstance(source, Mapping) else source.model_dump(round_trip=True)
        name = [written["name"]] if isinstance(written.get("name"), str) else []
        yield from (([*name, *words], config) for words, config in _combinations(written))
    else:
        raise InvalidInput(f"A config is a dict, a pydantic model or a path, not a {type(source).__name__}.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _YAML):
        return files
    raise InvalidInput(f"The folder {path} holds no YAML file.")


def _documents(file: Path) -> list[dict[str, Any]]:
    from bakeoff_core import kubeyaml
    from bakeoff_core.textfiles import decode, read_bytes

    def scalar(text: str) -> Any:
        return text if text.lower() in ("y", "n") else kubeyaml.kubectl_scalar(text)  # Only kubectl has these two.

    documents = kubeyaml.load_all(decode(read_bytes(file, kubeyaml.MAX_SIZE), str(file)), str(file), scalar)
    if not documents or not all(isinstance(each, dict) for each in documents):
        raise InvalidInput(f"{file}: a config is a mapping, such as `model: small`.")
    return documents


def _combinations(value: Any) -> list[tuple[list[str], Any]]:
    if isinstance(value, Each):
        return _bounded(
            ([*_words(choice), *words], chosen) for choice in value.values for words, chosen in _combinations(choice)
        )
    if type(value) not in (dict, list, tuple):
        return [([], value)]
    items = value.values() if isinstance(value, dict) else value
    combinations = []
    for parts in _bounded(itertools.product(*map(_combinations, items))):
        chosen = [item for _, item in parts]
        built = dict(zip(value, chosen, strict=True)) if isinstance(value, dict) else type(value)(chosen)
        combinations.append(([word for words, _ in parts for word in words], built))
    return combinations


def _words(choice: Any) -> list[str]:
    if isinstance(choice, Enum):
        return [choice.name]
    return [str(choice)] if isinstance(choice, str | int | float | None) else []
