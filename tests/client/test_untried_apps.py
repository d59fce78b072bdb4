"""A gate does not pass an app on outputs that the candidate's own calls did not make."""

import pytest

from tests.client.test_python_variants import folder, run  # noqa: F401
from tests.client.test_seen_calls import agent, stub  # noqa: F401
from tests.stub_model import Fault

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
