"""A provider with a rate limit, which echoes. It keeps its own log: python limited_provider.py REQUESTS_A_SECOND"""

import asyncio
import sys
import time

from aiohttp import web

RATE = float(sys.argv[1])
log = []  # When, the prompt's first word, and whether it was throttled.
bucket = {"tokens": RATE, "at": time.monotonic()}  # It holds one second's requests.


async def answer(request):
    prompt = (await request.json())["messages"][-1]["content"]
    now = time.monotonic()
    bucket.update(tokens=min(bucket["tokens"] + RATE * (now - bucket["at"]), RATE), at=now)
    throttled = bucket["tokens"] < 1
    who, _, word = prompt.partition(" ")
    log.append((now, who, throttled))
    if throttled:
        return web.json_response({"error": {"message": "Slow down."}}, status=429, headers={"retry-after": "1"})
    bucket["tokens"] -= 1
    await asyncio.sleep(0.05)
    choice = {"index": 0, "message": {"role": "assistant", "content": word}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 2, "completion_tokens": 1}})


async def stats(_):
    return web.json_response({"now": time.monotonic(), "log": log})


app = web.Application()
app.add_routes([web.post("/v1/chat/completions", answer), web.get("/stats", stats)])
web.run_app(app, port=8080, access_log=None)
