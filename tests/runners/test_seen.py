"""The proxy that other programs call their models through, and the APIs beside chat completions."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest

from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.context import Context
from bakeoff_runners.seen.calls import SeenCalls
from bakeoff_runners.seen.proxy import CommandProxy
from bakeoff_runners.usercode.exchanges import StreamCopy
from tests.runners.producing import case, spec_of
from tests.stub_model import Fault, Raw, StubModel

PRICES = {"m": {"inputPerMillion": 1e6, "outputPerMillion": 1e6}}
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
WORDS = b'data: {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "usage": null}\r\n\r\n'
USAGE = b'data: {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}\r\n\r\n'
DONE = b"data: [DONE]\r\n\r\n"


class Memos(dict):
    keep = dict.__setitem__

    async def recall(self, key):
        return self.get(key)


class App:
    """Stands in for a program: each `run` is one case."""

    def __init__(self, seen, proxy, session):
        self.seen, self.proxy, self.session = seen, proxy, session
        self.variables = {}

    async def post(self, path, body, variable="OPENAI_BASE_URL"):
        headers = {"x-api-key": "k"} | ({"anthropic-version": "2023-06-01"} if "ANTHROPIC" in variable else {})
        async with self.session.post(self.variables[variable] + path, json=body, headers=headers) as reply:
            return reply.status, await reply.read()

    async def run(self, work):
        self.meter, self.trajectory = Meter(), []
        calls = self.seen.of_case(case(), self.meter)

        async def attempt():
            async with self.proxy.serving(calls) as self.variables:
                return await work()

        result = await calls.run(attempt)
        calls.conclude(self.trajectory)
        return result


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr("bakeoff_llm.retry.RETRY_DELAYS", (0, 0))
    with StubModel("ok") as stub:
        for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, stub.origin)
        monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
        yield stub


@asynccontextmanager
async def started(**variant):
    spec = spec_of({"python": {"function": "app:answer"}, **variant}, prices=PRICES)
    async with ModelClient(Allowance()) as models, aiohttp.ClientSession() as session:
        seen = SeenCalls(Context(spec, Snapshot("d", 99), Path(), models, Memos(), None, variant=resolve(spec, "v")))
        proxy = CommandProxy(seen, models.web)
        try:
            yield App(seen, proxy, session)
        finally:
            await proxy.close()


async def test_a_call_is_retried_and_counted_for_the_case_whose_address_it_used(stub):
    stub.script = [Fault(429), Fault(0)]
    async with started() as app:
        status, body = await app.run(lambda: app.post("/chat/completions?api-version=1", HELLO))
    assert (status, json.loads(body)["choices"][0]["message"]["content"]) == (200, "ok")
    assert (app.meter.usage.cost, [call.model for call in app.meter.calls]) == (2, ["m"])
    assert app.trajectory == [*HELLO["messages"], {"role": "assistant", "content": "ok"}]
    sent = stub.requests[-1]
    assert (sent.path, sent.query, sent.headers["x-api-key"]) == ("/v1/chat/completions", {"api-version": "1"}, "k")


async def test_it_listens_on_loopback_and_serves_nobody_without_its_secret(stub):
    async def with_another_secret():
        scheme, _, host, _secret, *rest = app.variables["OPENAI_BASE_URL"].split("/")
        assert host.startswith("127.0.0.1:")
        app.variables["OPENAI_BASE_URL"] = "/".join((scheme, "", host, "another", *rest))
        return await app.post("/chat/completions", HELLO)

    async with started() as app:
        assert ((await app.run(with_another_secret))[0], stub.calls) == (404, 0)


async def test_a_call_after_its_case_is_in_the_budget_and_not_in_another_case(stub):
    async def late():
        app.variables = earlier
        return await app.post("/chat/completions", HELLO)

    async with started() as app:
        await app.run(lambda: app.post("/chat/completions", HELLO))
        earlier = app.variables
        assert (await app.run(late))[0] == 200
    assert (app.seen.context.models.allowance.spent.usd, app.meter.calls, app.meter.usage.cost) == (4, [], None)


@pytest.mark.parametrize(
    ("options", "expected"), [(None, WORDS + DONE), ({"include_usage": True}, WORDS + USAGE + DONE)]
)
async def test_a_stream_has_its_usage_only_if_the_app_asked(stub, options, expected):
    stub.reply = Raw((WORDS + USAGE + DONE).decode())
    async with started() as app:
        _, body = await app.run(
            lambda: app.post("/chat/completions", HELLO | {"stream": True, "stream_options": options})
        )
    assert (body, app.meter.usage.cost, stub.requests[0].body["stream_options"]) == (
        expected,
        7,
        {"include_usage": True},
    )


@pytest.mark.parametrize("size", [1, 2, 3, 50, 1000])
@pytest.mark.parametrize("ending", [b"\r\n", b"\n"])
def test_the_chunk_of_usage_is_removed_however_the_stream_is_cut_up(size, ending):
    whole, copy = (WORDS + USAGE + DONE + b"more").replace(b"\r\n", ending), StreamCopy(hides_usage=True)
    shown = b"".join(copy.add(whole[at : at + size]) for at in range(0, len(whole), size)) + copy.held
    assert (shown, copy.whole) == ((WORDS + DONE + b"more").replace(b"\r\n", ending), whole)


async def test_a_request_that_cannot_be_read_passes_untouched_and_its_cost_is_unknown(stub):
    stub.reply = Raw("as it was", status=418)
    async with started(rewrite={"model": "other"}) as app:
        assert await app.run(lambda: app.post("/images/generations", {"model": "m"})) == (418, b"as it was")
    assert (stub.requests[0].body, app.meter.usage.cost) == ({"model": "m"}, None)
    assert app.seen.context.models.allowance.spent.calls == 1


def gemini_chunk(part, written, **more):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": written, "thoughtsTokenCount": 2}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}], "usageMetadata": usage}


@pytest.mark.parametrize("form", ["events", "list"])
async def test_gemini_is_read_and_rewritten(stub, form):
    call = {"functionCall": {"name": "look_up", "args": {"order": 7}}}
    chunks = [gemini_chunk({"text": "hm", "thought": True}, 0), gemini_chunk(call, 3, finishReason="STOP")]
    stub.reply = Raw(chunks if form == "list" else "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in chunks))
    body = {"contents": [{"parts": [{"text": "Where?"}]}], "systemInstruction": {"parts": [{"text": "Help."}]}}
    async with started(rewrite={"model": "m"}) as app:
        await app.run(lambda: app.post("/models/big:streamGenerateContent", body, "GEMINI_API_BASE"))
    assert (stub.requests[0].path, stub.requests[0].body) == ("/v1beta/models/m:streamGenerateContent", body)
    (made,) = app.meter.calls
    assert (made.asked_for, made.tools, made.usage.usd, app.meter.thinking) == ("big", ["look_up"], 15, ["hm"])
    assert [(each["role"], each["content"]) for each in app.trajectory[:2]] == [("system", "Help."), ("user", "Where?")]


async def test_an_overload_in_a_stream_of_messages_is_no_score(stub):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    whole = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "ok"}]}
    whole |= {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
    stub.script = [Raw(f"event: error\ndata: {json.dumps(overloaded)}\n\n"), Raw(whole)]
    async with started() as app:
        request = HELLO | {"max_tokens": 5, "stream": True}
        _, body = await app.run(lambda: app.post("/v1/messages", request, "ANTHROPIC_BASE_URL"))
    assert (json.loads(body), app.meter.usage.cost) == (whole, 2)


async def test_a_request_that_leans_on_the_providers_state_is_always_sent_and_outlives_that_state(stub):
    kept = set()

    def reply(request):
        if request.body.get("previous_response_id") not in (None, *kept):
            return Fault(400, "Previous response not found.")
        kept.add(name := f"resp_{stub.calls}")
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
        return Raw(
            {"id": name, "status": "completed", "output": [said], "usage": {"input_tokens": 1, "output_tokens": 1}}
        )

    async def two_steps():
        _, first = await app.post("/responses", {"model": "m", "input": "one"})
        more = {"model": "m", "input": "two", "previous_response_id": json.loads(first)["id"]}
        return (await app.post("/responses", more))[0]

    stub.reply = reply
    async with started(version="1") as app:
        assert (await app.run(two_steps), stub.calls) == (200, 2)
        assert (await app.run(two_steps), stub.calls) == (200, 3)
        kept.clear()
        assert (await app.run(two_steps), stub.calls, app.meter.usage.cost) == (200, 6, 4)


async def test_another_services_messages_pass_untouched(stub):
    stub.reply = Raw("down", status=503)
    async with started(rewrite={"model": "other"}) as app:
        assert await app.run(lambda: app.post("/tickets/messages", HELLO)) == (503, b"down")
    assert [each.body for each in stub.requests] == [HELLO]


async def test_a_fault_of_the_proxy_itself_is_no_score(stub, monkeypatch):
    monkeypatch.setattr("bakeoff_runners.seen.proxy.proxy_for", lambda *_: 1 / 0)
    async with started() as app:
        with pytest.raises(Unavailable, match="ZeroDivisionError"):
            await app.run(lambda: app.post("/images/generations", {"model": "m"}))
