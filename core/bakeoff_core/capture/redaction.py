"""Replaces the secrets and personal details of a capture with made-up ones, before it leaves the process."""

import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec

from bakeoff_core.capture import details
from bakeoff_core.capture.key import shared_key
from bakeoff_core.capture.made_up import MadeUp
from bakeoff_core.errors import InvalidInput, suggest

KINDS = ("email", "card", "phone")

_DEEPEST = 64
_SECRET_FIELD = re.compile(rf"(?i)(?:{details.SECRET_NAME}s?|authorization|cookies?|(?<![a-z])token)$")
_PASSWORD_FIELD = re.compile(rf"(?i){details.SECRET_NAME}$")
_HEADER_SECRET = re.compile(rf"(?:\w+ )?{details.OPAQUE}")
# A tool may have a parameter named cookies, and its schema has to stay valid.
_SCHEMA_WORDS = ("type", "description", "items", "properties", "additionalProperties", "required", "anyOf")
_SCHEME = re.compile(r"(?:Bearer |Basic )?")
_INLINE_FILE = re.compile(r"data:[\w.+/-]+;base64,[\w+/=]*")
# Few details span lines, so a text is taken some lines at a time, and other threads get a turn in between.
_PASSAGE = re.compile(r"(?s:.{1,500}).*\n?")
_MOST_FOLLOWED = 100
_LONGEST_FOLLOWED = 500
_MOST_CLEAN = 20_000


class _Detail(NamedTuple):
    start: int
    end: int
    make_up: Callable[[str], str]


class Redactor:
    """Secrets always go. So do these `kinds` of personal detail, and whatever matches one of `patterns`."""

    def __init__(self, kinds: Collection[str] = KINDS, patterns: Iterable[str] = ()) -> None:
        if unknown := set(kinds) - set(KINDS):
            raise InvalidInput(f"There is no kind of redaction {min(unknown)!r}. {suggest(min(unknown), KINDS)}")
        try:
            self._own = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise InvalidInput(f"The redaction pattern {error.pattern!r} is no regular expression: {error}.") from None
        self._kinds = frozenset(kinds)
        # A capture holds a request with all its answers, so even a key of this process alone keeps them comparable.
        self._made_up = MadeUp(shared_key() or secrets.token_bytes(32))
        # Digests of texts that held no detail. Field names, system prompts and earlier turns come again and again.
        self._clean: set[tuple[bytes, bool]] = set()

    def __call__(self, value: Any) -> Any:
        """A copy of this JSON value. Raises RecursionError if it is nested too deeply."""
        if len(self._clean) > _MOST_CLEAN:
            self._clean.clear()
        capture = _Capture(self._kinds, self._own, self._made_up, self._clean)
        clean = capture.value(value, "", 0)
        return capture.value(value, "", 0) if capture.follow() else clean


def _field_name(parent: str, key: str, value: Any) -> str:
    """A cookie, or a header with an opaque value, is a secret whatever its own name is."""
    if parent == "cookies" and key not in _SCHEMA_WORDS:
        return parent
    is_header = parent.lower().endswith("headers") and isinstance(value, str)
    return "authorization" if is_header and _HEADER_SECRET.fullmatch(value) else key


class _Capture:
    """Redacts one capture. A detail found in one place, as after "password:", is also replaced where it is repeated."""

    def __init__(
        self, kinds: Collection[str], own: list[re.Pattern[str]], made_up: MadeUp, clean: set[tuple[bytes, bool]]
    ) -> None:
        self._kinds, self._made_up, self._clean = kinds, made_up, clean
        self._own = [(pattern, partial(made_up.match, pattern=pattern)) for pattern in own]
        self._found: dict[tuple[bytes, bool], list[_Detail]] = {}
        self._made_up_for = cache(lambda private, make_up: make_up(private))
        self._met: dict[str, Callable[[str], str]] = {}  # Details to look for again, keyed by a pattern for each.
        self._followed: list[tuple[re.Pattern[str], Callable[[str], str]]] = []

    def follow(self) -> bool:
        """Whether there is anything to look for in a second pass."""
        for make_up in dict.fromkeys(self._met.values()):
            patterns = sorted((each for each in self._met if self._met[each] == make_up), key=len, reverse=True)
            self._followed.append((re.compile("|".join(patterns)), make_up))
        return bool(self._followed)

    def value(self, value: Any, name: str, depth: int, done: Collection[str] = ()) -> Any:
        """`name` is that of its field. `done` are made-up values that are in it already."""
        if depth > _DEEPEST:
            raise RecursionError
        if isinstance(value, str):
            return self._string(value, name, depth, done)
        if isinstance(value, list):
            return [self.value(item, name, depth + 1, done) for item in value]
        if isinstance(value, dict):
            return {
                self._text(key, "", done): self.value(item, _field_name(name, key, item), depth + 1, done)
                for key, item in value.items()
            }
        if type(value) is int and value >= 1000 and _PASSWORD_FIELD.search(name):
            return int(self._string(str(value), name, depth, done))
        if type(value) is int and value >= 10**7 and (made := self._text(str(value), name, done)).isdecimal():
            return int(made)
        return value

    def _string(self, text: str, name: str, depth: int, done: Collection[str]) -> str:
        if text and name and _SECRET_FIELD.search(name):
            scheme = _SCHEME.match(text)
            start = scheme.end() if scheme else 0
            self._meet_secret(text[start:])
            return self._replaced(text, [*self._details(text, name), _Detail(start, len(text), self._made_up.secret)])
        if name and text.startswith(("{", "[")):
            # A tool call's arguments are JSON inside a string, and have to stay JSON. A pattern may span its fields.
            own = list(self._own_details(text))
            made = {self._made_up_for(text[start:end], make_up) for start, end, make_up in own}
            patterned = self._replaced(text, own, done)
            with suppress(msgspec.DecodeError):
                inner = msgspec.json.decode(patterned)
                clean = self.value(inner, "", depth + 1, {*done, *made})
                return patterned if clean == inner else msgspec.json.encode(clean).decode()
        return text if _INLINE_FILE.fullmatch(text) else self._text(text, name, done)

    def _text(self, text: str, name: str, done: Collection[str]) -> str:
        found = self._details(text, name)
        for known, make_up in self._followed:
            found = found + [_Detail(*each.span(), make_up) for each in known.finditer(text)]
        return self._replaced(text, found, done) if found else text

    def _details(self, text: str, name: str) -> list[_Detail]:
        announced = bool(name and details.PHONE_CUE.search(name))
        key = hashlib.blake2s(text.encode(errors="surrogatepass")).digest(), announced
        if key in self._clean:
            return []
        if (found := self._found.get(key)) is None:
            found = [_Detail(*each.span(), self._made_up.secret) for each in details.PRIVATE_KEY.finditer(text)]
            for passage in _PASSAGE.finditer(text):
                offset = passage.start()
                found += [_Detail(offset + a, offset + b, how) for (a, b), how in self._find(passage[0], announced)]
            found += self._own_details(text)
            self._found[key] = found
            if not found:
                self._clean.add(key)
        return found

    def _find(self, text: str, announced: bool) -> Iterator[tuple[details.Span, Callable[[str], str]]]:
        made_up, written, text = self._made_up, text, details.without_escapes(text)
        yield from ((span, made_up.secret) for span in details.keys(text))
        if "email" in self._kinds:
            yield from ((span, made_up.email) for span in details.emails(text))
        if "card" in self._kinds:
            yield from ((span, made_up.card) for span in details.cards(text))
        for start, end in details.phones(text, announced=announced) if "phone" in self._kinds else ():
            self._meet("[ .-]?".join(re.findall(r"\d", text[start:end])[-7:]) + r"(?!\d)", made_up.phone)
            yield (start, end), made_up.phone
        for start, end in details.named_secrets(written):  # A password may hold what looks like an escape.
            self._meet_secret(written[start:end])
            yield (start, end), made_up.secret

    def _own_details(self, text: str) -> Iterator[_Detail]:
        for pattern, make_up in self._own:
            yield from (_Detail(*found.span(), make_up) for found in pattern.finditer(text) if found[0])

    def _meet_secret(self, secret: str) -> None:
        is_a_word = secret.isalpha() and secret[1:].islower() and len(secret) < 12  # As in "password: required".
        if 6 <= len(secret) <= _LONGEST_FOLLOWED and not is_a_word:
            self._meet(re.escape(secret), self._made_up.secret)

    def _meet(self, pattern: str, make_up: Callable[[str], str]) -> None:
        if len(self._met) < _MOST_FOLLOWED:
            self._met[pattern] = make_up

    def _replaced(self, text: str, found: list[_Detail], done: Collection[str] = ()) -> str:
        """Each character is replaced once, since a made-up value looks as private as a real one."""
        parts: list[str] = []
        position = 0
        for start, end, make_up in sorted(found, key=lambda detail: (detail.start, -detail.end)):
            if end <= position:
                continue
            if start < position:  # It overlaps the last detail. The rest has no known form.
                start, make_up = position, self._made_up.secret
            private = text[start:end]
            parts += text[position:start], private if private in done else self._made_up_for(private, make_up)
            position = end
        return "".join(parts) + text[position:]
