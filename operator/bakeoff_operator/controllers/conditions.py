"""Builds the status that kubectl, Flux and Argo CD read."""

from collections.abc import Mapping
from typing import NamedTuple

from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import COMPLETE_PHASES, GateVerdict, Phase, Reason
from bakeoff_core.spec.status import ExperimentStatus
from bakeoff_operator.kube.objects import timestamp, true_condition
from bakeoff_operator.stalls import Blocker

_LONGEST_MESSAGE = 2000
_GATE_REASONS = {
    GateVerdict.PASSED: Reason.GATE_PASSED,
    GateVerdict.FAILED: Reason.GATE_FAILED,
    GateVerdict.INCONCLUSIVE: Reason.GATE_INCONCLUSIVE,
}


class ConditionValue(NamedTuple):
    holds: bool | None
    reason: str
    message: str


def summary(reason: str, message: str, *, ready: bool = False, stalled: bool = False) -> dict[str, ConditionValue]:
    """Exactly one of these three holds."""
    return {
        "Ready": ConditionValue(ready, reason, message),
        "Reconciling": ConditionValue(not (ready or stalled), reason, "" if ready or stalled else message),
        "Stalled": ConditionValue(stalled, reason, message if stalled else ""),
    }


def conditions(body: Json, values: Mapping[str, ConditionValue], now: float) -> list[Json]:
    before = {(each["type"], each["status"]): each for each in body.get("status", {}).get("conditions", ())}
    statuses = {name: "Unknown" if value.holds is None else str(value.holds) for name, value in values.items()}
    return [
        {
            "type": name,
            "status": statuses[name],
            "reason": value.reason,
            "message": value.message[:_LONGEST_MESSAGE],
            "observedGeneration": body["metadata"]["generation"],
            "lastTransitionTime": before.get((name, statuses[name]), {}).get("lastTransitionTime", timestamp(now)),
        }
        for name, value in values.items()
    ]


def current(body: Json, name: str) -> Json | None:
    """The condition, if it is true of this generation."""
    found = true_condition(body, name)
    return found if found and found.get("observedGeneration") == body["metadata"]["generation"] else None


def stall_reason(body: Json) -> str | None:
    return (current(body, "Stalled") or {}).get("reason")


def with_blocker(card: Scorecard, blocker: Blocker, stalled: bool) -> Scorecard:
    """A blocked Experiment has no verdict."""
    waiting = Phase.RUNNING if card.phase == Phase.RUNNING else Phase.PENDING
    phase = Phase.STALLED if stalled else waiting
    changes = {"phase": phase, "reason": blocker.reason, "message": blocker.message, "verdict": None, "gate": None}
    return card.model_copy(update=changes)


def experiment_status(body: Json, card: Scorecard, now: float) -> Json:
    reason, message = _headline(card)
    complete = card.phase in COMPLETE_PHASES
    values = summary(reason, message, ready=card.ready, stalled=card.ended and not card.ready)
    values["Complete"] = ConditionValue(complete, card.reason, card.message if complete else "")
    if body["spec"].get("gate"):
        passed = card.ready and card.verdict == GateVerdict.PASSED
        values["Passed"] = ConditionValue(passed if complete else None, reason, message if complete else "")
    best = card.result(card.best)
    score = best.metrics.get(card.ranked_by or "") if best else None
    status = ExperimentStatus(
        observed_generation=body["metadata"]["generation"],
        run=card.run or None,
        phase=card.phase,
        progress=progress_text(card),
        best=card.best,
        score=round(score.mean, 4) if score else None,
        verdict=card.verdict,
        spent=card.spent,
    )
    return status.model_dump(mode="json", exclude_none=True) | {"conditions": conditions(body, values, now)}


def remembered_pass(body: Json) -> str | None:
    """A status of 0.1.0 has no `firstPassed`, and shows only its own run's pass."""
    status: Json = body.get("status", {})
    if status.get("firstPassed") or "judged" in status:
        return status.get("firstPassed")
    passed = true_condition(body, "Passed")
    return passed["lastTransitionTime"] if passed else None


def progress_text(card: Scorecard) -> str:
    return f"{card.progress.done}/{card.progress.planned}"


def _headline(card: Scorecard) -> tuple[str, str]:
    if card.phase != Phase.SUCCEEDED:
        return card.reason, card.message
    if card.verdict is None:
        return card.reason, card.message or (f"{card.best} is best." if card.best else "")
    rules = [rule for rule in (card.gate.rules if card.gate else ()) if rule.verdict == card.verdict]
    early = [card.gate.early.sentence] if card.gate and card.gate.early else []
    sentences = [*early, *(f"{rule.rule}: {rule.message}" for rule in rules)]
    return _GATE_REASONS[card.verdict], " ".join(sentences) or card.message


def urgent_part(status: Json) -> object:
    """What must be written at once when it changes. The rest is progress, which can wait a moment."""
    values = [(each["type"], each["status"], each["reason"]) for each in status.get("conditions", ())]
    return status.get("observedGeneration"), status.get("run"), status.get("judged"), values
