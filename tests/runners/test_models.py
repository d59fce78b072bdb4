import asyncio

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import price_of, tariff_of
from bakeoff_core.resources.experiment import Budget
from bakeoff_core.resources.variants import ModelSettings
from bakeoff_core.wire import Amount, Grant
from bakeoff_runners.allowance import Allowance
from bakeoff_runners.faults import Fatal, OutOfBudget, Unavailable, VariantError
from bakeoff_runners.models import Meter, ModelClient, attempts, check_model, web
from tests.stub_model import Fault, Raw, Say, StubModel, embedding

HELLO = [{"role": "user", "content": "hello there"}]
PRICE = {"inputPerMillion": 1e6, "outputPerMillion": 2e6}


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(attempts, "RETRY_DELAYS", (0, 0))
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
    assert stub.calls == client.allowance.spent.calls == calls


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
        monkeypatch.setattr(web, "_proxy", web._proxy.__wrapped__)
        reply = await client.chat(model(model="ollama/llama3"), HELLO, meter=Meter())
    assert (reply.text, proxy.requests[0].path, stub.calls) == ("by proxy", "/v1/chat/completions", 0)


async def test_embeds_in_batches_and_in_order(stub, client):
    texts = [f"text {number}" for number in range(100)]
    assert await client.embed(model(stub), texts, meter=Meter()) == list(map(embedding, texts))
    assert stub.calls == 2


async def test_litellm_makes_one_request_an_attempt(stub, client, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-anthropic-key")
    settings, meter = model(model="anthropic/claude-haiku-4-5", baseUrl=stub.origin, maxTokens=9), Meter()
    client.allowance.case_timeout = 60
    said = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "stop_reason": "end_turn"}
    said |= {"content": [{"type": "text", "text": "hi"}], "usage": {"input_tokens": 5, "output_tokens": 2}}
    stub.script = [Fault(429, headers={"retry-after": "0.01"}), Fault(529), Raw(said)]
    assert (await client.chat(settings, HELLO, meter=meter)).text == "hi"
    assert (stub.calls, meter.usage.tokens, client.allowance.take_throttled()) == (3, 7, 0.01)
    assert "the-anthropic-key" not in str(stub.requests)
    for fault, answer in ((VariantError, Fault(400, "prompt is too long")), (Fatal, Fault(401))):
        stub.script = [answer]
        with pytest.raises(fault):
            await client.chat(settings, HELLO, meter=meter)


@pytest.mark.parametrize(
    ("fields", "budget", "says"),
    [
        ({"maxTokens": 5}, {"usd": 1}, "price of openai/stub is unknown"),
        ({"price": PRICE}, {"usd": 1}, "maxTokens"),
        ({}, {"tokens": 1}, "maxTokens"),
        *(({"extra": {name: 2}}, {}, name) for name in ("n", "stream", "max_tokens", "api_key")),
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
