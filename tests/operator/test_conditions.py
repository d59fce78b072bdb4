import math

import pytest

from bakeoff_core.spec.status import ExperimentStatus
from bakeoff_operator.controllers.conditions import experiment_status, stall_reason, urgent_part, with_blocker
from bakeoff_operator.stalls import NEVER_STALLS, Blocker, StallTimer
from tests.operator.objects import NOW, card, experiment

GATE = {"rules": [{"metric": "accuracy", "atLeast": 0.9}]}


def holding(status):
    return {each["type"] for each in status["conditions"] if each["status"] == "True"}


@pytest.mark.parametrize(
    ("phase", "verdict", "gated", "true"),
    [
        ("Pending", None, False, {"Reconciling"}),
        ("Running", None, True, {"Reconciling"}),
        ("Running", "Passed", True, {"Reconciling"}),
        ("Succeeded", None, False, {"Ready", "Complete"}),
        ("Succeeded", "Passed", True, {"Ready", "Complete", "Passed"}),
        ("Succeeded", "Failed", True, {"Stalled", "Complete"}),
        ("Succeeded", "Inconclusive", True, {"Stalled", "Complete"}),
        ("Failed", "Passed", True, {"Stalled", "Complete"}),
        ("Stalled", None, True, {"Stalled"}),
        ("Suspended", None, False, {"Stalled"}),
    ],
)
def test_conditions(phase, verdict, gated, true):
    body = experiment(generation=3, **({"gate": GATE} if gated else {}))
    status = experiment_status(body, card(phase=phase, verdict=verdict), NOW)
    assert holding(status) == true
    parsed = ExperimentStatus.model_validate(status)
    assert {parsed.observed_generation, *(each.observed_generation for each in parsed.conditions)} == {3}


@pytest.mark.parametrize(("stalled", "true"), [(False, {"Reconciling"}), (True, {"Stalled"})])
def test_a_blocker_takes_a_pass_away(stalled, true):
    blocked = with_blocker(card(phase="Succeeded", verdict="Passed"), Blocker("JudgeMissing", "Gone."), stalled)
    status = experiment_status(experiment(gate=GATE), blocked, NOW)
    assert (holding(status), blocked.verdict, "verdict" in status) == (true, None, False)


def test_the_same_scorecard_gives_the_same_status_later():
    first = experiment_status(experiment(), card(phase="Succeeded"), NOW)
    assert experiment_status(experiment(first), card(phase="Succeeded"), NOW + 999) == first


def test_only_progress_may_wait():
    def of(generation=1, **fields):
        return urgent_part(experiment_status(experiment(generation=generation), card(phase="Running", **fields), NOW))

    assert of() == of(progress={"done": 5})
    assert of() not in (of(generation=2), of(run=2), of(reason="Unschedulable"))


def test_a_stall_of_an_older_generation_is_not_this_ones():
    status = experiment_status(experiment(), card(phase="Stalled", reason="SecretMissing"), NOW)
    assert stall_reason(experiment(status)) == "SecretMissing"
    assert stall_reason(experiment(status, generation=2)) is None


def test_the_stall_timer_runs_for_one_cause_of_one_generation():
    timer, secret, image = StallTimer(), Blocker("SecretMissing", "", 15), Blocker("ImagePullFailed", "", 15)
    steps = [
        (secret, 1, 0, 15),
        (secret, 1, 10, 5),
        (secret, 1, 20, 0),
        (secret, 2, 21, 15),
        (image, 2, 30, 15),
        (None, 2, 31, math.inf),
        (image, 2, 99, 15),
        (Blocker("Calibrating", "", NEVER_STALLS), 2, 999, math.inf),
    ]
    for blocker, generation, now, left in steps:
        timer = timer.advanced(blocker, generation, None, now)
        assert timer.left == left
    assert StallTimer().advanced(secret, 1, "SecretMissing", 0).stalled
