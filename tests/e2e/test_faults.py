"""Kills, restarts and model faults at seeded random moments change no result, and never pass a cap."""

import json
import os
import random
import shlex
import subprocess
import time
from collections import Counter

import pytest

from tests.e2e.cluster import HOME, config_map, eventually, kubectl
from tests.e2e.conftest import STUB

ON_NODE = shlex.split(os.environ.get("BAKEOFF_TEST_ON_NODE", ""))
FAULTS = int(os.environ.get("BAKEOFF_TEST_FAULTS", 7))
CONCURRENCY = 8

# The stub, with a mood that /control sets for a moment. No request meets enough faults to go missing.
MOODY = (
    STUB.partition('if __name__ == "__main__"')[0]
    + """
import time, collections
mood, until, delay, suffered, answered = "", 0, 0.2, collections.Counter(), collections.Counter()

def reply(request):
    global mood, until, delay
    if request.path == "/control":
        mood, until = request.query.get("mood", ""), time.monotonic() + 2
        delay = float(request.query.get("delay", delay))
        counts = {"answered": answered.total(), "distinct": len(answered), "most_in_flight": stub.most_in_flight}
        return Raw(counts | {"input": stub.input_tokens, "output": stub.output_tokens})
    if mood and time.monotonic() < until and suffered[request.prompt] < 2:
        suffered[request.prompt] += 1
        throttle = Fault(429, headers={"retry-after": "1"})
        return {"throttle": throttle, "fail": Fault(503), "drop": Fault(0), "hang": Say("late", delay=60)}[mood]
    answered[request.prompt] += 1
    return Say("yes" if zlib.crc32(request.prompt.encode()) % 3 else "no", delay=delay)

with StubModel(reply, host="0.0.0.0", port=8080, record=False) as stub:
    threading.Event().wait()
"""
)


class Rig:
    """One namespace, with a moody model and a dataset."""

    def __init__(self, namespace, cases):
        self.namespace = namespace
        namespace.serve("moody", MOODY)
        # Not its Service, which loses its endpoints while a restarted API server thinks that the node is gone.
        self.url = f"http://{namespace.get('pod', 'moody')['status']['podIP']}:8080/v1"
        rows = "".join(f"{number},yes\n" for number in range(cases))
        namespace.kubectl("create", "-f-", given=config_map("data", {"cases.csv": "number,answer\n" + rows}))

    def spec(self, variants, chat=None, **fields):
        return {
            "files": [{"configMap": "data"}],
            "dataset": {"path": "cases.csv", "expected": "answer"},
            "defaults": {"chat": {"model": "openai/stub", "baseUrl": self.url, **(chat or {})}},
            "variants": [{"name": name, "chat": {"prompt": name + " {{ number }}"}} for name in variants],
            "metrics": [{"name": "accuracy", "exact": {}}],
            **fields,
        }

    def control(self, query=""):
        path = f"/api/v1/namespaces/{self.namespace.name}/pods/moody:8080/proxy/control?{query}"
        return json.loads(kubectl("get", "--raw", path))

    def done(self, name):
        return int(self.namespace.get("experiment", name)["status"]["progress"].partition("/")[0])

    def runners(self):
        return running_pods(self.namespace.name, "bakeoff.dev/role=evaluate")


def running_pods(namespace, selector):
    pods = json.loads(kubectl("-n", namespace, "get", "pods", "-ojson", "-l", selector))["items"]
    return [pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]]


def send(signal, pod):
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    subprocess.run([*ON_NODE, "ctr", "-n", "k8s.io", "tasks", "kill", "-s", signal, container], check=False)


def kill(pod):
    """With no chance to tidy up, where the node can be reached."""
    if ON_NODE:
        send("SIGKILL", pod)
    else:
        delete(pod)


def delete(pod):
    metadata = pod["metadata"]
    kubectl("-n", metadata["namespace"], "delete", "pod", metadata["name"], "--wait=false", "--ignore-not-found")


def kill_operator():
    [pod] = eventually(lambda: running_pods(HOME, "app.kubernetes.io/component=operator"), seconds=180)
    kill(pod)
    delete(pod)  # Or the kubelet would wait longer before each restart.


def restart_api_server():
    [pid] = subprocess.run([*ON_NODE, "pidof", "kube-apiserver"], check=True, capture_output=True).stdout.split()
    subprocess.run([*ON_NODE, "sh", "-c", f"kill -KILL {int(pid)}"], check=True)
    time.sleep(1)
    eventually(lambda: kubectl("get", "--raw", "/readyz"), seconds=120)


def outcome(card):
    """All but the time that it took. Each gated run has its own order of cases, which moves a sum's last digit."""
    results = [result | {"metrics": result["metrics"]["accuracy"]} for result in card["results"]]
    figures = json.dumps([results, card["gate"], card["verdict"]])
    return json.loads(figures, parse_float=lambda text: round(float(text), 10))


@pytest.mark.timeout(300 + 40 * FAULTS)
def test_faults_change_no_result(namespace):
    cases, dice = 300 * FAULTS, random.Random(0)
    rig = Rig(namespace, cases)
    gate = {"allCases": True, "rules": [{"metric": "accuracy", "maxRegression": 0.1}]}
    spec = rig.spec("ab", gate=gate, limits={"concurrency": CONCURRENCY, "caseTimeout": "3s"})
    faults = {
        "kill a runner": lambda: kill(dice.choice(eventually(rig.runners, seconds=180))),
        "evict a runner": lambda: delete(dice.choice(eventually(rig.runners, seconds=180))),
        "kill the operator": kill_operator,
        **({"restart the API server": restart_api_server} if ON_NODE else {}),
        **{mood: lambda mood=mood: rig.control(f"mood={mood}") for mood in ("throttle", "fail", "hang")},
    }
    planned = [name for _ in range(FAULTS) for name in dice.sample(list(faults), len(faults))][:FAULTS]
    namespace.experiment("shaken", spec)
    stored = 0
    for name in planned:
        # The work goes on after each fault, and what was stored stays so.
        later = eventually(lambda stored=stored: (done := rig.done("shaken")) != stored and done, seconds=180)
        assert stored < later < 2 * cases, name
        stored = later
        time.sleep(dice.uniform(0, 1))
        faults[name]()
    rig.control("delay=0")
    namespace.wait("shaken", "Complete", seconds=240)
    shaken, served, counts = namespace.results("shaken"), rig.control(), Counter(planned)
    assert (shaken["run"], shaken["spent"]["evaluated"], served["distinct"]) == (1, 2 * cases, 2 * cases)
    # A runner that dies loses what it had in flight or was about to post, and what it held while the operator was down.
    assert served["answered"] - 2 * cases <= 4 * CONCURRENCY * (counts["kill a runner"] + counts["evict a runner"])

    namespace.experiment("calm", spec)
    namespace.wait("calm", "Complete", seconds=240)
    calm = namespace.results("calm")
    assert outcome(shaken) == outcome(calm)
    print(f"{dict(counts)}: {2 * cases} results, {served['answered'] - 2 * cases} answered twice")


@pytest.mark.skipif(not ON_NODE, reason="It has to freeze a container")
def test_a_pod_that_never_stops_is_replaced(namespace):
    """As on a node that was lost: it is deleted and stays Running, so its Job never gets the condition Failed."""
    rig = Rig(namespace, 2000)
    namespace.experiment("stranded", rig.spec("a"))
    [pod] = eventually(rig.runners)
    send("SIGSTOP", pod)
    try:
        namespace.kubectl("delete", "pod", pod["metadata"]["name"], "--grace-period=600", "--wait=false")
        eventually(rig.runners, seconds=30)
        assert namespace.get("pod", pod["metadata"]["name"])["status"]["phase"] == "Running"
    finally:
        kill(pod)


def test_three_pods_never_pass_the_cap_even_if_one_is_killed(namespace):
    cases, cap = 6000, 1.0
    rig = Rig(namespace, cases)
    chat = {"maxTokens": 1, "price": {"inputPerMillion": 1, "outputPerMillion": 300}}
    fields = {"limits": {"concurrency": 64}, "runner": {"replicas": 3}, "budget": {"usd": cap}}
    namespace.experiment("capped", rig.spec("a", chat, **fields))
    eventually(lambda: len(rig.runners()) == 3 and rig.done("capped"))
    kill(rig.runners()[0])
    namespace.wait("capped", "Stalled", "BudgetExhausted", seconds=120)
    served, stored = rig.control("delay=0"), rig.done("capped")
    spent = (served["input"] + 300 * served["output"]) / 1e6
    assert 0.8 * cap < spent <= namespace.results("capped")["spent"]["usd"] + 1e-9 <= cap + 2e-9
    assert served["most_in_flight"] >= 60

    namespace.patch("experiment", "capped", {"spec": {"budget": {"usd": 10}}})
    namespace.wait("capped", seconds=120)
    assert namespace.results("capped")["run"] == 1
    assert rig.control()["answered"] - served["answered"] == cases - stored
