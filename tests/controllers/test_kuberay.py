"""RayJobs through KubeRay's operator."""

import pytest

from tests.e2e.cluster import config_map, eventually
from tests.e2e.test_ray import (  # noqa: F401
    APP,
    SPEC,
    holding_workers,
    let_finish,
    outcome,
    test_a_failed_driver_names_the_cause,
    test_a_killed_worker_changes_no_score,
)


@pytest.fixture
def ray_data(kuberay):
    """With none, the tests that are imported above use no stand-in."""


@pytest.mark.timeout(900)
def test_a_lost_head_changes_no_score(kuberay, namespace):
    namespace.apply(config_map("app", {"app.py": APP}))
    namespace.experiment("plain", SPEC)
    namespace.experiment("ray", SPEC | {"runner": {"ray": {"workers": 1, "cpus": 0.1}}})
    holding_workers(namespace, 1)
    [first] = namespace.all("rayjobs")
    [head] = namespace.all("pods", "-lray.io/node-type=head")
    assert {"name": "RAY_AUTH_MODE", "value": "token"} in head["spec"]["containers"][0]["env"]
    namespace.kubectl("delete", "pod", head["metadata"]["name"], "--grace-period=1")
    eventually(lambda: [job for job in namespace.all("rayjobs") if job["metadata"]["uid"] != first["metadata"]["uid"]])
    let_finish(namespace)
    namespace.wait("plain")
    assert outcome(namespace.results("ray")) == outcome(namespace.results("plain"))
    eventually(lambda: not namespace.all("rayjobs") and not namespace.all("rayclusters"))
