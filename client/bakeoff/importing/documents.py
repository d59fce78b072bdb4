"""The YAML and JSON that other tools read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import decode, read_bytes

_MOST_VALUES, _DEEPEST = 1_000_000, 100
_SCHEMAS = ("parameters", "input_schema", "schema")  # Their references are the model's to follow.


def read_text(path: Path) -> str:
    return decode(read_bytes(path, kubeyaml.MAX_SIZE), str(path))


def json_or_none(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def parse_yaml(text: str, source: str) -> Any:
    """As YAML 1.2, which takes all of JSON, and in which yes and no are text."""

    def scalar(plain: str) -> Any:
        return plain if plain.lower() in ("y", "n", "yes", "no", "on", "off") else kubeyaml.kubectl_scalar(plain)

    if (document := json_or_none(text)) is not None:
        return document
    try:
        documents = kubeyaml.load_all(text, source, scalar)
    except InvalidInput:
        documents = kubeyaml.load_all(kubeyaml.join_surrogates(text), source, scalar)
    if len(documents) != 1:
        raise InvalidInput(f"{source} holds {len(documents)} YAML documents. It must hold one.")
    return documents[0]


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def read_document(path: Path) -> Any:
    """With each `$ref` replaced by what it points at, in this file or in another."""
    documents: dict[Path, Any] = {}
    count = 0

    def target(file: Path, pointer: str) -> Any:
        if file not in documents:
            documents[file] = parse_yaml(read_text(file), str(file))
        found = documents[file]
        for step in pointer.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            found = found[int(key) if isinstance(found, list) and key.isdecimal() else key]
        return found

    def resolved(value: Any, file: Path, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > _MOST_VALUES or depth > _DEEPEST:
            raise InvalidInput(f"{path} has over {_MOST_VALUES:,} values or {_DEEPEST} levels. Is a `$ref` circular?")
        if isinstance(value, list):
            return [resolved(each, file, depth + 1) for each in value]
        if not isinstance(value, dict):
            return value
        kept = {key: each if key in _SCHEMAS else resolved(each, file, depth + 1) for key, each in value.items()}
        if not isinstance(reference := value.get("$ref"), str):
            return kept
        name, _, pointer = reference.removeprefix("file://").partition("#")
        if "://" in name:
            raise InvalidInput(f"{file}: a `$ref` points at an address. Save that file, and point at it.")
        other = file.parent / name if name else file
        try:
            found = target(other, pointer)
        except (LookupError, TypeError):
            return kept  # A JSON Schema's own. Anywhere else, it is named as not converted.
        del kept["$ref"]
        found = resolved(found, other, depth + 1)
        return found | kept if isinstance(found, dict) else found

    return resolved(target(path, ""), path, 0)
