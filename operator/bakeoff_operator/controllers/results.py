"""The ConfigMap NAME-results."""

import contextlib

from pydantic import ValidationError

from bakeoff_core.crds.names import results_name
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import GROUP, Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import CONFIG_MAP, Key, annotations
from bakeoff_operator.kube.ownership import child, controller, made_for
from bakeoff_operator.stalls import Blocker
from bakeoff_views.report.files import result_files

# A digest of what the last finished run measured. It is kept here to tell when the store has lost that run.
FINISHED = f"{GROUP}/finished"
MOST_BYTES = 700_000

_RETRY_SECONDS = 2.0


def key_of(experiment: Key) -> Key:
    return Key(CONFIG_MAP, experiment.namespace, results_name(experiment.name))


def finished(found: Json | None) -> str | None:
    return annotations(found).get(FINISHED) if found else None


def files(card: Scorecard) -> dict[str, str]:
    """The ConfigMap's data. The worst Trials are left out until it fits in MOST_BYTES."""
    shown, count = card, len(card.results)
    while True:
        data = result_files(shown)
        size = sum(len(text.encode()) for text in data.values())
        if size <= MOST_BYTES or not (shown.results or shown.best_variant or count):
            return data
        if count:
            count = int(count * 0.9 * MOST_BYTES / size)
            shown = _shortened(card, count)
        else:
            shown = shown.model_copy(update={"results": [], "best_variant": None, "search": None})


def _shortened(card: Scorecard, count: int) -> Scorecard:
    needed = {card.best, card.baseline, card.gate and card.gate.candidate}
    kept = [result for place, result in enumerate(card.results) if place < count or result.name in needed]
    names = {result.name for result in kept}
    note = f"The worst of the {len(card.results):,} Trials are left out, to fit a ConfigMap. `bakeoff show` has all."
    search = card.search and card.search.model_copy(update={"front": [n for n in card.search.front if n in names]})
    tied = [name for name in card.tied if name in names]
    return card.model_copy(update={"results": kept, "tied": tied, "search": search, "findings": [*card.findings, note]})


def last_card(experiment: Json, found: Json | None) -> Scorecard:
    """What was last published for this very Experiment, or else an empty scorecard."""
    if found and controller(found).get("uid") == experiment["metadata"]["uid"]:
        with contextlib.suppress(ValidationError):
            return Scorecard.model_validate_json(found.get("data", {}).get("results.json", ""))
    return Scorecard(experiment=experiment["metadata"]["name"])


def taken(experiment: Json, found: Json | None) -> Blocker | None:
    if found is None or made_for(found) == Key.of(experiment):
        return None
    name = found["metadata"]["name"]
    return Blocker(Reason.RESULTS_NAME_TAKEN, f"The ConfigMap {name} is not bakeoff's. Rename it, or the Experiment.")


async def publish(
    kube: Kube, experiment: Json, found: Json | None, data: dict[str, str], measured: str | None
) -> Blocker | None:
    """`found` is the ConfigMap as it stands. Gives the reason if it cannot be written."""
    if blocker := taken(experiment, found):
        return blocker
    name = results_name(experiment["metadata"]["name"])
    wanted = child(experiment, CONFIG_MAP, name, {FINISHED: measured} if measured else {}, data=data)
    try:
        if found is None:
            await kube.create(wanted)
        elif _content(found) != _content(wanted):
            ours, theirs = wanted["metadata"], found["metadata"]
            ours["annotations"] |= {k: v for k, v in annotations(found).items() if k != FINISHED}
            ours["labels"] = theirs.get("labels", {}) | ours["labels"]
            ours["resourceVersion"] = theirs["resourceVersion"]
            await kube.replace(wanted)
    except ApiError as error:
        if error.status == 409:
            raise
        message = f"The ConfigMap {name} cannot be written: {error}"
        return Blocker(Reason.RESULTS_NOT_WRITTEN, message, 0 if error.refused else _RETRY_SECONDS)
    return None


def _content(body: Json) -> object:
    return body.get("data"), finished(body), controller(body)
