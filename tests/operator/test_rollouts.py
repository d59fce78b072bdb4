import pytest

from bakeoff_core.spec import ExperimentSpec
from bakeoff_operator.controllers.releases import behind
from bakeoff_operator.controllers.rollouts import answers_at, hosts
from tests.operator.objects import SPEC, deployment, pod_of

NEW, OLD = {"revision": 2}, {"revision": 1}
LEAVING = OLD | {"deletionTimestamp": "now"}
ONE = {"replicas": 1, "updatedReplicas": 1}
SET = {"kind": "StatefulSet", "updateRevision": "h2"}
DAEMONS = {"kind": "DaemonSet", "currentNumberScheduled": 1, "desiredNumberScheduled": 1}
# By name: the workload, its pods, and whether a run waits.
STATES = {
    "over": (ONE, [NEW], False),
    "not yet observed": (ONE | {"observedGeneration": 1}, [OLD], True),
    "no new pod yet": ({"replicas": 1}, [OLD], True),
    "an old pod is terminating": (ONE, [NEW, LEAVING], True),
    "only a terminating pod": ({}, [LEAVING], True),
    "an old pod was evicted": (ONE, [NEW, OLD | {"phase": "Failed"}], False),
    "the new pod is not ready": (ONE, [NEW | {"ready": False}], True),
    "scaling up": ({"replicas": 2, "updatedReplicas": 2}, [NEW, NEW | {"ready": False}], False),
    "scaled to zero": ({"spec": {"replicas": 0}}, [], False),
    "paused": ({"spec": {"paused": True}, "replicas": 2, "updatedReplicas": 1}, [OLD, NEW], False),
    "a set that is over": (SET, [NEW, NEW], False),
    "a set under way": (SET, [OLD, NEW], True),
    "a set at its partition": (
        SET | {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}},
        [OLD, NEW],
        False,
    ),
    "daemons that are over": (DAEMONS | {"updatedNumberScheduled": 1}, [NEW], False),
    "daemons under way": (DAEMONS, [OLD], True),
}


@pytest.mark.parametrize(("state", "pods", "waits"), STATES.values(), ids=STATES)
def test_when_a_rollout_is_in_progress(state, pods, waits):
    workload = deployment(2, **state)
    pods = [pod_of(workload, name=f"bot-{number}", **pod) for number, pod in enumerate(pods)]
    assert bool(behind({"app": "bot"}, [workload], pods).rollout) == waits
    assert not behind({"app": "another"}, [workload], []).rollout


def test_the_last_pod_of_a_deleted_workload_is_waited_for():
    assert behind({"app": "bot"}, [], [pod_of(deployment(1), name="bot-0", **LEAVING)]).rollout


@pytest.mark.parametrize(
    ("variant", "calls"),
    [
        ({"http": {"url": "http://bot/ask?q={{ said }}"}}, True),
        ({"http": {"url": "http://BOT.team:8080"}}, True),
        ({"http": {"url": "http://10.0.0.7/"}}, True),
        ({"http": {}, "matrix": {"http.url": ["http://a", "http://bot.team.svc"]}}, True),
        ({"chat": {"baseUrl": "https://bot.team.svc.cluster.local./v1"}}, True),
        ({"chat": {}, "runner": {"env": [{"name": "OPENAI_BASE_URL", "value": "http://bot/v1"}]}}, True),
        ({"python": {"config": {"retriever": "http://bot"}}}, True),
        ({"team": {"agents": [{"name": "a", "tools": [{"mcp": {"url": "http://bot/mcp"}}]}]}}, True),
        ({"chat": {}, "runner": {"env": [{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://bot"}]}}, False),
        ({"http": {"url": "http://bot.other.svc"}}, False),
        ({"http": {"url": "http://bot.team.example.com"}}, False),
    ],
)
def test_which_variants_call_a_service(variant, calls):
    spec = ExperimentSpec.model_validate(SPEC | {"variants": [{"name": "one"} | variant]})
    service = {"metadata": {"name": "bot", "namespace": "team"}, "spec": {"clusterIPs": ["10.0.0.7"]}}
    assert any(answers_at(service, host) for host in hosts(spec, "one")) == calls
