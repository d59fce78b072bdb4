from anthropic import Anthropic, AsyncAnthropic
from shop import SCHEMA, look_up

client, async_client = Anthropic(), AsyncAnthropic()
SETTINGS = {"model": "claude-haiku-4-5", "max_tokens": 200, "tools": [{"name": "look_up", "input_schema": SCHEMA}]}


def with_results(reply):
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": look_up(**use.input)} for use in reply.content]
    return [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def answer(case):
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        if case["stream"]:
            with client.messages.stream(messages=messages, **SETTINGS) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(messages=messages, **SETTINGS)
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        messages += with_results(reply)


async def answer_async(case):
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        if case["stream"]:
            async with async_client.messages.stream(messages=messages, **SETTINGS) as stream:
                reply = await stream.get_final_message()
        else:
            reply = await async_client.messages.create(messages=messages, **SETTINGS)
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        messages += with_results(reply)
