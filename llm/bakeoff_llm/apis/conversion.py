"""What the APIs share that convert to and from the form of chat completions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bakeoff_core.spec.base import Json
from bakeoff_llm.protocol import Reply


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def picked(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def parts_of(content: Any) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def plain(parts: list[Json]) -> str | list[Json] | None:
    """One part that is only text becomes that text."""
    if len(parts) == 1 and parts[0].keys() == {"type", "text"}:
        return str(parts[0]["text"])
    return parts or None


def function_call(call_id: Any, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def is_providers_tool(tool: Any) -> bool:
    """Whether the provider defines it, as it does a web search. It may run such a tool itself."""
    return isinstance(tool, dict) and tool.get("type") not in (None, "function", "custom")


def stored_message(reply: Reply, content: str) -> Json:
    """With the `content` that the model wrote, and without its reasoning, which is of use to that model alone."""
    return {"role": "assistant", "content": content or None} | present({"tool_calls": reply.tool_calls or None})


@contextmanager
def well_formed() -> Iterator[None]:
    """For code that reads plain JSON: a missing field, or one of another type, becomes a ValueError."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"a field is missing or has the wrong type ({type(error).__name__})") from None
