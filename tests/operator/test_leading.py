"""Two processes and one PostgreSQL, which restarts."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from bakeoff_core.store import Store, StoreError
from bakeoff_operator.evidence import Evidence, NotLeading
from bakeoff_operator.kube.client import Kube
from tests.operator.api_server import ApiServer
from tests.operator.objects import experiment
from tests.simulation import Runner, Simulation, spec_of


@contextmanager
def stopped(location):
    with psycopg.connect(location) as admin:
        [data] = admin.execute("SHOW data_directory").fetchone()
    program = shutil.which("pg_ctl") or min(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    options = {"check": True, "cwd": data, "user": "nobody" if os.geteuid() == 0 else None}
    subprocess.run([program, "-D", data, "-s", "stop", "-m", "fast"], **options)
    try:
        yield
    finally:
        subprocess.run([program, "-D", data, "-s", "-l", f"{data}/../log", "restart"], capture_output=True, **options)


def test_a_run_whose_claim_was_taken_can_write_no_more(new_postgres):
    location = new_postgres()
    with Store(location) as first, Store(location) as second, first.claim("", "test"):
        runner = Runner(Simulation(first).open(spec_of("a"), 300), lambda *_: 1)
        with stopped(location):
            pass
        assert runner.report().tasks
        with second.claim("", "test"):
            with pytest.raises(StoreError) as refusal:
                runner.work()
            assert refusal.value.reason == "ClaimLost"
            assert Simulation(second).open(spec_of("a"), 300).refresh().scorecard.progress.done == 0


async def test_a_leader_whose_claim_was_taken_stops_and_leaves_the_cluster_alone(new_postgres):
    location, cluster = new_postgres(), ApiServer()
    leader, standby = Evidence(location), Evidence(location)
    assert (leader.has_other_leader(), standby.has_other_leader()) == (False, True)
    with stopped(location):
        assert (leader.has_other_leader(), standby.has_other_leader()) == (False, True)
    await standby.wait_for_lead()
    async with cluster.connected() as api:
        with pytest.raises(NotLeading):
            await Kube(api, leader.require_lead).delete(cluster.put(experiment()))
    assert cluster.all("Experiment")
    standby.release()
    with pytest.raises(NotLeading):
        await leader.keep_lead()
    leader.release()
