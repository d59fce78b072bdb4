"""From where an object stands, to the status that kubectl, Flux and Argo CD read."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.status import ExperimentStatus
from bakeoff_operator.kube import timestamp, true_condition
from bakeoff_operator.trouble import Trouble

_LONGEST_MESSAGE = 2000


class Assertion(NamedTuple):
    holds: bool | None
    reason: str
    message: str


def summary(reason: str, message: str, *, ready: bool = False, stalled: bool = False) -> dict[str, Assertion]:
    """Exactly one of these three holds."""
    return {
        "Ready": Assertion(ready, reason, message),
        "Reconciling": Assertion(not (ready or stalled), reason, "" if ready or stalled else message),
        "Stalled": Assertion(stalled, reason, message if stalled else ""),
    }


def conditions(body: Json, claims: Mapping[str, Assertion], now: float) -> list[Json]:
    before = {(each["type"], each["status"]): each for each in body.get("status", {}).get("conditions", ())}
    statuses = {name: "Unknown" if claim.holds is None else str(claim.holds) for name, claim in claims.items()}
    return [
        {
            "type": name,
            "status": statuses[name],
            "reason": claim.reason,
            "message": claim.message[:_LONGEST_MESSAGE],
            "observedGeneration": body["metadata"]["generation"],
            "lastTransitionTime": before.get((name, statuses[name]), {}).get("lastTransitionTime", timestamp(now)),
        }
        for name, claim in claims.items()
    ]


def current(body: Json, name: str) -> Json | None:
    """The condition, if it is true of this generation."""
    found = true_condition(body, name)
    return found if found and found.get("observedGeneration") == body["metadata"]["generation"] else None


def stall_reason(body: Json) -> str | None:
    return (current(body, "Stalled") or {}).get("reason")


def overlaid(card: Scorecard, trouble: Trouble, stalled: bool) -> Scorecard:
    """A troubled Experiment has no verdict."""
    phase = "Stalled" if stalled else "Running" if card.phase == "Running" else "Pending"
    changes = {"phase": phase, "reason": trouble.reason, "message": trouble.message, "verdict": None, "gate": None}
    return card.model_copy(update=changes)


def experiment_status(body: Json, card: Scorecard, now: float) -> Json:
    reason, message = _headline(card)
    complete = card.phase in ("Succeeded", "Failed")
    claims = summary(reason, message, ready=card.ready, stalled=card.ended and not card.ready)
    claims["Complete"] = Assertion(complete, card.reason, card.message if complete else "")
    if body["spec"].get("gate"):
        passed = card.ready and card.verdict == "Passed"
        claims["Passed"] = Assertion(passed if complete else None, reason, message if complete else "")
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
    return status.model_dump(mode="json", exclude_none=True) | {"conditions": conditions(body, claims, now)}


def remembered_pass(body: Json) -> str | None:
    """A status of 0.1.0 has no `firstPassed`, and shows only its own run's pass."""
    status = body.get("status", {})
    passed = true_condition(body, "Passed") if "judged" not in status else None
    return status.get("firstPassed") or (passed and passed["lastTransitionTime"]) or None


def first_passed(body: Json, run: RunRecord, passes: Iterable[float]) -> str | None:
    """`passes` are the starts of the stored runs that passed. Status remembers one even if the store is lost.

    It forgets only a pass that has been taken back, as when an edit to the gate judges the same run again.
    """

    def text(moment: float) -> str:
        return datetime.fromtimestamp(moment, UTC).isoformat()

    shown: str | None = body.get("status", {}).get("firstPassed")
    return shown if shown and shown != text(run.created_at) else next(map(text, passes), None)


def progress_text(card: Scorecard) -> str:
    return f"{card.progress.done}/{card.progress.planned}"


def _headline(card: Scorecard) -> tuple[str, str]:
    if card.phase != "Succeeded":
        return card.reason, card.message
    if card.verdict is None:
        return card.reason, card.message or (f"{card.best} is best." if card.best else "")
    rules = [rule for rule in (card.gate.rules if card.gate else ()) if rule.verdict == card.verdict]
    return f"Gate{card.verdict}", " ".join(f"{rule.rule}: {rule.message}" for rule in rules) or card.message


def gist(status: Json) -> object:
    """What must be written at once when it changes. The rest is progress, which can wait a moment."""
    claims = [(each["type"], each["status"], each["reason"]) for each in status.get("conditions", ())]
    return status.get("observedGeneration"), status.get("run"), status.get("judged"), claims
