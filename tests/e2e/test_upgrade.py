"""From the chart and images of an earlier release to these, and on to PostgreSQL, with one Experiment at work.

It runs only if BAKEOFF_TEST_RELEASED names a checkout of that release, whose images are loaded with the tag `released`.
"""

import json
import os
import re
from pathlib import Path

import pytest
from aiohttp.test_utils import unused_port

from bakeoff_core import kubeyaml
from tests import postgres
from tests.e2e import standby
from tests.e2e.cluster import HOME, Namespace, echo_spec, eventually, kubectl, manifest
from tests.e2e.standby import helm, upgrade
from tests.e2e.test_evidence import bakeoff
from tests.e2e.test_faults import Rig

RELEASED = os.environ.get("BAKEOFF_TEST_RELEASED")
CLAIM, SECRET = "released", "evidence"
DETAILS = standby.CHART.parents[1] / "docs" / "details" / "operating.md"

pytestmark = [pytest.mark.skipif(not RELEASED, reason="BAKEOFF_TEST_RELEASED is not set"), pytest.mark.timeout(900)]


@pytest.fixture
def install_released():
    """Gives a function that installs it on an empty store. Afterwards, the release is as it was."""
    values = helm("get", "values", "bakeoff", "--output=json")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

    def install(store):
        if CLAIM in store:
            kubectl("-n", HOME, "create", "-f-", given=manifest("PersistentVolumeClaim", CLAIM, "v1", spec=spec))
        helm("uninstall", "bakeoff", "--wait")
        images = "--set=image.tag=released,runner.image.tag=released"
        helm("install", "bakeoff", Path(RELEASED, "charts", "bakeoff"), "--wait", images, store)

    with postgres.running(standby.own_address(), unused_port()) as server:
        kubectl("-n", HOME, "create", "secret", "generic", SECRET, f"--from-literal=url={server.url('postgres')}")
        try:
            yield install
        finally:
            upgrade("--install", "--reset-values", "--values=-", given=values)
            kubectl("-n", HOME, "delete", "--ignore-not-found", f"secret/{SECRET}", "pod/copy-store", f"pvc/{CLAIM}")


def copy_to_postgres():
    """As the docs say to."""
    upgrade("--reuse-values", "--set=replicas=0")
    eventually(lambda: not kubectl("-n", HOME, "get", "pods", "-oname", "-lapp.kubernetes.io/component=operator"))
    [pod] = kubeyaml.load_all(re.search(r"```yaml\n(.*?)```", DETAILS.read_text(), re.DOTALL)[1], DETAILS.name)
    pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = CLAIM
    kubectl("create", "-f-", given=pod)
    assert eventually(lambda: kubectl("-n", HOME, "logs", "copy-store")).startswith("Copied ")
    upgrade("--reuse-values", f"--set=replicas=2,store.postgres.secret={SECRET}")


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_an_upgrade_keeps_a_finished_and_a_running_experiment(install_released, echo, store):
    on_sqlite, cases = store == "sqlite", 3000
    where = f"--set=store.volume.existingClaim={CLAIM}" if on_sqlite else f"--set=store.postgres.secret={SECRET}"
    install_released(where)
    with Namespace() as namespace:
        rig = Rig(namespace, cases)
        rig.control("delay=0.5")
        namespace.experiment("finished", echo_spec(echo, 40, gate={"rules": [{"metric": "accuracy", "atLeast": 0.8}]}))
        namespace.wait("finished")
        gate = {"rules": [{"metric": "accuracy", "maxRegression": 0.001}]}
        namespace.experiment("running", rig.spec("ab", gate=gate, limits={"concurrency": 4}, budget={"calls": 9000}))
        eventually(lambda: rig.done("running") > 10)
        finished = namespace.results("finished")

        def goes_on():
            for _ in range(3):
                before = rig.done("running")
                eventually(lambda before=before: rig.done("running") > before, seconds=120)
            namespace.wait("finished")
            now = namespace.results("finished")
            assert [now[key] for key in ("run", "verdict", "best")] == [
                finished[key] for key in ("run", "verdict", "best")
            ]
            assert now["spent"]["calls"] == finished["spent"]["calls"] == 40
            assert "w39" in bakeoff(namespace, "cases", "finished", "--limit=40").stdout

        helm("upgrade", "bakeoff", standby.CHART, "--wait", where, f"--set=replicas={1 if on_sqlite else 2}")
        eventually(standby.leading_process)
        goes_on()
        if on_sqlite:
            copy_to_postgres()
            goes_on()
        rig.control("delay=0")
        namespace.wait("running", "Complete", seconds=240)
        card, served = namespace.results("running"), rig.control()
        print(json.dumps([card[key] for key in ("phase", "verdict", "message", "spent")]), served)
        print(namespace.kubectl("events"), kubectl("-n", HOME, "get", "pods", "-Lbakeoff.dev/leader"))
        assert (card["run"], card["spent"]["evaluated"], served["distinct"]) == (1, 2 * cases, 2 * cases)
        assert served["answered"] - served["distinct"] <= 16
