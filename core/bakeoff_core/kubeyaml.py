"""YAML as kubectl reads it, so that a manifest means the same on a laptop and in a cluster.

Values are built from libyaml's events, as its composer recurses in C with no limit.
"""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import yaml

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import MIB, require_size

MAX_SIZE = 16 * MIB
MAX_ALIASED = 2 * MIB
MAX_VALUES = 1_000_000  # Each takes about a microsecond, and 16 MiB could hold eight million.
MAX_DEPTH = 64
TOO_DEEP = f"values are nested over {MAX_DEPTH} levels deep"

_MEANINGS = {"y yes true on": True, "n no false off": False, "null ~": None, ".nan": math.nan}
_MEANINGS |= {".inf +.inf -.inf": math.inf}
_WORDS = {"": None, ".NaN": math.nan} | {
    spelling: meaning
    for words, meaning in _MEANINGS.items()
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO][0-7]{1,22}|(0[0-7]{0,22})|[1-9][0-9]{0,18})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_TAGS = ("str", "int", "float", "bool", "null", "map", "seq")
_HINTS = {
    "cannot start any token": "Indent with spaces, not tabs; drop code fences; quote a value starting with @ or %.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and quote a value that holds ': '.",
    "nesting depth": f"Keep to {MAX_DEPTH} levels.",
    "escape": "Write a backslash inside single quotes.",
}


def kubectl_scalar(text: str) -> Any:
    """What kubectl makes of an unquoted value."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match[1] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def nests_within(value: Any, levels: int = MAX_DEPTH) -> bool:
    """Whether lists and mappings go no deeper than this."""
    if not isinstance(value, dict | list | tuple):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(nests_within(item, levels - 1) for item in items)


def load_json(text: str) -> Any:
    """Raises msgspec.DecodeError, or RecursionError for over MAX_DEPTH levels."""
    value = msgspec.json.decode(text)
    if text.count("[") + text.count("{") > MAX_DEPTH and not nests_within(value):
        raise RecursionError(TOO_DEEP)
    return value


class _Reader:
    def __init__(self, text: str, source: str, scalar: Callable[[str], Any]) -> None:
        self.next: Callable[[], Any] = yaml.CSafeLoader(text).get_event
        self.source = source
        self.scalar = scalar
        self.anchors: dict[str, Any] = {}
        self.aliased = 0
        self.values = 0
        self.misread: InvalidInput | None = None  # For the document's first key that kubectl would change.

    def documents(self) -> list[Any]:
        documents = []
        while event := self.next():
            if type(event) is yaml.DocumentStartEvent:
                self.anchors.clear()
                self.misread = None
                documents.append(document := self.value(self.next(), MAX_DEPTH))
                if self.misread and isinstance(document, dict) and {"apiVersion", "kind"} <= document.keys():
                    raise self.misread
        return [document for document in documents if document is not None]

    def refuse(self, event: Any, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.source}, line {event.start_mark.line + 1}: {problem}.")

    def value(self, event: Any, levels: int) -> Any:
        kind = type(event)
        self.values += 1
        if self.values > MAX_VALUES:
            raise self.refuse(event, f"it has over {MAX_VALUES:,} values; keep this much data in a JSONL or CSV file")
        if kind is yaml.AliasEvent:
            return self.alias(event, levels)
        if event.tag not in (None, "!") and event.tag.removeprefix(_TAG) not in _TAGS:
            raise self.refuse(event, f"the tag {event.tag!r} is not supported; quote a value that starts with !")
        if kind is yaml.ScalarEvent:
            plain = event.implicit[0] if event.tag is None else event.tag not in ("!", f"{_TAG}str")
            value = self.scalar(event.value) if plain else event.value
            if type(value) is float and not math.isfinite(value):
                raise self.refuse(event, f"{event.value} is not a number that JSON can hold; quote it")
        elif not levels:
            raise self.refuse(event, TOO_DEEP)
        else:
            value = self.mapping(levels - 1) if kind is yaml.MappingStartEvent else self.sequence(levels - 1)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def alias(self, event: Any, levels: int) -> Any:
        """A copy of the anchor's value, so that setting a value in one place changes no other."""
        if event.anchor not in self.anchors:
            raise self.refuse(event, f"no &{event.anchor} ends before this; quote a value that starts with *")
        self.aliased += len(encoded := msgspec.json.encode(self.anchors[event.anchor]))
        if self.aliased > MAX_ALIASED:
            raise self.refuse(event, f"aliases expand to over {MAX_ALIASED // MIB} MiB")
        value = msgspec.json.decode(encoded)
        if not nests_within(value, levels):
            raise self.refuse(event, TOO_DEEP)
        return value

    def sequence(self, levels: int) -> list[Any]:
        items = []
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            items.append(self.value(event, levels))
        return items

    def key(self, event: Any, levels: int) -> str:
        """The key as written. Notes one that kubectl would change, as it does `n` to "false" and `1.10` to "1.1"."""
        key = self.value(event, levels)
        if isinstance(key, str):
            return key
        if key is None or isinstance(key, dict | list):
            raise self.refuse(event, 'a key must be text; quote a value that starts with a brace, as "{{ name }}"')
        read = msgspec.json.encode(key).decode()
        written: str = event.value if type(event) is yaml.ScalarEvent else read
        if self.misread is None and (isinstance(key, bool) or written != read):
            self.misread = self.refuse(
                event, f'YAML reads the key {written} as {read}; write it in quotes, as "{written}"'
            )
        return written

    def mapping(self, levels: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while type(event := self.next()) is not yaml.MappingEndEvent:
            key = self.key(event, levels)
            value = self.value(self.next(), levels)
            if key == "<<" and type(event) is yaml.ScalarEvent and event.implicit[0]:
                # As in kubectl, a merge also replaces the keys above it.
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self.refuse(event, "<< takes a mapping, or a list of them")
                    result |= merged
            elif key in lines:
                raise self.refuse(event, f"the key {key[:80]!r} is already on line {lines[key]}; keep one of them")
            else:
                result[key], lines[key] = value, event.start_mark.line + 1
        return result


def load_all(text: str, source: str, scalar: Callable[[str], Any] = kubectl_scalar) -> list[Any]:
    """The documents that are not empty, as JSON values. `scalar` gives unquoted values their meaning.

    Keys are text. A Kubernetes manifest is refused if kubectl would read one of its keys as something else.
    """
    require_size(len(text), MAX_SIZE, source)
    is_json = text.lstrip().startswith("{")
    try:
        return _Reader(join_surrogates(text) if is_json else text, source, scalar).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hints = (hint for sign, hint in _HINTS.items() if sign in str(error.problem))
        hint = next(hints, "Check the indentation and the quotes.")
        if pasted := re.search(r"(:|^[ -]*)\xa0", text, re.MULTILINE):
            hint += f" Line {len(text[: pasted.end()].splitlines())} has a no-break space; type a plain one."
        raise InvalidInput(f"{source}, line {line}: this is not YAML: {error.problem}{start}. {hint}") from None
    except (yaml.reader.ReaderError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line, character = (text.count("\n", 0, found.start()) + 1, found[0]) if found else (1, "")
        raise InvalidInput(f"{source}, line {line}: YAML cannot hold the character {character!r}. Remove it.") from None


def join_surrogates(text: str) -> str:
    r"""JSON and JavaScript may spell an emoji as \ud83d\ude00. libyaml takes no such pair."""
    escape = r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    return re.sub(escape, lambda match: msgspec.json.decode(f'"{match[1]}"') if match[1] else match[0], text)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    if not isinstance(kubectl_scalar(text), str) or re.search("[\x85\u2028\u2029]", text):
        style = '"'
    else:
        style = "|" if "\n" in text else ""
    return dumper.represent_scalar(f"{_TAG}str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump_all(values: Iterable[Any]) -> str:
    """YAML that kubectl and `load_all` read back as these values."""
    return yaml.dump_all(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)


def dump(value: Any) -> str:
    return dump_all([value])
