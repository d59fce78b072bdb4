"""How figures and names are written."""

import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from bakeoff_core.spec.metrics import FIRST_TOKEN, UNBOUNDED, direction
from bakeoff_core.spec.scorecard import Difference, Estimate, Spent

NOTHING = "-"
_UNITS = {"cost": ("$", ""), "latency": ("", "s"), FIRST_TOKEN: ("", "s")}
_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp|bmp);base64,[A-Za-z0-9+/=]+")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """As "a, b and c", or "a, b, c and 7 more"."""
    listed = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_image(value: Any) -> bool:
    return isinstance(value, str) and _IMAGE.fullmatch(value) is not None


def clipped(text: str, most: int | None) -> str:
    return text if most is None or len(text) <= most else f"{text[:most]}... ({len(text) - most:,} more characters)"


def _significant(value: float, figures: int) -> str:
    return f"{value:,.{min(max(figures - 1 - math.floor(math.log10(value)), 0), 9)}f}" if value else "0"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 0.1 else f"${_significant(usd, 2)}"


def figure(metric: str, value: float, *, signed: bool = False, digits: int = 3) -> str:
    """A value in its metric's unit."""
    size = abs(value) if abs(value) > 1e-12 else 0
    if metric == "cost":
        text = dollars(size)
    elif metric in ("latency", FIRST_TOKEN):
        text = f"{_significant(size, 3)}s" if size >= 0.9995 else f"{size * 1000:.{0 if size >= 0.01 else 1}f}ms"
    elif metric == "tokens":
        text = f"{size:,.{0 if size >= 10 else 1}f}"
    elif size >= 100:  # No score is so large: it is a variant's own measure.
        text = f"{size:,.0f}"
    else:
        # A bound's sign decides a comparison, so it is never rounded to zero.
        text = _significant(size, 1) if signed and size and not round(size, digits) else f"{size:.{digits}f}"
    return ("" if not size else "-" if value < 0 else "+" if signed else "") + text


def precisely(metric: str, value: float, figures: int = 3) -> str:
    """In its metric's unit, with no exponent, and with figures that a table would round away."""
    if math.isinf(value):
        return "no limit"
    before, after = _UNITS.get(metric, ("", ""))
    return f"{'-' if value < 0 else ''}{before}{Decimal(f'{abs(value):.{figures}g}'):,f}{after}"


def bounds(metric: str, found: Estimate | Difference) -> str:
    if found.low is None or found.high is None:
        return "no interval"
    digits, signed = 3 if found.high - found.low < 0.04 else 2, isinstance(found, Difference)
    return " to ".join(figure(metric, end, signed=signed, digits=digits) for end in (found.low, found.high))


def estimate(metric: str, found: Estimate | None) -> str:
    return f"{figure(metric, found.mean)} ({bounds(metric, found)})" if found else NOTHING


def difference(metric: str, found: Difference | None) -> str:
    return f"{figure(metric, found.delta, signed=True)} ({bounds(metric, found)})" if found else NOTHING


def fixed_and_broke(metric: str, found: Difference | None) -> str:
    return f"{found.fixed:,}/{found.broke:,}" if found and metric not in UNBOUNDED else NOTHING


def clear_gain(metric: str, found: Difference | None, sign: int | None = None) -> int:
    """1 if the whole interval is on the better side of zero, -1 if on the worse, and 0 otherwise."""
    if found is None:
        return 0
    return (sign or direction(metric)) * (((found.low or 0) > 0) - ((found.high or 0) < 0))


def usage(spent: Spent) -> str:
    """Where the cost is unknown, a count of 0 only means that nothing was reported."""
    counts = [
        count(number, noun)
        for number, noun in ((spent.calls, "call"), (spent.tokens, "token"))
        if number or spent.usd is not None
    ]
    return ", ".join(counts) or "usage not reported"
