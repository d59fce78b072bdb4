"""A pod's link, against the API's own error handling."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bakeoff_core.records.wire import Recall, Refused
from bakeoff_core.store import StoreError
from bakeoff_llm.faults import Unavailable
from bakeoff_operator.api.identity import Unauthenticated
from bakeoff_operator.api.web import application, reply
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
