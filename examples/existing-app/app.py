"""A shop's order desk, on the openai SDK. It does not import bakeoff."""

import json
from pathlib import Path

from openai import OpenAI

ORDERS = json.loads(Path(__file__).with_name("orders.json").read_text())
SYSTEM = "You answer a shop's customers in one short sentence. Look an order up before you say anything about it."
LOOK_UP = {
    "name": "look_up",
    "description": "Gives an order's item, status and carrier.",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
}
client = OpenAI()


def look_up(order: str) -> str:
    return json.dumps(ORDERS.get(order, "There is no such order."))


def answer(request: dict) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request["question"]}]
    for _ in range(5):
        reply = client.chat.completions.create(
            model="gpt-5.4", messages=messages, tools=[{"type": "function", "function": LOOK_UP}]
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            found = look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": found})
    return "Sorry, I could not find that out."
