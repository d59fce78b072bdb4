"""A pod's link, against the API's own error handling."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bakeoff_core.records.wire import Recall, Refused
from bakeoff_core.store import StoreError
from bakeoff_llm.faults import Unavailable
from bakeoff_operator.api.identity import Unauthenticated
from bakeoff_operator.api.web import application, reply
from bakeoff_runners.worker import remote
from bakeoff_runners.worker.remote import HttpLink


async def exchange(tmp_path, faults, grace=60):
    """The answer, which is each token that the server saw."""
    token, seen = tmp_path / "token", []
    token.write_text("0\n")

    async def handle(request):
        seen.append(request.headers["Authorization"])
        token.write_text(str(len(seen)))
        if faults and (fault := faults.pop(0)):
            if fault != "restart":
                raise fault
            request.transport.close()
        return reply({"key": seen})

    async with (
        TestServer(application(web.post("/v1/runner", handle))) as server,
        HttpLink(str(server.make_url("/")), token, grace) as link,
    ):
        return (await link.send(Recall(["key"])))["key"]


async def test_it_outlasts_passing_faults_with_a_fresh_token(tmp_path):
    faults = [StoreError("StoreFull", "Full."), "restart", Unauthenticated("Expired.")]
    assert await exchange(tmp_path, faults) == ["Bearer 0", "Bearer 1", "Bearer 2", "Bearer 3"]


async def test_a_refusal_is_final(tmp_path):
    with pytest.raises(Refused, match="Not yours"):
        await exchange(tmp_path, [Refused("Not yours.")])


async def test_it_gives_up_with_the_cause(tmp_path):
    with pytest.raises(Unavailable, match="Full"):
        await exchange(tmp_path, [StoreError("StoreFull", "Full.")], grace=0)


@pytest.mark.parametrize(("replaced", "answer"), [(True, b'"second"'), (False, b'"first"')])
async def test_it_waits_for_a_slow_leader_but_not_for_one_that_was_replaced(tmp_path, monkeypatch, replaced, answer):
    monkeypatch.setattr(remote, "_PROBE_SECONDS", 0.05)
    (token := tmp_path / "token").write_text("0")
    asked = []

    async def slow(_):
        asked.append("first")
        if len(asked) > 1:
            ports[0] = second.port if replaced else first.port
            await asyncio.sleep(60 if replaced else 0.5)
        return reply("first")

    async def quick(_):
        return reply("second")

    async def service(reader, writer):
        """It sends each new connection to whichever leads."""

        async def pass_on(source, sink):
            while data := await source.read(2**16):
                sink.write(data)
            sink.close()

        theirs, ours = await asyncio.open_connection("127.0.0.1", ports[0])
        await asyncio.gather(pass_on(reader, ours), pass_on(theirs, writer), return_exceptions=True)

    async with (
        TestServer(application(web.get("/ask", slow))) as first,
        TestServer(application(web.get("/ask", quick))) as second,
        await asyncio.start_server(service, "127.0.0.1") as front,
        HttpLink(f"http://127.0.0.1:{front.sockets[0].getsockname()[1]}", token) as link,
    ):
        ports = [first.port]
        await link.call("GET", "/ask")
        assert (await link.call("GET", "/ask"), asked) == (answer, ["first", "first"])
