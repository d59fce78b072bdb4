"""The tool that the agents share. None of them knows about bakeoff."""

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
CHAT_TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": SCHEMA}}]


def look_up(order: str) -> str:
    """Says where an order is."""
    return f"{order} is in bay {int(order) % 7}"
