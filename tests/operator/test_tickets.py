import time
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from bakeoff_core.crds.names import ticket_name
from bakeoff_operator.api import limits
from bakeoff_operator.api.tickets import Tickets
from bakeoff_operator.api.web import application
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.objects import NAMESPACE, timestamp
from tests.operator.objects import SETTINGS
from tests.simulation import Simulation, spec_of


class Cluster:
    """It has the ticket for the secret `s`."""

    def __init__(self, experiments):
        self.experiments = experiments

    async def get(self, key):
        if key.kind == NAMESPACE:
            return {"metadata": {"name": key.name, "uid": "uid", "creationTimestamp": timestamp(0)}}
        if key.name in (ticket_name("s", writes=writes) for writes in (False, True)):
            return {"metadata": {"creationTimestamp": timestamp(time.time())}}
        return None

    async def find(self, kind, namespace, bare=False):
        return [{"metadata": {"name": name}} for name in self.experiments]


@pytest.mark.parametrize(("exists", "removed"), [(True, 0), (False, 1)])
async def test_a_prune_spares_the_latest_run_only_of_an_experiment_that_exists(tmp_path, exists, removed):
    evidence = Evidence(str(tmp_path))
    with evidence.store() as store:
        card = Simulation(store).run(spec_of("a"), 20, lambda *_: 1)
        routes = Tickets(OperatorContext(SETTINGS, Cluster([card.experiment] * exists), evidence)).routes()
        async with TestClient(TestServer(application(*routes))) as client:
            reply = await client.post("/v1/namespaces/team/read", json={"secret": "s", "request": {"type": "Prune"}})
            assert len((await reply.json())["answer"]) == removed


async def test_wrong_secrets_lock_out_no_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: 1))
    evidence = Evidence(str(tmp_path))

    async def statuses(*secrets):
        asked = ({"secret": secret, "request": {"type": "ListRuns"}} for secret in secrets)
        return [(await client.post("/v1/namespaces/team/read", json=each)).status for each in asked]

    with evidence.store():
        routes = Tickets(OperatorContext(SETTINGS, Cluster([]), evidence)).routes()
        async with TestClient(TestServer(application(*routes))) as client:
            assert await statuses(*"wwwwww", "s") == [403] * 5 + [429, 200]
            assert (await statuses(*map(str, range(limits.STRANGERS_TRIES)), "s"))[-2:] == [429, 200]
