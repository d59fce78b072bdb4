"""Compares the gateway, capturing a tenth, with a bare aiohttp proxy: on each API, whole and streamed.

usage: python -m benchmarks.gateway [--rounds N] [--seconds S]

Small requests go in a closed loop on 32 connections, and each is its own conversation. The two proxies take turns.
Every reply is checked, and so is the number of captures in the store. A stream has four to seven events, each written
alone. The gateway's CPU includes redacting and storing, which in a cluster is the operator's work.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import uvloop
from aiohttp import web

from tests.llm.wire import APIS, EVENTS, PATHS, WHOLE, encoded

TASKS = Path(__file__).parent / "peers/tasks"
NUMBERS = itertools.count()
CONNECTIONS = 32
REPLY = "It will come on Tuesday."


async def serve_replies(listener):
    wholes = {PATHS[api]: json.dumps(WHOLE[api](REPLY)).encode() for api in APIS}
    streams = {PATHS[api]: [encoded([each]).encode() for each in EVENTS[api](WHOLE[api](REPLY))] for api in APIS}
    streams[PATHS["chat"]].append(b"data: [DONE]\n\n")

    async def reply(request):
        if b'"stream": true' not in await request.read():
            return web.Response(body=wholes[request.path], content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in streams[request.path]:
            await response.write(event)
            await asyncio.sleep(0)
        return response

    server = await asyncio.get_running_loop().create_server(web.Server(reply, access_log=None), sock=listener)
    await server.serve_forever()


@contextlib.contextmanager
def upstream():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        child = multiprocessing.get_context("fork").Process(target=lambda: uvloop.run(serve_replies(listener)))
        child.start()
        try:
            yield listener.getsockname()[1]
        finally:
            child.terminate()


@contextlib.contextmanager
def proxy(script, upstream_port, folder):
    """Its process and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, TASKS / script, str(upstream_port), str(port)]
    environment = os.environ | {"BAKEOFF_STORE": ".bakeoff"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as child:
        try:
            while not psutil.Process(child.pid).net_connections("tcp"):
                if child.poll() is not None:
                    sys.exit(f"{script} did not start")
                time.sleep(0.2)
            time.sleep(2)  # For the gateway to learn what share is asked for.
            yield psutil.Process(child.pid), port
        finally:
            child.terminate()


async def load(port, api, stream, seconds):
    """How many requests were answered."""
    said = [{"role": "user", "content": "Where is parcel XXXXXXXX?"}]
    fields = {"responses": {"input": said}, "messages": {"messages": said, "max_tokens": 100}}
    body = json.dumps({"model": "m-1", "stream": stream, **fields.get(api, {"messages": said})})
    request = (
        f"POST {PATHS[api]} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer unused\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    ending = b"\r\n0\r\n\r\n" if stream else json.dumps(WHOLE[api](REPLY)).encode()
    end = time.perf_counter() + seconds

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.perf_counter() < end:
            writer.write(request.replace(b"XXXXXXXX", b"%08d" % next(NUMBERS)))
            reply = await reader.readuntil(ending)
            if not reply.startswith(b"HTTP/1.1 200") or b"Tuesday" not in reply:
                raise RuntimeError(f"bad reply: {reply}")
            count += 1
        writer.close()
        return count

    async with asyncio.timeout(seconds + 30):
        return sum(await asyncio.gather(*(connection() for _ in range(CONNECTIONS))))


def captures(folder):
    with contextlib.closing(sqlite3.connect(Path(folder, ".bakeoff/evidence.db"))) as db:
        return db.execute("SELECT count(*) FROM captures").fetchone()[0]


def measure(process, port, api, stream, seconds, folder=None):
    """Requests a second, and the proxy's CPU a request in ms. `folder` is the gateway's."""
    stored, cpu, began = folder and captures(folder), sum(process.cpu_times()[:2]), time.perf_counter()
    count = uvloop.run(load(port, api, stream, seconds))
    rate = count / (time.perf_counter() - began)
    if folder:
        time.sleep(2)  # For its last delivery.
        if abs((stored := captures(folder) - stored) - 0.1 * count) > 5 * (0.09 * count) ** 0.5:
            sys.exit(f"{count} requests, but {stored} captures, which is not a tenth")
    return rate, (sum(process.cpu_times()[:2]) - cpu) / count * 1e3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        upstream() as port,
        proxy("proxy_aiohttp.py", port, folder) as bare,
        proxy("proxy_bakeoff.py", port, folder) as gateway,
    ):
        measure(*gateway, "chat", False, 1, folder)  # It imports some things on first use.
        print("| api | stream | bare, requests/s | gateway | share | bare, CPU ms a request | gateway | load |")
        print("|---" * 8 + "|")
        for stream, api in itertools.product((False, True), APIS):
            work = api, stream, given.seconds
            rounds = [measure(*bare, *work) + measure(*gateway, *work, folder) for _ in range(given.rounds)]
            bare_rate, bare_cpu, rate, cpu = map(median, zip(*rounds, strict=True))
            figures = f"{bare_rate:,.0f} | {rate:,.0f} | {rate / bare_rate:.0%} | {bare_cpu:.3f} | {cpu:.3f}"
            print(f"| {api} | {stream} | {figures} | {os.getloadavg()[0]:.1f} |", flush=True)
