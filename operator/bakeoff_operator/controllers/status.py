"""Writes a status, and the Event that tells of it."""

import logging
import time

from bakeoff_core.spec.base import Json
from bakeoff_operator.controllers.conditions import urgent_part
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import EVENT, Key, timestamp
from bakeoff_operator.kube.ownership import reference

_log = logging.getLogger(__name__)
_LONGEST_NOTE = 1000


async def write_status(kube: Kube, body: Json, status: Json, *, warning: bool) -> None:
    await kube.set_status(body, status)
    if urgent_part(status) == urgent_part(body.get("status", {})):
        return
    key, now = Key.of(body), timestamp(time.time())
    by_type = {each["type"]: each for each in status["conditions"]}
    stalled, ready = by_type["Stalled"]["status"] == "True", by_type["Ready"]
    words = [f"Run {status['run']}." if "run" in status else "", "Stalled." if stalled else "", ready["message"]]
    event = {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.name,
        "metadata": {"generateName": f"{key.name}-", "namespace": key.namespace},
        "involvedObject": reference(body) | {"namespace": key.namespace},
        "type": "Warning" if stalled or warning else "Normal",
        "reason": ready["reason"],
        "message": " ".join(filter(None, words))[:_LONGEST_NOTE],
        "source": {"component": "bakeoff"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    _log.info("%s: %s", key, ready["reason"])
    try:
        await kube.create(event)
    except ApiError as error:
        _log.warning("%s: an Event was not recorded: %s", key, error)
