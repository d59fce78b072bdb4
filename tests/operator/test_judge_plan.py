"""What a pass over a Judge decides, from plain values."""

import math

import pytest

from bakeoff_core.records.evidence import Calibration
from bakeoff_operator.controllers.judge_plan import JudgeState, ObservedJudge, decide
from bakeoff_operator.controllers.judges import calibration_jobs
from bakeoff_operator.stalls import Blocker
from bakeoff_operator.workloads.plan import Crash, ObservedWorkloads, Workload
from bakeoff_operator.workloads.sources import Sources
from tests.operator.objects import NOW, SETTINGS, experiment, judge_spec, made_job

BODY = experiment() | {"kind": "Judge"}
NEVER = math.inf


def state(kappa=None, **spec):
    estimate = {"mean": kappa, "stderr": 0.1, "low": 0, "high": 1}
    question = {"name": "good", "labels": 50, "accuracy": estimate, "kappa": estimate, "confusion": {}}
    calibration = None if kappa is None else Calibration(questions=[question])
    return JudgeState(judge_spec(**spec), Sources(BODY, {}), "key", calibration)


def observed(found, job=None):
    """`job` is how its Job fares, if it has one."""
    desired = calibration_jobs(BODY, found, SETTINGS) if isinstance(found, JudgeState) else []
    body = made_job(desired[0].manifest["metadata"]["generateName"] if desired else "old")
    return ObservedJudge(BODY, NOW, found, desired, ObservedWorkloads([Workload(body, **job)] if job else []))


RUNS = {"running": True}
BROKE = {"ended_at": NOW, "crash": Crash("BudgetExhausted", "", permanent=True)}
# What status shows, the Jobs created and deleted, and the seconds until the next pass.
CASES = {
    "needs no labels": (observed(state(labelled=False)), "Ready Uncalibrated", 0, 0, NEVER),
    "starts a calibration": (observed(state()), "Reconciling Calibrating", 1, 0, 2),
    "waits for it": (observed(state(), RUNS), "Reconciling Calibrating", 0, 0, NEVER),
    "reports its end": (observed(state(), BROKE), "Stalled BudgetExhausted", 0, 0, 60),
    "meets minKappa": (observed(state(0.6, minKappa=0.6), RUNS), "Ready Calibrated", 0, 1, NEVER),
    "falls short": (observed(state(0.5, minKappa=0.6)), "Stalled BelowMinKappa", 0, 0, NEVER),
    "waits for files": (observed(Blocker("ConfigMapMissing", "", 15), RUNS), "Reconciling ConfigMapMissing", 0, 1, 15),
    "waits for the store": (observed(Blocker("StoreFull", "", 15), RUNS), "Reconciling StoreFull", 0, 0, 5),
}


@pytest.mark.parametrize(("seen", "status", "created", "deleted", "requeue"), CASES.values(), ids=CASES)
def test_decide(seen, status, created, deleted, requeue):
    plan = decide(seen)
    [holding] = (each for each in plan.status["conditions"] if each["status"] == "True")
    assert (f"{holding['type']} {holding['reason']}", plan.requeue_after) == (status, requeue)
    assert (len(plan.workloads.create), len(plan.workloads.delete)) == (created, deleted)
    assert plan.ready == (holding["type"] == "Ready")
