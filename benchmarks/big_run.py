"""Fills a store with one large finished run, through the real coordinator, for `benchmarks.ui` to read.

usage: python -m benchmarks.big_run FOLDER [RESULTS]
"""

import random
import sys

from bakeoff_core.coordinator import Coordinator, Setup
from bakeoff_core.records.evidence import Case, Output, Result, Score, Snapshot, Usage
from bakeoff_core.records.notes import TAKEN_FOR
from bakeoff_core.records.wire import AddCases, FinishLoad, Hello
from bakeoff_core.store import Store
from tests.simulation import Runner, spec_of

NAME = "support"
VARIANTS = {"current": 0.8, "short": 0.75, "strict": 0.85, "small": 0.7}
TOPICS = ["billing", "delivery", "refund", "account", "other"]
LANGUAGES = ["en", "de", "fr", "es", "ja"]
RARE_WORD = "zeppelin"  # In one output of 10,000.

_dice = random.Random(0)
_WORDS = ["".join(_dice.choices("etaoinshrdlucmfwypvbgk", k=_dice.randint(2, 9))) for _ in range(5000)]
_SENTENCES = [" ".join(_dice.choices(_WORDS, k=12)).capitalize() + "." for _ in range(20_000)]


def case_of(row):
    topic, language = _dice.choice(TOPICS), _dice.choice(LANGUAGES)
    inputs = {"ticket": " ".join(_dice.choices(_SENTENCES, k=2)), "language": language}
    return Case(f"t{row}", f"key{row}", inputs, {"topic": topic}, None, {"language": language}, {"topic": topic})


def reply():
    return f"The answer: {' '.join(_dice.choices(_SENTENCES, k=2))}" + f" {RARE_WORD}" * (_dice.random() < 1e-4)


class _Runner(Runner):
    def _result(self, task):
        chance, truth = VARIANTS[self.briefs[task.trial].name], task.case.classes["topic"]
        said = truth if _dice.random() < chance else _dice.choice(TOPICS)
        scores = {
            "topic": Score(1.0) if said == truth else Score(0.0, f"expected {truth}, got {said}", TAKEN_FOR + said),
            "quality": Score(float(_dice.random() < chance)),
        }
        usage = Usage(1, 60, _dice.randrange(20, 60), _dice.random() / 1000)
        return Result(task.trial, task.slot, Output(reply(), None, usage, _dice.lognormvariate(0, 0.5)), None, scores)


def fill(folder, results):
    spec = spec_of(
        *VARIANTS,
        dataset={"path": "tickets.csv", "expected": "topic", "slices": ["language"]},
        metrics=[{"name": "topic", "classification": {}}, {"name": "quality", "value": {}}],
        baseline="current",
        gate={"allCases": True, "rules": [{"metric": "quality", "maxRegression": 0.01}]},
        limits={"concurrency": 5000},
    )
    size = results // len(VARIANTS)
    with Store(folder) as store:
        live = Coordinator(store).open(Setup("", NAME, spec, sources=str(size)), reopen_finished=False)
        runner = _Runner(live, None)
        if runner.send(Hello()).load:
            for start in range(0, size, 10_000):
                runner.send(AddCases(start, list(map(case_of, range(start, min(start + 10_000, size))))))
            snapshot = Snapshot(str(size), size, ["ticket", "language", "topic"], classes={"topic": sorted(TOPICS)})
            runner.send(FinishLoad(snapshot))
        runner.work()
        return live.refresh().scorecard


if __name__ == "__main__":
    card = fill(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000)
    print(f"{card.experiment}@{card.run}: {card.progress.done:,} results, {card.phase}, gate {card.verdict}")
