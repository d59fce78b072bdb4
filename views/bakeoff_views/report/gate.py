"""The gate's verdict, in words."""

from bakeoff_core.spec.gate import alpha_divisor
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import GateResult
from bakeoff_views.report.blocks import Tone

VERDICT_TONES: dict[str, Tone] = {
    GateVerdict.PASSED: "good",
    GateVerdict.FAILED: "bad",
    GateVerdict.INCONCLUSIVE: "unsure",
}


def sentences(verdict: str, gate: GateResult) -> tuple[str, str]:
    """The verdict, and what widened its bounds, if anything did."""
    subject = f" for {gate.candidate}" if gate.candidate else ""
    widened = []
    if gate.comparisons > 1:
        widened.append(
            f"It was chosen from {gate.comparisons:,} that were compared on these cases, so the bounds are wider."
        )
    if gate.attempt > 1:
        widened.append(
            f"This is try {gate.attempt:,} of a candidate that did not pass before, so it gets "
            f"1/{alpha_divisor(gate.attempt)} of the usual chance of a false pass. "
            "If it has changed, give it a new `version`."
        )
    return f"Gate: {verdict}{subject}.", " ".join(widened)
