"""Reads a service's reply: text, JSON, or a stream of events."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from bakeoff_llm.events import DONE, Event, events_in
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.provider_errors import error_in
from bakeoff_llm.web import Response
from bakeoff_runners.templates import as_text

if TYPE_CHECKING:
    from jmespath.parser import ParsedResult

_BOM = b"\xef\xbb\xbf"
_JSON_LINES = r"nd-?json|jsonl|json-lines|stream\+json"
# Services often leave a stream, and Flask any text, under a content type that says something else.
_FIRST_EVENT = rb"(?:(?:event|id|retry|):.*\n\s*)*+data:.*\n\r?\n(?:data|event|id|):"
_DOCUMENT = rb"(?i)\s*+(?:<[!?](?!doctype)[^>]*+>\s*+)*+<(?:!doctype\s+html|html|head|body)[\s>]"
_ELEMENT = rb"(?i)\s*+<(?:!--|(?:a|center|div|form|h[1-6]|link|main|meta|p|script|style|title)[\s>])"


def is_page(response: Response) -> bool:
    """Whether it is a web page, such as a proxy's sign-in form."""
    body = response.body.removeprefix(_BOM)
    return bool(re.match(_DOCUMENT, body) or ("html" in _content_type(response) and re.match(_ELEMENT, body)))


def output_in(response: Response, path: "ParsedResult | None") -> Any:
    """Raises VariantError if the reply holds none."""
    events = _events(response)
    if events is None and path is None and "json" not in _content_type(response):
        return response.text
    if failed := [event.data for event in events or () if event.name == b"error" or error_in(event.data)]:
        raise VariantError(f"StreamFailed: it sent an error: {scrub(failed[0].decode(errors='replace'), 300)}")
    if events is not None and path is None:
        return _text_of(events)
    try:
        pieces = _found(response, events, path)
    except (ValueError, RecursionError) as error:
        raise VariantError(f"UnreadableReply: {scrub(f'{error}: {response.text}', 300)}") from None
    if not pieces and path:
        raise VariantError(f"UnreadableReply: nothing at {path.expression} in {scrub(response.text, 300)}")
    return "".join(map(as_text, pieces)) if len(pieces) > 1 else next(iter(pieces), None)


def values_at(response: Response, path: "ParsedResult") -> list[Any]:
    """What the path finds in the reply, or in each of its events."""
    try:
        return _found(response, _events(response), path)
    except (ValueError, RecursionError):
        return []


def _found(response: Response, events: list[Event] | None, path: "ParsedResult | None") -> list[Any]:
    documents = [msgspec.json.decode(response.body.removeprefix(_BOM))] if events is None else _documents(events)
    values = map(path.search, documents) if path else documents
    return [value for value in values if value is not None]


def _content_type(response: Response) -> str:
    return response.headers.get("content-type", "").lower()


def _events(response: Response) -> list[Event] | None:
    """None if it is not a stream."""
    content_type, body = _content_type(response), response.body.removeprefix(_BOM)
    if re.search(_JSON_LINES, content_type):
        return [Event(b"message", line) for line in body.splitlines() if line.strip()]
    if "event-stream" in content_type or re.match(_FIRST_EVENT, body):
        # The body came whole, so its last event counts even with no blank line after it.
        return [event for event in events_in(body + b"\n\n") if event.data.strip() != DONE]
    return None


def _documents(events: list[Event]) -> list[Any]:
    """Events that are not JSON, such as pings, are left out."""
    documents = []
    for event in events:
        with suppress(ValueError, RecursionError):
            documents.append(msgspec.json.decode(event.data))
    return documents


def _text_of(events: list[Event]) -> str:
    """With no path, each event is a piece of the text, bare or as a JSON string."""
    events = [event for event in events if event.name not in (b"ping", b"done", b"end", b"close")]
    documents = _documents(events)
    if events and len(documents) == len(events):
        if all(isinstance(each, str) for each in documents):
            return "".join(documents)
        if any(isinstance(each, dict) for each in documents):
            fix = "Set `http.output` to the path of the text in one event, such as choices[0].delta.content."
            raise Fatal("InvalidSpec", f"The service streams JSON events. {fix}")
    return b"".join(event.data for event in events).decode(errors="replace")
