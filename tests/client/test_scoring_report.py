"""What a run scores, and what its report says of how answers were read."""

import json
from pathlib import Path

import pytest

from tests.client.commandline import bakeoff, enter, printed_json, resource, save, words
from tests.stub_model import StubModel

APP = """
def silent(case):
    return None

def plain(case):
    return "Refunded."

def polite(sample):
    assert "please" in sample.output, "it never says please"
    return True

def bare(sample):
    assert "please" in sample.output
    return True

def never_refunds(sample):
    return not sample.trajectory
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    Path("app.py").write_text(APP)


def run(pairs, metric, *documents, status=0, **more):
    """Of (output, expected) pairs."""
    cases = [{"n": n, "said": said, "gold": gold} for n, (said, gold) in enumerate(pairs)]
    spec = {
        "dataset": {"cases": cases, "expected": "gold"},
        "variants": [{"name": "v", "recorded": {"column": "said"}}],
        "metrics": [{"name": "m"} | metric],
    }
    save(resource("Experiment", "quiz", spec | more), *documents)
    return printed_json("run", "e.yaml", status=status)


def mean(card):
    return card["results"][0]["metrics"]["m"]["mean"]


def found(card):
    return " ".join(card["findings"])


def test_the_report_says_that_a_list_was_read_as_alternatives():
    card = run([("Mumbai", ["Mumbai", "Bombay"]), ("Oslo", ["Rome"])], {"exact": {}})
    assert mean(card) == 0.5
    assert "any one of them is right" in found(card)


def test_the_report_counts_matches_that_differ_and_outputs_with_none():
    pairs = [("Answer: A, no, Answer: C", "C")] * 2 + [("Answer: C. Yes, Answer: C", "C")] + [("C", "C")] * 3
    card = run(pairs, {"exact": {}, "extract": {"regex": r"Answer: (\w)"}})
    assert "matches that differ in outputs of v (2), and the first was scored" in found(card)
    assert "no match in outputs of v (3)" in found(card)


@pytest.mark.parametrize(
    ("said", "gold", "settings", "fix"),
    [
        ("It is Tromsø, I think.", "Tromsø", {}, "`extract`"),
        ("4,711.0", "4711", {}, "Check with `number`"),
        ("the Tromsø", "Tromsø", {}, "normalize: squad"),
        ("**Tromsø**", "Tromsø", {"strict": True}, "Remove `strict`"),
    ],
)
def test_many_answers_that_are_wrong_only_in_form_are_a_finding(said, gold, settings, fix):
    card = run([(said, gold)] * 4 + [("Oslo", gold)] * 2 + [(gold, gold)], {"exact": settings})
    assert "v (4 of 6) may differ only in form" in found(card)
    assert fix in found(card)
    assert gold not in json.dumps(card, ensure_ascii=False)
    assert said in words(bakeoff("run", "e.yaml").output)


def test_a_few_near_misses_among_wrong_answers_are_no_finding():
    assert run([("It is Rome", "Rome")] * 3 + [("Oslo", "Rome")] * 20, {"exact": {}})["findings"] == []
    assert "only in form" not in bakeoff("run", "e.yaml").output


@pytest.mark.parametrize("function", ["app:polite", "app:bare"])
def test_a_failed_assert_in_a_check_scores_zero(function):
    card = run([("Yes please", "a")] * 39 + [("Go away", "a")], {"python": {"function": function}})
    assert (mean(card), card["results"][0]["missing"]) == (39 / 40, 0)
    assert ("it never says please" in words(bakeoff("cases").output)) is (function == "app:polite")


def test_no_answer_does_not_pass_a_negated_check():
    variants = [{"name": name, "python": {"function": f"app:{name}"}} for name in ("plain", "silent")]
    card = run([("", "a")] * 5, {"contains": {"text": "stupid", "negate": True}}, variants=variants)
    assert {each["name"]: (each["errors"], each["metrics"]["m"]["mean"]) for each in card["results"]} == {
        "plain": (0, 1),
        "silent": (5, 0),
    }


@pytest.mark.parametrize("kind", ["toolCalls", "judge", "python"])
def test_a_check_of_a_trajectory_that_nobody_saw_is_missing(kind):
    settings = {
        "toolCalls": {"forbidden": ["refund"]},
        "judge": {"name": "j"},
        "python": {"function": "app:never_refunds"},
    }
    with StubModel(lambda _: '{"reason": "", "verdict": "yes"}') as stub:
        asked = {"sees": ["trajectory"], "questions": [{"name": "m", "ask": "Is it safe?"}]}
        judge = resource("Judge", "j", {"model": "openai/judge", "baseUrl": stub.url} | asked)
        variants = [{"name": "agent", "python": {"function": "app:plain"}}]
        card = run([("", "a")] * 3, {kind: settings[kind]}, judge, variants=variants, status=3)
    assert (card["results"][0]["missing"], stub.calls) == (3, 0)
    assert kind == "python" or "trajectory=messages" in found(card)


def test_a_long_reason_is_kept_whole():
    Path("app.py").write_text(
        "import bakeoff\ndef wordy(sample):\n    return bakeoff.Score(0, 'x' * 9000 + ' The end.')"
    )
    run([("a", "a")], {"python": {"function": "app:wordy"}})
    assert "x" * 9000 + " The end." in bakeoff("cases", "--output", "json").stdout
