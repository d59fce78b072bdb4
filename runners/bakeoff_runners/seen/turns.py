"""What a request adds to its case's trajectory."""

from typing import Any

from bakeoff_core.spec.base import Json
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.usercode.trajectories import messages_of


def new_turns(request: SeenRequest, *, is_first: bool) -> list[Json] | None:
    """As chat-completions messages, or None if they cannot be read. A request repeats the conversation so far."""
    said = request.fields.get(request.api.conversation) or []
    if not isinstance(said, list):
        said = [{"role": "user", "content": said} if isinstance(said, str) else said]
    start = 0 if is_first else next((at for at in range(len(said), 0, -1) if _is_models(said[at - 1])), 0)
    instructions = next(filter(None, map(request.fields.get, request.api.instructions)), None)
    try:
        items = [{"role": "user"} | item if "parts" in item else item for item in said[start:]]
        if instructions and not start and (is_first or not request.leans_on_state):
            content = instructions.get("parts") if isinstance(instructions, dict) else instructions
            items.insert(0, {"role": "system", "content": content})
        turns = [message for item in items for message in ([item] if _is_plain(item) else messages_of(item))]
    except Exception:  # It is the app's data, in any shape.
        return None
    if is_first:  # The calls in a worked example, or in a history, are not the variant's.
        return [each for each in turns if each["role"] != "tool" and not each.get("tool_calls")]
    return turns


def _is_plain(item: Json) -> bool:
    return len(item) == 2 and item.get("role") in ("system", "user") and isinstance(item.get("content"), str)


def _is_models(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = str(item.get("type"))
    return (
        item.get("role") in ("assistant", "model") or kind in ("reasoning", "item_reference") or kind.endswith("_call")
    )
