"""Runs gepa alone and through bakeoff on one scripted task, and reports the calls and the time to the same prompt.

    python -m benchmarks.optimizers [--cases 60] [--delay 0.05] [--seeds 3]

A case passes when the prompt holds the rule for its topic, and the proposer adds the rule for one failing case that it
is shown. Both sides have the same cases, seed and concurrency, use no holdout, and stop at the first perfect prompt.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
import urllib.request
from asyncio import run
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gepa
from gepa.utils import ScoreThresholdStopper

from bakeoff.local import engine
from bakeoff_core.spec import Experiment
from bakeoff_core.store import Store
from tests.stub_model import Request, StubModel

TOPICS = 6
CONCURRENCY = 16
START = "Route {{ ticket }}."


def student(request: Request) -> str:
    topic = re.findall(r"topic(\d+)-", request.prompt)[0]
    return f"team{topic}" if f"rule{topic}" in request.prompt else "unknown"


def teacher(request: Request) -> str:
    _, current, _, examples, *_ = request.prompt.split("```")
    rules = set(re.findall(r"rule(\d+)", current))
    rules.add(next(topic for topic in re.findall(r"topic(\d+)-", examples) if topic not in rules))
    return f"```\n{START} {' '.join(f'rule{topic}' for topic in sorted(rules))}\n```"


def ask(stub: StubModel, prompt: str) -> str:
    body = json.dumps({"messages": [{"role": "user", "content": prompt}]}).encode()
    with urllib.request.urlopen(f"{stub.url}/chat/completions", body) as reply:
        return str(json.load(reply)["choices"][0]["message"]["content"])


class Adapter:
    propose_new_texts = None

    def __init__(self, model: StubModel, pool: ThreadPoolExecutor) -> None:
        self._model, self._pool = model, pool

    def evaluate(self, batch: list[dict[str, str]], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        prompts = [candidate["prompt"].replace("{{ ticket }}", case["ticket"]) for case in batch]
        outputs = list(self._pool.map(lambda prompt: ask(self._model, prompt), prompts))
        traces = [case | {"output": output} for case, output in zip(batch, outputs, strict=True)]
        return gepa.EvaluationBatch(outputs, [float(each["output"] == each["team"]) for each in traces], traces)

    def make_reflective_dataset(self, candidate: dict[str, str], batch: Any, names: list[str]) -> dict[str, Any]:
        return dict.fromkeys(names, batch.trajectories)

    def log(self, message: str) -> None:
        pass


def alone(local_run: engine.LocalRun, model: StubModel, proposer: StubModel, cache: bool) -> str:
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        adapter = Adapter(model, pool)
        result = gepa.optimize(
            {"prompt": START},
            [case.columns for case in local_run.prepare()[1]],
            adapter=adapter,
            reflection_lm=lambda prompt: ask(proposer, prompt),
            stop_callbacks=ScoreThresholdStopper(1.0),
            cache_evaluation=cache,
            logger=adapter,
            seed=local_run.experiment.spec.seed,
        )
    return str(result.best_candidate["prompt"])


def through_bakeoff(local_run: engine.LocalRun) -> str:
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder)) as store:
        card = run(engine.run(local_run, store))
    assert card.best_variant, card.message
    return str(card.best_variant["chat"]["prompt"])


def experiment(cases: int, seed: int, model: str, proposer: str) -> Experiment:
    rows = [{"ticket": f"topic{n % TOPICS}-{n}", "team": f"team{n % TOPICS}"} for n in range(cases)]
    spec = {
        "dataset": {"cases": rows, "expected": "team"},
        "seed": seed,
        "variants": [{"name": "router", "chat": {"model": "openai/small", "baseUrl": model, "prompt": START}}],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "limits": {"concurrency": CONCURRENCY},
        "search": {
            "algorithm": "gepa",
            "trials": 100,
            "holdout": 0,
            "space": {"chat.prompt": {"text": {}}},
            "proposer": {"model": "openai/big", "baseUrl": proposer},
        },
    }
    return Experiment.model_validate({"metadata": {"name": "route"}, "spec": spec})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=60, help="up to 200, the most that bakeoff compares on")
    parser.add_argument("--delay", type=float, default=0.05, help="seconds that each model call takes")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    sides = {
        "gepa alone": lambda local_run, *stubs: alone(local_run, *stubs, cache=False),
        "gepa alone, with its cache": lambda local_run, *stubs: alone(local_run, *stubs, cache=True),
        "through bakeoff": lambda local_run, *_: through_bakeoff(local_run),
    }
    rows: dict[str, list[tuple[int, int, float]]] = {name: [] for name in sides}
    for seed in range(options.seeds):
        prompts = set()
        for name, side in sides.items():
            with StubModel(student, delay=options.delay) as model, StubModel(teacher, delay=options.delay) as proposer:
                local_run = engine.LocalRun(experiment(options.cases, seed, model.url, proposer.url), Path())
                started = time.perf_counter()
                prompts.add(side(local_run, model, proposer))
                rows[name].append((model.calls, proposer.calls, time.perf_counter() - started))
        if len(prompts) > 1:
            raise SystemExit(f"With seed {seed} they reached different prompts: {prompts}")
    print(f"{'Mean of ' + str(options.seeds) + ' seeds':28}{'model calls':>12}{'proposals':>11}{'seconds':>9}")
    for name, runs in rows.items():
        calls, proposals, seconds = map(statistics.fmean, zip(*runs, strict=True))
        print(f"{name:28}{calls:12.1f}{proposals:11.1f}{seconds:9.2f}")
    for ours, *theirs in zip(rows.pop("through bakeoff"), *rows.values(), strict=True):
        if sum(ours[:2]) > min(sum(each[:2]) for each in theirs):
            raise SystemExit("bakeoff made more calls than gepa alone.")


if __name__ == "__main__":
    main()
