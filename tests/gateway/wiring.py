"""A gateway on loopback, a sink that keeps what it is given, and streams as OpenAI writes them."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest
from aiohttp import web

from bakeoff_core.capture import Recorder
from bakeoff_core.records.traffic import Receipt
from bakeoff_gateway.server import Gateway
from bakeoff_gateway.settings import GatewaySettings

EXAMPLES = Path(__file__).parents[2] / "examples" / "shadow"


class ListSink:
    always = False

    def __init__(self, sample=1.0):
        self.sample, self.cases, self.fault = sample, [], None

    def deliver(self, cases, skipped=None):
        if self.fault:
            self.fault()
        self.cases += cases
        return Receipt(self.sample)

    def close(self):
        pass


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.005)


@asynccontextmanager
async def gateway_on(sink, **settings):
    """Leaving it drains, so the sink then has every capture."""
    gateway = Gateway(GatewaySettings(source="shop", port=0, **settings), Recorder(sink, interval=0.02))
    async with gateway.serving():
        await until(lambda: gateway.recorder.connected)
        gateway.origin = f"http://127.0.0.1:{gateway.port}"
        gateway.chat = f"{gateway.origin}/v1/chat/completions"
        yield gateway


@asynccontextmanager
async def upstream_of(handler):
    runner = web.ServerRunner(
        web.Server(handler, auto_decompress=False, handler_cancellation=True), shutdown_timeout=0.01
    )
    await runner.setup()
    site = web.TCPSite(runner, "127.0.0.1", 0)
    await site.start()
    try:
        yield f"http://127.0.0.1:{site.port}"
    finally:
        await runner.cleanup()


@contextmanager
def nginx_mirror(folder, model, gateway, patience):
    """Runs the example's own configuration on other addresses, and gives its base URL."""
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        own = f"127.0.0.1:{free.getsockname()[1]}"
    text = (EXAMPLES / "nginx.conf").read_text().replace("200ms", patience)
    for port, address in ((8000, own), (11434, model), (8080, gateway)):
        text = text.replace(f"127.0.0.1:{port};", f"{address};")
    (folder / "nginx.conf").write_text(text)
    with subprocess.Popen([program, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]) as process:
        try:
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None
                time.sleep(0.01)
            yield f"http://{own}/v1"
        finally:
            process.terminate()


def question(text="Where is my parcel?", **more):
    return {"model": "big", "messages": [{"role": "user", "content": text}], **more}


def event(delta=None, finish=None, usage=None):
    choices = [] if usage else [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "big", "choices": choices}
    return b"data: " + json.dumps(chunk | {"usage": usage}, ensure_ascii=False).encode() + b"\n\n"


async def streaming(request):
    await request.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
    await response.prepare(request)
    return response
