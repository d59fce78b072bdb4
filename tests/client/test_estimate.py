# ruff: noqa: F401, F811 - Fixtures are imported.
import json

import pytest

from bakeoff_core.stats import decidable_margin
from tests.client.authoring import here, manifest, stub, write
from tests.client.commandline import bakeoff, printed_json

PRICE = {"inputPerMillion": 1, "outputPerMillion": 2}
YES = json.dumps({"reason": "Fine.", "verdict": "yes"})


@pytest.fixture
def spec(stub):
    stub.reply = lambda request: request.prompt if "response_format" not in request.body else verdict(request)
    return {
        "dataset": {"expected": "a", "cases": [{"q": f"Which one is the number {n}?", "a": "x"} for n in range(40)]},
        "defaults": {"chat": {"model": "m", "baseUrl": stub.url, "price": PRICE, "maxTokens": 50}},
        "variants": [{"name": n, "version": "1", "chat": {"prompt": n + " {{ q }}"}} for n in ("old", "new")],
        "metrics": [{"name": "right", "exact": {}}],
    }


def verdict(request):
    return YES.replace("yes", "A") if "two answers" in request.text else YES


def calls(span):
    return round(span["low"]["calls"]), round(span["high"]["calls"])


def lines(found):
    return {line["name"].split(" (")[0]: (*calls(line["use"]), line["reused"]) for line in found["lines"]}


def test_it_calls_nothing_makes_no_store_and_covers_the_run(spec, stub, here):
    file = manifest(spec | {"repeats": 2})
    found = printed_json("estimate", file)
    assert not stub.calls
    assert not (here / ".bakeoff").exists()
    spent = printed_json("run", file)["spent"]
    assert calls(found["total"]) == (spent["calls"],) * 2 == (160, 160)
    assert 0 < found["total"]["low"]["usd"] < found["total"]["high"]["usd"] < found["total"]["worst"]["usd"]
    assert spent["usd"] < found["total"]["high"]["usd"]


def test_an_edit_is_charged_for_what_the_run_then_pays(spec, stub):
    questions = [{"name": "good", "ask": "Good?"}, {"name": "better", "ask": "Better?", "pairwise": True}]
    judge = {"model": "j", "baseUrl": stub.url, "version": "1", "questions": questions}
    spec["metrics"] += [{"name": each["name"], "judge": {"name": "j"}} for each in questions]
    file = manifest(spec, j=judge)
    assert (
        calls(printed_json("estimate", file)["total"])
        == (printed_json("run", file)["spent"]["calls"],) * 2
        == (240, 240)
    )
    assert lines(printed_json("estimate", file)) == {
        "old": (0, 0, 40),
        "new": (0, 0, 40),
        "good": (0, 0, 80),
        "better": (0, 0, 80),
    }
    assert calls(printed_json("estimate", file, "--fresh")["total"]) == (240, 240)
    spec["variants"][1]["chat"]["prompt"] = "newer {{ q }}"
    questions[0]["ask"] = "Really good?"
    found = printed_json("estimate", manifest(spec, j=judge))
    assert lines(found) == {"old": (0, 0, 40), "new": (40, 40, 0), "good": (80, 80, 0), "better": (80, 80, 0)}
    assert printed_json("run", file)["spent"]["calls"] == 200


def test_what_can_change_unseen_is_paid_again_and_sized_by_the_last_run(spec):
    for variant in spec["variants"]:
        del variant["version"]
    spent = printed_json("run", file := manifest(spec))["spent"]
    total = printed_json("estimate", file)["total"]
    assert calls(total) == (80, 80)
    assert (total["low"]["usd"], total["high"]["usd"]) == pytest.approx((0.9 * spent["usd"], 1.1 * spent["usd"]))


def test_a_gate_on_latency_is_charged_for_timing_both_sides_again(spec):
    spec["gate"] = {"confidence": 0.5, "rules": [{"metric": "latency", "maxRegression": 100}]}
    bakeoff("run", manifest(spec))
    spec["variants"][1]["chat"]["prompt"] = "newer {{ q }}"
    found = printed_json("estimate", file := manifest(spec))
    assert calls(found["total"]) == (printed_json("run", file)["spent"]["calls"],) * 2 == (80, 80)


def test_verdicts_on_recorded_outputs_are_charged_once(spec, stub):
    judge = {"model": "j", "baseUrl": stub.url, "version": "1", "questions": [{"name": "good", "ask": "Good?"}]}
    spec["dataset"]["cases"] = [case | {"log": f"It is {n}."} for n, case in enumerate(spec["dataset"]["cases"])]
    spec["variants"] = [{"name": "logged", "recorded": {"column": "log"}}]
    file = manifest(spec | {"metrics": [{"name": "good", "judge": {"name": "j"}}]}, j=judge)
    for paid in (40, 0):
        forecast = calls(printed_json("estimate", file)["total"])
        assert forecast == (printed_json("run", file)["spent"]["calls"],) * 2 == (paid, paid)


def test_equal_trials_are_charged_once(spec):
    spec["variants"][1]["matrix"] = {"chat.temperature": [0, 0]}
    found = printed_json("estimate", file := manifest(spec))
    assert calls(found["total"]) == (printed_json("run", file)["spent"]["calls"],) * 2 == (80, 80)


def test_an_edited_variant_is_timed_by_the_last_run(spec):
    results = printed_json("run", manifest(spec))["results"]
    spec["variants"][0]["chat"]["prompt"] = "edited {{ q }}"
    seconds = 40 * next(each for each in results if each["name"] == "old")["metrics"]["latency"]["mean"]
    total = printed_json("estimate", manifest(spec))["total"]
    assert (total["low"]["seconds"], total["high"]["seconds"]) == pytest.approx((seconds / 2, seconds * 2), rel=0.01)


def test_an_unfinished_run_is_charged_for_the_rest(spec):
    for variant in spec["variants"]:
        del variant["version"]
    spent = printed_json("run", manifest(spec | {"budget": {"calls": 30}}), status=3)["spent"]["calls"]
    assert calls(printed_json("estimate", manifest(spec))["total"]) == (80 - spent,) * 2


@pytest.mark.parametrize(("budget", "fits"), [({"calls": 80}, "surely"), ({"calls": 79}, "no"), ({"usd": 1}, "surely")])
def test_the_worst_case_is_held_against_the_budget(spec, budget, fits):
    assert [cap["fits"] for cap in printed_json("estimate", manifest(spec | {"budget": budget}))["budget"]] == [fits]


def test_an_unknown_price_is_never_zero(spec):
    del spec["defaults"]["chat"]["price"]
    found = printed_json("estimate", file := manifest(spec))
    assert (found["total"]["low"]["usd"], found["unpriced"]) == (None, ["m"])
    assert "Cost: unknown" in bakeoff("estimate", file).stdout
    assert "price of m is unknown" in bakeoff("estimate", manifest(spec | {"budget": {"usd": 1}}), status=2).stderr


def test_a_search_gives_a_range_that_holds_the_run(spec):
    space = {"chat.prompt": {"values": ["old {{ q }}", "x", "b {{ q }}", "c {{ q }}"]}}
    file = manifest(spec | {"variants": spec["variants"][:1], "search": {"algorithm": "grid", "space": space}})
    found = printed_json("estimate", file)
    assert (found["trials"], found["reach"]["units"]) == (4, 12)
    assert calls(found["total"]) == (40 + 3 * 8, 40 + 3 * 28 + 12)
    assert 64 < printed_json("run", file)["spent"]["calls"] < 136


def test_turns_teams_and_conditions_count(spec):
    cases = [{"q": str(n), "t": ["a", "b"], "w": n < 1} for n in range(4)]
    agents = [{"name": "a"}, {"name": "b", "tools": [{"builtin": "serper"}]}]
    team = {"name": "team", "team": {"task": "{{ q }}", "maxSteps": 5, "agents": agents}}
    spec["metrics"] = [{"name": "good", "judge": {"name": "j"}, "when": "w"}]
    judge = {"model": "gpt-4o", "questions": [{"name": "good", "ask": "Good?"}]}
    in_turns = spec | {"dataset": {"turns": "t", "cases": cases}, "variants": spec["variants"][:1]}
    assert lines(printed_json("estimate", manifest(in_turns, j=judge))) == {"old": (12, 12, 0), "good": (1, 1, 0)}
    as_team = spec | {"dataset": {"cases": cases}, "variants": [team]}
    assert lines(printed_json("estimate", manifest(as_team, j=judge))) == {"team": (8, 20, 0), "good": (1, 1, 0)}


def test_it_says_which_gate_rules_the_cases_can_decide(spec):
    rules = [{"maxRegression": 0.02}, {"maxRegression": 0.3}, {"atLeast": 0.99}, {"atLeast": 0.8}]
    gate = {"rules": [{"metric": "right"} | rule for rule in rules]}
    reach = printed_json("estimate", manifest(spec | {"gate": gate}))["reach"]
    assert reach["margins"]["10%"] == pytest.approx(decidable_margin(40, 0.05, 0.1))
    assert [rule["decidable"] for rule in reach["rules"]] == [False, True, False, True]
    assert "about 1,6" in reach["rules"][0]["message"]


def test_a_prompt_optimizer_is_previewed(spec, stub):
    proposer = {"model": "p", "baseUrl": stub.url}
    search = {"algorithm": "agent", "trials": 9, "space": {"chat.prompt": {"text": {}}}, "proposer": proposer}
    file = manifest(spec | {"variants": spec["variants"][:1], "search": search, "budget": {"calls": 200}})
    preview = printed_json("estimate", file)["optimizer"]
    assert "old {{ q }}" in preview["firstPrompt"]
    assert (preview["proposals"], preview["affordable"], stub.calls) == (8, [4, 4], 0)
    assert "The budget allows 4," in bakeoff("estimate", file).stdout


def test_a_service_is_never_free_and_takes_nothing_from_the_budget(spec, stub):
    spec["variants"].append({"name": "web", "http": {"url": stub.url}})
    file = manifest(spec | {"budget": {"usd": 1}})
    for _ in ("before", "after a run"):
        found = printed_json("estimate", file, "--fresh")
        assert [line["use"]["high"]["usd"] is None for line in found["lines"]] == [False, False, True]
        assert (found["total"]["high"]["usd"], found["budget"][0]["fits"]) == (None, "surely")
        assert lines(found)["web"] == (40, 40, 0)
        bakeoff("run", file)
