from bakeoff_core.coordinator import View
from bakeoff_core.records.stored import TrialRecord
from bakeoff_operator.controllers.trials import Trials, TrialsView, decide, requested_trials
from tests.operator.objects import card, experiment, made


def showing(run=1, joined=None, stop=False):
    record = TrialRecord(number=0, name="one", variant="one", params={}, origin="declared", point="", stop=stop)
    scorecard = card(run=run, results=[{"name": "one", "variant": "one", "phase": "Succeeded"}])
    return TrialsView(experiment(), View(scorecard, [record], {}), joined or {})


def mirror(**fields):
    [write] = decide(showing(**fields), [])
    return write.trial | {"metadata": write.trial["metadata"] | {"uid": "made"}, "status": write.status}


def by_hand(variant="one"):
    return made("mine", spec={"experiment": "demo", "variant": variant})


def test_a_mirror_that_is_right_is_left_alone():
    assert list(decide(showing(), [mirror()])) == []


def test_a_deleted_mirror_comes_back_still_stopped():
    assert mirror(stop=True)["spec"]["stop"] is True


def test_a_mirror_of_an_older_run_is_removed_and_never_joins():
    old = mirror()
    assert requested_trials(experiment(), 2, [old, by_hand()]).keys() == {"mine"}
    assert requested_trials(experiment(), 1, [old]).keys() == {old["metadata"]["name"]}
    assert [write.trial for write in decide(showing(run=2), [old]) if write.status is None] == [old]


def test_a_hand_made_trial_takes_the_place_of_its_mirror():
    found = decide(showing(joined={"mine": "one"}), [mirror(), by_hand()])
    assert [write.status and write.status["phase"] for write in found] == ["Succeeded", None]


def test_a_hand_made_trial_says_why_it_cannot_join():
    assert "Choose from: one" in next(decide(showing(), [by_hand("two")])).status["message"]
    assert "no such Experiment" in next(decide(None, [by_hand()])).status["message"]


def test_only_a_persons_change_is_news():
    trials, ours = Trials(kube=None), mirror()
    stopped = ours | {"spec": ours["spec"] | {"stop": True}}
    steps = [(ours, False), (ours | {"status": {}}, False), (stopped, False), (stopped, True), (by_hand(), False)]
    assert [bool(trials.note(body, deleted=gone)) for body, gone in steps] == [False, False, True, True, True]


def test_kubectl_shows_a_rounded_score():
    result = {"name": "mine", "metrics": {"score": {"mean": 8 / 15, "stderr": 0, "cases": 15}}}
    view = TrialsView(experiment(), View(card(results=[result]), [], {}), {"mine": "mine"})
    [write] = decide(view, [by_hand()])
    assert (write.status["score"], write.status["metrics"]["score"]["mean"]) == (0.5333, 8 / 15)
