import math

import pytest

from bakeoff_operator.staffing import RETRY_SECONDS, Crash, CrashHistory, Opening, Workload, staff
from bakeoff_operator.trouble import ENDLESS, Trouble

CRASH = Crash("RunnerCrashed", "It exited with 1.")
QUOTA = Trouble("QuotaExceeded", "No room.", 300)


def opening(name, **fields):
    return Opening({"metadata": {"generateName": name, "annotations": {}}}, **fields)


def workload(name, record=None, **fields):
    return Workload(opening(name).filled(record or CrashHistory()), **fields)


def names(bodies):
    return "".join(body["metadata"]["generateName"] for body in bodies)


@pytest.mark.parametrize(
    ("openings", "seen", "stop", "start"),
    [
        ([opening("a"), opening("b", has_work=False)], [], "", "a"),
        ([opening("a")], [workload("a", running=True)], "", ""),
        ([opening("b")], [workload("a", running=True)], "a", "b"),
        ([], [workload("a", running=True)], "a", ""),
        ([opening("a")], [workload("a", running=True), workload("a", running=True)], "a", ""),
        ([opening("a", has_work=False)], [workload("a", running=True)], "", ""),
        ([opening("a", has_work=False)], [workload("a", ended_at=0)], "a", ""),
        ([opening("a", has_work=False)], [workload("a", blocked=QUOTA)], "a", ""),
        ([opening("a")], [workload("a", ended_at=0)], "a", "a"),
        ([opening("a")], [workload("a", blocked=QUOTA)], "", ""),
        (
            [opening("a", has_work=False), opening("b")],
            [workload("a", ended_at=0), workload("b", blocked=QUOTA)],
            "ab",
            "b",
        ),
    ],
)
def test_what_starts_and_stops(openings, seen, stop, start):
    plan = staff(openings, seen, 1)
    assert (names(plan.stop), names(plan.start)) == (stop, start)


def test_crashes_stall_and_their_retries_end():
    now, job, history = 0, opening("a").filled(CrashHistory()), []
    while True:
        failed = Workload(job, ended_at=now, crash=CRASH)
        plan = staff([opening("a")], [failed], now)
        history.append(bool(plan.trouble))
        if not plan.start:
            if plan.look_again == math.inf:
                break
            now += plan.look_again
            plan = staff([opening("a")], [failed], now)
        [job] = plan.start
    assert history == [False, False, True, True, True, True, True, True]
    assert now == sum(RETRY_SECONDS)


def test_a_stall_lasts_through_a_retry_until_there_is_progress():
    retry = workload("a", CrashHistory(0, 3, CRASH), running=True)
    assert staff([opening("a")], [retry], 0).trouble.reason == "RunnerCrashed"
    assert staff([opening("a", progress=1)], [retry], 0).trouble is None


def test_a_crash_after_progress_is_forgiven():
    plan = staff([opening("a", progress=9)], [workload("a", CrashHistory(0, 2, CRASH), ended_at=0, crash=CRASH)], 0)
    assert (plan.trouble, Workload(plan.start[0]).record) == (None, CrashHistory(9))


def test_a_permanent_fault_stalls_at_once():
    plan = staff([opening("a")], [workload("a", ended_at=0, crash=Crash("MissingKey", "", permanent=True))], 0)
    assert (plan.trouble.reason, plan.start) == ("MissingKey", [])


@pytest.mark.parametrize(("running", "patience"), [(True, ENDLESS), (False, 300)])
def test_waiting_for_a_turn_is_no_stall(running, patience):
    seen = [workload("a", running=running), workload("b", blocked=QUOTA)]
    assert staff([opening("a"), opening("b")], seen, 0).trouble.patience == patience
