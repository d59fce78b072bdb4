"""The chart with two replicas, on a PostgreSQL that runs beside the tests."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from aiohttp.test_utils import unused_port

from tests import postgres
from tests.e2e.cluster import HOME, OPERATOR, eventually, kubectl, scale_operator

CHART = Path(__file__).parents[2] / "charts" / "bakeoff"
SECRET = "test-postgres"


def helm(*arguments, given=None):
    return subprocess.check_output(["helm", "-n", HOME, *arguments], input=given, text=True)


def upgrade(*options, given=None):
    # `kubectl scale` has taken the field `replicas` from Helm.
    helm("upgrade", "bakeoff", CHART, "--wait", "--force-conflicts", *options, given=given)


def own_address():
    """As pods see it: the one by which this machine reaches the node."""
    node = kubectl("get", "nodes", '-ojsonpath={.items[0].status.addresses[?(@.type=="InternalIP")].address}')
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((node.split()[0], 9))  # It sends nothing.
        return probe.getsockname()[0]


@contextmanager
def two_replicas():
    """Gives the PostgreSQL server. Afterwards, the release is as it was."""
    values = helm("get", "values", "bakeoff", "--output=json")
    with postgres.running(own_address(), unused_port()) as server:
        kubectl("-n", HOME, "delete", "secret", SECRET, "--ignore-not-found")
        kubectl("-n", HOME, "create", "secret", "generic", SECRET, f"--from-literal=url={server.url('postgres')}")
        try:
            scale_operator(0)
            upgrade("--reuse-values", f"--set=replicas=2,store.postgres.secret={SECRET}")
            yield server
        except BaseException:
            print(kubectl("-n", HOME, "logs", "-lapp.kubernetes.io/component=operator", "--prefix", "--tail=60"))
            raise
        finally:
            upgrade("--reset-values", "--values=-", given=values)
            kubectl("-n", HOME, "delete", "secret", SECRET)


def operators():
    found = json.loads(kubectl("-n", HOME, "get", "pods", "-ojson", "-lapp.kubernetes.io/component=operator"))
    return [pod for pod in found["items"] if "deletionTimestamp" not in pod["metadata"]]


def served_by():
    """The names of the pods that the Service sends to."""
    selector = "-lkubernetes.io/service-name=bakeoff-operator"
    slices = json.loads(kubectl("-n", HOME, "get", "endpointslices", "-ojson", selector))["items"]
    endpoints = [each for found in slices for each in found["endpoints"] or ()]
    return [each["targetRef"]["name"] for each in endpoints if each["conditions"]["ready"]]


def leading_process():
    """The pod that answers for the Service, and when its process started. Two pods may start in the same tick."""
    names = served_by()
    text = kubectl("get", "--request-timeout=1s", "--raw", f"{OPERATOR}:metrics/proxy/metrics")
    assert len(names) == 1
    assert "bakeoff_operator_queue_depth" in text
    return names[0], re.search(r"^process_start_time_seconds (.*)", text, re.MULTILINE)[1]


def leader_and_standby():
    """Once both are ready."""

    def both():
        pods, names = operators(), served_by()
        assert [pod["status"]["containerStatuses"][0]["ready"] for pod in pods] == [True, True]
        assert len(names) == 1
        pods.sort(key=lambda pod: pod["metadata"]["name"] not in names)
        assert pods[0]["metadata"]["name"] in names
        return pods

    return eventually(both, seconds=180)
