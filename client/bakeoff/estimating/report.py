"""An estimate in words, or as JSON."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from bakeoff.estimating.figures import Cap, Forecast, OptimizerForecast, Reach
from bakeoff.estimating.reach import USUAL_DISAGREEMENT
from bakeoff.estimating.stopping import CLEAR_MISS, TO_SPARE
from bakeoff_core.wording import NOTHING, clipped, count, dollars, some
from bakeoff_runners.forecasting import Span
from bakeoff_views.report.blocks import Block, Bullets, Fields, Heading, Paragraph, Table, Tone

_FITS: dict[str, tuple[str, Tone]] = {
    "surely": ("is enough", "good"),
    "likely": ("is likely to be enough", "plain"),
    "maybe": ("may run out, and then the run stalls until it is raised", "unsure"),
    "no": ("is too small: the run would stall until it is raised", "bad"),
}


def as_json(found: Forecast) -> Any:
    """A figure that is unknown, or has no bound, is null."""
    return msgspec.json.decode(msgspec.json.encode(found))


def _whole(number: float) -> str:
    return f"{number:,.0f}"


def _roughly(number: float) -> str:
    number = float(f"{number:.2g}")
    return f"{number / 1e6:g}M" if number >= 1e6 else f"{number / 1e3:g}k" if number >= 1e4 else _whole(number)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _between(low: float, high: float, shown: Callable[[float], str]) -> str:
    if math.isnan(low + high) or (math.isinf(high) and not low):
        return "unknown"
    if math.isinf(high):
        return f"{shown(low)} or more"
    return " to ".join(dict.fromkeys((shown(low), shown(high))))


def _figures(span: Span) -> list[str]:
    shown = {"calls": _whole, "tokens": _roughly, "usd": dollars}
    return [_between(getattr(span.low, name), getattr(span.high, name), show) for name, show in shown.items()]


def blocks(found: Forecast) -> Iterator[Block]:
    yield Heading(f"{found.experiment}: {count(found.trials, 'Trial')} on {count(found.cases, 'case')}", 1)
    calls, tokens, money = _figures(found.total)
    yield Paragraph(f"Calls: {calls}. Tokens: {tokens}. Cost: {money}. Time: {_between(*found.seconds, _duration)}.")
    rows = [[line.name, *_figures(line.use), f"{line.reused:,}" if line.reused else NOTHING] for line in found.lines]
    yield Table(["", "calls", "tokens", "cost", "reused"], rows)
    for cap in found.budget:
        yield _cap(cap)
    if stop := found.stop:
        yield Paragraph(
            f"The gate stops once its verdict is clear: after {stop.soonest:,} cases at the low end, and after all "
            f"{found.cases:,} at the high end. Expect about {stop.failing:,} if the candidate misses a rule by "
            f"{CLEAR_MISS:g}, and about {stop.passing:,} if it meets every rule with {TO_SPARE:g} to spare."
        )
    notes = list(found.notes)
    if found.unpriced:
        notes.append(f"The price of {some(found.unpriced)} is unknown. Set `price` beside `model` (0 if it is free).")
    worst = found.total.worst
    if 0 < worst.usd < math.inf and not any(cap.name == "usd" for cap in found.budget):
        notes.append(f"At worst it costs {dollars(worst.usd)}, retries aside. `budget.usd` would cap it.")
    if 0 < found.total.high.tokens < math.inf:
        notes.append("Tokens and time are rough until a run has measured them. A model that reasons can use far more.")
    if notes:
        yield Bullets(notes)
    if found.optimizer:
        yield from _optimizer(found.optimizer)
    yield from _reach(found.reach)


def _cap(cap: Cap) -> Paragraph:
    shown = {"usd": dollars, "time": _duration}.get(cap.name, _whole)
    verdict, tone = _FITS[cap.fits]
    worst = f"is {shown(cap.worst)}, retries aside" if math.isfinite(cap.worst) else "has no bound"
    return Paragraph(f"budget.{cap.name} of {shown(cap.limit)} {verdict}. The worst case {worst}.", tone)


def _optimizer(preview: OptimizerForecast) -> Iterator[Block]:
    yield Heading("The optimizer")
    allowed = f"Up to {preview.proposals:,}."
    if preview.affordable is not None:
        allowed += f" The budget allows {_between(*preview.affordable, _whole)}, if none is dropped early."
    prompt = [("first prompt", clipped(preview.first_prompt, 4000))] if preview.first_prompt else []
    yield Fields([("plan", preview.plan), ("proposals", allowed), *prompt])


def _reach(reach: Reach) -> Iterator[Block]:
    yield Heading("What it can decide")
    usual = f"{USUAL_DISAGREEMENT:.0%}"
    others = ", ".join(f"{margin:.2f} at {share}" for share, margin in reach.margins.items() if share != usual)
    corrected = f" and {reach.comparisons:,} comparisons" if reach.comparisons > 1 else ""
    yield Paragraph(
        f"With {count(reach.units, 'independent case')}{corrected}, the smallest difference in a score that it can "
        f"decide is about {reach.margins[usual]:.2f}, if two variants disagree on {usual} of the cases ({others})."
    )
    if reach.attempt > 1:
        yield Paragraph(
            f"The candidate did not pass before. Unless it has changed, new results are its try {reach.attempt:,}, and "
            "these figures allow for the stricter bounds."
        )
    for rule in reach.rules:
        yield Paragraph(f"Gate, {rule.rule}: {rule.message}", "bad" if rule.decidable is False else "plain")
