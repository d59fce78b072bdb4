"""The proxy changes nothing, and captures what passed."""

import asyncio
import gzip
import hashlib
import io
import json
import re
import socket
import sys
import threading

import aiohttp
import msgspec
import openai
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from bakeoff_core.capture import Redactor, Unusable
from bakeoff_gateway import chat, pricing, tap
from tests.gateway.wiring import ListSink, event, gateway_on, question, streaming, until, upstream_of
from tests.stub_model import Fault, Raw, StubModel

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
COMPLETION = {"choices": [{"message": {"role": "assistant", "content": "Soon."}}], "usage": USAGE}


@pytest.fixture
async def client():
    async with aiohttp.ClientSession(auto_decompress=False, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


@pytest.fixture
def sink():
    return ListSink()


@pytest.fixture
def stub():
    with StubModel() as stub:
        yield stub


@pytest.mark.parametrize(
    ("method", "target", "size", "status"),
    [
        ("POST", "/v1/chat/completions?api-version=1&q=a%2Fb%20c", 100, 200),
        ("POST", "/v1/chat/completions", 6_000_000, 429),
        ("POST", "/v1/files", 300_000, 500),
        ("GET", "/v1/models/ft%3Aa%2Fb", 0, 307),
        ("GET", "/metrics", 0, 404),
        ("HEAD", "/v1/models", 0, 200),
        ("DELETE", "/v1/files/a", 0, 204),
    ],
)
async def test_both_ends_see_what_they_would_without_it(client, sink, method, target, size, status):
    seen = []

    async def upstream(request):
        headers = sorted(each for each in request.headers.items() if each[0] != "Host")
        seen.append((request.method, request.raw_path, headers, hashlib.sha256(await request.content.read()).digest()))
        headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Location", "/v1/else"), ("Date", "today")]
        return web.Response(status=status, headers=headers, body=b"\xff\x00" * (size or 5) if status != 204 else None)

    async def call(origin):
        headers = [("Authorization", "Bearer k"), ("X-Twice", "1"), ("X-Twice", "2")]
        url, data = URL(origin + target, encoded=True), io.BytesIO(b"x" * size) if size else None
        async with client.request(method, url, headers=headers, data=data, allow_redirects=False) as reply:
            return reply.status, sorted(reply.headers.items()), await reply.read()

    async with upstream_of(upstream) as origin, gateway_on(sink, upstream=origin) as gateway:
        assert await call(origin) == await call(gateway.origin) == await call(gateway.origin)
    assert seen[0] == seen[1] == seen[2]
    assert (gateway.recorder.skips + gateway.recorder.drops).total() == 2


async def test_v1_stands_for_the_upstreams_base_path(client, sink, stub):
    async with gateway_on(sink, upstream=f"{stub.origin}/openai/v2/") as gateway:
        for path in ("/v1/chat/completions", "/chat/completions"):
            await client.post(gateway.origin + path, json=question(), expect100=True)
    assert [request.path for request in stub.requests] == ["/openai/v2/chat/completions"] * 2


@pytest.mark.parametrize("padding", ["", " word" * 40_000])
async def test_captures_the_exchange_and_no_credential(client, sink, stub, padding):
    headers = {"Authorization": "Bearer hunter2", "Cookie": "s=hunter2", "X-Conversation-Id": "hunter2"}
    asked = question("I am ada@example.com" + padding, temperature=0.5, user="hunter2", api_key="hunter2")
    async with gateway_on(sink, upstream=stub.url) as gateway:
        reply = await client.post(gateway.chat + "?key=hunter2", json=asked, headers=headers)
        assert "ada@example.com" in await reply.text()
    (case,) = sink.cases
    address, key = Redactor()(["ada@example.com", {"api_key": "hunter2"}])
    assert not re.search("ada@|hunter2", repr(case))
    assert case.inputs == {
        "messages": [{"role": "user", "content": f"I am {address}{padding}"}],
        "tools": None,
        "request": {"model": "big", "temperature": 0.5} | key,
        "conversation": case.group,
    }
    assert case.hidden["response"] == {"role": "assistant", "content": f"I am {address}{padding}"}
    assert case.hidden["usage"]["prompt_tokens"] == stub.input_tokens
    assert case.hidden["latency"] > 0
    assert b"hunter2" not in msgspec.json.encode(case)


def call(index, **function):
    return {
        "tool_calls": [{"index": index, "function": function} | ({"id": f"c{index}"} if "name" in function else {})]
    }


async def test_the_official_client_streams_through_it_and_tool_calls_are_put_together(sink):
    first_arrived = asyncio.Event()
    deltas = [{"content": "cé"}, call(0, name="find", arguments=""), call(1, name="refund", arguments='{"n"')]
    deltas += [call(0, arguments='{"q": "a"}'), call(1, arguments=": 5}")]

    async def upstream(request):
        response = await streaming(request)
        await response.write(event({"role": "assistant", "content": "Voi"}))
        await first_arrived.wait()
        rest = b": ping\n\n" + b"".join(map(event, deltas)) + event(finish="tool_calls") + event(usage=USAGE)
        for at in range(0, len(rest), 7):
            await response.write(rest[at : at + 7])
        await response.write(b"data: [DONE]\r\n\r\n")
        return response

    async with (
        upstream_of(upstream) as origin,
        gateway_on(sink, upstream=origin) as gateway,
        openai.AsyncOpenAI(base_url=f"{gateway.origin}/v1", api_key="k", max_retries=0) as official,
    ):
        chunks = []
        async for chunk in await official.chat.completions.create(**question(stream=True)):
            chunks.append(chunk)
            first_arrived.set()
    assert len(chunks) == 8
    (case,) = sink.cases
    assert case.hidden["usage"] == USAGE
    assert case.hidden["response"] == {
        "role": "assistant",
        "content": "Voicé",
        "tool_calls": [
            {"id": "c0", "type": "function", "function": {"name": "find", "arguments": '{"q": "a"}'}},
            {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"n": 5}'}},
        ],
    }


async def test_a_broken_stream_stays_broken_and_is_no_case(client, sink):
    async def upstream(request):
        response = await streaming(request)
        await response.write(event({"content": "Half"}))
        await asyncio.sleep(0.02)
        request.transport.close()
        return response

    async with upstream_of(upstream) as origin, gateway_on(sink, upstream=origin) as gateway:
        reply = await client.post(gateway.chat, json=question())
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()
    assert (sink.cases, gateway.recorder.skips, gateway.failures) == ([], {"interrupted": 1}, 1)


async def test_a_client_that_leaves_stops_the_upstream(client, sink):
    stopped = asyncio.Event()

    async def upstream(request):
        await (await streaming(request)).write(event({"content": "Half"}))
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with upstream_of(upstream) as origin, gateway_on(sink, upstream=origin) as gateway:
        (await client.post(gateway.chat, json=question())).close()
        await asyncio.wait_for(stopped.wait(), 20)
    assert (gateway.recorder.skips, gateway.failures) == ({"interrupted": 1}, 0)


async def test_compressed_bodies_pass_as_they_are_and_are_still_read(client, sink):
    packed, headers = gzip.compress(json.dumps(COMPLETION).encode()), {"Content-Encoding": "gzip"}

    async def upstream(request):
        assert json.loads(gzip.decompress(await request.read())) == question()
        return web.Response(body=packed, headers=headers)

    async with upstream_of(upstream) as origin, gateway_on(sink, upstream=origin) as gateway:
        reply = await client.post(gateway.chat, data=gzip.compress(json.dumps(question()).encode()), headers=headers)
        assert await reply.read() == packed
    assert sink.cases[0].hidden["response"]["content"] == "Soon."


@pytest.mark.parametrize(
    ("encoding", "module"),
    [
        ("gzip", "gzip"),
        ("deflate", "zlib"),
        ("br", "brotli"),
        ("zstd", "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"),
    ],
)
def test_a_body_inflates_only_up_to_the_limit(encoding, module):
    text = b"word " * 100_000
    packed = pytest.importorskip(module).compress(text)
    assert chat.decoded(packed, encoding, len(text)) == text
    with pytest.raises(Unusable, match="too_large"):
        chat.decoded(packed, encoding, 1000)


async def test_every_request_is_counted_by_its_reason(client, sink, stub):
    stub.script += [Fault(429), Raw("not JSON"), Raw({"error": {"message": "busy"}})]
    async with gateway_on(sink, upstream=stub.url, metrics_port=0) as gateway:
        for body in (question(), question(), question(), question(), {"messages": 5}, question("x " * 2_200_000)):
            await (await client.post(gateway.chat, data=io.BytesIO(json.dumps(body).encode()))).read()
        await client.get(f"{gateway.origin}/v1/models")
        for sink.sample in (1e-12, 0):
            await until(lambda: gateway.recorder.sample == sink.sample)
            await client.post(gateway.chat, json=question())
        text = await (await client.get(f"http://127.0.0.1:{gateway.metrics_port}/metrics")).text()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples if each.value]
    counts = {
        (each.name.split("_")[2], each.labels.get("reason")): each.value
        for each in samples
        if "source" in each.labels and each.name.endswith("_total")
    }
    assert counts == {
        ("requests", None): 9,
        ("captures", None): 1,
        ("skips", "upstream_error"): 2,
        ("skips", "not_chat"): 1,
        ("skips", "not_sampled"): 1,
        ("skips", "not_asked"): 1,
        ("drops", "unreadable"): 2,
        ("drops", "too_large"): 1,
    }


async def test_an_absent_upstream_is_a_502_in_openais_form(client, sink):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with gateway_on(sink, upstream=f"http://127.0.0.1:{unheard.getsockname()[1]}") as gateway:
            reply = await client.post(gateway.chat, json=question())
            assert (reply.status, (await reply.json())["error"]["type"]) == (502, "gateway_error")


async def test_a_sample_holds_whole_conversations(client, stub):
    sink = ListSink(0.3)
    async with gateway_on(sink, upstream=stub.url) as gateway:
        for user in range(40):
            said = [{"role": "user", "content": "Hello"}]
            for turn in range(3):
                messages = [{"role": "system", "content": f"It is {turn} o'clock"}, *said]
                await (await client.post(gateway.chat, json={"messages": messages, "user": str(user)})).read()
                said += [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "More"}]
    groups = [case.group for case in sink.cases]
    assert 5 <= len(set(groups)) <= 20
    assert {groups.count(group) for group in groups} == {3}


async def test_a_hung_store_costs_captures_and_never_a_request(client, sink, stub, monkeypatch):
    monkeypatch.setattr(tap, "_MOST_HELD", 200_000)
    hung, release, text = threading.Event(), threading.Event(), "x" * 20_000
    stub.delay = 0.02
    async with gateway_on(sink, upstream=stub.url) as gateway:
        gateway.recorder._capacity = 100_000
        sink.fault = lambda: (hung.set(), release.wait())
        await until(hung.is_set)

        async def ask():
            reply = await client.post(gateway.chat, json=question(text))
            assert gateway._tap.held <= 200_000
            return (await reply.json())["choices"][0]["message"]["content"]

        try:
            assert await asyncio.gather(*(ask() for _ in range(50))) == [text] * 50
            assert gateway.recorder.queued_bytes <= 100_000
        finally:
            release.set()
    assert (len(sink.cases), +gateway.recorder.drops, gateway._tap.held) == (2, {"queue_full": 48}, 0)


async def test_it_drains_what_is_in_flight_and_delivers_its_capture(client, sink, stub):
    stub.delay = 0.4
    async with gateway_on(sink, upstream=stub.url) as gateway:
        asking = asyncio.ensure_future(client.post(gateway.chat, json=question()))
        await until(lambda: stub.in_flight)
    reply = await asking
    assert (reply.status, reply.headers["Connection"], len(sink.cases)) == (200, "close", 1)


def test_a_providers_reply_gets_its_list_price():
    assert pricing.provider_at("https://api.openai.com/v1") == "openai"
    assert pricing.provider_at("https://models.example.com/v1") is None
    reply = chat.UpstreamReply(json.dumps(COMPLETION).encode(), "", False, 1.0, "openai")
    known, unknown = (
        chat.case_of("c", json.dumps(question(model=model)).encode(), reply).hidden["usage"]
        for model in ("gpt-4o-mini", "home-made")
    )
    assert (known["usd"], unknown) == (pytest.approx((7 * 0.15 + 3 * 0.6) / 1e6), USAGE)
