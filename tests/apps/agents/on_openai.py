"""Chat Completions, after an embedding. Its streams do not ask for usage, and break on a chunk with no choice."""

import json

from openai import AsyncOpenAI, OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState
from shop import CHAT_TOOLS, look_up

client, async_client = OpenAI(), AsyncOpenAI()
SETTINGS = {"model": "gpt-5.4", "tools": CHAT_TOOLS}


def joined(chunks):
    state = ChatCompletionStreamState()
    for chunk in chunks:
        assert chunk.choices
        state.handle_chunk(chunk)
    return state.get_final_completion()


def with_results(message):
    yield message.model_dump(exclude_none=True)
    for call in message.tool_calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": look_up(**json.loads(call.function.arguments))}


def answer(case):
    client.embeddings.create(model="text-embedding-3-small", input=case["question"])
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        reply = client.chat.completions.create(messages=messages, stream=case["stream"], **SETTINGS)
        message = (joined(reply) if case["stream"] else reply).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += with_results(message)


async def answer_async(case):
    await async_client.embeddings.create(model="text-embedding-3-small", input=case["question"])
    messages = [{"role": "user", "content": case["question"]}]
    while True:
        reply = await async_client.chat.completions.create(messages=messages, stream=case["stream"], **SETTINGS)
        message = (joined([chunk async for chunk in reply]) if case["stream"] else reply).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += with_results(message)
