"""Values to put in place of private ones: of the same form, equal for equal originals and different for others."""

import hashlib
import itertools
import math
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from bakeoff_core.capture.details import KEY_START, passes_luhn

_SYMBOLS = "!#$%&*?@^~"
_ASCII = (string.digits, string.ascii_lowercase, string.ascii_uppercase, _SYMBOLS)
_ASCII_ALPHABETS = {character: letters for letters in _ASCII for character in letters}
_HEX = "0123456789abcdef"
_AT_A_TIME = 32  # Characters that are permuted as one number.
_ROUNDS = 8
_MOST_TRIES = 300
# The parts that are kept, as they show only what kind of secret it is. So are escapes, or JSON would break.
_SECRET_FORM = re.compile(rf"^(?:{KEY_START})|\\[nrt]|\.eyJ|-----(?:BEGIN|END) [A-Z ]{{0,32}}-----")
_PATTERN_SYNTAX = re.compile(r"\\[A-Za-z]|\[(?:\\.|[^\]])*\]|\{[\d,]*\}|\(\?(?:P<\w+>|[a-z]*)")


class MadeUp:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def email(self, address: str) -> str:
        """Under example.com, where no mail is delivered. Addresses of one domain still share one."""
        if "%40" in address:  # As a URL spells it.
            return self.email(address.replace("%40", "@")).replace("@", "%40")
        domain = address.rpartition("@")[2]
        name, host = self._letters(address.casefold(), 12), self._letters(domain.casefold(), 8)
        made = f"{name}@{host}.example.com"
        if address.isupper():
            return made.upper()
        capitals = {place for place, character in enumerate(address) if character.isupper()}
        return "".join(letter.upper() if place in capitals else letter for place, letter in enumerate(made))

    def phone(self, number: str) -> str:
        """Only its last seven digits change, so it is the same number with or without its country and area."""
        places = _digits(number)[-7:]
        first = places[0]
        # In North America, no exchange starts with 0 or 1.
        return self._replaced(number, places, lambda made: (int(made[first]) < 2) == (int(number[first]) < 2))

    def card(self, number: str) -> str:
        """Its first four digits, which name the network, stay."""
        return self._replaced(number, _digits(number)[4:], passes_luhn)

    def secret(self, text: str) -> str:
        places = _outside(text, (found.span() for found in _SECRET_FORM.finditer(text)))
        if not places:
            return "*" * len(text)
        is_hex = len(places) >= 16 and all(text[place] in _HEX for place in places)
        return self._replaced(text, places, alphabets=[_HEX] * len(places) if is_hex else None)

    def match(self, text: str, pattern: re.Pattern[str]) -> str:
        """Another match of a user's pattern, where one is found. A label that it spells out, as ORD-, stays."""
        labels = filter(None, (label.search(text) for label in _labels(pattern.pattern)))
        places = _outside(text, (found.span() for found in labels))
        if len(places) < 3 and not any(text[place].isdecimal() for place in places):
            return self.secret(text)  # The words themselves are what is private.
        can_match = len(places) <= _AT_A_TIME and pattern.fullmatch(text)

        def fits(made: str) -> bool:
            still_a_number = not text.isdecimal() or made.startswith("0") == text.startswith("0")
            return still_a_number and (not can_match or bool(pattern.fullmatch(made)))

        def allowed(place: int) -> str:
            """The letters that the pattern allows here. If it allows only one, that is private too, so any will do."""
            letters = _alphabet(text[place])
            narrowed = [each for each in letters if pattern.fullmatch(text[:place] + each + text[place + 1 :])]
            return "".join(narrowed) if len(narrowed) > 1 else letters

        return self._replaced(text, places, fits, list(map(allowed, places)) if can_match else None)

    def _letters(self, text: str, length: int) -> str:
        number = self._hash(text.encode())
        return "".join(string.ascii_lowercase[number // 26**place % 26] for place in range(length))

    def _hash(self, data: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(data, key=self._key, digest_size=32).digest())

    def _replaced(
        self,
        text: str,
        places: Sequence[int],
        fits: Callable[[str], bool] = lambda _: True,
        alphabets: Sequence[str] | None = None,
    ) -> str:
        """The text, with a made-up character of the same alphabet at each of these places."""
        characters = [text[place] for place in places]
        alphabets = alphabets or list(map(_alphabet, characters))
        # A long text goes in pieces, each of which depends on the whole.
        whole = self._hash("".join(characters).encode()) if len(places) > _AT_A_TIME else 0
        pieces = [
            self._others(characters[at : at + _AT_A_TIME], alphabets[at : at + _AT_A_TIME], f"{whole} {at}")
            for at in range(0, len(places), _AT_A_TIME)
        ]
        made, first = list(text), None
        for _ in range(_MOST_TRIES):
            for place, character in zip(places, itertools.chain(*map(next, pieces)), strict=True):
                made[place] = character
            candidate = "".join(made)
            if candidate != text and fits(candidate):
                return candidate
            first = first or candidate
        return first or text

    def _others(self, characters: Sequence[str], alphabets: Sequence[str], salt: str) -> Iterator[list[str]]:
        """The replacements to try for these characters, in order.

        A keyed Feistel network puts all texts of this form in a cycle, and this yields the ones after the given text.
        So two originals never get the same replacement, even when the caller skips those that do not fit.
        """
        sizes = list(map(len, alphabets))
        number = 0
        for character, letters in zip(characters, alphabets, strict=True):
            number = number * len(letters) + letters.index(character)
        high, low = math.prod(sizes[: len(sizes) // 2]), math.prod(sizes[len(sizes) // 2 :])

        def permuted(number: int, turns: Iterable[int], sign: int) -> int:
            halves, bounds = list(divmod(number, low)), (high, low)
            for turn in turns:
                side = turn % 2
                step = self._hash(f"{salt} {high} {low} {turn} {halves[1 - side]}".encode())
                halves[side] = (halves[side] + sign * step) % bounds[side]
            return halves[0] * low + halves[1]

        for place in itertools.count(permuted(number, range(_ROUNDS), 1) + 1):
            number, other = permuted(place % (high * low), reversed(range(_ROUNDS)), -1), []
            for letters in reversed(alphabets):
                number, index = divmod(number, len(letters))
                other.append(letters[index])
            yield other[::-1]


def _digits(text: str) -> list[int]:
    return [place for place, character in enumerate(text) if character.isdecimal()]


def _outside(text: str, kept: Iterable[tuple[int, int]]) -> list[int]:
    """The places of the characters that can be replaced."""
    fixed = {place for start, end in kept for place in range(start, end)}
    return [place for place, character in enumerate(text) if place not in fixed and _alphabet(character)]


def _alphabet(character: str) -> str:
    """The characters that may replace this one. There are none for a space or a separator."""
    if character.isascii():
        return _ASCII_ALPHABETS.get(character, "")
    category = unicodedata.category(character)
    return "" if category[0] in "ZPC" else _neighbours(ord(character) // 128, category)


@cache
def _neighbours(block: int, category: str) -> str:
    """Characters that lie close together in Unicode are of one script."""
    near = map(chr, range(block * 128, (block + 1) * 128))
    return "".join(character for character in near if unicodedata.category(character) == category)


@cache
def _labels(pattern: str) -> list[re.Pattern[str]]:
    """Among alternatives only capitals count, as in (ORD|INV): other words there may be a list of names."""
    words = re.findall(r"[^\W_]+|[#@]", _PATTERN_SYNTAX.sub(" ", pattern))
    return [re.compile(word, re.IGNORECASE) for word in words if "|" not in pattern or word == word.upper()]
