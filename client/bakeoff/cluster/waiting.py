"""Follows an Experiment to the verdict of its spec, files, Judges and annotations as they are now."""

import re
import time
from collections.abc import Callable

from bakeoff.cluster.kubectl import EXPERIMENTS, ClusterError, Kubectl, Unreachable
from bakeoff.cluster.submitting import find
from bakeoff_core.crds.names import digest_of, results_name
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Phase, Reason
from bakeoff_core.spec.scorecard import Progress

_POLL_SECONDS = 0.5
_SLOWEST_POLL_SECONDS = 5
_OUTAGE_SECONDS = 120
_RESULTS_SECONDS = 60


def wait(kubectl: Kubectl, name: str, timeout: float, watch: Callable[[Scorecard], None]) -> Scorecard:
    """The scorecard at the end. If time runs out first, one that is not finished and has the reason TimedOut."""
    start = answered = unfinished = time.monotonic()
    card: Scorecard | None = None
    while True:
        try:
            card = _from_status(kubectl, find(kubectl, name))
            answered = time.monotonic()
            if not card.ended:
                unfinished = answered
                watch(card)
            elif published := _published(kubectl, card):
                return published
            elif answered - unfinished > _RESULTS_SECONDS:
                raise ClusterError(f"{name} has finished, but the ConfigMap {results_name(name)} lacks that run.")
        except Unreachable:
            if card is None or time.monotonic() - answered > _OUTAGE_SECONDS:
                raise
        if (waited := time.monotonic() - start) >= timeout:
            message = f"Stopped waiting after {timeout:g} s; the run goes on. {card.message}".strip()
            state = {"phase": Phase.RUNNING, "reason": Reason.TIMED_OUT, "message": message, "verdict": None}
            return card.model_copy(update=state)
        time.sleep(min(timeout - waited, _SLOWEST_POLL_SECONDS, _POLL_SECONDS + waited / 60))


def _from_status(kubectl: Kubectl, experiment: Json) -> Scorecard:
    """What its status says, unless that is about an earlier spec, file, Judge or annotation. It has no results."""
    name, status = experiment["metadata"]["name"], experiment.get("status", {})
    message = "The operator has yet to take up the change."
    unseen = Scorecard(experiment=name, reason=Reason.NOT_OBSERVED, message=message)
    ready = next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), None)
    if ready is None or status.get("observedGeneration") != experiment["metadata"]["generation"]:
        return unseen
    counts = re.match(r"(\d+)/(\d+)", status.get("progress", ""))
    card = Scorecard(
        experiment=name,
        run=status.get("run", 0),
        phase=status["phase"],
        reason=ready["reason"],
        message=ready.get("message", ""),
        verdict=status.get("verdict"),
        progress=Progress(done=int(counts[1]), planned=int(counts[2])) if counts else Progress(),
    )
    if not card.ended:
        return card
    if "judged" not in status:
        message = "Its status does not say what was judged. Upgrade the chart, if the operator is of release 0.1.0."
        return unseen.model_copy(update={"message": message})
    for entry, digest in status["judged"].items():
        resource, _, used = entry.partition("/")
        found = experiment if resource == EXPERIMENTS else kubectl.get(resource, used)
        if digest_of(resource, found) != digest:
            return unseen.model_copy(update={"message": f"The operator has yet to take up the change to {entry}."})
    return card


def _published(kubectl: Kubectl, status: Scorecard) -> Scorecard | None:
    """The full scorecard, if it agrees with the status. A run that could not finish may have published none."""
    config_map = kubectl.get("configmaps", results_name(status.experiment)) or {}
    if status.reason != Reason.RESULTS_NAME_TAKEN and (text := config_map.get("data", {}).get("results.json")):
        card = Scorecard.model_validate_json(text)
        agrees = (card.run, card.phase, card.verdict) == (status.run, status.phase, status.verdict)
        if agrees and (card.phase == Phase.SUCCEEDED or card.reason == status.reason):
            return card
    return None if status.phase == Phase.SUCCEEDED else status
