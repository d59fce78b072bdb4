"""How quick `bakeoff ui` is, in Chromium, which must be on PATH.

usage: python -m benchmarks.ui large FOLDER [RESULTS]   each screen of a large run; it fills FOLDER if that is new
       python -m benchmarks.ui peer FOLDER [RESULTS]    beside `promptfoo view`; first run `peers/run.py install`
       python -m benchmarks.ui live [CASES] [ROUNDS]    what an open browser costs a run, and how old its figures are
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import sync_playwright

from bakeoff_core.store.folders import FILE_NAME
from benchmarks import big_run

PEERS = Path(os.environ.get("PEERS_HOME") or "/var/tmp/peers")
BAKEOFF = [sys.executable, "-m", "bakeoff"]
RUN, CASES = f"runs/{big_run.NAME}", f"runs/{big_run.NAME}/cases"
FIRST_SCREENS = {"Experiments": "", "verdict": RUN, "cases": CASES}
STEPS = {
    "next page": "offset=25",
    "page 4,000": "offset=100000",
    "failing": "only=failing&metric=quality",
    "broke": "only=broke&metric=quality",
    "slice, by latency": "slice=language:de&metric=latency",
    "confusion cell": "metric=topic&class=refund&predicted=other",
    "rule": "rule=1",
    "search, a rare word": f"words={big_run.RARE_WORD}",
    "its next page": f"words={big_run.RARE_WORD}&offset=25",
    "search, a word in every output": "words=answer",
    "search, two words": "words=expected+refund",
    "search, a word in none": "words=elephants",
}


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as child:
        try:
            yield child
        finally:
            with suppress(psutil.Error):
                for process in psutil.Process(child.pid).children(recursive=True):
                    process.kill()
            child.kill()


@contextmanager
def app(store):
    """A new server, and its address."""
    env = os.environ | {"BAKEOFF_STORE": str(store)}
    command = [*BAKEOFF, "ui", "--no-browser", "--port", "0"]
    with started(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield psutil.Process(server.pid), server.stdout.readline().strip()


@contextmanager
def chromium():
    only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_here])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port, child):
    while child.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    sys.exit(f"{child.args} ended.")


def cpu(process):
    return sum(process.cpu_times()[:2])


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def visit(tab, address, shown):
    """Seconds until the page shows this."""
    start = time.perf_counter()
    assert tab.goto(address, wait_until="commit", timeout=0).ok, address
    tab.locator(shown).first.wait_for(timeout=600_000)
    return time.perf_counter() - start


def load(tab, address, shown):
    """As `visit`, for a page that comes whole. It ends at the first frame, as `wait_for` looks only now and then."""
    start = time.perf_counter()
    assert tab.goto(address, timeout=0).ok, address
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    took = time.perf_counter() - start
    assert tab.locator(shown).first.is_visible(), address
    return took


def fill(store, results):
    if not store.exists():
        subprocess.run([sys.executable, "-m", "benchmarks.big_run", store, str(results)], check=True)


def large(folder, results=1_000_000):
    fill(Path(folder), results)
    with chromium() as browser:
        for name, path in FIRST_SCREENS.items():
            tab, start = browser.new_page(), time.perf_counter()
            with app(folder) as (server, base):
                ready, before = time.perf_counter() - start, cpu(server)
                took = load(tab, base + path, "article.line" if path == CASES else "main a")
                used = f"{cpu(server) - before:.2f} s of the server's CPU"
                print(f"first screen, {name}: {took:.2f} s ({used}), after {ready:.2f} s to start", flush=True)
                for step, query in STEPS.items() if path == CASES else ():
                    before = cpu(server)
                    took = load(tab, f"{base}{CASES}?{query}", "#count")
                    found = " ".join(tab.text_content("#count").split())
                    print(f"{step}: {took:.2f} s ({cpu(server) - before:.2f} s of CPU). {found}", flush=True)
                print(f"  the server's peak: {peak_mib(server):.0f} MiB")


def peer(folder, results=20_000):
    """Both have four outputs for each case, of the same length, with two checks."""
    home, store = Path(folder).resolve() / "promptfoo", Path(folder) / "bakeoff"
    fill(store, results)
    promptfoo = PEERS / "promptfoo/node_modules/.bin/promptfoo"
    env = {"PATH": f"{PEERS}/node/bin:/usr/bin:/bin", "HOME": str(home), "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0"}
    env |= {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    with stub() as port, chromium() as browser:
        # It reports "telemetry disabled" to its makers even so: have the stub refuse that.
        env |= {"HTTPS_PROXY": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1,localhost"}
        options = {"cwd": home, "env": env, "stdout": subprocess.DEVNULL}
        if not home.exists():
            home.mkdir()
            cases = map(big_run.case_of, range(results // len(big_run.VARIANTS)))
            config = {
                "prompts": [f"The answer: {{{{ ticket }}}} ({name})" for name in big_run.VARIANTS],
                "providers": ["echo"],
                "defaultTest": {"assert": [{"type": "contains", "value": word} for word in ("answer", "ab")]},
                "tests": [{"vars": case.columns} for case in cases],
            }
            (home / "config.json").write_text(json.dumps(config))
            quietly = ["--no-cache", "--no-table", "--no-progress-bar", "--no-share"]
            subprocess.run([promptfoo, "eval", "-c", "config.json", "-j", "64", *quietly], check=True, **options)
        times = {"bakeoff ui": [], "promptfoo view": []}
        for _ in range(3):
            with closing(browser.new_page()) as tab:
                start = time.perf_counter()
                with app(store) as (_, base):
                    took = visit(tab, base + CASES, "text=The answer:")
                    times["bakeoff ui"].append((time.perf_counter() - start, took))
            with closing(browser.new_page()) as tab:
                port, start = free_port(), time.perf_counter()
                with started([promptfoo, "view", "--port", str(port), "--no"], **options) as server:
                    wait_for_port(port, server)
                    took = visit(tab, f"http://127.0.0.1:{port}/eval", "tbody >> text=The answer:")
                    times["promptfoo view"].append((time.perf_counter() - start, took))
    for name, found in times.items():
        whole, page = map(median, zip(*found, strict=True))
        print(f"{name}: {whole:.2f} s from the command to the first outputs, of which the page took {page:.2f} s")


@contextmanager
def stub():
    port = free_port()
    with started([sys.executable, Path(__file__).parent / "peers/model_stub.py", "--port", str(port)]) as server:
        wait_for_port(port, server)
        yield port


def live(cases=30_000, rounds=5):
    """The model answers at once, so the run wants all the CPU that it can get."""
    with stub() as port, chromium() as browser, tempfile.TemporaryDirectory() as folder:
        manifest = (Path(__file__).parent / "peers/tasks/bakeoff.yaml").read_text().replace(":8900", f":{port}")
        Path(folder, "e.yaml").write_text(manifest)
        rows = (json.dumps({"text": f"say w{n}", "expected": f"w{n + (n % 5 == 0)}"}) for n in range(cases))
        Path(folder, "cases.jsonl").write_text("\n".join(rows))

        def run(store, meanwhile=lambda child: None):
            env, start = os.environ | {"BAKEOFF_STORE": str(store)}, time.perf_counter()
            quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with started([*BAKEOFF, "run", "e.yaml"], cwd=folder, env=env, **quietly) as child:
                meanwhile(child)
                assert child.wait() == 0
            return time.perf_counter() - start

        @contextmanager
        def watched(store):
            with app(store) as (server, base), closing(browser.new_page()) as tab:
                visit(tab, base + "runs/last-word", "main")
                yield server, tab

        times, costs = {"alone": [], "watched": []}, []
        for turn in range(rounds):
            times["alone"].append(run(Path(folder, f"alone{turn}")))
            with watched(store := Path(folder, f"watched{turn}")) as (server, _):
                before = cpu(server)
                times["watched"].append(run(store))
                costs.append(cpu(server) - before)
        alone, seen = map(median, times.values())
        print(f"alone {alone:.2f} s, watched {seen:.2f} s ({seen / alone - 1:+.1%})")
        print(f"the server used {median(costs):.2f} s of CPU meanwhile")
        with watched(store := Path(folder, "timed")) as (_, tab):
            run(store, lambda child: print(f"the oldest figure seen: {oldest_figure(child, store, tab):.2f} s"))


def oldest_figure(child, store, tab):
    """The longest time for which the page's count of outputs was below one that the store had reached."""
    reached, oldest = [], 0
    while child.poll() is None:
        time.sleep(0.1)
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{store / FILE_NAME}?mode=ro", uri=True)) as db:
            reached.append((time.perf_counter(), db.execute("SELECT count(*) FROM results").fetchone()[0]))
        tile = re.search(r"Outputs\s+([\d,]+)", tab.inner_text("main"), re.IGNORECASE)
        shown, now = int(tile[1].replace(",", "")) if tile else 0, time.perf_counter()
        oldest = max(oldest, next((now - when for when, count in reached if count > shown), 0))
    return oldest


if __name__ == "__main__":
    if len(sys.argv) < 2 or not (part := {"large": large, "peer": peer, "live": live}.get(sys.argv[1])):
        sys.exit(__doc__)
    part(*(int(each) if each.isdecimal() else each for each in sys.argv[2:]))
