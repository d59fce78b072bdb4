"""A stand-in for an OpenAI-compatible server, for tests and benchmarks.

    with StubModel(lambda request: request.prompt.upper()) as stub:
        settings = {"model": "openai/stub", "baseUrl": stub.url}
        stub.script += [Fault(429), "the first answer"]  # Given first, one to a request.

An answer is text, an assistant message (see `tool_call`), a Say, a Fault or a Raw, or else a function of the Request
that returns one. By default it echoes the last message. A token is a word.

As a script: `python tests/stub_model.py HOST PORT [--reply TEXT] [--delay SECONDS]`. GET /stats gives its counts.
"""

import argparse
import asyncio
import inspect
import json
import threading
import zlib
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    query: dict = field(default_factory=dict)

    @property
    def messages(self):
        return self.body.get("messages", [])

    @property
    def prompt(self):
        """The text of the last message."""
        return text_of(self.messages[-1]) if self.messages else ""

    @property
    def text(self):
        """The text of all the messages."""
        return "\n".join(map(text_of, self.messages))


@dataclass
class Say:
    """A completion. `usage` is True to count words, False to report none, or the object to report."""

    message: str | dict
    finish_reason: str | None = None
    usage: bool | dict = True
    delay: float = 0


@dataclass
class Fault:
    """An error in OpenAI's form. Status 0 drops the connection."""

    status: int
    message: str = "scripted fault"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Any body, at any path: text as it is, and the rest as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def tool_call(name, /, **arguments):
    call = {"id": f"call-{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def embedding(text, size=64):
    """Word counts, so that texts which share words are close."""
    vector = [0.0] * size
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % size] += 1
    return vector


class StubModel:
    def __init__(self, reply=lambda request: request.prompt, *, delay=0, host="127.0.0.1", port=0, record=True):
        self.reply, self.delay, self.host, self.port, self.record = reply, delay, host, port, record
        self.script = []
        self.requests = []
        self.calls = self.input_tokens = self.output_tokens = self.in_flight = self.most_in_flight = 0

    @property
    def origin(self):
        return f"http://{self.host}:{self.port}"

    @property
    def url(self):
        return f"{self.origin}/v1"

    @property
    def tokens(self):
        return self.input_tokens + self.output_tokens

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_get("/stats", self._stats)
        app.router.add_get("/health", self._stats)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.host, self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _stats(self, _):
        counts = ("calls", "input_tokens", "output_tokens", "in_flight", "most_in_flight")
        return web.json_response({name: getattr(self, name) for name in counts})

    async def _handle(self, http):
        body = json.loads(await http.read() or "{}")
        request = Request(http.rel_url.raw_path, dict(http.headers), body, dict(http.query))
        if self.record:
            self.requests.append(request)
        self.calls += 1
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            default = self._embed if request.path.endswith("/embeddings") else self.reply
            answer = self.script.pop(0) if self.script else default
            answer = answer(request) if callable(answer) else answer
            answer = await answer if inspect.isawaitable(answer) else answer
            answer = Say(answer) if isinstance(answer, str | dict) else answer
            response = self._respond(answer, request)  # Tokens are billed even if the caller leaves.
            if delay := self.delay + getattr(answer, "delay", 0):
                await asyncio.sleep(delay)
            if isinstance(answer, Fault) and not answer.status:
                http.transport.close()
            return response
        finally:
            self.in_flight -= 1

    def _respond(self, answer, request):
        if isinstance(answer, Say):
            answer = Raw(self._completion(answer, request))
        elif isinstance(answer, Fault):
            error = {"message": answer.message, "type": answer.code, "code": answer.code}
            answer = Raw({"error": error}, answer.status or 500, answer.headers)
        if isinstance(answer.body, str):
            return web.Response(text=answer.body, status=answer.status, headers=answer.headers)
        return web.json_response(answer.body, status=answer.status, headers=answer.headers)

    def _completion(self, say, request):
        message = {"role": "assistant", "content": say.message} if isinstance(say.message, str) else say.message
        finish = say.finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
        words = text_of(message).split()
        limit = request.body.get("max_tokens") or request.body.get("max_completion_tokens")
        if limit and len(words) > limit:
            words, finish = words[:limit], "length"
            message = message | {"content": " ".join(words)}
        usage = self._bill(len(request.text.split()), len(words), say.usage)
        return {
            "id": f"stub-{self.calls}",
            "object": "chat.completion",
            "created": 0,
            "model": request.body.get("model"),
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        } | ({"usage": usage} if say.usage else {})

    def _embed(self, request):
        texts = request.body["input"]
        texts = [texts] if isinstance(texts, str) else texts
        data = [{"object": "embedding", "index": i, "embedding": embedding(text)} for i, text in enumerate(texts)]
        usage = self._bill(len(" ".join(texts).split()), 0)
        return Raw({"object": "list", "model": request.body.get("model"), "data": data, "usage": usage})

    def _bill(self, read, written, given=None):
        read = max(read, 1)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        usage = given if isinstance(given, dict) else usage
        self.input_tokens += usage.get("prompt_tokens", 0)
        self.output_tokens += usage.get("completion_tokens", 0)
        return usage


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a stand-in model.")
    parser.add_argument("host", nargs="?", default="127.0.0.1")
    parser.add_argument("port", nargs="?", type=int, default=8080)
    parser.add_argument("--reply", help="always say this, instead of echoing the last message")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each reply")
    options = parser.parse_args()
    reply = options.reply or (lambda request: request.prompt)
    with StubModel(reply, delay=options.delay, host=options.host, port=options.port, record=False) as stub:
        print(stub.url, flush=True)
        threading.Event().wait()
