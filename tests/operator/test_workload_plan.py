import math

import pytest

from bakeoff_operator.stalls import NEVER_STALLS, Blocker
from bakeoff_operator.workloads.plan import (
    RETRY_SECONDS,
    Crash,
    CrashHistory,
    DesiredWorkload,
    ObservedWorkloads,
    Workload,
    plan_workloads,
)
from tests.operator.objects import made_job

CRASH = Crash("RunnerCrashed", "It exited with 1.")
QUOTA = Blocker("QuotaExceeded", "No room.", 300)


def desired(name, **fields):
    return DesiredWorkload(made_job(name), **fields)


def planned(desired, workloads, now):
    return plan_workloads(desired, ObservedWorkloads(workloads), now)


def workload(name, record=None, **fields):
    return Workload(desired(name).with_history(record or CrashHistory()), **fields)


def names(bodies):
    return "".join(body["metadata"]["generateName"] for body in bodies)


@pytest.mark.parametrize(
    ("wanted", "seen", "stop", "start"),
    [
        ([desired("a"), desired("b", has_work=False)], [], "", "a"),
        ([desired("a")], [workload("a", running=True)], "", ""),
        ([desired("b")], [workload("a", running=True)], "a", "b"),
        ([], [workload("a", running=True)], "a", ""),
        ([desired("a")], [workload("a", running=True), workload("a", running=True)], "a", ""),
        ([desired("a", has_work=False)], [workload("a", running=True)], "", ""),
        ([desired("a", has_work=False)], [workload("a", ended_at=0)], "a", ""),
        ([desired("a", has_work=False)], [workload("a", blocked=QUOTA)], "a", ""),
        ([desired("a", has_work=False)], [workload("a", blocked=Blocker("Queued", "It waits."))], "", ""),
        ([desired("a")], [workload("a", ended_at=0)], "a", "a"),
        ([desired("a")], [workload("a", blocked=QUOTA)], "", ""),
        (
            [desired("a", has_work=False), desired("b")],
            [workload("a", ended_at=0), workload("b", blocked=QUOTA)],
            "ab",
            "b",
        ),
    ],
)
def test_what_starts_and_stops(wanted, seen, stop, start):
    plan = planned(wanted, seen, 1)
    assert (names(plan.delete), names(plan.create)) == (stop, start)


def test_crashes_stall_and_their_retries_end():
    now, job, history = 0, desired("a").with_history(CrashHistory()), []
    while True:
        failed = Workload(job, ended_at=now, crash=CRASH)
        plan = planned([desired("a")], [failed], now)
        history.append(bool(plan.blocker))
        if not plan.create:
            if plan.requeue_after == math.inf:
                break
            now += plan.requeue_after
            plan = planned([desired("a")], [failed], now)
        [job] = plan.create
    assert history == [False, False, True, True, True, True, True, True]
    assert now == sum(RETRY_SECONDS)


def test_a_stall_lasts_through_a_retry_until_there_is_progress():
    retry = workload("a", CrashHistory(0, 3, CRASH), running=True)
    assert planned([desired("a")], [retry], 0).blocker.reason == "RunnerCrashed"
    assert planned([desired("a", progress=1)], [retry], 0).blocker is None


def test_a_crash_after_progress_is_forgiven():
    plan = planned([desired("a", progress=9)], [workload("a", CrashHistory(0, 2, CRASH), ended_at=0, crash=CRASH)], 0)
    assert (plan.blocker, Workload(plan.create[0]).history) == (None, CrashHistory(9))


def test_a_permanent_fault_stalls_at_once():
    plan = planned([desired("a")], [workload("a", ended_at=0, crash=Crash("MissingKey", "", permanent=True))], 0)
    assert (plan.blocker.reason, plan.create) == ("MissingKey", [])


@pytest.mark.parametrize(("running", "grace"), [(True, NEVER_STALLS), (False, 300)])
def test_waiting_for_a_turn_is_no_stall(running, grace):
    seen = [workload("a", running=running), workload("b", blocked=QUOTA)]
    assert planned([desired("a"), desired("b")], seen, 0).blocker.grace == grace
