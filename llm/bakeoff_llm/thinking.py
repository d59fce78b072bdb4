"""Tells a reasoning model's thinking from its answer, where both come as one text."""

import json
import re
from typing import Any, NamedTuple

from bakeoff_core.spec.base import Json

# The fields of a message, and the types of its parts, in which servers give thinking apart from the text.
FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
PARTS = ("thinking", "reasoning", "redacted_thinking")
# The fields in which a turn of a tool loop is kept as the Responses or the Messages API gave it, with its thinking.
OUTPUT_ITEMS, CONTENT_BLOCKS = "output_items", "content_blocks"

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
_VISIBLE = re.compile(r"\S")
_MARK = "(?ai)" + "|".join(map(re.escape, (*_CLOSED_BY, *_CLOSED_BY.values())))
_MARK_OR_FENCE = f"{_MARK}|{_FENCE}"


class Split(NamedTuple):
    answer: str
    thinking: str


def split_thinking(text: str) -> Split:
    """A text with no thinking comes back unchanged.

    Thinking lasts from its opening mark to its closing mark, or to the end. Where the chat template wrote the opening
    mark, only the closing one is seen. A mark in JSON, in a code block, in quotes or in a sentence is only mentioned.
    """
    could_have_mark = "<" in text or "[" in text or "◁" in text  # Far quicker than the pattern.
    if not could_have_mark or not re.search(_MARK, text) or _is_json(text):
        return Split(text, "")
    answer: list[str] = []
    thoughts: list[str] = []
    start, awaited, in_code = 0, None, False  # `start` is where the text that is not yet sorted begins.
    mentioned: set[str] = set()  # The closing marks of opening marks that were only mentioned.
    last_fence, ending, first_word = text.rfind(_FENCE), text.rstrip()[-40:].lower(), _word_after(text, 0)
    for found in re.finditer(_MARK_OR_FENCE, text):
        mark = found[0].lower()
        if awaited:
            if mark == awaited and not _is_quoted(found):
                thoughts.append(text[start : found.start()])
                start, awaited, first_word = found.end(), None, _word_after(text, found.end())
        elif mark == _FENCE:
            in_code = not in_code and found.start() < last_fence
        elif in_code:
            continue
        elif closing := _CLOSED_BY.get(mark):
            ends_text = ending.endswith(closing) and not text.startswith(" ", found.end())
            if found.start() == first_word or (mark not in _ONLY_FIRST and (_starts_line(found) or ends_text)):
                answer.append(text[start : found.start()])
                start, awaited = found.end(), closing
            else:
                mentioned.add(closing)
        elif not _is_quoted(found) and (mark not in mentioned or _stands_alone(found)):
            thoughts += [*answer, text[start : found.start()]]
            answer, start, first_word = [], found.end(), _word_after(text, found.end())
    if not start:
        return Split(text, "")
    (thoughts if awaited else answer).append(text[start:])
    return Split("".join(answer).strip(), joined(thoughts))


def starts_with_thinking(text: str) -> bool:
    """Whether thinking comes first with no opening mark, because the chat template wrote that mark."""
    first_line = split_thinking(text).thinking.partition("\n")[0]
    return bool(first_line) and text.lstrip().startswith(first_line)


def thinking_in(message: Json) -> str:
    """What a message gives as thinking in fields and parts of its own. Servers repeat it under several names."""
    content = message.get("content")
    parts = [part for part in content if _is_thinking(part)] if isinstance(content, list) else []
    return next(filter(None, map(_words, (*map(message.get, FIELDS), parts))), "")


def without_thinking(message: Json) -> Json:
    """A message as it may be scored."""
    if message.get("role") != "assistant":
        return message
    kept = {name: value for name, value in message.items() if name not in (*FIELDS, OUTPUT_ITEMS, CONTENT_BLOCKS)}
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


def _word_after(text: str, position: int) -> int:
    found = _VISIBLE.search(text, position)
    return found.start() if found else len(text)


def _starts_line(mark: re.Match[str]) -> bool:
    return mark.string.endswith("\n", 0, mark.start())


def _stands_alone(mark: re.Match[str]) -> bool:
    """Whether it is a line of its own, as a chat template's closing <think> tag is."""
    return mark[0] == "</think>" and _starts_line(mark) and mark.string.startswith("\n", mark.end())


def _is_quoted(mark: re.Match[str]) -> bool:
    before, after = mark.string[mark.start() - 1 : mark.start()], mark.string[mark.end() : mark.end() + 1]
    return before == after and before in ("`", '"', "'")


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
