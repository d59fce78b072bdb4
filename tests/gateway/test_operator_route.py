"""A source's sink against the operator's route, with a stand-in for the API server."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestServer

from bakeoff_core.capture import OperatorSink, captured
from bakeoff_core.coordinator import Setup
from bakeoff_core.records.traffic import SOURCE_LABEL, Receipt
from bakeoff_operator.api.limits import BodyReader
from bakeoff_operator.api.traffic import TrafficApi
from bakeoff_operator.api.web import application
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.settings import AUDIENCE, Settings
from tests.simulation import spec_of


class Cluster:
    """A token is NAMESPACE.POD, and a pod's name is its label."""

    async def create(self, review):
        namespace, _, pod = review["spec"]["token"].partition(".")
        extra = {"authentication.kubernetes.io/pod-name": [pod], "authentication.kubernetes.io/pod-uid": ["uid"]}
        user = {"username": f"system:serviceaccount:{namespace}:default", "extra": extra}
        return {"status": {"authenticated": bool(pod), "audiences": [AUDIENCE], "user": user}}

    async def find(self, kind, namespace):
        return []

    async def get(self, key):
        if key.kind.name == "Namespace":
            return {"metadata": {"name": key.name, "uid": "uid", "creationTimestamp": "2020-01-01T00:00:00Z"}}
        return {"metadata": {"uid": "uid", "labels": {} if key.name == "bare" else {SOURCE_LABEL: key.name}}}


@pytest.fixture
async def operator(tmp_path):
    woken = []
    queue = SimpleNamespace(wake=lambda key, after=0: woken.append((key.namespace, key.name)))
    context = OperatorContext(Settings(url="http://unused"), Cluster(), Evidence(str(tmp_path / "store")), queue)
    spec = spec_of("a", dataset={"traffic": {"source": "shop", "sample": 1}})
    context.evidence.coordinator().open(Setup("team", "shadow", spec), reopen_finished=True).refresh()

    async def deliver(token, text="Hello"):
        (tmp_path / "token").write_text(token)
        sink = OperatorSink(str(server.make_url("")), "shop", tmp_path / "token")
        return await asyncio.to_thread(sink.deliver, [captured("c", {"text": text}, {})])

    with context.evidence.store():
        async with TestServer(application(*TrafficApi(context, BodyReader()).routes())) as server:
            yield SimpleNamespace(deliver=deliver, woken=woken)


async def test_a_pod_feeds_only_its_own_namespace(operator):
    assert (await operator.deliver("other.shop"), operator.woken) == (Receipt(0, unwanted=1), [])
    assert (await operator.deliver("team.shop", "x" * 3_000_000), operator.woken) == (Receipt(1), [("team", "shadow")])


@pytest.mark.parametrize(("token", "status"), [("forged", 401), ("team.bare", 403), ("team.billing", 403)])
async def test_only_a_pod_labelled_for_the_source_feeds_it(operator, token, status):
    with pytest.raises(OSError, match=f"answered {status}"):
        await operator.deliver(token)
    assert operator.woken == []
