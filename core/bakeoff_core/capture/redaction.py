"""Takes secrets and personal details out of a capture, before it leaves the process."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import msgspec

from bakeoff_core.errors import InvalidInput, suggest

_DEEPEST = 64
_SECRET_NAME = r"(?:api[_-]?key|secret(?:[_-]?key)?|password|passwd|(?:access|auth|refresh|session|api)[_-]?token)"
_SECRET_FIELD = re.compile(rf"(?i)(?:{_SECRET_NAME}|authorization|cookies?|(?<![a-z])token)$")
_INLINE_FILE = re.compile(r"data:[\w.+/-]+;base64,[\w+/=]*")

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,20}KEY-----|\Z)")

# None of the others spans lines, so a text is taken some lines at a time, and other threads get a turn in between.
_PASSAGE = re.compile(r"(?s:.{1,500}).*\n?")
# Each can start only at the edge of a run of its characters, so that the time is linear in the text.
_SECRETS = re.compile(
    r"(?<![\w-])(?:(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|gsk_|AIza)[\w-]{16,}"
    r"|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?<=://)[^\s/:@]{1,128}:[^\s/@]{1,256}(?=@)",
    re.ASCII,
)
_ASSIGNED_SECRET = re.compile(rf"""(?i)({_SECRET_NAME}["']? ?[:=] ?["']?)[^\s"'&]{{4,}}""")
KINDS = {
    "email": re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"),
    "card": re.compile(r"(?<!\d)(?<!\d\.)[2-6]\d{3}(?:\d{9,15}|[ -]\d{6}[ -]\d{4,5}|(?:[ -]\d{4}){3})(?!\d)"),
    "phone": re.compile(r"(?<![\w+])(?:\+\d(?:[ ()-]{0,2}\d){7,14}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4})(?!\d)"),
}
# Every match of its pattern holds one of these, which take a tenth of the time to look for.
_SECRET_CUES = (
    *("k-", "k_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xox", "hf_"),
    *("AIza", "AKIA", "ASIA", "eyJ", "Bearer ", "://"),
)
_ASSIGNED_CUES = ("key", "secret", "passw", "token")
_NUMBER_CUE = re.compile(r"[+\d](?:\d\d|(?<=\+)\d)")


class Redactor:
    """Secrets always go. So do these `kinds` of personal detail, and whatever matches one of `patterns`."""

    def __init__(self, kinds: Collection[str] = tuple(KINDS), patterns: Iterable[str] = ()) -> None:
        if unknown := set(kinds) - KINDS.keys():
            raise InvalidInput(f"There is no kind of redaction {min(unknown)!r}. {suggest(min(unknown), KINDS)}")
        self._kinds = [kind for kind in KINDS if kind in kinds]
        try:
            self._own = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise InvalidInput(f"The redaction pattern {error.pattern!r} is no regular expression: {error}.") from None

    def __call__(self, value: Any, depth: int = 0) -> Any:
        """A copy of this JSON value. Raises RecursionError if it is nested too deeply."""
        if depth > _DEEPEST:
            raise RecursionError
        if isinstance(value, str):
            return value if _INLINE_FILE.fullmatch(value) else self._text(value)
        if isinstance(value, list):
            return [self(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {self._text(name): self._field(name, item, depth + 1) for name, item in value.items()}
        if isinstance(value, int) and "card" in self._kinds and _is_card(str(value)):
            return "[card]"
        return value

    def _field(self, name: str, value: Any, depth: int) -> Any:
        if isinstance(value, str) and value and _SECRET_FIELD.search(name):
            return "[secret]"
        if name == "cookies" and value:
            return "[secret]"
        if isinstance(value, str) and value.startswith(("{", "[")):
            # A tool call's arguments are JSON inside a string, and have to stay JSON.
            with suppress(msgspec.DecodeError):
                inner = msgspec.json.decode(value)
                if (clean := self(inner, depth)) != inner:
                    value = msgspec.json.encode(clean).decode()
                return self._own_patterns(value)
        return self(value, depth)

    def _text(self, text: str) -> str:
        text = _PRIVATE_KEY.sub("[secret]", self._own_patterns(text))
        return "".join(map(self._passage, _PASSAGE.findall(text)))

    def _passage(self, text: str) -> str:
        if any(map(text.__contains__, _SECRET_CUES)):
            text = _SECRETS.sub("[secret]", text)
        if (":" in text or "=" in text) and any(map(text.casefold().__contains__, _ASSIGNED_CUES)):
            text = _ASSIGNED_SECRET.sub(r"\1[secret]", text)
        for kind in self._kinds:
            if "@" in text if kind == "email" else _NUMBER_CUE.search(text):
                text = KINDS[kind].sub(_without_card if kind == "card" else f"[{kind}]", text)
        return text

    def _own_patterns(self, text: str) -> str:
        for pattern in self._own:
            text = pattern.sub(lambda match: match[0] and "[redacted]", text)
        return text


def _without_card(match: re.Match[str]) -> str:
    return "[card]" if _is_card(match[0]) else match[0]


def _is_card(number: str) -> bool:
    """By its shape and Luhn's checksum, which spares nine in ten order numbers of that shape."""
    if not KINDS["card"].fullmatch(number):
        return False
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
