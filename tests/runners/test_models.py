import asyncio
from importlib import import_module

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import price_of, tariff_of
from bakeoff_core.records.wire import Amount, Grant
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm import Meter, ModelClient, check_model, retry, web
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.apis.chat_completions import response_format
from bakeoff_llm.faults import Fatal, OutOfBudget, Unavailable, VariantError
from bakeoff_llm.litellm_adapter import import_litellm
from bakeoff_runners.checks.outputs import output_of
from tests.stub_model import Fault, Raw, Say, StubModel, embedding, tool_call

HELLO = [{"role": "user", "content": "hello there"}]
PRICE = {"inputPerMillion": 1e6, "outputPerMillion": 2e6}


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0, 0))
    with StubModel() as server:
        yield server


@pytest.fixture
async def client():
    async with ModelClient(Allowance()) as models:
        yield models


def model(stub=None, **fields):
    return ModelSettings.model_validate({"model": "openai/stub", "baseUrl": stub and stub.url} | fields)


def cap(client, usd):
    client.allowance.accept(Grant(capped=["usd"], ceiling=Amount(usd=usd), case_timeout=0.2))


async def test_sends_settings_and_meters_the_reply(stub, client):
    meter = Meter()
    settings = model(stub, temperature=0, maxTokens=1, extra={"top_p": 0.5}, price=PRICE)
    reply = await client.chat(settings, HELLO, meter=meter)
    assert stub.requests[0].body == {
        "model": "stub",
        "messages": HELLO,
        "temperature": 0,
        "max_tokens": 1,
        "top_p": 0.5,
    }
    assert (reply.text, meter.truncated, meter.usage.tokens, meter.usage.cost) == ("hello", True, 3, 4)
    assert client.allowance.spent == meter.usage


@pytest.mark.parametrize(
    ("answer", "fault", "says", "calls"),
    [
        (Fault(500), Unavailable, "HTTP 500", 3),
        (Fault(503), Unavailable, "HTTP 503", 3),
        (Fault(0), Unavailable, "ConnectionLost", 3),
        (Fault(429), Unavailable, "RateLimited", 21),
        (Fault(429, headers={"Retry-After": "86400"}), Unavailable, "RateLimited", 1),
        (Fault(429, "Request too large for gpt-4o"), Unavailable, "RateLimited", 1),
        (Raw("<html>"), Unavailable, "BadResponse", 3),
        (Raw({"error": {"code": 502, "message": "upstream"}}), Unavailable, "HTTP 502", 3),
        (Fault(429, code="insufficient_quota"), Fatal, "no quota", 1),
        (Fault(429, code="billing_not_active"), Fatal, "no quota", 1),
        (Fault(429, code="credit_balance_exhausted"), Fatal, "no quota", 1),
        (Fault(429, code="project_spend_limit_exceeded"), Fatal, "no quota", 1),
        (Fault(429, code="organization_usage_limit_exceeded"), Fatal, "no quota", 1),
        (Say("half a rep", "abort"), Unavailable, "broke off", 3),
        (Say("half a rep", "error"), Unavailable, "broke off", 3),
        (Fault(400, "Unknown parameter: 'moderation'.", "unknown_parameter"), Fatal, "moderation", 1),
        (Fault(400, "Unrecognized request argument supplied: context_length"), Fatal, "context_length", 1),
        (Fault(501, "This server does not support embeddings."), Fatal, "embeddings", 1),
        (Fault(500, "image input is not supported"), Fatal, "image input", 1),
        (Fault(500, "input (900 tokens) is too large to process."), VariantError, "InputTooLong", 1),
        (Fault(400, "request (3031 tokens) exceeds the available context size"), VariantError, "InputTooLong", 1),
        (Fault(400, code="request_too_large"), VariantError, "InputTooLong", 1),
        (Fault(401), Fatal, "key is wrong", 1),
        (Fault(404, code="model_not_found"), Fatal, "Check `model`", 1),
        (Fault(400, "Unsupported parameter: 'foo'"), Fatal, "foo", 1),
        (Fault(400, code="context_length_exceeded"), VariantError, "InputTooLong", 1),
        (Fault(400, code="content_policy_violation"), VariantError, "ContentFiltered", 1),
    ],
)
async def test_failures_are_typed_by_what_happens_next(stub, client, answer, fault, says, calls):
    stub.reply = answer
    with pytest.raises(fault, match=says):
        await client.chat(model(stub), HELLO, meter=Meter())
    is_throttling = says == "RateLimited" and "too large" not in answer.message
    assert (stub.calls, client.allowance.spent.calls) == (calls, 0 if is_throttling else calls)


@pytest.mark.parametrize("status", [400, 403, 404, 422])
@pytest.mark.parametrize("private", ["Ann Lee", "Ann Lee, of 5 Mill Road, wants her money back"])
async def test_what_stops_a_run_does_not_quote_the_request(stub, client, status, private):
    messages = [{"role": "user", "content": private}]
    stub.reply = Raw({"detail": [{"msg": "Extra inputs are not permitted", "input": messages}]}, status)
    with pytest.raises(Fatal, match=r"Extra inputs are not permitted.*\[left out\]") as stopped:
        await client.chat(model(stub), messages, meter=Meter())
    assert "Ann" not in stopped.value.message


@pytest.mark.parametrize(("max_tokens", "fault"), [(4096, Fatal), (100, VariantError)])
async def test_a_reply_limit_that_no_input_fits_is_no_table_of_zeros(stub, client, max_tokens, fault):
    stub.reply = Fault(400, "This model's maximum context length is 4096 tokens. However, you requested more.")
    with pytest.raises(fault):
        await client.chat(model(stub).model_copy(update={"max_tokens": max_tokens}), HELLO, meter=Meter())


async def test_a_response_past_the_limit_is_not_read_on(stub, client, monkeypatch):
    monkeypatch.setattr(web, "LARGEST_RESPONSE", 2**20)
    stub.reply = Raw("x" * 2**21)
    with pytest.raises(Unavailable, match="sent over 1 MiB"):
        await client.chat(model(stub), HELLO, meter=Meter())


async def test_a_rejection_is_the_inputs_fault_once_the_settings_have_worked(stub, client):
    settings, stub.script = model(stub), ["fine", Fault(400, "roles must alternate")]
    await client.chat(settings, HELLO, meter=Meter())
    with pytest.raises(VariantError, match="roles must alternate"):
        await client.chat(settings, HELLO, meter=Meter())


async def test_retry_after_throttles_the_run_and_is_not_latency(stub, client):
    stub.script, meter = [Fault(429, headers={"retry-after-ms": "50"})], Meter()
    assert (await client.chat(model(stub), HELLO, meter=meter)).text == "hello there"
    assert client.allowance.take_throttled() == 0.05 <= meter.waited + 0.001


@pytest.mark.parametrize("answer", [Say("late", delay=5), Say("no usage", usage=False), Fault(504)])
async def test_an_attempt_that_may_be_billed_unseen_is_charged_its_worst(stub, client, answer):
    cap(client, 1e6)
    stub.script = [answer]
    await client.chat(model(stub, maxTokens=500, price=PRICE), HELLO, meter=Meter())
    assert 1000 < client.allowance.spent.usd < 1200


async def test_a_cancelled_attempt_is_charged_its_worst(stub, client):
    cap(client, 1e6)
    loop, stub.delay = asyncio.get_running_loop(), 5
    call = asyncio.create_task(client.chat(model(stub, maxTokens=500, price=PRICE), HELLO, meter=Meter()))
    stub.reply = lambda _: loop.call_soon_threadsafe(call.cancel) and "unread"
    await asyncio.wait([call])
    assert client.allowance.spent.usd > 1000


async def test_no_call_starts_without_room(stub, client):
    cap(client, 999)
    call = asyncio.create_task(client.chat(model(stub, maxTokens=500, price=PRICE), HELLO, meter=Meter()))
    while not client.allowance.starved:  # noqa: ASYNC110
        await asyncio.sleep(0)
    client.allowance.accept(Grant(capped=["usd"], ceiling=Amount(usd=999), exhausted=True))
    with pytest.raises(OutOfBudget):
        await call
    with pytest.raises(Fatal, match=r"price of .* is unknown"):
        await client.chat(model(stub, maxTokens=1), HELLO, meter=Meter())
    assert stub.calls == 0


async def test_keys_go_only_where_they_are_named_and_never_into_errors(stub, client, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-openai-key")
    monkeypatch.setenv("OWN", "planted-value\n")
    await client.chat(model(stub), HELLO, meter=Meter())
    stub.script = [lambda request: Fault(401, f"bad {request.headers['Authorization']}")]
    with pytest.raises(Fatal, match=r"bad Bearer \[hidden\]"):
        await client.chat(model(stub, apiKeyEnv="OWN"), HELLO, meter=Meter())
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    await client.chat(model(), HELLO, meter=Meter())
    sent = [request.headers.get("Authorization") for request in stub.requests]
    assert sent == [None, "Bearer planted-value", "Bearer the-openai-key"]
    with pytest.raises(Fatal, match="UNSET_ONE"):
        await client.chat(model(stub, apiKeyEnv="UNSET_ONE"), HELLO, meter=Meter())


async def test_ollama_through_a_proxy(stub, client, monkeypatch):
    with StubModel("by proxy") as proxy:
        monkeypatch.setenv("OLLAMA_API_BASE", stub.origin)
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setattr(web, "proxy_for", web.proxy_for.__wrapped__)
        reply = await client.chat(model(model="ollama/llama3"), HELLO, meter=Meter())
    assert (reply.text, proxy.requests[0].path, stub.calls) == ("by proxy", "/v1/chat/completions", 0)


@pytest.mark.parametrize(
    ("name", "field"),
    [("openai/gpt-6-luna", "max_completion_tokens"), ("openai/gpt-oss-20b", "max_tokens"), ("ollama/o1", "max_tokens")],
)
async def test_the_token_limit_has_the_name_that_its_server_reads(stub, client, name, field):
    await client.chat(model(stub, model=name, maxTokens=7), HELLO, meter=Meter())
    assert stub.requests[0].body[field] == 7


async def test_a_server_that_asks_for_the_newer_token_limit_gets_it_from_then_on(stub, client):
    settings = model(stub, maxTokens=1)
    stub.script = [Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")]
    assert [(await client.chat(settings, HELLO, meter=Meter())).text for _ in range(2)] == ["hello"] * 2
    assert ["max_tokens" in request.body for request in stub.requests] == [True, False, False]


async def test_extra_body_is_laid_into_the_request(stub, client):
    await client.chat(model(stub, extra={"extra_body": {"top_k": 5}}), HELLO, meter=Meter())
    assert stub.requests[0].body == {"model": "stub", "messages": HELLO, "top_k": 5}


async def test_openais_project_is_named_to_openai_alone(stub, client, monkeypatch):
    for name, value in {"BASE_URL": stub.url, "API_KEY": "the-key", "PROJECT_ID": "proj_1"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    for settings in (model(), model(stub)):
        await client.chat(settings, HELLO, meter=Meter())
    assert [request.headers.get("OpenAI-Project") for request in stub.requests] == ["proj_1", None]


def completion(usage, **fields):
    return Raw({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}], "usage": usage, **fields})


@pytest.mark.parametrize("tier", ["default", "priority", "flex"])
async def test_cost_follows_cache_writes_and_the_tier_that_served(stub, client, monkeypatch, tier):
    from genai_prices import Usage, calc_price

    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    details, meter = {"cached_tokens": 100, "cache_write_tokens": 800}, Meter()
    usage = {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": details}
    stub.reply = completion(usage, service_tier=tier)
    await client.chat(model(model="openai/gpt-6-luna"), HELLO, meter=meter)
    used = Usage(input_tokens=1000, output_tokens=5, cache_read_tokens=100, cache_write_tokens=800)
    listed = calc_price(used, "gpt-6-luna", provider_id="openai", price_context={"service_tier": tier})
    assert meter.usage.cost == pytest.approx(float(listed.total_price))


async def test_an_input_that_ollama_cut_short_is_an_error(stub, client):
    stub.reply = completion({"prompt_tokens": 2048, "completion_tokens": 1}, system_fingerprint="fp_ollama")
    assert await client.chat(model(stub), [{"role": "user", "content": "word " * 2000}], meter=Meter())
    with pytest.raises(VariantError, match=r"InputTooLong.*OLLAMA_CONTEXT_LENGTH"):
        await client.chat(model(stub), [{"role": "user", "content": "word " * 3000}], meter=Meter())


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", "reasoning_details"])
async def test_reasoning_goes_back_with_a_tool_call(stub, client, field):
    stub.reply = tool_call("look", at="x") | {field: "why"}
    assert (await client.chat(model(stub), HELLO, meter=Meter())).message == stub.reply


def test_a_custom_tools_call_keeps_its_name_and_text():
    call = {"id": "1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    assert output_of({"tool_calls": [call]}) == [{"name": "sql", "arguments": "SELECT 1"}]


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (closed(a={"type": "array", "items": closed()}, b={"anyOf": [closed(), {"type": "null"}]}), True),
        (closed(properties={"type": "string"}, oneOf={"$ref": "#"}), True),
        (closed(a={"oneOf": [{"type": "string"}, {"type": "number"}]}), False),
        (closed(a={"$ref": "#", "description": "more"}), False),
        (closed(a={"type": ["object", "null"]}), False),
        (closed(a={"type": "array", "items": {"type": "object"}}), False),
        (closed() | {"required": True}, False),
        ({"type": "array", "items": closed()}, False),
    ],
)
def test_a_schema_is_strict_only_where_openai_allows(schema, strict):
    assert response_format(schema)["json_schema"]["strict"] is strict


async def test_embeds_in_order(stub, client):
    texts = ["one text", "another"]
    stub.script = [Raw({"data": [{"index": at, "embedding": embedding(texts[at])} for at in (1, 0)]})]
    assert await client.embed(model(stub), texts, meter=Meter()) == list(map(embedding, texts))


@pytest.mark.parametrize("api", [None, "chat"], ids=["directly", "through LiteLLM"])
async def test_claude_gets_one_request_an_attempt(stub, client, monkeypatch, api):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-anthropic-key")
    settings, meter = model(model="anthropic/claude-haiku-4-5", baseUrl=stub.url, maxTokens=9, api=api), Meter()
    client.allowance.case_timeout = 60
    said = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "stop_reason": "end_turn"}
    said |= {"content": [{"type": "text", "text": "hi"}], "usage": {"input_tokens": 5, "output_tokens": 2}}
    stub.script = [Fault(429, headers={"retry-after": "0.01"}), Fault(529), Raw(said)]
    assert (await client.chat(settings, HELLO, meter=meter)).text == "hi"
    assert (stub.calls, meter.usage.tokens, client.allowance.take_throttled()) == (3, 7, 0.01)
    assert "the-anthropic-key" not in str(stub.requests)
    assert stub.requests[0].path == "/v1/messages"
    for fault, answer in ((VariantError, Fault(400, "prompt is too long")), (Fatal, Fault(401))):
        stub.script = [answer]
        with pytest.raises(fault):
            await client.chat(settings, HELLO, meter=meter)


@pytest.mark.parametrize(
    ("provider", "answer"),
    [("groq", Say("half a rep", "abort")), ("groq", Raw({})), ("openrouter", Raw("<html>")), ("gemini", Raw("<html>"))],
)
@pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")
async def test_what_is_no_whole_reply_is_tried_again_through_litellm_too(stub, client, monkeypatch, provider, answer):
    monkeypatch.setenv(f"{provider.upper()}_API_BASE", stub.url)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "the-key")
    stub.reply = answer
    with pytest.raises(Unavailable, match="BadResponse"):
        await client.chat(model(model=f"{provider}/stub"), HELLO, meter=Meter())
    assert stub.calls == 3


def test_litellm_downloads_nothing_and_drops_no_parameter(stub, monkeypatch):
    litellm = import_litellm()
    monkeypatch.setattr(litellm, "drop_params", True)  # As LITELLM_DROP_PARAMS does.
    monkeypatch.setattr(litellm, "anthropic_beta_headers_url", stub.url)
    assert not import_litellm.__wrapped__().drop_params
    assert import_module("litellm.anthropic_beta_headers_manager").reload_beta_headers_config()
    assert stub.calls == 0


@pytest.mark.parametrize(
    ("fields", "budget", "says"),
    [
        ({"maxTokens": 5}, {"usd": 1}, "price of openai/stub is unknown"),
        ({"price": PRICE}, {"usd": 1}, "maxTokens"),
        ({}, {"tokens": 1}, "maxTokens"),
        *(({"extra": {name: 2}}, {}, name) for name in ("n", "stream", "max_tokens", "api_key")),
        *(({"extra": {name: 2}}, {}, name) for name in ("mock_response", "additional_drop_params", "extra_body")),
        ({"model": "ollama/llama3.2", "extra": {"top_k": 5}}, {}, "Ollama would ignore 'top_k'"),
    ],
)
def test_check_model(fields, budget, says):
    with pytest.raises(InvalidInput, match=says):
        check_model(model(**fields), Budget(**budget), "here")


@pytest.mark.parametrize("name", ["openai/gpt-4o-mini", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro"])
@pytest.mark.parametrize("read", [1000, 300_000])
def test_costs_agree_with_genai_prices_and_stay_under_the_worst_case(name, read):
    from genai_prices import Usage, calc_price

    provider, _, ref = name.partition("/")
    tariff = tariff_of(model(model=name))
    for cached, stored in ((0, 0), (600, 100), (0, read)):
        usage = Usage(input_tokens=read, output_tokens=50, cache_read_tokens=cached, cache_write_tokens=stored)
        cost = tariff.cost(read, 50, cached, stored)
        assert cost == pytest.approx(float(calc_price(usage, ref, provider_id=provider).total_price))
        assert cost <= tariff.worst(read, 50)


def test_what_you_host_has_no_price():
    assert price_of(model(model="openai/gpt-4o-mini")).input_per_million > 0
    assert price_of(model(model="openai/gpt-4o-mini", baseUrl="http://vllm/v1")) is None
    assert price_of(model(model="ollama/mistral-large")) is None
