"""A gate does not pass an app on outputs that the candidate's own calls did not make."""

import itertools

import pytest

from tests.client.test_python_variants import app, folder, run  # noqa: F401
from tests.client.test_seen_calls import agent, stub  # noqa: F401
from tests.stub_model import Fault, Raw

# ruff: noqa: F811

AS_GOOD = {"candidate": "v", "rules": [{"metric": "score", "maxRegression": 0.4}]}
ALWAYS = {"candidate": "v", "rules": [{"metric": "score", "statistic": "pass^2", "atLeast": 0.5}]}
ONE_AT_A_TIME = {"concurrency": 1}
ASK = """
import httpx
client = httpx.Client(verify=False)
def say(prompt, model="m"):
    body = {"model": model, "messages": [{"role": "user", "content": str(prompt)}]}
    reply = client.post(URL + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"] if reply.is_success else None
"""


def compare(*lines, only="m", cases=16, **more):
    current = agent(*lines, before=ASK, name="current")
    cheaper = current | {"name": "v", "rewrite": {"model": "small", "only": only}}
    return run(current, cheaper, cases=cases, gate=AS_GOOD, **more)


def test_a_rewrite_that_changes_nothing_cannot_pass_early(stub):
    results = compare('return say(case["n"])', only="other", cases=200)
    assert "has changed no request" in results.message
    assert not results.ready


@pytest.mark.parametrize(
    ("fault", "reason"), [(Fault(404), "UnknownModel"), (Fault(400, "no tools here"), "RequestRejected")]
)
def test_a_fallback_does_not_stand_in_for_the_rewritten_model(stub, fault, reason):
    stub.reply = lambda request: fault if request.body["model"] == "small" else "ok"
    assert compare('return say(case["n"]) or say(case["n"], "spare")').reason == reason


def test_an_app_may_fall_back_on_the_few_inputs_that_the_rewritten_model_declines(stub):
    too_long = Fault(400, "maximum context length is 5")
    stub.reply = lambda request: too_long if (request.body["model"], request.prompt) == ("small", "3") else "ok"
    assert compare('return say(case["n"]) or say(case["n"], "spare")').verdict == "Passed"


def test_a_call_that_a_rewrite_cannot_reach_stops_the_run(stub):
    results = compare('say("a")', 'return quietly("b", "by_urllib")', only=None)
    assert "cannot reach one of the app's calls" in results.message
    assert not results.ready


def test_replies_that_variants_share_through_the_apps_cache_pass_no_gate(stub):
    lines = "import pathlib", 'kept = pathlib.Path("reply%d" % case["n"])'
    lines += 'if case["n"] % 2 or not kept.exists(): kept.write_text(say(case["n"]))', "return kept.read_text()"
    results = compare(*lines, limits=ONE_AT_A_TIME)
    assert results.verdict == "Inconclusive"
    assert "cache" in results.gate.rules[0].message


@pytest.mark.parametrize(("wrap", "verdict"), [("functools.cache(say)", "Inconclusive"), ("say", "Passed")])
def test_repeats_from_the_apps_cache_are_not_further_tries(stub, wrap, verdict):
    variant = agent('return wrapped(case["n"])', before=f"{ASK}import functools\nwrapped = {wrap}")
    assert run(variant, cases=10, repeats=2, gate=ALWAYS, limits=ONE_AT_A_TIME).verdict == verdict


def test_an_app_that_needs_no_model_for_some_cases_passes(stub):
    assert compare('return say(case["n"]) if case["n"] % 2 else "ok"', repeats=2).verdict == "Passed"


def test_a_cache_that_was_filled_earlier_does_not_hide_a_worse_model(stub):
    stub.reply = lambda request: "no" if request.body["model"] == "small" else "ok"
    results = compare('return "ok" if case["n"] >= 4 else say(case["n"])', cases=40)
    assert results.verdict == "Inconclusive"
    assert "36 outputs" in results.gate.rules[0].message


@pytest.mark.parametrize(("declined", "cases"), [(36, 40), (4, 8)])
def test_a_gate_does_not_pass_on_what_the_fallback_answered(stub, declined, cases):
    too_long = Fault(400, "maximum context length is 5")
    stub.reply = lambda request: (
        too_long if request.body["model"] == "small" and int(request.prompt) < declined else "ok"
    )
    results = compare('return say(case["n"]) or say(case["n"], "spare")', cases=cases)
    assert results.verdict == "Inconclusive"
    assert f"{declined} outputs for which the app fell back" in results.gate.rules[0].message


def test_a_shorter_request_to_the_rewritten_model_is_no_fallback(stub):
    stub.reply = lambda request: Fault(400, "maximum context length is 5") if request.prompt == "long" else "ok"
    assert compare('return say("long") or say("short") and say("safe?", "guard")').verdict == "Passed"


@pytest.mark.parametrize("cases", [100, 300])
def test_an_app_that_seldom_needs_a_model_is_not_stopped(stub, cases):
    asks_late = "import itertools\nnumbers = itertools.count()"
    current = agent('return say(1) if next(numbers) >= 80 else "ok"', before=ASK + asks_late, name="current")
    cheaper = current | {"name": "v", "rewrite": {"model": "small"}}
    # One at a time, so that both need the model for the same cases.
    assert run(current, cheaper, cases=cases, gate=AS_GOOD, limits=ONE_AT_A_TIME).ready


def answering_as(*ids):
    def reply(request):
        choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
        return Raw({"model": ids[int(request.prompt) % len(ids)], "choices": [choice]})

    return reply


@pytest.mark.parametrize("kind", ["chat", "outputs", "calls"])
@pytest.mark.parametrize(
    ("before", "after", "verdict"), [("a", "b", "Inconclusive"), ("a", "a", "Passed"), ("ab", "ab", "Passed")]
)
def test_reused_replies_of_a_model_that_no_longer_answers_pass_no_gate(stub, kind, before, after, verdict):
    def verdict_on(cases, version="1"):
        variant = agent('return say(case["n"])', f"# {next(edits) if kind == 'calls' else ''}", before=ASK)
        if kind == "chat":
            variant = {"name": "v", "chat": {"model": "openai/m", "prompt": "{{ n }}"}}
        gate = {"rules": [{"metric": "score", "atLeast": 0.3}]}
        return run(variant | {"version": version}, cases=cases, gate=gate).verdict

    edits = itertools.count()
    stub.reply = answering_as(*before)
    assert verdict_on(8) == "Passed"
    stub.reply = answering_as(*after)
    assert [verdict_on(12), verdict_on(12)] == [verdict, verdict]
    assert stub.calls == 12
    assert verdict_on(12, version="2") == "Passed"


@pytest.mark.parametrize(
    ("value", "rule", "verdict"),
    [
        (0, {"atMost": 0.01}, "Inconclusive"),
        (0, {"atMost": 0.2}, "Passed"),
        (1, {"atLeast": 0.99}, "Inconclusive"),
        (0, {"maxRegression": 0.01, "better": "lower"}, "Inconclusive"),
        (3, {"atMost": 3}, "Passed"),
    ],
)
def test_a_few_cases_do_not_show_that_a_measured_event_never_happens(value, rule, verdict):
    source = f"import bakeoff\ndef answer(case): return bakeoff.Result('ok', measures={{'leaks': {value}}})"
    gate = {"candidate": "v", "rules": [{"metric": "leaks", **rule}]}
    results = run(*app(source, current={}, v={}), cases=20, gate=gate)
    assert results.verdict == verdict
