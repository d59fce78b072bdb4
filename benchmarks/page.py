"""How long the HTML page of a large run takes to make and to open. It needs Chromium on PATH.

usage: python -m benchmarks.page [RESULTS] [CHARACTERS_IN_A_TRAJECTORY]
"""

import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from bakeoff_core.records.evidence import Output, Usage
from bakeoff_core.store import Store
from tests.simulation import Simulation, spec_of

VARIANTS = {"a": 0.6, "b": 0.7, "c": 0.75, "d": 0.8}
SEARCH = """() => {
    const start = performance.now();
    filters.elements.words.value = "word7 absent";
    filters.elements.words.dispatchEvent(new Event("input", {bubbles: true}));
    return (performance.now() - start) / 1000;
}"""


def fill(folder, results, characters):
    dice = random.Random(0)
    text = " ".join(f"word{dice.randrange(1000)}" for _ in range(characters))

    def answer(variant, row, _):
        steps = [{"role": "assistant", "content": text[row % 100 :][:characters]}]
        right = dice.random() < VARIANTS[variant["name"]]
        return Output(float(right), None, Usage(1, 50, row % 50, dice.random() / 1000), dice.random(), steps)

    with Store(folder) as store:
        spec = spec_of(*VARIANTS, limits={"concurrency": 2000})
        Simulation(store, namespace="").run(spec, results // len(VARIANTS), answer)


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def make(folder, path):
    start, cpu = time.perf_counter(), children_cpu()
    command = [sys.executable, "-m", "bakeoff", "show", "--to", path]
    subprocess.run(command, env=os.environ | {"BAKEOFF_STORE": folder}, check=True, capture_output=True)
    took = f"{time.perf_counter() - start:.1f} s ({children_cpu() - cpu:.1f} s of CPU)"
    print(f"made in {took}: {path.stat().st_size / 1e6:.1f} MB", flush=True)


def open_in_chromium(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            tab = browser.new_page(offline=True)
            session = tab.context.new_cdp_session(tab)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            start = time.perf_counter()
            tab.goto(path.as_uri(), timeout=0)
            tab.wait_for_selector(".line", state="attached")
            wall = time.perf_counter() - start
            cpu = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
            count = tab.text_content("#count")
            print(
                f"opened in {wall:.1f} s ({cpu['ProcessTime']:.1f} s of the tab's CPU). {count} cases; "
                f"searched in {tab.evaluate(SEARCH):.2f} s",
                flush=True,
            )
            tab.close()


if __name__ == "__main__":
    results = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as folder:
        fill(folder, results, int(sys.argv[2]) if sys.argv[2:] else 80)
        make(folder, Path(folder, "report.html"))
        open_in_chromium(Path(folder, "report.html"))
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
