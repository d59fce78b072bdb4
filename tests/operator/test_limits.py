import asyncio
import contextlib
import gzip
import io
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from bakeoff_operator.api import identity, limits
from bakeoff_operator.api.identity import TokenReviewer, Unauthenticated
from bakeoff_operator.api.limits import CALLER_TRIES, STRANGERS_TRIES, BodyReader, TooMany
from bakeoff_operator.api.tickets import Tickets
from bakeoff_operator.api.web import application, reply
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.settings import AUDIENCE
from tests.operator.objects import SETTINGS


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(limits, "time", clock)
    monkeypatch.setattr(identity, "time", clock)
    return clock


class Cluster:
    """It vouches for tokens that begin with `good`, and has no ticket."""

    asked = 0

    async def create(self, review):
        self.asked += 1
        extra = {f"authentication.kubernetes.io/pod-{each}": ["pod"] for each in ("name", "uid")}
        user = {"username": "system:serviceaccount:team:default", "extra": extra}
        valid = review["spec"]["token"].startswith("good")
        return {"status": {"authenticated": True, "audiences": [AUDIENCE], "user": user} if valid else {}}

    async def get(self, key):
        self.asked += 1


class Pods(TokenReviewer):
    async def _describe(self, pod, uid, known):
        return pod.namespace

    def call(self, token, address):
        return self.identify(SimpleNamespace(headers={"Authorization": f"Bearer {token}"}, remote=address))

    async def flood(self, addresses):
        for number, address in enumerate(addresses):
            with contextlib.suppress(Unauthenticated, TooMany):
                await self.call(f"bad{number}", address)


async def test_one_callers_bad_tokens_cost_little_and_hold_up_nobody_else(clock):
    pods = Pods(cluster := Cluster(), None)
    await pods.flood(["noisy"] * 1000)
    assert cluster.asked == CALLER_TRIES
    assert {await pods.call(f"good{number}", "shared") for number in range(100)} == {"team"}


async def test_a_known_pod_gets_through_a_flood_from_everywhere(clock):
    pods = Pods(cluster := Cluster(), None)
    await pods.call("good", "known")
    await pods.call("good-behind-a-mesh", 0)
    clock.now += 100  # Both are due for another review.
    await pods.flood([*[0] * 100, *range(1000)])
    assert cluster.asked == 2 + STRANGERS_TRIES
    for token, address in (("good", "known"), ("good-rotated", "known"), ("good-behind-a-mesh", 0)):
        assert await pods.call(token, address) == "team"
    with pytest.raises(TooMany):
        await pods.call("good-newcomer", "new")
    clock.now += 1
    assert await pods.call("good-newcomer", "new") == "team"


async def test_wrong_tickets_cost_little(clock):
    routes = Tickets(OperatorContext(SETTINGS, cluster := Cluster(), None)).routes()
    asked = {"secret": "wrong", "request": {"type": "ListRuns"}}
    async with TestClient(TestServer(application(*routes))) as client:
        replies = [await client.post("/v1/namespaces/team/read", json=asked) for _ in range(20)]
    assert Counter(each.status for each in replies) == {403: CALLER_TRIES, 429: 20 - CALLER_TRIES}
    assert (cluster.asked, replies[-1].headers["Retry-After"]) == (CALLER_TRIES, "1")


@pytest.fixture
async def door(monkeypatch):
    """The limits in bytes for MiB. A body stays in flight until `go` is set."""
    for name in ("NAMESPACE_BYTES", "MOST_BYTES"):
        monkeypatch.setattr(limits, name, getattr(limits, name) >> 20)
    intake, arrived, entered, go = BodyReader(), asyncio.Queue(), [], asyncio.Event()

    async def handle(request):
        arrived.put_nowait(None)
        async with intake.read(request, request.match_info["namespace"], 128) as content:
            entered.append((request.match_info["namespace"], len(content)))
            await go.wait()
        return reply(None)

    async def post(namespace, data, **options):
        sent = asyncio.ensure_future(client.post(f"/{namespace}", data=data, **options))
        await arrived.get()
        return sent

    async with TestClient(TestServer(application(web.post("/{namespace}", handle)))) as client:
        yield SimpleNamespace(post=post, entered=entered, go=go)


async def test_large_messages_take_turns_and_leave_room_for_other_namespaces(door):
    sizes = [("greedy", 128), ("greedy", 128), ("greedy", 1), ("rival", 128), ("modest", 10), ("modest", 10)]
    sent = [await door.post(namespace, bytes(size)) for namespace, size in sizes]
    assert (await (await door.post("huge", bytes(129)))).status == 413
    assert door.entered == [("greedy", 128), ("modest", 10), ("modest", 10)]
    door.go.set()
    assert [each.status for each in await asyncio.gather(*sent)] == [200] * len(sizes)


async def test_a_body_cannot_outgrow_its_room_or_keep_it(door, monkeypatch):
    packed = await door.post("team", gzip.compress(bytes(100)), headers={"Content-Encoding": "gzip"})
    assert (await packed).status == 413

    async def unfinished():
        yield b"{"
        await asyncio.Event().wait()

    door.go.set()
    with monkeypatch.context() as patch:
        patch.setattr(limits, "SECONDS_TO_SEND", 0.01)
        assert (await (await door.post("team", unfinished()))).status == 408
    assert (await (await door.post("team", bytes(128)))).status == 200


async def test_a_small_message_that_would_decode_to_gigabytes_is_refused():
    intake = BodyReader()

    async def take(request):
        async with intake.read(request, "team") as content:
            return reply(len(content))

    async with TestClient(TestServer(application(web.post("/", take)))) as client:
        for content, status in ((b"{}," * 3_000_000, 413), (b"word " * 2_000_000, 200), (b"{}," * 1_000_000, 200)):
            assert (await client.post("/", data=io.BytesIO(content))).status == status


async def test_idle_connections_make_way_for_those_of_others(monkeypatch):
    async def greet(_):
        return reply("hello")

    monkeypatch.setattr(limits, "MOST_CONNECTIONS", 4)
    runner = web.AppRunner(application(web.get("/", greet)))
    await runner.setup()
    server = await limits.Connections(runner).listen(0, "127.0.0.1")
    address = server.sockets[0].getsockname()
    quiet, *flood = [
        await asyncio.open_connection(*address, local_addr=(host, 0)) for host in ["127.0.0.2"] + ["127.0.0.1"] * 9
    ]
    assert [await reader.read() for reader, _ in flood[:6]] == [b""] * 6
    for reader, writer in (quiet, flood[-1]):
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        assert (await reader.read()).endswith(b'"hello"')
    for _, writer in (quiet, *flood):
        writer.close()
    server.close()
    await runner.cleanup()
