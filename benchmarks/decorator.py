"""What `@bakeoff.experiment` adds to a call, and to a program's start. Usage: python benchmarks/decorator.py

Calls come a millisecond apart, so that shadows and the recorder do their work meanwhile, as in a server. Each is timed
in the caller, less the median of the undecorated function. "CPU" also counts the background threads, storing included.
"""

import asyncio
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Annotated

from pydantic import BaseModel

import bakeoff

CALLS = 2000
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


def answer(text: str, history: list[str], llm: Annotated[Settings, bakeoff.Config("llm")] = None):
    return text[:200]


async def answer_async(text: str, history: list[str], llm: Annotated[Settings, bakeoff.Config("llm")] = None):
    return text[:200]


async def timed(function, calls):
    """Each call's microseconds, and the process's CPU microseconds a call."""
    times, cpu, is_async = [], time.process_time(), inspect.iscoroutinefunction(function)
    for _ in range(calls):
        start = time.perf_counter()
        output = function(TEXT, ["Hello", "Hi"])
        if is_async:
            await output
        times.append((time.perf_counter() - start) * 1e6)
        await asyncio.sleep(0.001)
    if hasattr(function, "flush"):
        await asyncio.to_thread(function.flush)
    return times, (time.process_time() - cpu) * 1e6 / calls


async def per_call():
    print(f"{'added to a call, in µs':24}{'median':>8}{'p95':>8}{'CPU':>8}")
    for kind, function in (("sync", answer), ("async", answer_async)):
        bare, bare_cpu = await timed(function, CALLS)
        floor = statistics.median(bare)
        for strategy in ("single", "roundRobin", "shadow", "multiBranch"):
            decorated = bakeoff.experiment(f"{kind}-{strategy}", configs=CONFIGS, strategy=strategy)(function)
            await timed(decorated, 50)
            times, cpu = await timed(decorated, CALLS)
            median, p95 = statistics.median(times) - floor, statistics.quantiles(times, n=20)[-1] - floor
            print(f"{f'{kind} {strategy}':24}{median:8.0f}{p95:8.0f}{cpu - bare_cpu:8.0f}  {decorated.stats()}")


def start_up():
    for name, model in SETTINGS.items():
        command = [sys.executable, "-c", START.format(model=model)]
        seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(7))
        print(f"import and decorate, with {name}: {seconds:.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BAKEOFF_STORE"] = folder
        os.environ.pop("BAKEOFF_OPERATOR_URL", None)
        asyncio.run(per_call())
        start_up()
