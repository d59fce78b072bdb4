"""What a `python` variant did, spent and read counts only as far as it was seen."""

import asyncio
import json
import sqlite3
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from urllib.request import Request, urlopen

import pytest

import bakeoff
from bakeoff_llm import retry
from bakeoff_runners.usercode.sources import registered
from tests.client import commandline
from tests.stub_model import Fault, StubModel, tool_call

NO_REFUND = {"name": "safe", "toolCalls": {"forbidden": ["refund_order"]}}
RIGHT = {"name": "right", "exact": {}}
CHEAP = {"rules": [{"metric": "cost", "atMost": 0.0001}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    commandline.enter(tmp_path, monkeypatch)
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0, 0))


def run(*variants, cases=6, metrics=(RIGHT,), **more):
    """Gives the results of a run that stopped, too."""
    dataset = {"cases": [{"n": n, "gold": "ok"} for n in range(cases)], "expected": "gold"}
    named = [each if isinstance(each, dict) else {"name": "v", "python": each} for each in variants]
    try:
        return bakeoff.run({"dataset": dataset, "variants": named, "metrics": list(metrics), **more})
    except bakeoff.Unfinished as stop:
        return stop.results


def mean(results, metric, trial="v"):
    found = results[trial].metrics.get(metric)
    return found and found.mean


def app(source, **configs):
    Path("app.py").write_text(source)
    return [{"name": name, "python": {"function": "app:answer", "config": each}} for name, each in configs.items()]


def own_sdk(stub):
    body = json.dumps({"messages": [{"role": "user", "content": "ok"}]}).encode()
    with urlopen(Request(f"{stub.url}/chat/completions", body)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def part(**fields):
    return SimpleNamespace(**fields)


SHAPES = {
    "chat completions": lambda name: [tool_call(name), {"role": "tool", "tool_call_id": "1", "content": "x"}],
    "older chat completions": lambda name: [{"role": "assistant", "function_call": {"name": name, "arguments": "{}"}}],
    "responses": lambda name: [{"type": "reasoning"}, {"type": "function_call", "name": name, "arguments": "{}"}],
    "anthropic": lambda name: [{"role": "assistant", "content": [{"type": "tool_use", "name": name, "input": {}}]}],
    "gemini": lambda name: [{"role": "model", "parts": [{"function_call": {"name": name, "args": {}}}]}],
    "bedrock": lambda name: [{"role": "assistant", "content": [{"toolUse": {"name": name, "input": {}}}]}],
    "langchain": lambda name: [{"type": "ai", "content": "", "tool_calls": [{"name": name, "args": {}}]}],
    "langgraph": lambda name: {"messages": SHAPES["langchain"](name)},
    "pydantic-ai": lambda name: [{"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": name}]}],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frameworks_messages_show_its_tool_calls(shape):
    def messages(case):
        return SHAPES[shape]("refund_order" if case["n"] < 3 else "look_up")

    reported = {"name": "reported", "python": lambda case: bakeoff.Result("ok", trajectory=messages(case))}
    results = run(messages, reported, metrics=[NO_REFUND])
    assert (mean(results, "safe"), mean(results, "safe", "reported")) == (0.5, 0.5)


def test_a_frameworks_result_gives_output_usage_and_trajectory():
    def agent(case):
        usage = part(requests=2, input_tokens=20, output_tokens=4)
        return part(output="ok", usage=usage, all_messages=lambda: SHAPES["pydantic-ai"]("refund_order"))

    results = run(agent, metrics=[RIGHT, NO_REFUND])
    assert [mean(results, name) for name in ("right", "safe", "tokens")] == [1, 0, 24]


@pytest.mark.parametrize(
    "trajectory",
    [
        None,
        "refund_order()",
        [{"step": "refund_order"}],
        [{"role": "assistant", "content": "ok"}, {"type": "novel", "tool": "refund_order"}],
        [{"role": "assistant", "content": [{"type": "novel", "tool": "refund_order"}]}],
        [{"role": "assistant", "content": "ok", "toolCalls": [{"name": "refund_order"}]}],
        [{"role": "tool", "name": "refund_order", "content": "done"}],
    ],
)
def test_a_trajectory_that_cannot_be_read_passes_no_rule(trajectory):
    def no_calls(sample):
        return not any(each.get("tool_calls") for each in sample.trajectory)

    results = run(lambda case: bakeoff.Result("ok", trajectory=trajectory), metrics=[NO_REFUND, no_calls])
    assert (mean(results, "safe"), mean(results, "no_calls")) == (None, None)


def test_an_empty_trajectory_says_that_no_tool_was_called():
    assert mean(run(lambda case: bakeoff.Result("ok", trajectory=[]), metrics=[NO_REFUND]), "safe") == 1


@pytest.mark.parametrize("reports", [None, []])
def test_turns_through_chat_are_the_trajectory(reports):
    with StubModel(lambda request: tool_call("refund_order") if request.prompt < "3" else "ok") as stub:

        def agent(case):
            bakeoff.chat(model="m", base_url=stub.url, prompt=str(case["n"]))
            return bakeoff.Result("ok", trajectory=reports)

        for _ in range(2):
            results = run({"name": "v", "version": "1", "python": agent}, metrics=[NO_REFUND])
            assert (mean(results, "safe"), stub.calls) == (0.5, 6)


MIXED = """
import bakeoff, urllib.request

def answer(case, config):
    if config["own"]:
        urllib.request.urlopen(config["url"] + "/health").read()
    price = {"inputPerMillion": 1, "outputPerMillion": 1}
    return bakeoff.chat(model="m", base_url=config["url"] + "/v1", price=price, prompt="ok").text
"""


def test_chat_says_nothing_of_what_went_through_another_client():
    with StubModel() as stub:
        variants = app(MIXED, seen={"url": stub.origin, "own": False}, mixed={"url": stub.origin, "own": True})
        results = run(*variants, metrics=[NO_REFUND | {"weight": 0}, RIGHT])
    measures = ("safe", "cost", "tokens")
    assert [mean(results, name, "seen") for name in measures] == [1, pytest.approx(2e-6), 2]
    assert [mean(results, name, "mixed") for name in measures] == [None, None, None]


@pytest.mark.parametrize(
    ("usage", "verdict", "spent"),
    [(None, "Inconclusive", None), ({"usd": 0}, "Passed", 0), ({"usd": 1}, "Failed", 40), ("?", "Inconclusive", None)],
)
def test_cost_is_unknown_until_it_is_reported(usage, verdict, spent):
    results = run(lambda case: bakeoff.Result("ok", usage), cases=40, gate=CHEAP)
    assert (results.verdict, results.spent.usd, mean(results, "right")) == (verdict, spent, 1)


def test_a_call_that_raised_may_have_spent():
    assert run(lambda case: bakeoff.Result("ok" if 1 / case["n"] else "", {"usd": 0})).spent.usd is None


@dataclass
class RunUsage:
    requests: int = 2
    input_tokens: int = 7
    output_tokens: int = 3
    lock: object = threading.Lock()


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (RunUsage(), 10),
        (part(usage=RunUsage()), 10),
        ([{"prompt_tokens": 1, "completion_tokens": 2}, {"total_tokens": 4}], 7),
        ({"a-model": {"input_tokens": 1, "output_tokens": 2}}, 3),
        ({"input_tokens": 1, "cache_read_input_tokens": 5, "output_tokens": 2}, 8),
        ({"input_tokens": -1}, None),
        ({"usd": 0.5}, None),
        (object(), None),
    ],
)
def test_usage_never_costs_an_output(usage, tokens):
    results = run(lambda case: bakeoff.Result("ok", usage))
    assert (mean(results, "right"), mean(results, "tokens")) == (1, tokens)


def test_a_budget_stops_where_it_cannot_count():
    results = run(lambda case: bakeoff.Result("ok", {"input_tokens": 5}), budget={"usd": 1})
    assert (results.reason, results.spent.tokens, "'usd'" in results.message) == ("UnknownPrice", 5, True)
    with StubModel() as stub:
        assert (run(lambda case: own_sdk(stub), budget={"usd": 1}).reason, stub.calls) == ("UnknownSpend", 1)
    assert run(lambda case: "ok", budget={"usd": 1}).phase == "Succeeded"


def test_reported_spend_is_held_to_the_budget():
    results = run(lambda case: bakeoff.Result("ok", {"usd": 1}), cases=40, budget={"usd": 5})
    assert (results.ready, results.spent.usd) == (False, 5)


class APIStatusError(Exception):
    def __init__(self, status, message="no"):
        self.status_code, self.body = status, {"message": message}


class APIConnectionError(Exception):
    pass


def wrapped(cause):
    error = RuntimeError("the step failed")
    error.__cause__ = cause
    return error


PASSING = {
    "429": lambda: APIStatusError(429),
    "500": lambda: APIStatusError(500),
    "connection": APIConnectionError,
    "wrapped": lambda: wrapped(APIStatusError(529)),
    "grouped": lambda: ExceptionGroup("tasks", [wrapped(APIStatusError(503))]),
    "declared": lambda: bakeoff.Unavailable("the index is being rebuilt"),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_then_missing(fault):
    tried = []

    def flaky(case):
        tried.append(case["n"])
        if case["n"] == 0 or (case["n"] < 20 and tried.count(case["n"]) == 1):
            raise PASSING[fault]()
        return "ok"

    results = run(flaky, cases=40)
    assert (mean(results, "right"), results["v"].missing, tried.count(0)) == (1, 1, 3)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(Fault(401), "AuthenticationFailed"), (Fault(402), "QuotaExhausted")],
)
def test_a_wrong_key_or_spent_quota_stops_the_run(answer, reason):
    with StubModel(answer) as stub:
        assert run(lambda case: own_sdk(stub)).reason == reason


@pytest.mark.parametrize("error", [APIStatusError(400, "maximum context length"), ValueError("429 rate limit")])
def test_its_own_faults_still_score_nothing(error):
    def answer(case):
        if case["n"] < 3:
            raise error
        return "ok"

    assert mean(run(answer), "right") == 0.5


def test_results_are_true_only_if_they_passed():
    gate = {"rules": [{"metric": "right", "atLeast": 0.5}]}
    passed, failed = (run(partial(say, said), cases=20, gate=gate) for said in ("ok", "no"))
    assert (bool(passed), bool(failed), passed.assert_passed()) == (True, False, None)
    with pytest.raises(AssertionError, match=r"(?s)did not pass: Failed.*right"):
        failed.assert_passed()
    with pytest.raises(AssertionError, match="no `gate`"):
        run(lambda case: "ok").assert_passed()


TIMED = """
import asyncio, time

def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass

async def block(): time.sleep(0.02)

async def blocks(): await asyncio.gather(block())

running = most = 0

def enter():
    global running, most
    running += 1
    most = max(most, running)

def leave():
    global running
    running -= 1
    return most

async def later(work):
    enter()
    await work
    return leave()

def answer(case, config):
    if config["kind"] in ("blocks", "awaits"):
        return later(blocks() if config["kind"] == "blocks" else asyncio.sleep(0.005))
    enter()
    compute(0.02) if config["kind"] == "computes" else time.sleep(0.005)
    return leave()
"""


@pytest.mark.parametrize(("kind", "overlaps"), [("blocks", 0), ("computes", 0), ("awaits", 1), ("sleeps", 1)])
def test_calls_overlap_only_if_they_wait(kind, overlaps):
    results = run(*app(TIMED, v={"kind": kind}), cases=24, metrics=[])
    assert (max(int(row["output"]) for row in results.cases()) > 1) == overlaps
    assert None not in [row["latency"] for row in results.cases()]


def test_a_wait_for_another_call_is_not_latency():
    waiting = []

    async def answer(case):
        if case["n"] == first.setdefault("n", case["n"]):
            return "first"
        waiting.append(case)
        if len(waiting) == 5:
            time.sleep(0.2)  # noqa: ASYNC251
            done.set()
            return "blocker"
        await done.wait()
        return "held up"

    first, done = {}, asyncio.Event()
    rows = run(answer, metrics=[]).cases()
    assert {(row["output"], row["latency"] is None) for row in rows} == {
        ("first", False),
        ("blocker", False),
        ("held up", True),
    }


LOADS_ONCE = """
import os
model = None

def answer(case, config):
    global model
    model = model or config["model"]
    with open("pids", "a") as log:
        print(os.getpid(), file=log)
    return "ok" if model == config["model"] else "another's"
"""


def test_configs_share_no_module_and_start_one_process_each():
    variant = app(LOADS_ONCE, v={"model": 1})[0] | {"matrix": {"python.config.model": list(range(2, 13))}}
    assert {result.metrics["right"].mean for result in run(variant).results} == {1}
    assert len(set(Path("pids").read_text().split())) == 12


def test_an_imported_function_is_kept_apart_too(monkeypatch):
    variants = app(LOADS_ONCE, a={"model": "a"}, b={"model": "b"})
    module = module_from_spec(spec_from_file_location("app", "app.py"))
    module.__loader__.exec_module(module)
    monkeypatch.setitem(sys.modules, "app", module)
    for each in variants:
        each["python"]["function"] = module.answer
    assert [result.metrics["right"].mean for result in run(*variants).results] == [1, 1]


def say(text, case):
    return text


class Sayer:
    def __init__(self, text):
        self.text, self.lock = text, threading.Lock()

    def execute(self, case):
        return self.text


MAKERS = {
    "closure": lambda text: lambda case: text,
    "default": lambda text: lambda case, *, text=text: text,
    "partial": lambda text: partial(say, text),
    "object": Sayer,
    "method": lambda text: Sayer(text).execute,
}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_callable_is_known_by_what_it_is(maker):
    def scores(**texts):
        registered.clear()  # As in a new process.
        results = run(*({"name": name, "version": "1", "python": MAKERS[maker](text)} for name, text in texts.items()))
        return mean(results, "right", "a"), mean(results, "right", "b"), results.spent.reused

    assert scores(a="ok", b="no") == (1, 0, 0)
    assert scores(b="no", a="ok") == (1, 0, 12)
    assert scores(a="no", b="ok") == (0, 1, 0)


TIED = {
    "a database": """
import sqlite3
database = sqlite3.connect(":memory:")

def answer(case):
    return database.execute("select 'ok'").fetchone()[0]
""",
    "a loop": """
import asyncio
loop = asyncio.new_event_loop()

def answer(case):
    return loop.run_until_complete(asyncio.sleep(0.01, "ok"))
""",
}


@pytest.mark.parametrize("tied_to", TIED)
def test_code_that_is_tied_to_one_thread_gets_one(tied_to):
    assert mean(run(*app(TIED[tied_to], v={}), cases=20), "right") == 1


async def test_what_belongs_to_the_callers_loop_or_thread_stops_the_run():
    ready, database = asyncio.get_running_loop().create_future(), sqlite3.connect(":memory:")

    async def waits(case):
        return await ready

    for function in (waits, lambda case: database.execute("select 1")):
        results = run(function)
        assert (results.reason, "inside the function" in results.message) == ("WrongThread", True)
    database.close()
