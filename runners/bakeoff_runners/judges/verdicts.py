"""What a judge may answer, and the strict reading of its reply."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import Question
from bakeoff_llm.thinking import split_thinking
from bakeoff_runners.text.texts import caseless
from bakeoff_runners.text.values import as_text, quoted, unfenced

MAX_REPLY = 200_000
_decode = json.JSONDecoder(object_pairs_hook=tuple, strict=False).decode


class JudgeReply(NamedTuple):
    answer: str
    reason: str


class Unreadable(ValueError):
    """Its message ends a sentence about the reply."""


def scale(question: Question) -> Sequence[str]:
    """A question's outcomes, from worst to best. Labels and confusion counts use these names."""
    return ("other", "tie", "output") if question.pairwise else question.levels or ("no", "yes")


def worth(question: Question, outcome: str) -> float:
    outcomes = scale(question)
    return outcomes.index(outcome) / (len(outcomes) - 1)


def choices(question: Question) -> Sequence[str]:
    """What the judge picks from. It knows two answers only by position."""
    return ("A", "B", "tie") if question.pairwise else question.levels or ("yes", "no")


def object_schema(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def whole_object(reply: str) -> tuple[str, Any]:
    """The reply's JSON as text, and read, with an object as its pairs. One inside prose could be a quotation."""
    if len(reply) > MAX_REPLY:
        raise Unreadable("is far too long")
    text = unfenced(split_thinking(reply).answer)
    try:
        return text, _decode(text)
    except (ValueError, RecursionError):
        raise Unreadable("is not one JSON object") from None


def refuse_repetition(text: str, judged: str) -> None:
    # The first test is far quicker, and few texts under review hold JSON.
    if text.lstrip()[:1] in judged and "".join(text.split()) in "".join(judged.split()):
        raise Unreadable("only repeats the text under review")


def parse_verdict(reply: str, allowed: Sequence[str], judged: str = "") -> JudgeReply:
    text, fields = whole_object(reply)
    if not isinstance(fields, tuple) or sorted(key for key, _ in fields) != ["reason", "verdict"]:
        raise Unreadable('does not have exactly the fields "reason" and "verdict"')
    given: dict[str, Any] = dict(fields)
    if not isinstance(given["reason"], str) or type(given["verdict"]) not in (str, int):
        raise Unreadable("has a reason or a verdict that is not text")
    # JSON can spell half of a surrogate pair, which no store accepts.
    spelt, reason = (as_text(given[key]).encode(errors="replace").decode().strip() for key in ("verdict", "reason"))
    answer = next((each for each in allowed if caseless(each.strip()) == caseless(spelt)), None)
    if answer is None:
        raise Unreadable(f"gives the verdict {quoted(spelt)}, which is not one of {quoted(list(allowed), 300)}")
    refuse_repetition(text, judged)
    return JudgeReply(answer, reason)
