#!/usr/bin/env python3
"""Times bakeoff beside other harnesses and proxies, against a local stub. docs/performance.md has the method.

usage: run.py install
       run.py eval [CASES [NAME...]]
       run.py proxy [NAME...]
"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles

HERE = Path(__file__).resolve().parent
TASKS = HERE / "tasks"
HOME = Path(os.environ.get("PEERS_HOME") or "/var/tmp/peers").resolve()
REPEATS = int(os.environ.get("REPEATS", 3))
LATENCY_MS = os.environ.get("LATENCY_MS", "0")
STUB, SHADOW, PROXY = 8900, 8901, 8910  # also named in tasks/
LOAD_SECONDS, RUN_LIMIT_SECONDS = 5, 600
NUMBERS = itertools.count()
PROXY_KEY = "sk-" + secrets.token_hex(16)

NODE, PROMPTFOO, OPENAI = "24.16.0", "0.126.0", "openai==3.77.0"
VENVS = {  # the first pin is the version that the tables show
    "base": ["aiohttp==3.14.5", "uvloop==0.24.0", "psutil==7.2.2"],
    "openai": [OPENAI],
    "litellm": ["litellm[proxy]==1.108.22", OPENAI],
    "inspect": ["inspect-ai==0.3.299", OPENAI],
    "pydantic": ["pydantic-evals==2.85.0", OPENAI],
    "dspy": ["dspy==3.5.1"],
}
NGINX = HOME / "nginx/usr/sbin/nginx"


def python(venv, script):
    return VENVS[venv][0].split("==")[1], [HOME / venv / "bin/python", TASKS / script]


EVALS = {
    "bakeoff": ("this checkout", [HOME / "bakeoff/bin/bakeoff", "run", "bakeoff.yaml"]),
    "promptfoo": (
        PROMPTFOO,
        [
            HOME / "promptfoo/node_modules/.bin/promptfoo",
            "eval",
            "-c",
            "promptfoo.yaml",
            "-j",
            "64",
            "--no-cache",
            "--no-table",
            "--no-progress-bar",
            "--no-share",
        ],
    ),
    "inspect-ai": python("inspect", "eval_inspect.py"),
    "pydantic-evals": python("pydantic", "eval_pydantic.py"),
    "dspy": python("dspy", "eval_dspy.py"),
    "litellm": python("litellm", "floor_litellm.py"),
    "openai": python("openai", "floor_openai.py"),
    "aiohttp": python("base", "floor_aiohttp.py"),
}
PROXIES = {
    "direct": None,
    "nginx-mirror": [NGINX, "-p", ".", "-e", "stderr", "-c", TASKS / "proxy_nginx.conf"],
    "aiohttp": python("base", "proxy_aiohttp.py")[1],
    "bakeoff": [HOME / "bakeoff/bin/python", TASKS / "proxy_bakeoff.py"],
    "litellm": [
        HOME / "litellm/bin/litellm",
        "--config",
        TASKS / "proxy_litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(PROXY),
        "--num_workers",
        "1",
    ],
}


def install():
    def sh(*command, **options):
        subprocess.run(command, check=True, **options)

    HOME.mkdir(parents=True, exist_ok=True)
    uv = HOME / "uv/bin/uv"
    if not uv.exists():
        sh(sys.executable, "-m", "venv", HOME / "uv")
        sh(HOME / "uv/bin/pip", "install", "-q", "uv")
    for name, pins in VENVS.items():
        sh(uv, "venv", "-q", "--allow-existing", "-p", sys.executable, HOME / name)
        sh(uv, "pip", "install", "-q", "--compile-bytecode", "-p", HOME / name, *pins)
    sh(uv, "venv", "-q", "--allow-existing", "-p", sys.executable, HOME / "bakeoff")
    checkout = HERE.parent.parent
    locked = ("-c", checkout / "requirements.lock", "--reinstall-package", "bakeoff")
    sh(uv, "pip", "install", "-q", "--compile-bytecode", "-p", HOME / "bakeoff", *locked, checkout)
    if not (HOME / "node").exists():
        sh("micromamba", "create", "-qy", "-p", HOME / "node", "-c", "conda-forge", f"nodejs={NODE}")
    sh(
        "npm",
        "install",
        "--prefix",
        HOME / "promptfoo",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        f"promptfoo@{PROMPTFOO}",
        env={**os.environ, "PATH": f"{HOME}/node/bin:{os.environ['PATH']}"},
    )
    if not NGINX.exists():
        with tempfile.TemporaryDirectory() as folder:
            sh("apt-get", "download", "nginx", cwd=folder)
            sh("dpkg", "-x", *Path(folder).glob("*.deb"), HOME / "nginx")


def start(command, folder):
    """Start a command with a bare environment, a fresh home and every call home switched off."""
    env = {
        "PATH": f"{HOME}/node/bin:/usr/bin:/bin",
        "HOME": folder,
        "TMPDIR": folder,
        "LANG": "C.UTF-8",
        "STUB_URL": f"http://127.0.0.1:{STUB}/v1",
        "OPENAI_API_KEY": "unused",
        "PROXY_KEY": PROXY_KEY,
        "PYTHONDONTWRITEBYTECODE": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "LOGFIRE_SEND_TO_LOGFIRE": "false",
        "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
    }
    for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION"):
        env[f"PROMPTFOO_DISABLE_{what}"] = "1"
    for what in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
        env[f"LITELLM_LOCAL_{what}"] = "True"
    if command is EVALS["promptfoo"][1]:
        # It reports "telemetry disabled" to its makers even so: have the stub refuse that.
        env.update(HTTPS_PROXY=f"http://127.0.0.1:{STUB}", NO_PROXY="127.0.0.1")
    with Path(folder, "output").open("w") as output:
        return subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def fail(why, folder):
    sys.exit(f"{why}\n{Path(folder, 'output').read_text()[-3000:]}")


def tree(child):
    root = psutil.Process(child.pid)
    return [root, *root.children(recursive=True)]


def stop(child):
    with contextlib.suppress(psutil.Error):
        for process in tree(child):
            process.kill()


@contextlib.contextmanager
def serving(command, port):
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        child = start(command, folder)
        try:
            deadline = time.monotonic() + 90
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if child.poll() is not None or time.monotonic() > deadline:
                    fail(f"{command[0]} did not start", folder)
                time.sleep(0.05)
            yield child
        finally:
            stop(child)
            child.wait()


def stub(port):
    return serving([sys.executable, HERE / "model_stub.py", "--port", str(port), "--latency-ms", LATENCY_MS], port)


def take_stats(port=STUB):
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("DELETE", "/stats")
        return json.load(connection.getresponse())


def row(*cells, header=False):
    print("| " + " | ".join(cells) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def write_cases(folder, n):
    """Every tenth expectation is wrong, so a scorer that passes everything is caught."""
    cases = [
        {
            "text": f"case {i} asks about a parcel that never came and ends with word{i}",
            "expected": "other" if i % 10 == 9 else f"word{i}",
        }
        for i in range(n)
    ]
    Path(folder, "cases.jsonl").write_text("".join(json.dumps(c) + "\n" for c in cases))
    Path(folder, "cases.csv").write_text("text,expected\n" + "".join(f"{c['text']},{c['expected']}\n" for c in cases))
    for name in ("promptfoo.yaml", "bakeoff.yaml"):
        shutil.copy(TASKS / name, folder)
    return n - n // 10


def count_correct(name, folder, n):
    """What the harness printed. For bakeoff, what its store holds, provided that every output is there."""
    if name == "bakeoff":
        with contextlib.closing(sqlite3.connect(Path(folder, ".bakeoff/evidence.db"))) as db:
            stored, correct = db.execute("SELECT count(output), sum(measures ->> 'correct') FROM results").fetchone()
        return correct if stored == n else None
    score = re.search(r"correct: (\d+)|([\d,]+) passed", Path(folder, "output").read_text())
    return score and int((score[1] or score[2]).replace(",", ""))


def eval_once(name, n):
    """One checked run in a fresh folder: wall s, CPU s, peak RSS in bytes."""
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        expected = write_cases(folder, n)
        take_stats()
        rss, done, began = [0], threading.Event(), time.perf_counter()
        child = start(EVALS[name][1], folder)

        def watch():
            while not done.wait(0.1):
                with contextlib.suppress(psutil.Error):
                    rss.append(sum(p.memory_info().rss for p in tree(child)))
                if time.perf_counter() - began > RUN_LIMIT_SECONDS:
                    stop(child)

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
        done.set()
        stats = take_stats()
        correct = count_correct(name, folder, n)
        if status or stats["calls"] != n or correct != expected:
            fail(f"{name}: status {status}, {stats['calls']} calls of {n}, {correct} correct of {expected}", folder)
        print(f"  {name} n={n} wall={wall:.2f} cpu={cpu:.2f} correct={correct} {stats}", file=sys.stderr)
        return wall, cpu, max(*rss, usage.ru_maxrss * 1024)


def run_eval(cases="2000", *names):
    n = int(cases)
    if n < 2:
        sys.exit("CASES must be at least 2")
    row(
        "peer",
        "version",
        "cases",
        "wall s",
        "cases/s",
        "CPU ms/case",
        "marginal CPU ms/case",
        "start-up s",
        "peak RSS MiB",
        header=True,
    )
    with stub(STUB):
        # They take turns, so that a slow minute slows them all.
        rounds = [{name: eval_once(name, 1) + eval_once(name, n) for name in names or EVALS} for _ in range(REPEATS)]
        for name in names or EVALS:
            wall1, cpu1, _, wall, cpu, rss = map(median, zip(*(each[name] for each in rounds), strict=True))
            row(
                name,
                EVALS[name][0],
                f"{n:,}",
                f"{wall:.2f}",
                f"{n / wall:,.0f}",
                f"{cpu / n * 1e3:.2f}",
                f"{(cpu - cpu1) / (n - 1) * 1e3:.2f}",
                f"{wall1:.2f}",
                f"{rss / 2**20:,.0f}",
            )


async def load(port, connections, seconds):
    """A closed loop on kept-alive connections. Checks every reply; returns the latencies in ms."""
    said = {"role": "user", "content": "Request XXXXXXXX. Repeat this: marker"}
    body = json.dumps({"model": "gpt-4o-mini", "messages": [said]})
    request = (
        f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {PROXY_KEY}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    length = re.compile(rb"content-length: (\d+)", re.I)
    latencies, end = [], time.perf_counter() + seconds

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < end:
            writer.write(request.replace(b"XXXXXXXX", b"%08d" % next(NUMBERS)))  # each its own conversation
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(length.search(head)[1]))
            latencies.append((time.perf_counter() - sent) * 1e3)
            if not head.startswith(b"HTTP/1.1 200") or b'"marker"' not in reply:
                raise RuntimeError(f"bad reply: {head + reply}")
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(connection() for _ in range(connections))), seconds + 30)
    return latencies


def proxy_once(name, child):
    """p50 and p99 ms on one connection; requests/s and proxy CPU ms per request on 32."""

    def cpu():
        return sum(sum(p.cpu_times()[:4]) for p in tree(child)) if child else 0

    def captures():
        if name != "bakeoff":
            return 0
        with contextlib.closing(sqlite3.connect(Path(tree(child)[0].cwd(), ".bakeoff/evidence.db"))) as db:
            return db.execute("SELECT count(*) FROM captures").fetchone()[0]

    def checked_load(connections, seconds):
        take_stats(), take_stats(SHADOW)
        stored, cpu_before, began = captures(), cpu(), time.perf_counter()
        latencies = uvloop.run(load(PROXY if child else STUB, connections, seconds))
        wall, n = time.perf_counter() - began, len(latencies)
        time.sleep(1.5)  # mirrored requests, captures and deferred logging finish
        counts = take_stats()["calls"], take_stats(SHADOW)["calls"]
        if counts != (n, n if name == "nginx-mirror" else 0):
            sys.exit(f"{name}: {n} requests, but the stubs saw {counts}")
        if name == "bakeoff" and abs((stored := captures() - stored) - 0.1 * n) > 5 * (0.09 * n) ** 0.5:
            sys.exit(f"{name}: {n} requests, but {stored} captures, which is not a tenth")
        return latencies, n / wall, (cpu() - cpu_before) / n * 1e3

    checked_load(32, 1)  # warm-up
    cuts = quantiles(checked_load(1, LOAD_SECONDS)[0], n=100)
    result = cuts[49], cuts[98], *checked_load(32, LOAD_SECONDS)[1:]
    print("  {} p50={:.3f} p99={:.3f} rps={:.0f} cpu={:.3f}".format(name, *result), file=sys.stderr)
    return result


def run_proxy(*names):
    row("path", "p50 ms", "p99 ms", "added p50 ms", "added p99 ms", "requests/s", "proxy CPU ms/request", header=True)
    with stub(STUB), stub(SHADOW):
        for name in dict.fromkeys(["direct", *(names or PROXIES)]):
            with serving(PROXIES[name], PROXY) if PROXIES[name] else contextlib.nullcontext() as child:
                p50, p99, rate, cpu = map(median, zip(*(proxy_once(name, child) for _ in range(REPEATS)), strict=True))
            if not child:
                direct = p50, p99
            row(
                name,
                *(f"{ms:.3f}" for ms in (p50, p99, p50 - direct[0], p99 - direct[1])),
                f"{rate:,.0f}",
                f"{cpu:.3f}",
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["install"]:
            install()
        case ["eval" | "proxy", *_]:  # start again in a network namespace that has only loopback
            os.execvp(
                "unshare",
                [
                    "unshare",
                    "-rn" if os.geteuid() else "-n",
                    HOME / "base/bin/python",
                    __file__,
                    "--isolated",
                    *sys.argv[1:],
                ],
            )
        case ["--isolated", command, *arguments]:
            import psutil
            import uvloop

            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            {"eval": run_eval, "proxy": run_proxy}[command](*arguments)
        case _:
            sys.exit(__doc__)
