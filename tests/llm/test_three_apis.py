"""Chat completions, Responses and Messages, through the model client."""

import asyncio
import json
import subprocess
import sys

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm import Meter, ModelClient, check_model, retry, transports
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.apis import chat_api_at, chat_api_for
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_llm.protocol import Tokens
from bakeoff_llm.thinking import without_thinking
from bakeoff_llm.web import Response
from tests.llm import wire
from tests.llm.wire import APIS, says
from tests.stub_model import Fault, Raw, StubModel

HELLO = [{"role": "user", "content": "hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 9}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": CITY}}]
PICTURE = "data:image/png;base64,AAAA"

each_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0, 0))
    with StubModel(says("hi")) as server:
        yield server


@pytest.fixture
async def client():
    async with ModelClient(Allowance()) as models:
        yield models


def model(stub, api, **fields):
    return ModelSettings.model_validate({"model": "openai/m", "baseUrl": stub.url, "api": api} | fields)


@each_api
@streamed_or_not
async def test_a_reply_is_the_same_in_every_api(stub, client, api, stream):
    stub.reply, meter = says("It is cold.", thinks=True), Meter()
    reply = await client.chat(model(stub, api, stream=stream), HELLO, meter=meter)
    assert (reply.text, reply.finish_reason, meter.thinking) == ("It is cold.", "stop", ["I should look."])
    assert reply.message == {"role": "assistant", "content": "It is cold."}
    assert (meter.usage.input_tokens, meter.usage.output_tokens, meter.models) == (100, 30, {"m-1"})
    assert (stub.requests[0].path, "firstToken" in meter.measures) == (wire.PATHS[api], stream)


@each_api
def test_cached_tokens_are_a_part_of_the_input(api):
    read = chat_api_at(wire.PATHS[api]).read(wire.WHOLE[api]("hi"))
    assert read.tokens == Tokens(100, 30, cache_read=60, cache_write=10)


@each_api
@streamed_or_not
async def test_a_cut_reply_is_truncated(stub, client, api, stream):
    stub.reply, meter = says("It is", cut=True), Meter()
    assert (await client.chat(model(stub, api, stream=stream), HELLO, meter=meter)).text == "It is"
    assert meter.truncated


@pytest.mark.parametrize(("limit", "truncated"), [(30, True), (31, False)])
async def test_a_response_that_fills_its_limit_is_truncated_whatever_its_status(stub, client, limit, truncated):
    await client.chat(model(stub, "responses", maxTokens=limit), HELLO, meter=(meter := Meter()))
    assert meter.truncated == truncated


@each_api
@streamed_or_not
async def test_reasoning_goes_back_through_a_tool_loop(stub, client, api, stream):
    settings, stub.script = model(stub, api, stream=stream), [says(call="look", thinks=True)]
    reply = await client.chat(settings, HELLO, meter=Meter(), tools=TOOLS)
    [call] = reply.tool_calls
    assert (call["id"], json.loads(call["function"]["arguments"])) == ("call_1", wire.ARGUMENTS)
    assert "I should look" not in str(without_thinking(reply.message))

    result = {"role": "tool", "tool_call_id": "call_1", "content": "cold"}
    await client.chat(settings, [*HELLO, reply.message, result], meter=Meter(), tools=TOOLS)
    sent, first = stub.requests[1].body, wire.WHOLE[api](call="look", thinks=True)
    if api == "responses":
        output = {"type": "function_call_output", "call_id": "call_1", "output": "cold"}
        assert sent["input"] == [*HELLO, *first["output"], output]
        assert (sent["include"], sent["store"]) == (["reasoning.encrypted_content"], False)
        assert sent["tools"] == [{"type": "function", "strict": False, **TOOLS[0]["function"]}]
    elif api == "messages":
        output = {"type": "tool_result", "tool_use_id": "call_1", "content": "cold"}
        assert [turn["content"] for turn in sent["messages"][1:]] == [first["content"], [output]]
        assert sent["tools"] == [{"name": "look", "description": "Looks.", "input_schema": CITY}]
    else:
        assert sent["messages"][1] == first["choices"][0]["message"]


async def test_a_system_text_an_image_a_schema_and_parameters_are_converted(stub, client):
    parts = [{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]
    extras = {"responses": {"reasoning_effort": "low"}, "messages": {"stop": "END", "tool_choice": "required"}}
    for api, extra in extras.items():
        await client.chat(model(stub, api, maxTokens=50, extra=extra), messages, meter=Meter(), response_schema=CITY)
    responses, claude = (request.body for request in stub.requests)

    image = {"type": "input_image", "image_url": PICTURE, "detail": "auto"}
    assert responses == {
        "model": "m",
        "input": [messages[0], {"role": "user", "content": [{"type": "input_text", "text": "Where?"}, image]}],
        "max_output_tokens": 50,
        "store": False,
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "name": "reply", "schema": CITY, "strict": False}},
    }
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    told = {"city": {"type": "string", "description": "maxLength: 9."}}
    schema = CITY | {"properties": told, "additionalProperties": False}
    assert claude == {
        "model": "m",
        "system": "Be brief.",
        "messages": [{"role": "user", "content": [parts[0], image]}],
        "max_tokens": 50,
        "stop_sequences": ["END"],
        "tool_choice": {"type": "any"},
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }
    for request in stub.requests:
        assert 50_000 < chat_api_at(request.path).most_input_tokens(request.body) < 53_000


async def test_a_conversation_is_sent_as_plain_text(stub, client):
    said = {"role": "assistant", "content": "hi"}
    for api in ("responses", "messages"):
        await client.chat(model(stub, api), [*HELLO, said, *HELLO], meter=Meter())
    assert stub.requests[0].body["input"] == [*HELLO, said | {"type": "message"}, *HELLO]
    assert stub.requests[1].body["messages"] == [*HELLO, said, *HELLO]


def failed_response(code):
    return wire.response() | {"status": "failed", "error": {"code": code, "message": "No."}}


def broken_stream(api, error):
    return Raw(wire.encoded([*list(wire.EVENTS[api](wire.WHOLE[api]("Half of it")))[:3], *error]))


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        *((api, broken_stream(api, [])) for api in APIS),
        ("chat", broken_stream("chat", [{"error": {"message": "Oops"}}])),
        ("responses", broken_stream("responses", [{"type": "error", "code": "server_error", "message": "Oops"}])),
        ("messages", broken_stream("messages", [{"type": "error", "error": {"type": "overloaded_error"}}])),
        ("responses", Raw(failed_response("server_error"))),
        ("responses", Raw(failed_response("rate_limit_exceeded"))),
        ("responses", Raw(wire.response() | {"status": "queued"})),
        ("responses", Raw({"output": [{"type": "message"}]})),
        ("messages", Raw({"type": "error", "error": {"type": "api_error"}})),
        ("messages", Raw({})),
        ("messages", Raw('data: {"type": "content_block_delta"}\n\n')),
    ],
)
async def test_what_fails_under_a_200_is_tried_again(stub, client, api, answer):
    stub.script = [answer]
    assert (await client.chat(model(stub, api, stream=True), HELLO, meter=Meter())).text == "hi"
    assert stub.calls == 2


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "whole", "raised", "words"),
    [
        ("responses", failed_response("invalid_prompt"), VariantError, "ContentFiltered"),
        ("responses", failed_response("context_length_exceeded"), VariantError, "InputTooLong"),
        ("responses", failed_response("invalid_image"), VariantError, "RequestRejected"),
        ("responses", failed_response("insufficient_quota"), Fatal, "no quota left"),
        (
            "responses",
            wire.response("Half", cut=True) | {"incomplete_details": {"reason": "content_filter"}},
            VariantError,
            "ContentFiltered",
        ),
        ("messages", wire.message("Half") | {"stop_reason": "refusal"}, VariantError, "ContentFiltered"),
        ("messages", wire.message("{") | {"stop_reason": "schema_enforcement_failed"}, VariantError, "MalformedReply"),
    ],
)
async def test_what_would_fail_again_is_not_retried(stub, client, api, whole, raised, words, stream):
    stub.reply = lambda request: wire.as_asked(request, whole)
    with pytest.raises(raised, match=words):
        await client.chat(model(stub, api, stream=stream), HELLO, meter=Meter())
    assert stub.calls == 1


def test_a_messages_stream_is_whole_once_it_has_its_stop_reason():
    api, whole = chat_api_at("/messages"), wire.message("hi", call="look")
    events = list(wire.EVENTS["messages"](whole))
    assert api.read_stream(wire.encoded(events[:-1]).encode()) == api.read(whole)
    assert api.read_stream(wire.encoded(events[:-2]).encode()) is None


def test_a_refusal_is_the_text_and_commentary_is_not():
    [said] = wire.response("Let me think.")["output"]
    refusal = said | {"content": [{"type": "refusal", "refusal": "I cannot."}]}
    whole = wire.response() | {"output": [said | {"phase": "commentary"}, refusal]}
    assert chat_api_at("/responses").read(whole).value.text == "I cannot."


async def test_a_paused_reply_is_sent_back(stub, client):
    paused = wire.message("Searching.", thinks=True) | {"stop_reason": "pause_turn"}
    stub.script = [Raw(paused)]
    assert (await client.chat(model(stub, "messages"), HELLO, meter=Meter())).text == "hi"
    assert stub.requests[1].body["messages"][-1] == {"role": "assistant", "content": paused["content"]}
    stub.reply = Raw(paused)
    with pytest.raises(VariantError, match="StepLimit"):
        await client.chat(model(stub, "messages"), HELLO, meter=Meter())


async def test_only_the_default_limit_gives_way_to_a_models_own(stub, client):
    too_many = Fault(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens")
    stub.script = [too_many, says("hi"), too_many]
    await client.chat(model(stub, "messages"), HELLO, meter=Meter())
    assert [request.body["max_tokens"] for request in stub.requests] == [32000, 8192]
    with pytest.raises(Fatal):
        await client.chat(model(stub, "messages", maxTokens=32000), HELLO, meter=Meter())


@pytest.mark.parametrize(
    ("api", "whole", "event"),
    [
        ("chat", wire.completion("Yes.", thinks=True), 2),
        ("chat", wire.completion("<think>It may be so.</think>Yes."), 3),
        ("chat", wire.completion(call="look"), 4),
        ("responses", wire.response("Yes.", thinks=True), 4),
        ("responses", wire.response(call="look"), 2),
        ("messages", wire.message("Yes.", thinks=True), 7),
        ("messages", wire.message(call="look"), 1),
        ("messages", wire.message(thinks=True, cut=True), None),
    ],
)
async def test_the_first_token_is_the_answers_and_not_the_thinkings(stub, client, monkeypatch, api, whole, event):
    """By a made-up clock, the events come 1,000 s apart, and each is split across two pieces."""
    events = [wire.encoded([each]).replace("\n", "\r\n").encode() for each in wire.EVENTS[api](whole)]
    pieces = [(at * 1000, part) for at, each in enumerate(events) for part in (each[:-3], each[-3:])]
    monkeypatch.setattr(transports, "perf_counter", lambda: 0)
    monkeypatch.setattr(client.web, "request", lambda *_: asyncio.sleep(0, Response(200, {}, b"".join(events), pieces)))
    meter = Meter()
    await client.chat(model(stub, api, stream=True), HELLO, meter=meter)
    assert {name: seconds // 1000 for name, seconds in meter.measures.items()} == (
        {"firstToken": event} if event else {}
    )


@pytest.mark.parametrize(
    ("fields", "tools", "api"),
    [
        ({"model": "openai/gpt-5.6"}, False, "chat"),
        ({"model": "openai/gpt-5.6"}, True, "responses"),
        ({"model": "gpt-6-luna"}, True, "responses"),
        ({"model": "openai/gpt-5.6", "extra": {"reasoning_effort": "none"}}, True, "chat"),
        ({"model": "openai/gpt-5.6", "baseUrl": "http://router/v1"}, True, "chat"),
        ({"model": "openai/gpt-5.6", "api": "chat"}, True, "chat"),
        ({"model": "openai/gpt-5.4"}, True, "chat"),
        ({"model": "openai/gpt-5.4", "extra": {"reasoning_effort": "low"}}, True, "responses"),
        ({"model": "openai/gpt-5.4-pro"}, False, "responses"),
        ({"model": "openai/gpt-5.3-codex"}, False, "responses"),
        ({"model": "openai/responses/gpt-4o"}, False, "responses"),
        ({"model": "anthropic/claude-opus-5"}, False, "messages"),
        ({"model": "claude-opus-5"}, False, "messages"),
        ({"model": "claude-opus-5", "baseUrl": "http://router/v1"}, False, "chat"),
        ({"model": "anthropic/claude-opus-5", "extra": {"reasoning_effort": "low"}}, False, "chat"),
        ({"model": "gemini/gemini-2.5-pro"}, True, "chat"),
    ],
)
def test_the_default_api(monkeypatch, fields, tools, api):
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(variable, raising=False)
    assert chat_api_for(ModelSettings.model_validate(fields), tools=tools).name == api


@pytest.mark.parametrize(
    ("fields", "budget", "words"),
    [
        ({"model": "gemini/gemini-2.5-pro", "api": "responses"}, {}, "here.api: bakeoff has no address"),
        ({"model": "gemini/gemini-2.5-pro", "stream": True}, {}, "here.stream: bakeoff has no address"),
        ({"extra": {"previous_response_id": "resp_1"}}, {}, "whole request"),
        ({"extra": {"tool_choice": 5}}, {}, "the messages API cannot take"),
        ({"extra": {"tools": [{"type": "web_search"}]}, "maxTokens": 5}, {"tokens": 9}, "nothing bounds"),
    ],
)
def test_settings_that_cannot_work_are_refused(fields, budget, words):
    with pytest.raises(InvalidInput, match=words):
        check_model(ModelSettings.model_validate({"model": "anthropic/c"} | fields), Budget(**budget), "here")


async def test_a_message_of_another_form_is_the_cases_fault(stub, client):
    with pytest.raises(Unavailable, match="BadCase"):
        await client.chat(model(stub, "responses"), [{"content": "no role"}], meter=Meter())


@pytest.mark.parametrize(
    ("variable", "header", "value"),
    [("ANTHROPIC_API_KEY", "x-api-key", "made-up"), ("ANTHROPIC_AUTH_TOKEN", "Authorization", "Bearer made-up")],
)
def test_a_team_and_a_judge_run_on_claude_without_litellm(stub, tmp_path, variable, header, value):
    stub.script, stub.reply = [says(call="look", thinks=True), says("cold")], says('{"reason": "", "verdict": "yes"}')
    agent = {"name": "a", "model": "anthropic/claude-opus-5", "tools": [{"python": "app:look"}]}
    spec = {
        "dataset": {"path": "cases.jsonl"},
        "variants": [{"name": "team", "team": {"task": "{{ q }}", "agents": [agent]}}],
        "metrics": [{"name": "good", "judge": {"name": "j"}}],
    }
    judge = {"model": "openai/m", "baseUrl": stub.url, "api": "responses", "questions": [{"name": "good", "ask": "?"}]}
    head = {"apiVersion": "bakeoff.dev/v1alpha1", "metadata": {"name": "j"}}
    documents = [head | {"kind": "Experiment", "spec": spec}, head | {"kind": "Judge", "spec": judge}]
    (tmp_path / "e.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    (tmp_path / "cases.jsonl").write_text('{"q": "Weather?"}\n')
    (tmp_path / "app.py").write_text("def look(city: str):\n    return f'{city} is cold'\n")
    (tmp_path / "litellm.py").write_text("raise SystemExit('LiteLLM was imported')\n")
    variables = {"ANTHROPIC_BASE_URL": stub.origin, variable: "made-up", "HOME": str(tmp_path)}
    command = [sys.executable, "-m", "bakeoff", "run", "e.yaml", "-o", "json"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"][0]["metrics"]["good"]["mean"] == 1
    assert [wire.api_of(request) for request in stub.requests] == ["messages", "messages", "responses"]
    assert stub.requests[0].headers[header] == value
    assert stub.requests[1].body["messages"][-1]["content"][0]["content"] == "Oslo is cold"
    assert "made-up" not in str(stub.requests[2])
