"""Finds secrets and personal details in a text.

Each pattern can start only at the edge of a run of its characters, or is of bounded length, so the time is linear in
the text. A library is asked only about what a pattern has found.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

Span = tuple[int, int]

SECRET_NAME = (
    r"(?:(?:api|access|secret|private|subscription)[_-]?key|secret|pass(?:word|wd|phrase)"
    r"|(?:access|auth|refresh|session|api)[_-]?token)"
)
# A value that is long and has a digit. After a word as common as "token", only such a value is taken for a secret.
OPAQUE = r"(?=[\w.~+/=%-]{0,200}\d)[\w.~+/=%-]{12,}"
_KEY_PREFIX = r"[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|gsk_|AIza"
KEY_START = rf"(?:{_KEY_PREFIX})(?:proj-|svcacct-|ant-(?:api\d\d-)?|or-v1-|live_|test_)?|A[KS]IA|eyJ"

PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,20}KEY-----|\Z)")
_KEYS = re.compile(
    rf"(?<![\w-])(?:(?:{_KEY_PREFIX})[\w-]{{16,}}|A[KS]IA[0-9A-Z]{{16}}|eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*)", re.ASCII
)
_BEARER = re.compile(r"(?<=Bearer )[\w.~+/=-]{16,}", re.ASCII)
_LOGIN = re.compile(r"(?<=://)([^\s/:@]{1,128}):([^\s/@]{1,256})(?=@)")
_QUOTE = r"""(?:\\{0,3}["'])?"""
_IS = rf"{_QUOTE} ?[:=] ?{_QUOTE}"
_VALUE = r"""[^\s"'&]{4,}"""
# What comes before a secret, by a word that every match holds. Each has the secret as its only group.
_INTRODUCED = [
    (cues, re.compile(pattern, re.IGNORECASE))
    for cues, pattern in (
        (("key", "secret", "passw", "passp", "token"), rf"{SECRET_NAME}{_IS}({_VALUE})"),
        (("key>", "secret>", "<pass", "token>"), rf"{SECRET_NAME}>([^\s<]{{4,256}})</"),
        (("password is", "key is"), rf"{SECRET_NAME} is:? {_QUOTE}(?=\S{{0,64}}\d)({_VALUE})"),
        (("token",), rf"token{_IS}({OPAQUE})"),
        (("key=", "sig=", "signature="), rf"(?:[?&;](?:key|sig)|signature|accountkey)=({OPAQUE})"),
        (("authorization",), rf"authorization{_IS}(?:Basic|Bearer|Token) ([\w.~+/=-]{{8,}})"),
        (("cookie",), rf"""cookie{_IS}[\w.-]{{1,64}}=([^\s"';]+(?:; ?[\w.-]{{1,64}}=[^\s"';]*)*)"""),
        (("curl ",), rf"""\s(?:-u|--user) {_QUOTE}[^\s:]{{1,128}}:({_VALUE})"""),
    )
]
# In JSON or a URL inside a text, these end a word as the characters that they stand for do.
_ESCAPE = re.compile(r"\\[nrt]|%(?:0A|2[026C]|3[ADF])")
# Every match holds one of these, which take a tenth of the time to look for.
_KEY_CUES = (
    *("k-", "k_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xox", "hf_"),
    *("AIza", "AKIA", "ASIA", "eyJ"),
)
_NUMBER_CUE = re.compile(r"[+\d](?:\d\d|(?<=\+)\d)|\d\d[ .-]\d\d")

# Scripts that put no space between an address and the words around it.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\ud7a3"
_LETTER = rf"[^\W{_UNSPACED}]"
_EMAIL = re.compile(
    rf"(?<!{_LETTER})(?<![.+-])(?:{_LETTER}|[.+-])+(?:@|%40)(?P<domain>(?:{_LETTER}|-)+(?:\.(?:{_LETTER}|-)+)+)"
    rf"|(?<![{_UNSPACED}])[{_UNSPACED}]+@[\w-]+(?:\.[\w-]+)+"
)
_CARD = re.compile(r"(?<!\d)(?<!\d\.)[2-6]\d{3}(?:\d{9,15}|[ -]\d{6}[ -]\d{4,5}|(?:[ -]\d{4}){3})(?!\d)")

_NUMBER_END = r"(?![\dA-WYZa-wyz_])"  # An x starts an extension.
_NUMBER = re.compile(rf"(?<![\dA-Za-z_+])(?<!\d[.,:/-])(?:\(?\+|\()?\d(?:[ \xa0()./-]{{0,2}}\d){{7,15}}{_NUMBER_END}")
_NORTH_AMERICAN = re.compile(rf"(?:1[ .-]?)?(?:\(\d{{3}}\) ?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}{_NUMBER_END}")
_DATE = re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}(?![./-]?\d)")
_AMOUNT = re.compile(r"\d{1,3}(?:[ \xa0.]\d{3})+|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}")  # Or an IP address.
PHONE_CUE = re.compile(
    r"(?i)phone|mobile|whatsapp|(?<![a-z])(?:tel|t[eé]l[eé]fono?|cell|call|fax|sms)(?![a-z])|电话|手机|電話"
)
_CUE_REACH = 30
# Where a number with no country code may be from: those that start with a 0 at home, and the others.
_ZERO_REGIONS = ("GB", "DE", "FR", "IN", "JP", "AU", "NL", "ID", "KR", "CN", "TR", "NG", "ZA", "PK", "PH", "IT")
_OTHER_REGIONS = ("CN", "BR", "MX", "ES", "IT", "RU", "IN", "US")


def without_escapes(text: str) -> str:
    """With spaces in their place, so that every detail keeps its position."""
    return _ESCAPE.sub(lambda found: " " * len(found[0]), text) if "\\" in text or "%" in text else text


def keys(text: str) -> Iterator[Span]:
    """Secrets that their shape gives away."""
    if any(map(text.__contains__, _KEY_CUES)):
        yield from (found.span() for found in _KEYS.finditer(text))


def named_secrets(text: str) -> Iterator[Span]:
    """Secrets that only the words before them give away."""
    if "Bearer " in text:
        yield from (_unpunctuated(text, *found.span()) for found in _BEARER.finditer(text))
    if "://" in text:
        yield from (found.span(part) for found in _LOGIN.finditer(text) for part in (1, 2))
    folded = text.casefold()
    for cues, pattern in _INTRODUCED:
        if any(map(folded.__contains__, cues)):
            yield from (_unpunctuated(text, *found.span(1)) for found in pattern.finditer(text))


def _unpunctuated(text: str, start: int, end: int) -> Span:
    return start, start + len(text[start:end].rstrip(".,;)]}\\") or text[start:end])


def emails(text: str) -> Iterator[Span]:
    if "@" not in text and "%40" not in text:
        return
    logins = {found.end() for found in _LOGIN.finditer(text)}
    for found in _EMAIL.finditer(text):
        if (domain := found["domain"]) is None:
            yield found.span()
        elif found.start("domain") - 1 not in logins and (length := _mail_domain(domain)):
            dots = len(found[0]) - len(found[0].lstrip("."))
            yield found.start() + dots, found.start("domain") + length


def _mail_domain(domain: str) -> int:
    """The length of the host name that it starts with. That is 0 for lodash@4.17.21, and for logo@2x.png."""
    if re.match(r"v?\d+\.\d+\.\d", domain):
        return 0
    labels = domain[:253].split(".")
    for count in range(len(labels), 1, -1):
        if _suffixes().publicsuffix(labels[count - 1]):
            return len(".".join(labels[:count]))
    is_private_or_misspelt = len(labels[-1]) > 1 and labels[-1].isalpha() and not re.match(r"v?\d", domain)
    return len(domain) if is_private_or_misspelt else 0


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)


def cards(text: str) -> Iterator[Span]:
    """By their shape and Luhn's checksum, which spares nine in ten order numbers of that shape."""
    if _NUMBER_CUE.search(text):
        yield from (found.span() for found in _CARD.finditer(text) if passes_luhn(found[0]))


def passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def phones(text: str, *, announced: bool = False) -> Iterator[Span]:
    """`announced` says that the text is in a field for phone numbers."""
    position = 0 if _NUMBER_CUE.search(text) else len(text)
    while found := _NUMBER.search(text, position):
        start = found.start()
        if american := _NORTH_AMERICAN.match(text, start):
            length = len(american[0])
        elif "+" in found[0]:
            length = _international(found[0])
        elif _DATE.match(found[0]):
            length = 0
        else:
            before = text[max(start - _CUE_REACH, 0) : start]
            length = _national(found[0], before, announced=announced or bool(PHONE_CUE.search(before)))
        if length:
            yield start, start + length
        position = start + (length or 1)


def _shortened(number: str) -> list[str]:
    """The number, and then without its last one to three groups, which may belong to the next number in the text."""
    ends = [found.start() for found in re.finditer(r"(?<=\d)[ \xa0/]", number)]
    return [number, *(number[:end] for end in reversed(ends[-3:]))]


def _parsed(number: str, region: str | None) -> Any:
    import phonenumbers

    try:
        return phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return phonenumbers.PhoneNumber(0, 0)


def _international(number: str) -> int:
    """The length of the phone number that it starts with, or 0."""
    import phonenumbers

    if re.fullmatch(r"\+\d{1,3}\.\d{1,8}", number):  # A decimal, such as a latitude.
        return 0
    readings = [(each, _parsed(each, None)) for each in _shortened(number) if sum(map(str.isdecimal, each)) >= 8]
    for is_one in (phonenumbers.is_valid_number, phonenumbers.is_possible_number):
        for written, parsed in readings:
            if is_one(parsed):
                return len(written)
    return 0


def _national(number: str, before: str, *, announced: bool) -> int:
    """Without a word such as "phone" before it, it must start with a 0 or be grouped as its country groups them."""
    if number.startswith("00"):
        length = _international(f"+{number[2:]}") if announced or not number.isdecimal() else 0
        return length + 1 if length else 0
    if not announced and (_AMOUNT.fullmatch(number) or (number.isdecimal() and before.endswith(tuple("-#=/")))):
        return 0
    if re.match(r"\(?0[1-9]", number):
        fewest = 9 if announced else 10
        readings = [each for each in _shortened(number) if fewest <= sum(map(str.isdecimal, each)) <= 12]
        valid = (each for region in _ZERO_REGIONS for each in readings if _valid(each, region))
        return len(next(valid, ""))
    if announced:
        is_one = (number.isdecimal() and len(number) == 10) or any(_valid(number, each) for each in _OTHER_REGIONS)
        return len(number) if is_one and not re.fullmatch(r"\d+\.\d+", number) else 0
    groups = re.findall(r"\d+", number)
    if not 2 <= len(groups) <= 5 or sum(map(len, groups)) < 9 or re.search(r"\d $", before):
        return 0
    return len(number) if any(_grouping(number, region) == groups for region in _OTHER_REGIONS) else 0


def _valid(number: str, region: str) -> Any:
    """The parsed number, if the region has it."""
    import phonenumbers

    parsed = _parsed(number, region)
    return parsed if phonenumbers.is_valid_number_for_region(parsed, region) else None


def _grouping(number: str, region: str) -> list[str] | None:
    import phonenumbers

    if (parsed := _valid(number, region)) is None:
        return None
    written = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
    return re.findall(r"\d+", written.removeprefix("0"))
