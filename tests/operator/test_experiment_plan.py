"""What a pass over an Experiment decides, from plain values."""

import math
from dataclasses import replace

import pytest

from bakeoff_operator.controllers.experiment_plan import ObservedExperiment, ObservedRun, decide, decide_unpublished
from bakeoff_operator.stalls import Blocker, StallTimer
from bakeoff_operator.workloads.plan import Crash, DesiredWorkload, ObservedWorkloads, Workload
from tests.operator.objects import NOW, card, experiment, made_job

RUNNING = card(phase="Running", reason="Evaluating")
PASSED = card(phase="Succeeded", reason="Finished", verdict="Passed")
FAILED = card(phase="Succeeded", reason="Finished", verdict="Failed")
DESIRED = [DesiredWorkload(made_job("a"))]
JOB = Workload(made_job("a"), running=True)
NO_SECRET = Workload(made_job("a"), blocked=Blocker("SecretMissing", "", 15))
NO_KEY = Workload(made_job("a"), ended_at=NOW, crash=Crash("MissingKey", "", permanent=True))
ROLLOUT = Blocker("RolloutInProgress", "", 900)
NEVER = math.inf


def observed(scorecard=RUNNING, jobs=(), refusals=(), status=None, **run):
    desired = [] if scorecard.ended else DESIRED
    workloads = ObservedWorkloads(jobs, refusals=refusals)
    return ObservedExperiment(experiment(status), NOW, ObservedRun(scorecard, desired=desired, **run), workloads)


def after(seconds, seen):
    return replace(seen, now=seen.now + seconds, timer=decide(seen).timer)


def shown(plan):
    holding = next(each for each in plan.status["conditions"] if each["status"] == "True")
    return f"{holding['type']} {holding['reason']}"


# What status shows, the Jobs created and deleted, and the seconds until the next pass.
CASES = {
    "starts a job": (observed(), "Reconciling Evaluating", 1, 0, 2),
    "waits for it": (observed(jobs=[JOB]), "Reconciling Evaluating", 0, 0, NEVER),
    "passes": (observed(PASSED, [JOB]), "Ready GatePassed", 0, 1, NEVER),
    "fails": (observed(FAILED), "Stalled GateFailed", 0, 0, NEVER),
    "wakes for its schedule": (observed(PASSED, until_schedule=60), "Ready GatePassed", 0, 0, 60),
    "waits for a secret": (observed(jobs=[NO_SECRET]), "Reconciling SecretMissing", 0, 0, 15),
    "stalls without it": (after(15, observed(jobs=[NO_SECRET])), "Stalled SecretMissing", 0, 0, NEVER),
    "stalls at once on a permanent crash": (observed(jobs=[NO_KEY]), "Stalled MissingKey", 0, 0, 60),
    "retries a refused job": (
        observed(refusals=[Blocker("QuotaExceeded", "", 300)]),
        *("Reconciling QuotaExceeded", 1, 0, 5),
    ),
    "stops for a rollout": (observed(jobs=[JOB], rollout=ROLLOUT), "Reconciling RolloutInProgress", 0, 1, 2),
    "reports a silent runner": (
        observed(jobs=[JOB], runner_fault=Blocker("RunnerSilent", "")),
        *("Stalled RunnerSilent", 0, 0, NEVER),
    ),
    "ignores one after the end": (
        observed(PASSED, runner_fault=Blocker("RunnerSilent", "")),
        *("Ready GatePassed", 0, 0, NEVER),
    ),
    "withdraws a pass for a bad edit": (
        observed(PASSED, [JOB], unopened=Blocker("InvalidSpec", "")),
        *("Stalled InvalidSpec", 0, 1, NEVER),
    ),
    "keeps runners while the store is away": (
        observed(PASSED, [JOB], unopened=Blocker("StoreUnavailable", "", 15)),
        *("Reconciling StoreUnavailable", 0, 0, 5),
    ),
    "keeps runners after its own error": (
        observed(PASSED, [JOB], unopened=Blocker("OperatorError", "", 15)),
        *("Reconciling OperatorError", 0, 0, 15),
    ),
    "gives no pass without results": (
        replace(observed(PASSED), results_blocker=Blocker("ResultsNameTaken", "")),
        *("Stalled ResultsNameTaken", 0, 0, NEVER),
    ),
}


@pytest.mark.parametrize(("seen", "status", "created", "deleted", "requeue"), CASES.values(), ids=CASES)
def test_decide(seen, status, created, deleted, requeue):
    plan = decide(seen)
    assert (shown(plan), plan.requeue_after) == (status, requeue)
    assert (len(plan.workloads.create), len(plan.workloads.delete)) == (created, deleted)


@pytest.mark.parametrize(
    ("scorecard", "written", "requeue"),
    [
        (RUNNING, False, NEVER),
        (card(phase="Running", reason="Evaluating", progress={"done": 5}), False, 2),
        (card(phase="Running", reason="Confirming"), True, NEVER),
        (PASSED, True, NEVER),
    ],
)
def test_only_progress_is_postponed(scorecard, written, requeue):
    seen = observed(scorecard, [JOB], status=decide(observed()).status)
    plan = decide(replace(seen, progress_due=NOW + 2))
    assert (plan.status is not None, plan.requeue_after) == (written, requeue)


@pytest.mark.parametrize(
    ("scorecard", "status", "published"), [(RUNNING, "Ready GatePassed", False), (FAILED, "Stalled GateFailed", True)]
)
def test_a_verdict_stands_until_a_scheduled_run_ends(scorecard, status, published):
    plan = decide(observed(scorecard, status=decide(observed(PASSED)).status, follows_verdict=True))
    assert (shown(plan), plan.card is not None) == (status, published)


@pytest.mark.parametrize(("grace", "status"), [(0, "Stalled ResultsNotWritten"), (2, "Reconciling ResultsNotWritten")])
def test_results_that_were_refused_leave_no_verdict(grace, status):
    seen = observed(FAILED, status=decide(observed(PASSED)).status, follows_verdict=True)
    seen = replace(seen, timer=StallTimer(("ResultsNotWritten", 1), NOW - 60))
    plan = decide_unpublished(seen, decide(seen), Blocker("ResultsNotWritten", "", grace))
    assert (shown(plan), plan.status.get("verdict"), plan.warning) == (status, None, True)
