"""Two processes and one PostgreSQL, which restarts."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from bakeoff_core.store import Store, StoreError
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import Key
from bakeoff_operator.leadership import LEADER, Leadership, NotLeading
from tests.operator.api_server import ApiServer
from tests.operator.objects import experiment
from tests.operator.test_evidence import take_over
from tests.simulation import Runner, Simulation, spec_of


@contextmanager
def stopped(server):
    server.stop("fast")
    try:
        yield
    finally:
        server.start()


def test_a_run_whose_claim_was_taken_can_write_no_more(new_postgres, postgres_server):
    location = new_postgres()
    with Store(location) as first, Store(location) as second, first.claim("", "test"):
        runner = Runner(Simulation(first).open(spec_of("a"), 300), lambda *_: 1)
        with stopped(postgres_server):
            pass
        assert runner.report().tasks
        with second.claim("", "test"):
            with pytest.raises(StoreError) as refusal:
                runner.work()
            assert refusal.value.reason == "ClaimLost"
            assert Simulation(second).open(spec_of("a"), 300).refresh().scorecard.progress.done == 0


async def test_a_leader_whose_claim_was_taken_stops_and_leaves_the_cluster_alone(new_postgres, postgres_server):
    location, cluster = new_postgres(), ApiServer()
    first, second = Evidence(location), Evidence(location)
    assert (first.holds_store(), second.holds_store()) == (True, False)
    with stopped(postgres_server):
        assert (first.holds_store(), second.holds_store()) == (None, None)
    async with cluster.connected() as api:
        leader = Leadership(first, Kube(api), None)
        await Leadership(second, Kube(api), None).wait()
        with pytest.raises(NotLeading):
            await Kube(api, leader.require).delete(cluster.put(experiment()))
        assert cluster.all("Experiment")
        second.release()
        with pytest.RaisesGroup(NotLeading):
            await leader.keep()
    first.release()


def operator_pod(cluster, name, *, leads, ready="True"):
    metadata = {"name": name, "namespace": "home", "labels": {LEADER: "true"} if leads else {}}
    status = {"conditions": [{"type": "Ready", "status": ready}]}
    return cluster.put({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status})


async def test_a_pod_cut_off_from_the_store_writes_only_while_no_other_leads():
    cluster, cut_off = ApiServer(), Evidence("postgresql://@/x?host=/nowhere")
    own = Key.of(operator_pod(cluster, "own", leads=True))
    operator_pod(cluster, "standby", leads=False)
    operator_pod(cluster, "dead", leads=True, ready="False")
    async with cluster.connected() as api:
        leadership = Leadership(cut_off, Kube(api), own)
        await leadership.wait()
        kube = Kube(api, leadership.require)
        await kube.create(experiment())
        operator_pod(cluster, "standby", leads=True)
        with pytest.raises(NotLeading):
            await kube.delete(*cluster.all("Experiment"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(Leadership(cut_off, Kube(api), own).wait(), 0.3)


async def test_a_pod_that_was_deleted_as_it_started_does_not_stay_to_lead(tmp_path, monkeypatch):
    cluster, evidence, raised = ApiServer(), Evidence(str(tmp_path)), asyncio.Queue()
    monkeypatch.setattr(signal, "raise_signal", raised.put_nowait)
    own = operator_pod(cluster, "own", leads=True)
    own["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    async with cluster.connected() as api:
        leadership = Leadership(evidence, Kube(api), Key.of(own))
        keeping = asyncio.create_task(leadership.keep())
        await leadership.labelled.wait()
        keeping.cancel()
    assert raised.get_nowait() == signal.SIGTERM
    evidence.release()


FREEZES_BEFORE_A_WRITE = """
import asyncio, os, signal, sys
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.leadership import Leadership

async def main():
    leadership = Leadership(Evidence(sys.argv[1], lapse=2), None, None)
    await leadership.wait()
    keeping = asyncio.create_task(leadership.keep())
    await leadership.labelled.wait()
    await leadership.require()
    os.kill(os.getpid(), signal.SIGSTOP)
    os.write(1, b"written")
    os._exit(0)

asyncio.run(main())
"""


@pytest.mark.parametrize(("replaced", "outcome"), [(True, (b"", 1)), (False, (b"written", 0))])
def test_a_leader_frozen_just_before_a_write_makes_it_only_if_it_still_leads(new_postgres, replaced, outcome):
    location = new_postgres()
    standby = Evidence(location)
    with subprocess.Popen([sys.executable, "-c", FREEZES_BEFORE_A_WRITE, location], stdout=subprocess.PIPE) as leader:
        os.waitpid(leader.pid, os.WUNTRACED)
        if replaced:
            take_over(standby)
        else:
            time.sleep(2.2)
        leader.send_signal(signal.SIGCONT)
        assert (leader.stdout.read(), leader.wait()) == outcome
    standby.release()
