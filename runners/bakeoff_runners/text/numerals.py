"""Finds numbers in text. Each is read whole or not at all, since a part of a number is another number."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Context, Decimal

from bakeoff_runners.text.patterns import lazily, occurs

# Not floats, in which 1.01 is not within 0.01 of 1. Without traps, 1/0 and 9^9999999 are infinite.
ARITHMETIC = Context(prec=60, traps=[])

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "lakh": 5, "crore": 7}
_SCALES |= {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "k": 3, "m": 6, "b": 9, "bn": 9}
_CURRENCY = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]\ ?)"

_SIGNS = str.maketrans("−–—‐‑‒﹣⁄∕٫٬’\u00a0\u2007\u2009\u202f", "-------//.,'    ")
_COMPOSED = "(?P<raised>[⁺⁻]?[⁰¹²³⁴-⁹]+)|(?P<fraction>[¼-¾⅐-⅞])|[\uff01-\uff5e]+"
_LATEX = {"{,}": ",", "{.}": ".", r"\!": "", r"\$": "$", r"\%": "%", r"\times": "×", r"\cdot": "×"}
_LATEX |= dict.fromkeys((r"\,", r"\;", r"\:", "\\ ", r"\thinspace"), " ")
_LATEX_MARK = r"(?:\\[,;: ]|\\thinspace) *|(?<=\d)~(?=\d{3}\b)|\\(?:text)?color\{\w+\}|" + "|".join(
    map(re.escape, _LATEX)
)
_LATEX_FRACTION = r"\\[dt]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?(-?[\d.,]+) ?\}|(\d))"

_DIGITS = r"(?:(?:\d{1,3}(?:\ \d{3}(?![\d/]))+|\d+)(?:[.,'_]\d+)*|(?<![\w.])\.\d+)"
_EXPONENT = r"(?:\{\ ?[-+]?\d+\ ?\}|\([-+]?\d+\)|[-+]?\d+(?!\.?\d))"
_NUMBER = rf"""(?x)(?=[\d.])
    (?:(?P<whole>\d{{1,3}})\ (?=\d+/\d))?
    (?P<digits>{_DIGITS})
    (?:
        \ ?/\ ?(?P<denominator>-?{_DIGITS})
        | (?:[eE](?=[-+]?\d{{1,3}}(?!\d))|\ *[×x*·⋅]\ *10(?:\^|\*\*))(?P<tens>{_EXPONENT})
        | (?:\^|\*\*)(?P<power>{_EXPONENT})
    )?
    (?P<scales>(?:\ ?(?i:hundred|thousand|[mb]illion|trillion|lakh|crore)\b|\ ?[百千万萬亿億](?![米克瓦卡帕分])){{0,3}})
"""
# A hyphen after a word or a number joins, as in COVID-19 or 10-20. Chinese and Japanese put no space before a sign.
_SIGN = rf"""(?x)
    (?:(?<![^\W_\u0e00-\u0eff\u3040-\ud7af])(?<![)%°-])- | (?<=[={{$(])\ ?-\ | \b(?i:minus|negative)\ | [负負])
    (?:\*\*|\\[a-z]+\{{)? (?:{_CURRENCY}|[A-Z]{{3}}\ )?
$"""
_PRICE = f"{_CURRENCY}$"
_SHORT_SCALE = r"(?i)(?:bn|[kmb])\b"
_INDEX = r"(?:[^\W\d_]|\})[\^_]\{?-?$"  # The 2 of m^2 or x_2.
# What shows a number to be a piece of an expression, a time or a date.
_PIECE_BEFORE = r"""(?x)(?:
    (?:[√∛±^]|\\pm|\}\{|(?<![a-z])(?:sqrt|frac|overline|bar|log|ln|sin|cos|tan)(?:\[\d\])?)[\ {(-]*
    | [\w)}]/ | \d\}[,.] | \d: | \d-\d+- | \d[百千万萬亿億] | (?:[\d)]\ ?\*|\d\ x\ |(?:[\d)]|\b[a-z])\ ?[×+÷])\ ?\$?
)$"""
_PIECE_AFTER = r"\ ?(?:[π√]|\\pi\b|\\sqrt|\\[dt]?frac)|\^(?!\{?\\circ)|\}\{|/[(\\√π]"
_CONTEXT = 14

# Ways to write digits, each with its decimal mark. The first that fits is taken, so 1,000 is a thousand.
_NOTATIONS = (
    (r"\d+(?:\.\d+)?|\.\d+", "."),
    (r"(?!0)\d{1,3}(?:(?:[,' _]\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d+)?", "."),
    (r"\d+,\d+|(?!0)\d{1,3}(?:[.' ]\d{3})+(?:,\d+)?", ","),
)
_LIST = r"(?:(?:0|[1-9]\d*)(?:\.\d+)?,){2,}(?:0|[1-9]\d*)(?:\.\d+)?"


def plainly(text: str) -> str:
    """With LaTeX's and Unicode's ways to write a number put as a keyboard would."""
    if not text.isascii():
        text = lazily(_COMPOSED).sub(_decomposed, text).translate(_SIGNS)
    if "\\" in text or "{" in text or "~" in text:
        text = lazily(_LATEX_MARK).sub(lambda mark: _LATEX.get(mark[0], " "), text)
        text = lazily(_LATEX_FRACTION).sub(lambda found: _apart(found, "/".join(filter(None, found.groups()))), text)
    return text


def _decomposed(found: re.Match[str]) -> str:
    plain = unicodedata.normalize("NFKC", found[0])
    if found["raised"]:
        return f"^{plain}"
    return _apart(found, plain) if found["fraction"] else plain


def _apart(found: re.Match[str], fraction: str) -> str:
    """1½ is 1 1/2, and not 11/2."""
    follows_digit = found.string[found.start() - 1 : found.start()].isdecimal()
    return f" {fraction}" if follows_digit else fraction


def last(text: str) -> Decimal | None:
    """None if there is no number, or if the last cannot be read whole."""
    number = last_match(text)
    return value_of(number) if number else None


def first_match(plain: str) -> re.Match[str] | None:
    return next((number for number in lazily(_NUMBER).finditer(plain) if not _is_index(number)), None)


def last_match(text: str) -> re.Match[str] | None:
    for line in reversed(text.splitlines()):
        for number in reversed(list(lazily(_NUMBER).finditer(plainly(line)))):
            if not _is_index(number):
                return number
    return None


def every(text: str) -> list[Decimal | None]:
    """With None for each that cannot be read as one whole number."""
    found = (number for number in lazily(_NUMBER).finditer(plainly(text)) if not _is_index(number))
    return [None if _is_list(number["digits"]) else value_of(number) for number in found]


def alone(text: str) -> Decimal | None:
    """The number, if the text is nothing else."""
    if text.isdecimal():
        return Decimal(text)
    text = plainly(text)
    number = lazily(_NUMBER).search(text)
    if number is None or number.end() < len(text) or _is_list(number["digits"]):
        return None
    return value_of(number) if re.fullmatch(rf"[-+]?{_CURRENCY}?-?", text[: number.start()]) else None


def inner_positions(text: str) -> set[int]:
    """Where a plainly written text cannot be cut without cutting a number, or parting it from its sign."""
    positions: set[int] = set()
    for number in lazily(_NUMBER).finditer(text):
        if not _is_list(number["digits"]):
            sign = lazily(_SIGN).search(_before(number))
            positions.update(range(number.start() - (len(sign[0]) if sign else 0) + 1, number.end()))
    return positions


def _is_index(number: re.Match[str]) -> bool:
    before = _before(number)
    return ("^" in before or "_" in before) and bool(lazily(_INDEX).search(before))


def _before(number: re.Match[str]) -> str:
    # `$` also matches before a final line break, which must not join a number to the line above.
    return number.string[max(number.start() - _CONTEXT, 0) : number.start()].rpartition("\n")[2]


def value_of(number: re.Match[str]) -> Decimal | None:
    before, digits = _before(number), number["digits"]
    if occurs(_PIECE_BEFORE, before) or lazily(_PIECE_AFTER).match(number.string, number.end()):
        return None
    if _is_list(digits):
        return Decimal(digits.rpartition(",")[2])
    value = _decimal(digits)
    if number["denominator"]:
        value = ARITHMETIC.divide(value, _decimal(number["denominator"]))
    if number["whole"]:
        value = ARITHMETIC.add(value, Decimal(number["whole"]))
    if number["power"]:
        value = ARITHMETIC.power(value, _exponent(number["power"]))
    for tens in _powers_of_ten(number):
        value = ARITHMETIC.scaleb(value, tens)
    if not value.is_finite():
        return None
    return value.copy_negate() if occurs(_SIGN, before) else value


def _powers_of_ten(number: re.Match[str]) -> Iterator[Decimal | int]:
    if number["tens"]:
        yield _exponent(number["tens"])
    if scales := number["scales"]:
        yield from (_SCALES.get(word, Decimal("NaN")) for word in re.findall(r"[a-z]+|\S", scales.casefold()))
    # $5M is five million, but 5m may be metres.
    short = lazily(_SHORT_SCALE).match(number.string, number.end())
    if short and (short[0] in ("k", "bn") or lazily(_PRICE).search(_before(number))):
        yield _SCALES[short[0].casefold()]


def _exponent(text: str) -> Decimal:
    return Decimal(text.strip("{}() "))


def _decimal(digits: str) -> Decimal:
    """NaN for digits such as 1.2.3."""
    if digits.isdecimal():
        return Decimal(digits)
    if digits.startswith("-"):
        return _decimal(digits[1:]).copy_negate()
    for notation, decimal_mark in _NOTATIONS:
        if lazily(notation).fullmatch(digits):
            return Decimal(re.sub(rf"[^\d{decimal_mark}]", "", digits).replace(",", "."))
    return Decimal("NaN")


def _is_list(digits: str) -> bool:
    return "," in digits and bool(lazily(_LIST).fullmatch(digits)) and _decimal(digits).is_nan()
