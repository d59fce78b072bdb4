"""The charts' NetworkPolicies, enforced by kube-router's firewall."""

import json
import os
import re
import subprocess

import pytest

from tests.controllers.programs import built, running
from tests.e2e.cluster import HOME, Namespace, echo_spec, eventually, restricted_pod
from tests.e2e.test_gateway import install, wait_for_sample
from tests.e2e.test_gitops import CHART, helm

OPERATOR = f"bakeoff-operator.{HOME}.svc"
CONNECT = (
    "import socket, sys; s = socket.socket(); s.settimeout(3); print(s.connect_ex((sys.argv[1], int(sys.argv[2]))))"
)
ITS_RULES = re.compile("KUBE-(ROUTER|POD-FW|NWPLCY)-|mark 0x20000/0x20000")


@pytest.fixture(scope="module", autouse=True)
def firewall():
    options = ("--run-router=false", "--run-service-proxy=false", "--health-port=0", "--hostname-override=node1")
    cluster = (f"--kubeconfig={os.environ['KUBECONFIG']}", "--service-cluster-ip-range=10.96.0.0/16")
    with running(built("kube-router"), *options, *cluster):
        yield
    rules = subprocess.check_output(["iptables-save", "-t", "filter"], text=True).splitlines(keepends=True)
    others = "".join(rule for rule in rules if not ITS_RULES.search(rule))
    subprocess.run(["iptables-restore"], input=others, text=True, check=True)
    subprocess.run(["ipset", "destroy"], check=True)


def prober(namespace):
    """A function that says whether a pod in this namespace can open a connection."""
    namespace.apply(restricted_pod("probe", ["sleep", "infinity"]))
    namespace.kubectl("wait", "--for=condition=Ready", "pod/probe", "--timeout=90s")
    return lambda host, port: (
        namespace.kubectl("exec", "probe", "--", "python", "-c", CONNECT, host, str(port)) == "0\n"
    )


def cases_shown(namespace, name):
    return json.loads(subprocess.check_output(["bakeoff", "show", name, "-n", namespace.name, "-o", "json"]))[
        "dataset"
    ]["cases"]


@pytest.mark.timeout(600)
def test_only_monitoring_reads_the_metrics_and_only_its_namespace_calls_a_gateway(namespace, echo):
    with Namespace("monitoring") as monitoring, Namespace() as stranger:
        install(namespace, upstream=echo)
        gateway = f"shop-gateway.{namespace.name}.svc"
        targets = [(OPERATOR, 8080), (OPERATOR, 9090), (gateway, 8080), (gateway, 9090)]
        allowed = [
            (namespace, [True, False, True, True]),
            (monitoring, [True, True, False, True]),
            (stranger, [True, False, False, False]),
        ]
        for each, expected in allowed:
            reaches = prober(each)
            eventually(lambda reaches=reaches, expected=expected: [reaches(*at) for at in targets] == expected, 90)


@pytest.mark.timeout(600)
def test_a_closed_api_still_serves_runners_gateways_and_the_command_line(namespace, echo):
    values = helm("get", "values", "bakeoff", "--output=yaml")
    nobody = [{"podSelector": {"matchLabels": {"nobody": "has-this"}}}]
    reaches = prober(namespace)
    try:
        helm(
            "upgrade",
            "bakeoff",
            CHART,
            "--values=-",
            f"--set-json=networkPolicy.apiFrom={json.dumps(nobody)}",
            given=values,
        )
        eventually(lambda: not reaches(OPERATOR, 8080))
        namespace.experiment("closed", echo_spec(echo))
        namespace.wait("closed", seconds=180)
        assert cases_shown(namespace, "closed") == 4

        install(namespace, upstream=echo)
        traffic = {"traffic": {"source": "shop", "sample": 1, "cases": 4}}
        variants = [{"name": "production", "recorded": {"column": "response"}}]
        metrics = [{"name": "says", "contains": {"text": "a"}}]
        namespace.experiment("shadow", {"dataset": traffic, "variants": variants, "metrics": metrics})
        wait_for_sample(namespace, 1, 120)
    finally:
        helm("upgrade", "bakeoff", CHART, "--reset-values", "--values=-", given=values)
