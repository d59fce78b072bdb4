"""Tells a reasoning model's thinking from its answer, where both come as one text."""

import json
import re
from typing import Any, NamedTuple

from bakeoff_core.resources.base import Json

# The fields of a message, and the types of its parts, in which servers give thinking apart from the text.
FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
PARTS = ("thinking", "reasoning", "redacted_thinking")

# Each opening mark, with the one that closes it.
_CLOSED_BY = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
# These also name elements of ordinary XML, so they are thinking only where they come first.
_ONLY_FIRST = ("<thought>", "<reasoning>")
_FENCE = "```"
_MARKS = "|".join(map(re.escape, (*_CLOSED_BY, *_CLOSED_BY.values())))
_MARK = re.compile(_MARKS, re.IGNORECASE | re.ASCII)
_MARK_OR_FENCE = re.compile(f"{_MARKS}|{_FENCE}", re.IGNORECASE | re.ASCII)


class Split(NamedTuple):
    answer: str
    thinking: str


def split_thinking(text: str) -> Split:
    """A text with no thinking comes back unchanged.

    Thinking opens at the start of a line, and lasts to its closing mark or to the end. Where the chat template wrote
    the opening mark, only the closing one is seen. A mark in JSON, in a code block or in quotes is part of the answer.
    """
    if not _MARK.search(text) or _is_json(text):
        return Split(text, "")
    answer: list[str] = []
    thoughts: list[str] = []
    start, awaited, in_code, first = 0, None, False, True
    mentioned: set[str] = set()  # The closing marks of opening marks that were part of the answer.
    previous_end = 0
    for found in _MARK_OR_FENCE.finditer(text):
        mark, gap = found[0].lower(), text[previous_end : found.start()]
        follows_thinking, previous_end = previous_end == start, found.end()
        if awaited:
            if mark == awaited and not _is_quoted(found):
                thoughts.append(text[start : found.start()])
                start, awaited = found.end(), None
            continue
        adjoins = follows_thinking and not gap.strip()
        first = first and adjoins
        if mark == _FENCE:
            in_code = not in_code
        elif mark in _CLOSED_BY:
            starts_line = adjoins or gap.rstrip(" \t").endswith("\n")
            if first or (starts_line and not in_code and mark not in _ONLY_FIRST):
                answer.append(text[start : found.start()])
                start, awaited = found.end(), _CLOSED_BY[mark]
            else:
                mentioned.add(_CLOSED_BY[mark])
        elif mark not in mentioned and not in_code and not _is_quoted(found):
            thoughts += [*answer, text[start : found.start()]]
            answer, start = [], found.end()
    if not start:
        return Split(text, "")
    (thoughts if awaited else answer).append(text[start:])
    return Split("".join(answer).strip(), joined(thoughts))


def thinking_in(message: Json) -> str:
    """What a message gives as thinking in fields and parts of its own. Servers repeat it under several names."""
    content = message.get("content")
    parts = [part for part in content if _is_thinking(part)] if isinstance(content, list) else []
    return next(filter(None, map(_words, (*map(message.get, FIELDS), parts))), "")


def without_thinking(message: Json) -> Json:
    """A message as it may be scored."""
    if message.get("role") != "assistant":
        return message
    kept = {name: value for name, value in message.items() if name not in FIELDS}
    if isinstance(content := kept.get("content"), str):
        kept["content"] = split_thinking(content).answer
    elif isinstance(content, list):
        kept["content"] = [part for part in content if not _is_thinking(part)]
    return kept


def joined(thoughts: list[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, thoughts)))


def _is_thinking(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in PARTS


def _words(value: Any) -> str:
    if isinstance(value, list):
        return joined([_words(each) for each in value])
    if isinstance(value, dict):
        return next(filter(None, (_words(value.get(key)) for key in ("thinking", "reasoning", "text", "summary"))), "")
    return value.strip() if isinstance(value, str) else ""


def _is_quoted(mark: re.Match[str]) -> bool:
    before, after = mark.string[mark.start() - 1 : mark.start()], mark.string[mark.end() : mark.end() + 1]
    return before == after and before in ("`", '"', "'")


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
