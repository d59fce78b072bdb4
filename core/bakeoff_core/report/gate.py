"""The gate's verdict, in words."""

from bakeoff_core.report.blocks import Tone
from bakeoff_core.resources.scorecard import GateResult

VERDICT_TONES: dict[str, Tone] = {"Passed": "good", "Failed": "bad", "Inconclusive": "unsure"}


def sentences(verdict: str, gate: GateResult) -> tuple[str, str]:
    """The verdict, and what widened its bounds, if anything did."""
    subject = f" for {gate.candidate}" if gate.candidate else ""
    among = f"It was chosen from {gate.comparisons:,}, so the bounds are wider." if gate.comparisons > 1 else ""
    return f"Gate: {verdict}{subject}.", among
