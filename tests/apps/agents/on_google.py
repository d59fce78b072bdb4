"""The SDK runs the tool loop itself."""

from google import genai
from shop import look_up

client = genai.Client()
SETTINGS = {"model": "gemini-2.5-flash", "config": {"tools": [look_up]}}


def text_of(replies):
    return "".join(part.text or "" for reply in replies for part in reply.parts)


def answer(case):
    if case["stream"]:
        return text_of(client.models.generate_content_stream(contents=case["question"], **SETTINGS))
    return client.models.generate_content(contents=case["question"], **SETTINGS).text


async def answer_async(case):
    if case["stream"]:
        stream = await client.aio.models.generate_content_stream(contents=case["question"], **SETTINGS)
        return text_of([reply async for reply in stream])
    return (await client.aio.models.generate_content(contents=case["question"], **SETTINGS)).text
