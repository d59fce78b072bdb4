"""What `@bakeoff.experiment` adds to a call, and to a program's start. Usage: python benchmarks/decorator.py

Calls come a millisecond apart, so that shadows do their work meanwhile, as in a server. Each is timed in the caller,
less the undecorated function, in rounds that take turns. "CPU" also counts the background threads, storing included.
One function returns at once, and one waits as if for a model.
"""

import asyncio
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from pydantic import BaseModel

import bakeoff

ROUNDS, CALLS = 5, 200
WAIT, NO_TIME = 0.002, f"{0:200}"
TEXT = "A sentence of a typical request. " * 30
CONFIGS = [{"llm": {"model": bakeoff.Each(["large", "small"]), "temperature": 0.2}}]
START = """
import time
start = time.perf_counter()
from typing import Annotated
import bakeoff
{model}
@bakeoff.experiment("start", strategy="shadow", configs=[{{"llm": {{"model": bakeoff.Each(["a", "b"])}}}}])
def answer(text: str, llm: Annotated[Settings, bakeoff.Config("llm")]): ...
print(time.perf_counter() - start)
"""
SETTINGS = {"a dict": "Settings = dict", "pydantic": "import pydantic\nclass Settings(pydantic.BaseModel): model: str"}


class Settings(BaseModel):
    model: str
    temperature: float


Llm = Annotated[Settings, bakeoff.Config("llm")]


# Each answers with the seconds that it waited, in 200 characters.
def instant(text: str, history: list[str], llm: Llm = None):
    return NO_TIME


def waiting(text: str, history: list[str], llm: Llm = None):
    start = time.perf_counter()
    time.sleep(WAIT)
    return f"{time.perf_counter() - start:200}"


async def instant_async(text: str, history: list[str], llm: Llm = None):
    return NO_TIME


async def waiting_async(text: str, history: list[str], llm: Llm = None):
    start = time.perf_counter()
    await asyncio.sleep(WAIT)
    return f"{time.perf_counter() - start:200}"


def by_hand(function):
    """Two calls at once, as the standard library does it."""
    if inspect.iscoroutinefunction(function):
        return lambda *args: asyncio.gather(function(*args), function(*args))
    pool = ThreadPoolExecutor(1)

    def both(*args):
        other = pool.submit(function, *args)
        return function(*args), other.result()

    return both


async def timed(function, is_async):
    """The microseconds of each of a round's calls, but for the function's own wait."""
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        output = function(TEXT, ["Hello", "Hi"])
        if is_async:
            output = await output
        elapsed = time.perf_counter() - start
        answers = [output] if isinstance(output, str) else [getattr(each, "output", each) for each in output]
        times.append((elapsed - max(map(float, answers))) * 1e6)
        await asyncio.sleep(0.001)
    return times


async def per_call(function):
    tried = {"bare": function}
    for strategy in ("single", "roundRobin", "shadow", "multiBranch"):
        name = f"{function.__name__}-{strategy}"
        tried[strategy] = bakeoff.experiment(name, configs=CONFIGS, strategy=strategy)(function)
    tried["two calls by hand"] = by_hand(function)
    times, cpu = {name: [] for name in tried}, Counter()
    for turn in range(ROUNDS + 1):
        for name, each in tried.items():
            began = time.process_time()
            found = await timed(each, inspect.iscoroutinefunction(function))
            if hasattr(each, "flush"):
                await asyncio.to_thread(each.flush)
                assert each.stats()["recorded"] == CALLS * (turn + 1), each.stats()
            if turn:  # The first is a warm-up.
                times[name] += found
                cpu[name] += (time.process_time() - began) * 1e6 / CALLS / ROUNDS
    bare = times.pop("bare")
    for name, found in times.items():
        median, p95 = (statistics.quantiles(found, n=20)[at] - statistics.quantiles(bare, n=20)[at] for at in (9, 18))
        print(f"{function.__name__:15}{name:20}{median:8.0f}{p95:8.0f}{cpu[name] - cpu['bare']:8.0f}", flush=True)


def start_up():
    for name, model in SETTINGS.items():
        command = [sys.executable, "-c", START.format(model=model)]
        seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(7))
        print(f"import and decorate, with {name}: {seconds:.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAKEOFF_STORE"] = folder
        os.environ.pop("BAKEOFF_OPERATOR_URL", None)
        print(f"{'added to a call, in µs':35}{'median':>8}{'p95':>8}{'CPU':>8}")
        for function in (instant, waiting, instant_async, waiting_async):
            asyncio.run(per_call(function))
        start_up()
