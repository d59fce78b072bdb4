"""Tells whether a 400 that names no cause is the fault of one input."""

import re

from msgspec import Struct, field

from bakeoff_core.digests import digest
from bakeoff_core.spec.base import Json

# A text is no input's fault once this many inputs have met it, and they are this share of the requests since.
MANY_INPUTS, LARGE_SHARE = 5, 0.1
_REMEMBERED_TEXTS = 1000


class _Met(Struct):
    answers_before: int
    inputs: set[str] = field(default_factory=set)


class Rejections:
    """What one model, with one set of settings, has answered and rejected."""

    def __init__(self) -> None:
        self._answers = 0
        self._answered: dict[tuple[str, ...], Json] = {}
        self._met: dict[str, _Met] = {}

    def note_answer(self, request: Json) -> None:
        self._answers += 1
        if (fields := tuple(request)) not in self._answered:
            # Callers go on adding to their list of messages.
            self._answered[fields] = {
                name: list(each) if isinstance(each, list) else each for name, each in request.items()
            }

    def answered_like(self, request: Json) -> Json | None:
        """An earlier request with the same fields, which the model answered."""
        return self._answered.get(tuple(request))

    def note_rejection(self, request: Json, text: str) -> bool:
        """Whether many inputs have now met this text."""
        text = re.sub(r"[\w-]*\d[\w-]*", "#", text)  # Ids, times and counts differ each time.
        if text not in self._met and len(self._met) >= _REMEMBERED_TEXTS:
            del self._met[next(iter(self._met))]
        met = self._met.setdefault(text, _Met(self._answers))
        met.inputs.add(digest(request))
        count = len(met.inputs)
        return count >= MANY_INPUTS and count >= LARGE_SHARE * (count + self._answers - met.answers_before)
