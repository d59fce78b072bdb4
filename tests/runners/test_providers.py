"""Providers' errors, finish reasons and prices, in the forms that they send."""

import json

import pytest

from bakeoff_core.prices import price_of
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_gateway.chat import UpstreamReply, case_of
from bakeoff_llm import Meter, ModelClient, faults, retry
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from tests.stub_model import Fault, Raw, Say, StubModel, tool_call

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")

HELLO = [{"role": "user", "content": "hello there"}]
CLAUDE, GEMINI, NOVA = "anthropic/claude-opus-5", "gemini/gemini-2.5-flash", "bedrock/amazon.nova-pro-v1:0"
ROUTED = "openrouter/openai/gpt-4o"


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0, 0))
    with StubModel() as server:
        made_up = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_REGION": "us-east-1"}
        for name, value in (made_up | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OPENROUTER_API_BASE", server.url)
        monkeypatch.setenv("OPENROUTER_API_KEY", "made-up-key")
        yield server


@pytest.fixture
async def client():
    async with ModelClient(Allowance()) as models:
        yield models


def model(stub, name="openai/stub", **fields):
    """OpenRouter is reached through LiteLLM, at the address in its variable."""
    return ModelSettings.model_validate({"model": name, "baseUrl": None if name == ROUTED else stub.url} | fields)


def claude(stop="end_turn", content=({"type": "text", "text": "hi"},), **usage):
    usage = {"input_tokens": 1000, "output_tokens": 100} | usage
    said = {"id": "m", "type": "message", "role": "assistant", "model": "claude-opus-5-20260101"}
    return Raw(said | {"content": list(content), "stop_reason": stop, "usage": usage})


def gemini(finish, text=None):
    content = {"content": {"role": "model", "parts": [{"text": text}]}} if text else {}
    usage = {"promptTokenCount": 5, "totalTokenCount": 6}
    return Raw({"candidates": [{"finishReason": finish, **content}], "usageMetadata": usage, "modelVersion": "g-002"})


def nova(stop="end_turn", text="hi"):
    message = {"role": "assistant", "content": [{"text": text}]}
    usage = {"inputTokens": 5, "outputTokens": 1, "totalTokens": 6}
    return Raw({"output": {"message": message}, "stopReason": stop, "usage": usage})


def gemini_quota(quota):
    details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]}]
    details += [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.001s"}]
    error = {"code": 429, "message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED"}
    return Raw({"error": error | {"details": details}}, 429)


def routed(finish, native):
    return Raw({"choices": [{"message": {"content": ""}, "finish_reason": finish, "native_finish_reason": native}]})


def asking(number):
    return [{"role": "user", "content": f"question {number}"}]


async def test_each_reply_names_its_model(stub, client):
    meter, stub.script = Meter(), ["hi", claude(), gemini("STOP", "hi")]
    for name in ("openai/direct", CLAUDE, GEMINI):
        await client.chat(model(stub, name), HELLO, meter=meter)
    await client.embed(model(stub, "openai/embedder"), ["text"], meter=meter)
    assert meter.models == {"direct", "claude-opus-5-20260101", "g-002", "embedder"}
    assert meter.by_model[CLAUDE].tokens == 1100


@pytest.mark.parametrize(("status", "outage"), [(429, 1), (502, 1), (503, 1), (504, 1), (529, 1), (500, 0), (0, 0)])
async def test_a_server_that_turns_everyone_away_is_an_outage(stub, client, status, outage):
    stub.reply = Fault(status)
    with pytest.raises(Unavailable) as raised:
        await client.chat(model(stub), HELLO, meter=Meter())
    assert isinstance(raised.value, faults.Outage) == outage


@pytest.mark.parametrize(
    ("name", "first", "then"),
    [
        (CLAUDE, claude(), Fault(400, "You have reached your specified API usage limits. You will regain access on")),
        (CLAUDE, claude(), Fault(400, "You have reached your specified workspace API usage limits.")),
        (CLAUDE, claude(), Fault(429, "You have reached your API usage limits.")),
        (GEMINI, gemini("STOP", "hi"), gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
        (GEMINI, gemini("STOP", "hi"), Fault(429, "Your project has exceeded its monthly spending cap.")),
        (NOVA, nova(), Raw({"message": "Too many tokens per day, please wait before trying again."}, 429)),
        (ROUTED, "hi", Fault(429, "Rate limit exceeded: free-models-per-day")),
        (ROUTED, "hi", Fault(402, "Insufficient credits")),
    ],
)
async def test_a_spent_quota_stops_the_run_at_once(stub, client, name, first, then):
    settings, stub.script, stub.reply = model(stub, name), [first], then
    await client.chat(settings, HELLO, meter=Meter())
    with pytest.raises(Fatal) as stopped:
        await client.chat(settings, HELLO, meter=Meter())
    assert (stopped.value.reason, stub.calls) == ("QuotaExhausted", 2)


@pytest.mark.parametrize(
    ("name", "fault", "answer"),
    [
        ("openai/stub", Fault(402, "Requests in flight hold your credit", headers={"Retry-After": "0.01"}), "hi"),
        (ROUTED, Fault(402, "Requests in flight hold your credit", headers={"Retry-After": "0.01"}), "hi"),
        ("openai/stub", Fault(429, "Limit on requests per day (RPD)", headers={"retry-after-ms": "5"}), "hi"),
        (GEMINI, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), gemini("STOP", "hi")),
        (NOVA, Raw({"message": "The model had an error. Try your request again."}, 424), nova()),
        (NOVA, Raw({"message": "Too many tokens, please wait before trying again."}, 429), nova()),
    ],
)
async def test_a_passing_fault_is_tried_again(stub, client, name, fault, answer):
    stub.script = [fault, answer]
    assert (await client.chat(model(stub, name), HELLO, meter=Meter())).text == "hi"


async def test_a_400_that_every_request_now_meets_scores_no_case(stub, client):
    settings, stub.script, stub.reply = model(stub), ["fine"], Fault(400, "This organization has been disabled.")
    await client.chat(settings, asking(0), meter=Meter())
    with pytest.raises(Fatal, match="has been disabled"):
        await client.chat(settings, asking(1), meter=Meter())


@pytest.mark.parametrize(
    ("every", "text", "stops"),
    [(2, "Upstream said no", True), (20, "Upstream said no", False), (2, "The prompt is too long", False)],
)
async def test_one_400_on_many_inputs_stops_the_run(stub, client, every, text, stops):
    def reply(request):
        number = int(request.prompt.split()[1])
        return Fault(400, f"{text} (req_{number}x)") if number % every == 1 else "fine"

    settings, stub.reply, raised = model(stub), reply, set()
    for number in range(130):
        try:
            await client.chat(settings, asking(number), meter=Meter())
        except (Fatal, VariantError) as error:
            raised.add(type(error))
    assert raised == ({VariantError, Fatal} if stops else {VariantError})


@pytest.mark.parametrize(
    ("name", "answer", "kind"),
    [
        (GEMINI, gemini("MALFORMED_FUNCTION_CALL"), "MalformedReply"),
        (GEMINI, gemini("UNEXPECTED_TOOL_CALL"), "MalformedReply"),
        (GEMINI, gemini("SAFETY"), "ContentFiltered"),
        (NOVA, nova("guardrail_intervened", "Sorry, the model cannot answer this question."), "ContentFiltered"),
        (CLAUDE, claude("refusal"), "ContentFiltered"),
        ("openai/stub", Say("The first half", "content_filter"), "ContentFiltered"),
        ("openai/stub", Say("Blocked", "guardrail_intervened"), "ContentFiltered"),
        ("openai/stub", Say("", "function_call_filter: MALFORMED_FUNCTION_CALL"), "MalformedReply"),
        ("openai/stub", routed("error", "MALFORMED_FUNCTION_CALL"), "MalformedReply"),
        (ROUTED, routed("error", "MALFORMED_FUNCTION_CALL"), "MalformedReply"),
    ],
)
async def test_a_filtered_or_malformed_reply_is_an_error(stub, client, name, answer, kind):
    stub.reply = answer
    with pytest.raises(VariantError, match=kind):
        await client.chat(model(stub, name), HELLO, meter=Meter())
    assert stub.calls == 1


async def test_bedrock_at_an_address_of_your_own_is_signed(stub, client, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "not-named-in-the-manifest")
    stub.reply = nova()
    await client.chat(model(stub, NOVA), HELLO, meter=Meter())
    assert stub.requests[0].headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAMADEUP/")


@pytest.mark.parametrize("name", ["openai/stub", ROUTED])
async def test_a_routers_error_shows_what_its_provider_said(stub, client, name):
    raw = json.dumps({"error": {"message": "top_k must be positive"}})
    stub.reply = Raw({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}, 400)
    with pytest.raises(Fatal, match="top_k must be positive"):
        await client.chat(model(stub, name), HELLO, meter=Meter())


@pytest.mark.parametrize("name", ["openai/stub", ROUTED])
async def test_reasoning_details_go_back_in_a_tool_loop(stub, client, name):
    details = [{"type": "reasoning.encrypted", "data": "opaque"}]
    settings, stub.script = model(stub, name), [tool_call("look") | {"reasoning_details": details}]
    reply = await client.chat(settings, HELLO, meter=Meter())
    result = {"role": "tool", "tool_call_id": "call-look", "content": "seen"}
    await client.chat(settings, [*HELLO, reply.message, result], meter=Meter())
    assert stub.requests[1].messages[1]["reasoning_details"] == details


WRITES = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 600}


@pytest.mark.parametrize(
    ("extra", "usage", "micro_usd"),
    [
        ({}, {}, 7500),
        ({"speed": "fast"}, {"speed": "fast"}, 15000),
        ({"speed": "fast"}, {"speed": "standard"}, 7500),
        ({}, {"inference_geo": "us"}, 8250),
        ({}, {"inference_geo": "global"}, 7500),
        ({}, {"cache_creation_input_tokens": 1000, "cache_creation": WRITES}, 7500 + 400 * 6.25 + 600 * 10),
    ],
)
async def test_anthropics_dearer_calls_cost_their_list_price(stub, client, monkeypatch, extra, usage, micro_usd):
    monkeypatch.setenv("ANTHROPIC_API_BASE", stub.origin)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    stub.reply, meter = claude(**usage), Meter()
    await client.chat(ModelSettings(model=CLAUDE, extra=extra), HELLO, meter=meter)
    assert meter.usage.cost == pytest.approx(micro_usd / 1e6)

    counts = {"prompt_tokens": meter.usage.input_tokens, "completion_tokens": 100} | usage
    request = json.dumps({"model": "claude-opus-5", "messages": HELLO, **extra}).encode()
    reply = json.dumps({"choices": [{"message": {"content": "hi"}}], "usage": counts}).encode()
    captured = case_of("c", request, UpstreamReply(reply, "", False, 1.0, "anthropic"))
    assert captured.hidden["usage"]["usd"] == pytest.approx(micro_usd / 1e6)


@pytest.mark.parametrize(
    ("name", "listed_as"),
    [
        ("fireworks_ai/accounts/fireworks/models/deepseek-v3p2", "fireworks/accounts/fireworks/models/deepseek-v3p2"),
        ("fireworks_ai/deepseek-v3p2", "fireworks/accounts/fireworks/models/deepseek-v3p2"),
        ("azure_ai/gpt-4o", "azure/gpt-4o"),
        ("openai/responses/gpt-5.4", "openai/gpt-5.4"),
    ],
)
def test_litellms_names_have_their_list_price(name, listed_as):
    assert price_of(ModelSettings(model=name)) == price_of(ModelSettings(model=listed_as)) is not None


def test_a_fast_mode_that_the_table_lacks_has_no_price():
    assert price_of(ModelSettings(model="anthropic/claude-haiku-4-5", extra={"speed": "fast"})) is None


def test_the_gateway_records_a_filters_notice_as_an_error():
    reply = json.dumps({"choices": [{"message": {"content": "Blocked"}, "finish_reason": "content_filter"}]}).encode()
    captured = case_of("c", json.dumps({"messages": HELLO}).encode(), UpstreamReply(reply, "", False, 1.0))
    assert captured.hidden["error"].startswith("ContentFiltered")


@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "The server is overloaded"),
        Raw({"error": "Request failed during generation: Server error: CUDA out of memory"}, 422),
        Raw({"status": 400, "detail": "Function id 'a-1': DEGRADED function cannot be invoked"}, 400),
    ],
)
async def test_a_servers_own_fault_is_retried_whatever_its_status(stub, client, fault):
    stub.script = [fault, "hi"]
    assert (await client.chat(model(stub), HELLO, meter=Meter())).text == "hi"


@pytest.mark.parametrize(
    ("name", "fault", "meaning"),
    [
        ("openai/m", Fault(413, "Request too large on tokens per minute (TPM)", "rate_limit_exceeded"), Unavailable),
        ("openai/m", Fault(413, "Request Entity Too Large"), VariantError),
        ("openai/m", Fault(400, "User location is not supported for the API use."), Fatal),
        (GEMINI, Fault(400, "User location is not supported for the API use."), Fatal),
        ("openai/m", Fault(400, "Bad input: 'The server is overloaded. User location is not supported'"), VariantError),
    ],
)
async def test_only_the_inputs_own_fault_counts_against_a_variant(stub, client, name, fault, meaning):
    settings = model(stub, name)
    stub.script = [gemini("STOP", "hi") if name == GEMINI else "hi", fault]
    await client.chat(settings, HELLO, meter=Meter())
    with pytest.raises(meaning):
        await client.chat(settings, asking(1), meter=Meter())
