"""What the kinds of variant share: one way to answer, and one way to put a case into messages."""

import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.base import Json
from bakeoff_llm import Meter
from bakeoff_llm.protocol import text_of
from bakeoff_runners.templates import Template

# Gives a case's output, and adds to the trajectory as it goes, so that a fault leaves the steps before it.
Answerer = Callable[[Case, Meter, list[Json]], Awaitable[Any]]

# Random, so that no case's text can pass for an image.
_MARK = f"\0{secrets.randbits(64)}\0"
_MARKED = re.compile(f"{_MARK}([0-9]+){_MARK}")


class Turn(Case, kw_only=True):
    """A case, at one point of its conversation with a simulated user."""

    later: list[Json]  # What has been said, after any first message that is the variant's own.
    trajectory: list[Json]  # All the steps so far, ending with the user's message.


def message(role: str, template: Template, inputs: Mapping[str, Any], image_columns: Sequence[str]) -> Json:
    """A message, with each image where the template names its column."""
    if not image_columns:
        return {"role": role, "content": template.render(inputs)}
    images: list[str] = []

    def mark(cell: Any) -> str:
        named = [each for each in (cell if isinstance(cell, list) else [cell]) if each]
        images.extend(named)
        return "".join(f"{_MARK}{place}{_MARK}" for place in range(len(images) - len(named), len(images)))

    text = template.render({**inputs, **{column: mark(inputs.get(column)) for column in image_columns}})
    parts = [
        {"type": "image_url", "image_url": {"url": images[int(piece)]}} if at % 2 else {"type": "text", "text": piece}
        for at, piece in enumerate(_MARKED.split(text))
        if piece.strip()
    ]
    return {"role": role, "content": parts if _MARK in text else text}


def without_images(said: Json) -> Json:
    """A message as it is stored. The case has its images already."""
    if not isinstance(parts := said.get("content"), list):
        return said
    shown = [{"type": "text", "text": "[image]"} if part.get("type") == "image_url" else part for part in parts]
    return said | {"content": text_of(shown)}
