"""Whatever the spec, the faults and the edits, a run ends, and what it says holds together.

BAKEOFF_TEST_SCENARIOS=1000 tries more of them.
"""

import os
import random

import pytest

from bakeoff_core.records.wire import Conclude, Evaluate, Pool
from bakeoff_core.spec.trial import TrialSpec
from tests.simulation import ERROR, MISSING, PAIRWISE, Runner, Simulation, spec_of

K, TEXT = "python.config.k", "python.config.text"
RULES = [
    {"metric": "score", "atLeast": 0.5},
    {"metric": "quality", "maxRegression": 0.1},
    {"metric": "cost", "minImprovement": "10%"},
    {"metric": "errors", "atMost": 0.1},
    {"metric": "latency", "statistic": "p95", "atMost": 2},
    {"metric": "cost", "statistic": "p50", "maxRegression": "10%"},
]


class Scenario:
    def __init__(self, store, seed):
        dice = self.dice = random.Random(seed)
        self.sim, self.seed = Simulation(store), seed
        self.rows, self.group_size = dice.choice([1, 2, 3, 9, 30]), dice.choice([1, 1, 4])
        self.variants = [self._variant(name) for name in "abc"[: dice.randint(1, 3)]]
        self.variants += dice.choice(
            [[], [], [{"name": "floor", "anchor": "majority"}], [{"name": "old", "recorded": {"run": "previous"}}]]
        )
        self.algorithm = dice.choice([None, None, "grid", "random", "tpe", "gepa"])
        self.judges = PAIRWISE if dice.random() < 0.3 else {}
        self.fixed = {
            "dataset": {"path": "cases.csv", "expected": "label"},
            "metrics": [{"name": "quality"} | ({"judge": {"name": "judge"}} if self.judges else {"value": {}})],
            "baseline": dice.choice(self.variants)["name"],
            "repeats": dice.choice([1, 1, 2]),
            "race": {"enabled": dice.choice([None, True, False])},
        }
        self.search = {"holdout": dice.choice([0, 0.3, 0.9]), "pareto": dice.choice([["score"], ["cost", "score"]])}
        self.runners, self.by_hand = {}, {}
        self.edit()

    def _variant(self, name):
        variant = {"name": name, "version": name, "python": {"function": "app:f", "config": {"k": 1, "text": ""}}}
        extras = [{}, {}, {"runner": {"image": "own"}}, {} if name == "a" else {"matrix": {K: [1, 2, 3]}}]
        return variant | self.dice.choice(extras)

    def edit(self):
        """Draws afresh all that continues a run."""
        dice, fields = self.dice, self.fixed | {"limits": {"concurrency": self.dice.choice([3, 64])}}
        if dice.random() < 0.7:
            candidate = dice.choice([None, None, dice.choice(self.variants)["name"]])
            fields["gate"] = {"rules": dice.sample(RULES, 2), "candidate": candidate}
        if self.algorithm:
            space = {TEXT: {"text": {}}} if self.algorithm == "gepa" else {K: {"values": dice.sample(range(7), 5)}}
            sizes = {"trials": dice.randint(1, 6), "parallel": dice.randint(1, 3)}
            fields["search"] = self.search | sizes | {"algorithm": self.algorithm, "space": space}
        self.spec = spec_of(*self.variants, **fields)
        self.open()

    def open(self):
        self.live = self.sim.open(self.spec, self.rows, lambda row: str(row // self.group_size), judges=self.judges)
        for runner in self.runners.values():
            runner.live = self.live

    def answer(self, variant, row, repeat):
        own = random.Random(f"{self.seed} {variant}")
        fault, rate, quality = own.choice([ERROR, MISSING]), own.choice([0, 0, 0, 0, 0.04, 0.04, 1]), own.random()
        luck = random.Random(f"{quality} {row} {repeat}")
        return fault if luck.random() < rate else luck.random() < quality

    def disturb(self):
        dice = self.dice
        match dice.randrange(12):
            case 0:
                self.edit()
            case 1:
                self.sim.restart()
                self.open()
            case 2:
                self.runners.clear()
            case 3:
                k = dice.choice([None, 2, 9])
                params, stop = {K: k} if k else {}, dice.random() < 0.5
                self.by_hand[k] = TrialSpec(experiment="test", variant="a", params=params, stop=stop)
                self.live.adopt(list(self.by_hand.values()))

    def work(self, pool):
        if pool not in self.runners:
            self.runners[pool] = Runner(self.live, self.answer, pool)
        runner = self.runners[pool]
        if pool != Pool("optimize"):
            runner.evaluate(self.dice.choice([None, None, 2]))
            runner.report()
            return
        feedback = [runner.send(Evaluate({TEXT: text}, [0])) for text in ("x", "y")]
        if all(each.results or each.failure or not each.trial for each in feedback):
            runner.send(Conclude(next((each.trial for each in feedback if each.results), None), "Done."))

    def finish(self):
        for turn in range(300):
            if turn < 10:
                self.disturb()
            view = self.live.refresh(alive=[runner.name for runner in self.runners.values()])
            if view.scorecard.ended and turn >= 10:
                return view.scorecard
            assert view.pools or view.scorecard.ended, "it waits for nobody"
            for pool in view.pools:
                self.work(pool)
        pytest.fail(f"it never ends: {view.scorecard.reason}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("BAKEOFF_TEST_SCENARIOS", "40"))))
def test_any_run_ends_and_holds_together(store, seed):
    scenario = Scenario(store, seed)
    card = scenario.finish()
    assert card.run == 1
    assert {result.phase for result in card.results} <= {"Succeeded", "Pruned", "Failed"}
    assert (card.verdict is None) == (scenario.spec.gate is None)
    if best := card.result(card.best):
        assert (best.phase, best.role) == ("Succeeded", "contestant")
    if card.verdict == "Passed":
        candidate = card.result(card.gate.candidate)
        assert (card.phase, candidate.cases) == ("Succeeded", card.dataset.holdout or scenario.rows)
    assert card.progress.done == card.progress.planned or (card.search and card.phase == "Failed")

    # The store alone gives the same answer, so nothing that was cached had gone stale.
    scenario.sim.restart()
    scenario.open()
    scenario.live.release(alive=())
    assert scenario.live.refresh().scorecard == card
