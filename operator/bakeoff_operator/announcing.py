"""Writes a status, and the Event that tells of it."""

import logging
import time

from bakeoff_core.spec.base import Json
from bakeoff_operator.conditions import gist
from bakeoff_operator.kube import EVENT, ApiError, Key, Kube, timestamp
from bakeoff_operator.ownership import reference

_log = logging.getLogger(__name__)
_LONGEST_NOTE = 1000


async def announce(kube: Kube, body: Json, status: Json, *, troubled: bool) -> None:
    """Writes nothing if nothing has changed."""
    before = body.get("status", {})
    if status == before:
        return
    await kube.set_status(body, status)
    if gist(status) != gist(before):
        news = event(body, status, troubled, time.time())
        _log.info("%s: %s", Key.of(body), news["reason"])
        try:
            await kube.create(news)
        except ApiError as error:
            _log.warning("%s: an Event was not recorded: %s", Key.of(body), error)


def event(body: Json, status: Json, troubled: bool, now: float) -> Json:
    key = Key.of(body)
    claims = {each["type"]: each for each in status["conditions"]}
    stalled, ready = claims["Stalled"]["status"] == "True", claims["Ready"]
    words = [f"Run {status['run']}." if "run" in status else "", "Stalled." if stalled else "", ready["message"]]
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.name,
        "metadata": {"generateName": f"{key.name}-", "namespace": key.namespace},
        "involvedObject": reference(body) | {"namespace": key.namespace},
        "type": "Warning" if stalled or troubled else "Normal",
        "reason": ready["reason"],
        "message": " ".join(filter(None, words))[:_LONGEST_NOTE],
        "source": {"component": "bakeoff"},
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
        "count": 1,
    }
