"""How often the real planner passes a candidate that is worse by exactly the margin, and how often its intervals hold.

usage: python -m benchmarks.gates [RUNS [PART OF A ROW'S NAME]]
"""

import sys
import tempfile
from functools import partial

import numpy as np

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Calibration, HumanLabel
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.store import Store
from tests.simulation import MISSING, Simulation, by_name, spec_of

MARGIN = 0.1
GATE = {"rules": [{"metric": "quality", "maxRegression": MARGIN}]}
AT_ONCE = {"concurrency": 2000}
JUDGED = [{"name": "quality", "judge": {"name": "judge"}}]
JUDGES = {"judge": JudgeSpec(model="openai/judge", questions=[{"name": "quality", "ask": "Is it good?"}])}


def at_the_margin(dice, names, cases):
    old = dice.random(cases) < 0.8
    # Each breaks 0.8 * 0.2 of the cases and fixes 0.2 * 0.3 of them: a loss of 0.1.
    new = {name: np.where(old, dice.random(cases) >= 0.2, dice.random(cases) < 0.3) for name in names}
    return by_name(old=old.tolist(), **{name: scores.tolist() for name, scores in new.items()})


def false_passes(store, candidates, runs, cases, seed, race=False):
    dice = np.random.default_rng(seed)
    names = [f"c{index}" for index in range(candidates)]
    spec = spec_of("old", *names, gate=GATE, race={"enabled": race}, limits=AT_ONCE)
    sims = (Simulation(store, name=f"{candidates}-{race}-{run}") for run in range(runs))
    return np.mean([sim.run(spec, cases, at_the_margin(dice, names, cases)).verdict == "Passed" for sim in sims])


def false_passes_of_a_winner_named_afterwards(store, runs, cases, seed):
    """Ten are compared. The best is then named, and the others are deleted."""
    dice, names, passes = np.random.default_rng(seed), [f"c{index}" for index in range(10)], 0
    for run in range(runs):
        sim, answer = Simulation(store, name=f"named-{run}"), at_the_margin(dice, names, cases)
        winner = sim.run(spec_of("old", *names, gate=GATE, limits=AT_ONCE), cases, answer).gate.candidate
        passes += sim.run(
            spec_of("old", winner, gate=GATE | {"candidate": winner}, limits=AT_ONCE), cases, answer
        ).ready
    return passes / runs


def false_passes_in_five_tries(store, runs, cases, seed):
    dice, spec, passes = np.random.default_rng(seed), spec_of("old", "new", gate=GATE, limits=AT_ONCE), 0
    for run in range(runs):
        sim = Simulation(store, name=f"tries-{run}")
        cards = (
            sim.run(spec, cases, at_the_margin(dice, ["new"], cases), triggers={"rerun": str(n)}) for n in range(5)
        )
        passes += any(card.ready for card in cards)
    return passes / runs


def false_passes_in_five_orders(store, runs, cases, seed):
    """The candidate gives the same results each time, and a new `seed` only has the gate meet them in another order."""
    dice, passes = np.random.default_rng(seed), 0
    specs = [spec_of("old", "new", gate=GATE, limits=AT_ONCE, seed=order) for order in range(5)]
    for run in range(runs):
        sim, answer = Simulation(store, name=f"orders-{run}"), at_the_margin(dice, ["new"], cases)
        passes += any(sim.run(spec, cases, answer).ready for spec in specs)
    return passes / runs


def false_passes_as_missing_results_come_in(store, runs, cases, seed):
    """Four in a hundred of the candidate's results are missing, and each of four reruns gets half of those left."""
    dice, spec, passes = np.random.default_rng(seed), spec_of("old", "new", gate=GATE, limits=AT_ONCE), 0

    def lacking(rows, answer):
        return lambda variant, row, _: MISSING if variant["name"] == "new" and row in rows else answer(variant, row, 0)

    for run in range(runs):
        sim, answer = Simulation(store, name=f"missing-{run}"), at_the_margin(dice, ["new"], cases)
        answers = [lacking(range(cases // 25 >> n), answer) for n in range(5)]
        passes += any(sim.run(spec, cases, each, triggers={"retry": str(n)}).ready for n, each in enumerate(answers))
    return passes / runs


def coverage_of_the_best_of_twenty(store, runs, cases, seed):
    dice, names, truth, covered = np.random.default_rng(seed), [f"c{index}" for index in range(20)], 0.7, 0
    for run in range(runs):
        answer = by_name(**{name: (dice.random(cases) < truth).tolist() for name in names})
        card = Simulation(store, name=f"best-{run}").run(spec_of(*names, limits=AT_ONCE), cases, answer)
        found = card.result(card.best).metrics["score"]
        covered += found.low <= truth <= found.high
    return covered / runs


def labels_of(rows, **trials):
    """Each Trial gives its Judge's scores, which are also its outputs, and people's."""
    labels = [
        HumanLabel("quality", name, str(row), digest(float(judged[row])), float(human[row]))
        for name, (judged, human) in trials.items()
        for row in rows
    ]
    return {"judges": JUDGES, "calibrations": {"judge": Calibration(labels=labels)}}


def coverage_of_corrected_scores(store, runs, sizes, seed):
    """A group's cases are all good or all bad, and the Judge passes half of the bad groups. People label 60 cases."""
    dice, groups, truth, covered = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes), 0.6, 0
    for run in range(runs):
        good = dice.random(len(sizes)) < truth
        human, judged = good[groups], (good | (dice.random(len(sizes)) < 0.5))[groups]
        card = Simulation(store, name=f"groups-{len(sizes)}-{run}").run(
            spec_of("a", metrics=JUDGED, limits=AT_ONCE),
            len(groups),
            by_name(a=judged.tolist()),
            group=lambda row: str(groups[row]),
            **labels_of(dice.choice(len(groups), 60, replace=False), a=(judged, human)),
        )
        found = card.results[0].metrics["quality"].corrected
        covered += found.low <= truth <= found.high
    return covered / runs


def false_passes_of_a_lenient_judge(store, runs, cases, seed):
    """People would find the candidate worse by the margin. The Judge misses half of its faults, and 60 are labelled."""
    dice, spec, passes = (
        np.random.default_rng(seed),
        spec_of("old", "new", metrics=JUDGED, gate=GATE, limits=AT_ONCE),
        0,
    )
    for run in range(runs):
        old, new = dice.random(cases) < 0.8, dice.random(cases) < 0.7
        judged = new | (dice.random(cases) < 0.5)
        labels = labels_of(dice.choice(cases, 60, replace=False), old=(old, old), new=(judged, new))
        answer = by_name(old=old.tolist(), new=judged.tolist())
        passes += Simulation(store, name=f"lenient-{run}").run(spec, cases, answer, **labels).ready
    return passes / runs


ROWS = {
    "False passes: one candidate": partial(false_passes, candidates=1, cases=200),
    "False passes: the best of ten": partial(false_passes, candidates=10, cases=200),
    "False passes: the best of ten, raced": partial(false_passes, candidates=10, cases=200, race=True),
    "False passes: the best of ten, named afterwards": partial(false_passes_of_a_winner_named_afterwards, cases=200),
    "False passes: five tries": partial(false_passes_in_five_tries, cases=200),
    "False passes: five orders": partial(false_passes_in_five_orders, cases=200),
    "False passes: five runs that fill in missing results": partial(false_passes_as_missing_results_come_in, cases=200),
    "False passes: a lenient Judge, with labels": partial(false_passes_of_a_lenient_judge, cases=200),
    "Coverage: the best of twenty": partial(coverage_of_the_best_of_twenty, cases=200),
    "Coverage: corrected, 20 groups of 10": partial(coverage_of_corrected_scores, sizes=[10] * 20),
    "Coverage: corrected, 10 groups of 10 and 100 of 1": partial(
        coverage_of_corrected_scores, sizes=[10] * 10 + [1] * 100
    ),
}

if __name__ == "__main__":
    runs, wanted = int(sys.argv[1]) if sys.argv[1:] else 1000, "".join(sys.argv[2:3])
    print("| | rate | standard error |\n|---|---|---|")
    for name, simulate in ROWS.items():
        if wanted in name:
            with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
                rate = simulate(store, runs=runs, seed=0)
            print(f"| {name} | {rate:.1%} | {np.sqrt(rate * (1 - rate) / runs):.1%} |", flush=True)
