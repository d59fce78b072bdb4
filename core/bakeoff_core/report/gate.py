"""The gate's verdict and evidence, in words."""

import re
from decimal import Decimal

from bakeoff_core.report.blocks import Tone
from bakeoff_core.resources.scorecard import GateResult, RuleResult

VERDICT_TONES: dict[str, Tone] = {"Passed": "good", "Failed": "bad", "Inconclusive": "unsure"}

# A whole word that is a number, and so neither p95 nor 50%.
_NUMBER = re.compile(r"(?<= )(-?)(\d+(?:\.\d+)?(?:e[-+]\d+)?)(?=[ )]|$)")
_UNITS = {"cost": "{}${:,f}", "latency": "{}{:,f}s", "tokens": "{}{:,f}"}


def sentences(verdict: str, gate: GateResult) -> tuple[str, str]:
    """The verdict, and what widened its bounds, if anything did."""
    subject = f" for {gate.candidate}" if gate.candidate else ""
    among = f"It was chosen from {gate.comparisons:,}, so the bounds are wider." if gate.comparisons > 1 else ""
    return f"Gate: {verdict}{subject}.", among


def in_units(rule: RuleResult) -> tuple[str, str]:
    """The rule and its evidence, with units and with no exponents. No digit is dropped, as it may decide."""
    unit = next((_UNITS[word] for word in rule.rule.split()[:2] if word in _UNITS), None)
    if unit is None:
        return rule.rule, rule.message

    def written(text: str) -> str:
        return _NUMBER.sub(lambda number: unit.format(number[1], Decimal(number[2])), text)

    evidence, stop, advice = rule.message.removesuffix(".").partition(". ")
    evidence = evidence.replace(" to inf)", " to no limit)")
    return written(rule.rule), rule.message if rule.value is None else f"{written(evidence)}{stop}{advice}."
