"""Its tickets are shared among three providers."""

import json

import litellm
from shop import CHAT_TOOLS, look_up

MODELS = ["openai/gpt-5.4", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]


def settings(case):
    return {"model": MODELS[case["ticket"] // 4 % 3], "tools": CHAT_TOOLS, "stream": case["stream"]}


def with_results(message):
    yield message.model_dump(warnings=False)
    for call in message.tool_calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": look_up(**json.loads(call.function.arguments))}


def answer(case):
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        reply = litellm.completion(messages=messages, **settings(case))
        if case["stream"]:
            reply = litellm.stream_chunk_builder(list(reply))
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages += with_results(message)


async def answer_async(case):
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        reply = await litellm.acompletion(messages=messages, **settings(case))
        if case["stream"]:
            reply = litellm.stream_chunk_builder([chunk async for chunk in reply])
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages += with_results(message)
