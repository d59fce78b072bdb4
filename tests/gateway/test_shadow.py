"""From a request to a verdict, with the local store and the local engine."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import aiohttp
import pytest
import yaml

from bakeoff import exporting
from bakeoff.local import engine
from bakeoff.readers import LocalReader
from bakeoff_core.capture import LocalSink, captured, conversation_of
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment, JudgeSpec
from bakeoff_core.store import captures, expiry
from tests.gateway.wiring import EXAMPLES, gateway_on, nginx_mirror, question, until
from tests.stub_model import StubModel, tool_call

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
PRODUCTION = {"name": "production", "recorded": {"column": "response"}}
PREFERRED = {"name": "preferred", "judge": {"name": "support"}}


def answer(request):
    """The small model always refunds, in words or by a call. The judge prefers a refund."""
    model = request.body["model"]
    if model == "judge":
        first = request.text.partition("<output-A-")[2].partition("</output-A-")[0]
        return json.dumps({"reason": f"zebra {first}", "verdict": "A" if "refund" in first else "B"})
    action = "refund" if model == "small" else "wait"
    return tool_call(action, note="zebra") if request.body.get("tools") else f"zebra {action}"


@pytest.fixture
def stub():
    with StubModel(answer) as stub:
        yield stub


@pytest.fixture
def run(store, stub, tmp_path):
    def replay(model):
        return {"name": model, "chat": {"model": f"openai/{model}", "baseUrl": stub.url, "replay": True}}

    def run(*variants, cases=12, expected=None, **fields):
        spec = {
            "dataset": {"traffic": {"source": "shop", "sample": 1, "cases": cases}, "expected": expected},
            "variants": [replay(each) if isinstance(each, str) else each for each in variants],
            "metrics": [PREFERRED],
        }
        questions = [{"name": "preferred", "ask": "Which helps more?", "pairwise": True}]
        judge = JudgeSpec.model_validate({"model": "openai/judge", "baseUrl": stub.url, "questions": questions})
        experiment = Experiment.model_validate({"metadata": {"name": "shadow"}, "spec": spec | fields})
        return asyncio.ensure_future(engine.run(engine.LocalRun(experiment, tmp_path, {"support": judge}), store))

    return run


async def send(url, count, **options):
    async with aiohttp.ClientSession() as client:
        for n in range(count):
            body = question(f"zebra {n}", temperature=0.25, **({"tools": TOOLS} if n % 2 else {}))
            async with client.post(url, json=body, **options) as reply:
                assert reply.ok


def stored_text(store):
    return b"".join(path.read_bytes() for path in store.folder.glob("evidence.db*"))


async def test_a_pairwise_verdict_on_proxied_traffic_and_then_keep(run, store, stub):
    gate = {"rules": [{"metric": "preferred", "atLeast": 0.5}]}
    async with gateway_on(LocalSink(store.folder, "shop"), upstream=stub.url) as gateway:
        await send(gateway.chat, 2)
        running = run(PRODUCTION, "small", baseline="production", gate=gate)
        await until(lambda: gateway.recorder.sample)
        await send(gateway.chat, 12)
        card = await running
        await until(lambda: not gateway.recorder.sample)
    assert (gateway.recorder.captured, gateway.recorder.skips) == (12, {"not_asked": 2})
    assert (card.verdict, card.best, card.result("small").metrics["preferred"].mean) == ("Passed", "small", 1)
    assert card.result("production").metrics["tokens"].mean > 0
    replayed = [request.body for request in stub.requests if request.body["model"] == "small"]
    assert (len(replayed), sum(body.get("tools") == TOOLS for body in replayed)) == (12, 6)
    assert {body["temperature"] for body in replayed} == {0.25}
    exported = exporting.dataset(LocalReader(store), "shadow")
    assert list(exported.columns) == ["messages", "tools", "request", "conversation", "response", "usage", "latency"]

    assert b"zebra" in stored_text(store)
    expiry.sweep(store, time.time() + 7 * 86400)
    assert b"zebra" not in stored_text(store)
    for command in (["show"], ["cases"], ["cases", "--full"], ["diff", "shadow@1", "shadow@1"], ["export"]):
        done = await asyncio.to_thread(cli, store, *command)
        assert done.exit_code == 0, (command, done.output)
    assert json.loads(cli(store, "show", "-o", "json").stdout)["results"] == card.model_dump(mode="json")["results"]


async def test_productions_reply_can_be_the_right_answer(run, store, stub):
    metrics = [{"name": "same", "exact": {}}, {"name": "close", "fuzzy": {}}]
    gate = {"candidate": "small", "rules": [{"metric": "same", "maxRegression": 0.3}]}
    async with gateway_on(LocalSink(store.folder, "shop"), upstream=stub.url) as gateway:
        running = run(PRODUCTION, "small", "twin", expected="response", metrics=metrics, gate=gate)
        await until(lambda: gateway.recorder.sample)
        await send(gateway.chat, 12)
        card = await running
    assert [card.result(name).metrics["same"].mean for name in ("production", "twin", "small")] == [1, 1, 0]
    assert (card.verdict, card.result("twin").metrics["close"].mean) == ("Failed", 1)


def logged(tmp_path, store, rows, variants, **fields):
    spec = {"dataset": {"cases": rows}, "variants": variants, **fields}
    experiment = Experiment.model_validate({"metadata": {"name": "log"}, "spec": spec})
    return engine.run(engine.LocalRun(experiment, tmp_path, {}), store)


async def test_words_beside_tool_calls_are_checked_and_judged(store, stub, tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    rows = [{"question": "Well?", "response": {"role": "assistant", "content": "You fool.", "tool_calls": [call]}}]
    metrics = [
        {"name": "word", "contains": {"text": "fool", "negate": True}},
        {"name": "pattern", "regex": {"pattern": "fool", "negate": True}},
        {"name": "kind", "judge": {"model": "openai/judge", "baseUrl": stub.url, "ask": "Is it kind?"}},
    ]
    stub.reply = lambda request: json.dumps({"reason": "", "verdict": "no" if "fool" in request.text else "yes"})
    card = await logged(tmp_path, store, rows, [PRODUCTION], metrics=metrics)
    assert [card.result("production").metrics[each["name"]].mean for each in metrics] == [0, 0, 0]


@pytest.mark.parametrize("spelt", [dict, json.dumps])
async def test_exported_traffic_keeps_its_cost(store, tmp_path, spelt):
    rows = [{"question": "Well?", "response": "Yes", "usage": spelt({"prompt_tokens": 7, "usd": 0.25})}]
    variant = {"name": "production", "recorded": {"column": "response", "usageColumn": "usage"}}
    card = await logged(tmp_path, store, rows, [variant], metrics=[{"name": "cheap", "cost": {"atMost": 1}}])
    assert card.result("production").metrics["cost"].mean == 0.25


async def test_prices_give_production_a_cost_where_it_reported_tokens(store, tmp_path):
    usages = [{"prompt_tokens": 3, "completion_tokens": 2}, None]
    rows = [{"n": n, "request": {"model": "own"}, "response": "Yes", "usage": each} for n, each in enumerate(usages)]
    variant = {"name": "production", "recorded": {"column": "response", "usageColumn": "usage"}}
    prices = {"own": {"inputPerMillion": 1e6, "outputPerMillion": 2e6}}
    card = await logged(
        tmp_path, store, rows, [variant], metrics=[{"name": "any", "regex": {"pattern": "."}}], prices=prices
    )
    assert card.result("production").metrics["cost"].mean == 7


def cli(store, *arguments):
    from typer.testing import CliRunner

    from bakeoff.cli import app

    return CliRunner().invoke(app, arguments, env={"BAKEOFF_STORE": str(store.folder)})


async def test_a_mirror_has_no_response_and_says_so_before_any_call(run, store, stub):
    async with gateway_on(LocalSink(store.folder, "shop"), mirror=True) as gateway:
        running = run(PRODUCTION, "small", baseline="production")
        await until(lambda: gateway.recorder.sample)
        await send(gateway.chat, 1, headers={"Host": "api.example.com-shadow"})
        card = await running
    assert (card.phase, card.reason, stub.calls) == ("Failed", "NoResponse", 0)
    assert "a mirror never sees production's answer" in card.message


async def test_a_verdict_behind_a_real_nginx_mirror(run, store, stub, tmp_path):
    with ExitStack() as stack:
        async with gateway_on(LocalSink(store.folder, "shop"), mirror=True) as gateway:
            mirror = nginx_mirror(tmp_path, f"127.0.0.1:{stub.port}", f"127.0.0.1:{gateway.port}", patience="5s")
            url = stack.enter_context(mirror) + "/chat/completions"
            running = run("big", "small", baseline="big", gate={"rules": [{"metric": "preferred", "atLeast": 0.5}]})
            await until(lambda: gateway.recorder.sample)
            await send(url, 12)
            card = await running
        await send(url, 2)  # With the gateway gone.
    assert (card.verdict, card.dataset.cases) == ("Passed", 12)


async def test_a_functions_own_columns_are_known_from_what_was_captured(run, store, stub):
    calls = [captured(conversation_of(), {"text": f"t{n}", "label": f"t{n}"}, {"response": "x"}) for n in range(3)]
    captures.receive(store, "", "shop", calls, now=time.time(), always=True)
    stub.reply = lambda request: request.prompt

    def trying(prompt, expected="label"):
        variant = {"name": "echo", "chat": {"model": "openai/m", "baseUrl": stub.url, "prompt": prompt}}
        return run(variant, cases=3, expected=expected, metrics=[{"name": "same", "exact": {}}])

    assert "Did you mean 'text'?" in (await trying("{{ txet }}")).message
    assert "Did you mean 'label'?" in (await trying("{{ text }}", expected="lable")).message
    for hidden in ("label", "response"):
        with pytest.raises(InvalidInput, match="hidden from variants"):
            await trying("{{ %s }}" % hidden)  # noqa: UP031
    assert stub.calls == 0
    assert (await trying("{{ text }}")).results[0].metrics["same"].mean == 1
    assert (await trying('{"say": "{{ text }}"}')).phase == "Succeeded"


async def test_the_command_serves_and_drains_on_sigterm(stub, tmp_path):
    stub.delay = 0.5
    command = ["-m", "bakeoff", "gateway", "shop", "--upstream", stub.url, "--port", "0"]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, cwd=tmp_path, stdout=subprocess.PIPE)
    try:
        url = (await process.stdout.readline()).split()[-1].decode()
        sending = asyncio.ensure_future(send(f"{url}/chat/completions", 1))
        await until(lambda: stub.in_flight)
    finally:
        process.send_signal(signal.SIGTERM)
    await sending
    assert b"Requests: 1. Captured: 0. Skipped: 1 not_asked." in await process.stdout.read()
    assert await process.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one of upstream"),
        (["--upstream", "api.openai.com"], "must be a base URL"),
        (["--mirror", "--redact", "emails"], "Did you mean 'email'?"),
        (["--mirror", "--pattern", "("], "no regular expression"),
    ],
)
def test_the_command_refuses_bad_settings(store, arguments, message):
    done = cli(store, "gateway", "shop", *arguments)
    assert (done.exit_code, message in done.output) == (2, True), done.output


@pytest.mark.parametrize("name", ["proxy.yaml", "mirror.yaml"])
def test_the_examples_are_valid(name, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    experiment = Experiment.model_validate(yaml.safe_load((EXAMPLES / name).read_text()))
    judge = yaml.safe_load((EXAMPLES / "judge.yaml").read_text())
    judges = {judge["metadata"]["name"]: JudgeSpec.model_validate(judge["spec"])}
    assert engine.LocalRun(experiment, EXAMPLES, judges).prepare()[0].digest == "traffic:checkout"
