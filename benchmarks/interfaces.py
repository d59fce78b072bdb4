"""Times the commands, and a case of each kind of Experiment, through the command line.

usage: python -m benchmarks.interfaces [commands | kinds | in_flight]...

Set BAKEOFF_BENCH_POSTGRES to an empty database's URL to time that store too.
"""

import compileall
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.request import urlopen

import pandas
from PIL import Image

from bakeoff_core import kubeyaml
from tests.e2e.cluster import eventually, manifest
from tests.runners.test_datasets import workbook

ROOT = Path(__file__).parent.parent
BAKEOFF = Path(sys.executable).with_name("bakeoff")
ECHO, SLOW, JUDGE, PARROT = (f"http://127.0.0.1:{port}/v1" for port in (8921, 8922, 8923, 8924))
MOST_RESULTS = 10_000
PROMPT = "Repeat the last word of this text: {{ text }}"


class Timing(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


# A process starts with its parent's peak memory as its own, so a small one goes between.
STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def timed(*command, **variables):
    timing = [sys.executable, "-c", STOPWATCH, *command]
    done = subprocess.run(timing, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return Timing(*map(float, done.stdout.split()))


def middle(runs, *command, **options):
    return Timing(*map(median, zip(*(timed(*command, **options) for _ in range(runs)), strict=True)))


def write(count, *others, words=10, suffix="jsonl", url=ECHO, chat=None, dataset=None, **fields):
    """An Experiment on which the echoing stub is right nine times in ten."""
    rows = [
        {"text": f"{'parcel ' * words}word{n}", "expected": f"word{n}" if n % 10 else "other"} for n in range(count)
    ]
    if dataset:
        rows = [row | {"photo": "photo.jpg"} for row in rows]
    path, frame = Path(f"cases.{suffix}"), pandas.DataFrame(rows)
    {
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "json": lambda: frame.to_json(path, orient="records"),
        "csv": lambda: frame.to_csv(path, index=False),
        "yaml": lambda: path.write_text(kubeyaml.dump(rows)),
        "parquet": lambda: frame.to_parquet(path),
        "xlsx": lambda: workbook(path, [frame.columns, *frame.to_numpy()]),
    }[suffix]()
    spec = {
        "dataset": {"path": path.name, "expected": "expected", **(dataset or {})},
        "defaults": {"chat": {"model": "openai/stub", "baseUrl": url, "prompt": PROMPT, **(chat or {})}},
        "variants": [{"name": "a", "chat": {}}],
        "metrics": [{"name": "correct", "exact": {}}],
        "limits": {"concurrency": 64},
    }
    Path("e.yaml").write_text(kubeyaml.dump_all([manifest("Experiment", "e", spec=spec | fields), *others]))


def commands():
    print("| command | 1 result, s | 100,000 results, s | MiB |\n|---|---|---|---|")
    reading = ("list", "show", "cases", "diff", "export --to out.csv --force", "show --to page.html")
    names = ("run e.yaml", "validate e.yaml", "estimate e.yaml", "profile cases.jsonl", *reading, "--help")
    found = {name: [] for name in names}
    for count in (1, 100_000):
        write(count)
        for name in names:
            runs = 5 if count == 1 else 2 if name == "run e.yaml" else 3
            found[name].append(middle(runs, BAKEOFF, *name.split(), BAKEOFF_STORE=f"store-{count}"))
    for name, (small, large) in found.items():
        print(f"| `{name}` | {small.wall:.2f} | {large.wall:.2f} | {large.mebibytes:.0f} |", flush=True)


def kinds():
    Path("app.py").write_text("def last(case, config):\n    return case['text'].split()[-1]\n")
    Image.effect_noise((640, 480), 20).save("photo.jpg")
    question = {"name": "good", "ask": "Is it good?"}
    judge = manifest("Judge", "j", spec={"model": "openai/stub", "baseUrl": JUDGE, "questions": [question]})
    team = {"task": PROMPT, "agents": [{"name": name} for name in "abc"]}
    checks = [{"contains": {}}, {"fuzzy": {}}, {"regex": {"pattern": r"\d+"}}, {"exact": {}}] * 5
    tried = {
        "One prompt": {},
        **{f"From {suffix}": {"suffix": suffix} for suffix in ("csv", "json", "yaml", "parquet", "xlsx")},
        "20 kB prompts and outputs": {"words": 3000, "url": PARROT},
        "50 variants": {"variants": [{"name": f"v{n}", "chat": {"temperature": n / 50}} for n in range(50)]},
        "20 metrics": {"metrics": [{"name": f"m{n}", **check} for n, check in enumerate(checks)]},
        "A budget": {"chat": {"maxTokens": 5}, "budget": {"tokens": 10**9}},
        "A Judge (2 calls)": {"metrics": [{"name": "good", "judge": {"name": "j"}}]},
        "A team (3 calls)": {"variants": [{"name": "a", "team": team}]},
        "A 100 kB image": {"dataset": {"images": ["photo"]}, "chat": {"prompt": "{{ photo }} " + PROMPT}},
        "A Python variant": {"variants": [{"name": "a", "python": {"function": "app:last"}}]},
        "Through LiteLLM": {"chat": {"model": "azure/stub", "apiKeyEnv": "KEY", "extra": {"api_version": "1"}}},
        "`bakeoff.run`": {},
        **({"PostgreSQL": {}} if "BAKEOFF_BENCH_POSTGRES" in os.environ else {}),
    }
    print("| kind | results | CPU ms a result | wall s | MiB |\n|---|---|---|---|---|")
    for name, fields in tried.items():
        in_python = (sys.executable, "-c", "import bakeoff; bakeoff.run('e.yaml')")
        command, timings = in_python if name == "`bakeoff.run`" else (BAKEOFF, "run", "e.yaml"), []
        most = MOST_RESULTS // 5 if name in ("A 100 kB image", "Through LiteLLM") else MOST_RESULTS
        for count in (most // 10, most):
            write(count // len(fields.get("variants", "a")), judge, **fields)
            with tempfile.TemporaryDirectory() as folder:
                store = os.environ["BAKEOFF_BENCH_POSTGRES"] if name == "PostgreSQL" else folder
                timings.append(timed(*command, BAKEOFF_STORE=store, KEY="unused"))
        small, large = timings
        each = (large.cpu - small.cpu) / (most * 0.9) * 1000
        print(f"| {name} | {most:,} | {each:.2f} | {large.wall:.1f} | {large.mebibytes:.0f} |", flush=True)


def in_flight():
    """The stub takes 200 ms, so 512 in flight can at best give 2,560 a second. It is the stub that counts the calls."""
    count, seen = 512 * 100, []
    write(count, url=SLOW, limits={"concurrency": 512})
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(timed, BAKEOFF, "run", "e.yaml")
        while not run.done():
            with urlopen(SLOW.replace("v1", "stats")) as stats:
                seen.append((time.perf_counter(), json.load(stats)["calls"]))
            time.sleep(0.05)
    (began, first), *_, (ended, last) = (each for each in seen if 0 < each[1] < count)
    for span, rate in (("While calls flow", (last - first) / (ended - began)), ("In all", count / run.result().wall)):
        print(f"{span}: {rate:,.0f} a second, {rate / 2560:.0%} of the ideal.")


@contextlib.contextmanager
def serving(url, *command):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(url.split(":")[2][:4]))) == 0

    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as server:
        try:
            eventually(listens)
            yield
        finally:
            server.terminate()


if __name__ == "__main__":
    chosen = {each.__name__: each for each in (commands, kinds, in_flight)}
    if not set(sys.argv[1:]) <= chosen.keys():
        sys.exit(__doc__)
    for package in ("client", "core", "runners"):  # As pip does, and as Python may have been told not to.
        compileall.compile_dir(ROOT / package, quiet=1)
    stub, scripted = ROOT / "benchmarks/peers/model_stub.py", (ROOT / "tests/stub_model.py", "127.0.0.1")
    with (
        serving(ECHO, stub, "--port", "8921"),
        serving(SLOW, stub, "--port", "8922", "--latency-ms", "200"),
        serving(JUDGE, *scripted, "8923", "--reply", json.dumps({"reason": "", "verdict": "yes"})),
        serving(PARROT, *scripted, "8924"),
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        for name in sys.argv[1:] or chosen:
            chosen[name]()
