"""Kills, restarts and model faults at seeded random moments change no result, and never pass a cap."""

import json
import os
import random
import shlex
import subprocess
import time
from collections import Counter

import pytest

from tests.e2e import standby
from tests.e2e.cluster import HOME, Namespace, config_map, eventually, kubectl, manifest
from tests.e2e.conftest import STUB
from tests.e2e.test_evidence import bakeoff

ON_NODE = shlex.split(os.environ.get("BAKEOFF_TEST_ON_NODE", ""))
FAULTS = int(os.environ.get("BAKEOFF_TEST_FAULTS", 0))  # By default, each kind once.
CONCURRENCY = 8
MOODS = ("throttle", "fail", "hang")

# The stub, with a mood that /control sets for a moment. No request meets enough faults to go missing.
MOODY = (
    STUB.partition('if __name__ == "__main__"')[0]
    + """
import time, collections
mood, until, delay, suffered, answered = "", 0, 0.2, collections.Counter(), collections.Counter()
billed = collections.Counter()  # By variant, the requests that were not throttled.

def reply(request):
    global mood, until, delay
    if request.path == "/control":
        mood, until = request.query.get("mood", ""), time.monotonic() + 2
        delay = float(request.query.get("delay", delay))
        counts = {"answered": answered.total(), "distinct": len(answered), "most_in_flight": stub.most_in_flight}
        return Raw(counts | {"input": stub.input_tokens, "output": stub.output_tokens, "billed": billed})
    variant, suffers = request.prompt.split()[0], mood and time.monotonic() < until and suffered[request.prompt] < 2
    billed[variant] += not (suffers and mood == "throttle")
    if suffers:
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

    def __init__(self, namespace, cases, delay=0.2):
        self.namespace = namespace
        namespace.serve("moody", MOODY)
        self.control(f"delay={delay}")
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


class Shaken:
    """An Experiment that runs through the faults, and must end as one that met none."""

    def __init__(self, namespace, count, *others):
        self.cases, self.dice, self.counts = 30 * (count + 40), random.Random(0), Counter()
        self.rig = Rig(namespace, self.cases, delay=0.5)
        gate = {"allCases": True, "rules": [{"metric": "accuracy", "maxRegression": 0.1}]}
        self._spec = self.rig.spec("ab", gate=gate, limits={"concurrency": CONCURRENCY, "caseTimeout": "3s"})
        self._rigs, self._stored = [self.rig, *others], 0
        self.faults = {
            "kill a runner": lambda: kill(self._any_runner()),
            "evict a runner": lambda: delete(self._any_runner()),
            **({"restart the API server": restart_api_server} if ON_NODE else {}),
            **{mood: lambda mood=mood: [rig.control(f"mood={mood}") for rig in self._rigs] for mood in MOODS},
        }
        namespace.experiment("shaken", self._spec)
        self.goes_on()

    def _any_runner(self):
        return self.dice.choice(eventually(lambda: [pod for rig in self._rigs for pod in rig.runners()], seconds=180))

    def goes_on(self):
        """The work goes on, and what was stored stays so."""
        later = eventually(lambda: (done := self.rig.done("shaken")) != self._stored and done, seconds=180)
        assert self._stored < later < 2 * self.cases
        self._stored = later

    def suffer(self, name):
        time.sleep(self.dice.uniform(0, 0.5))
        print(time.strftime("%X"), name)
        self.faults[name]()
        self.counts[name] += 1
        if name not in MOODS:  # A mood lasts, and so meets the next fault.
            self.goes_on()

    def finish(self):
        rig, namespace, results = self.rig, self.rig.namespace, 2 * self.cases
        rig.control("delay=0")
        namespace.wait("shaken", "Complete", seconds=240)
        shaken, served = namespace.results("shaken"), rig.control()
        assert (shaken["run"], shaken["spent"]["evaluated"], served["distinct"]) == (1, results, results)
        # A runner that dies loses what it had in flight or was about to post, and what it held with no operator.
        twice = served["answered"] - results
        assert twice <= 4 * CONCURRENCY * (self.counts["kill a runner"] + self.counts["evict a runner"])

        namespace.experiment("calm", self._spec)
        namespace.wait("calm", "Complete", seconds=240)
        assert outcome(shaken) == outcome(namespace.results("calm"))
        print(f"{dict(self.counts)}: {results} results, {twice} answered twice")


class Cap:
    """A cap on calls that an Experiment presses against. It is raised a little each time that the work stalls."""

    STEP = 30

    def __init__(self, rig, name, set_to):
        self.calls, self._rig, self._name, self._set_to = self.STEP, rig, name, set_to

    def check(self):
        """By the model's own count."""
        conditions = self._rig.namespace.conditions(self._name)
        assert self.billed() <= self.calls
        if conditions.get("Stalled", {}).get("reason") in ("BudgetExhausted", "SpendQuotaExhausted"):
            self.calls += self.STEP
            self._set_to(self.calls)

    def billed(self):
        return self._rig.control()["billed"].get(self._name, 0)


def capped_by_budget(rig):
    fields = {"limits": {"concurrency": 2, "caseTimeout": "3s"}, "budget": {"calls": Cap.STEP}}
    rig.namespace.experiment("budget", rig.spec(["budget"], **fields))
    return Cap(rig, "budget", lambda n: rig.namespace.patch("experiment", "budget", {"spec": {"budget": {"calls": n}}}))


def capped_by_quota(rig):
    def set_to(calls):
        rig.namespace.apply(manifest("SpendQuota", "cap", spec={"calls": calls}))

    set_to(Cap.STEP)
    rig.namespace.experiment("quota", rig.spec(["quota"], limits={"concurrency": 2, "caseTimeout": "3s"}))
    return Cap(rig, "quota", set_to)


@pytest.mark.timeout(300 + 40 * FAULTS)
def test_faults_change_no_result(namespace):
    shaken = Shaken(namespace, FAULTS)
    shaken.faults["kill the operator"] = kill_operator
    for name in planned(shaken, {}):
        shaken.suffer(name)
    shaken.finish()


def planned(shaken, weights):
    """FAULTS of them, in rounds that hold each kind as often as its weight."""
    kinds = [name for name in shaken.faults for _ in range(weights.get(name, 1) if FAULTS else 1)]
    count = FAULTS or len(kinds)
    return [name for _ in range(count) for name in shaken.dice.sample(kinds, len(kinds))][:count]


class Leaders:
    """What can befall the leader, and the seconds until the Service had another each time."""

    def __init__(self, shaken, server):
        self.seconds = {"killed": [], "frozen": [], "evicted": []}
        self._shaken, self._server = shaken, server

    def kill(self):
        delete(self._replace("killed", kill))

    def freeze(self):
        pod = self._replace("frozen", lambda pod: send("SIGSTOP", pod))
        self._shaken.goes_on()  # Perhaps only with what the frozen one had stored.
        self._shaken.goes_on()
        send("SIGCONT", pod)
        name, [before] = pod["metadata"]["name"], pod["status"]["containerStatuses"]

        def end():
            [now] = json.loads(kubectl("-n", HOME, "get", "pod", name, "-ojson"))["status"]["containerStatuses"]
            ended = (now["lastState"] | now["state"])["terminated"]
            return ended["containerID"] == before["containerID"] and ended

        assert eventually(end)["exitCode"] == 1
        delete(pod)

    def evict(self):
        """As a drain does."""
        budget = ("-n", HOME, "get", "pdb", "bakeoff-operator", "-ojsonpath={.status.disruptionsAllowed}")
        eventually(lambda: kubectl(*budget) == "1", seconds=180)
        self._replace("evicted", evict)

    def upgrade(self):
        before = {pod["metadata"]["name"] for pod in standby.leader_and_standby()}
        standby.upgrade("--reuse-values", f"--set-string=podAnnotations.upgraded={time.time()}")
        assert not before & {pod["metadata"]["name"] for pod in standby.leader_and_standby()}

    def restart_postgres(self):
        self._server.stop(self._shaken.dice.choice(["fast", "immediate"]))
        time.sleep(self._shaken.dice.uniform(0, 2))
        self._server.start()
        self._shaken.goes_on()
        for pod in standby.operators():  # A leader that lost has exited, and the kubelet would wait longer each time.
            if any(each["restartCount"] > 1 for each in pod["status"].get("containerStatuses", ())):
                delete(pod)

    def _replace(self, how, fault):
        leader, _ = standby.leader_and_standby()
        before = eventually(standby.leading_process)
        fault(leader)
        began = time.monotonic()
        # Kubernetes' own controllers may wait a minute after their API server has been restarted.
        eventually(lambda: standby.leading_process() != before, seconds=180)
        self.seconds[how].append(round(time.monotonic() - began, 1))
        return leader


def evict(pod):
    path = f"/api/v1/namespaces/{HOME}/pods/{pod['metadata']['name']}/eviction"
    body = manifest("Eviction", pod["metadata"]["name"], "policy/v1")
    return kubectl("create", "--raw", path, "-f-", given=body)


@pytest.mark.skipif(not ON_NODE, reason="It has to kill and freeze containers")
@pytest.mark.timeout(600 + 20 * FAULTS)
def test_with_a_standby_faults_change_no_result_and_pass_no_cap():
    with standby.two_replicas() as server, Namespace() as namespace, Namespace() as second, Namespace() as third:
        rigs = [Rig(each, 30 * (FAULTS + 40), delay=0.5) for each in (second, third)]
        caps = [capped_by_budget(rigs[0]), capped_by_quota(rigs[1])]
        shaken = Shaken(namespace, FAULTS, *rigs)
        leaders = Leaders(shaken, server)
        own = {
            "kill the leader": leaders.kill,
            "freeze the leader": leaders.freeze,
            "restart PostgreSQL": leaders.restart_postgres,
        }
        # The test above has the other kinds.
        shaken.faults = shaken.faults | own | {"evict the leader": leaders.evict} if FAULTS else own
        weights = {"kill the leader": 3, "freeze the leader": 2, "restart PostgreSQL": 3}
        weights |= {"kill a runner": 5, "evict a runner": 4, **dict.fromkeys(MOODS, 7)}
        for name in planned(shaken, weights):
            shaken.suffer(name)
            if name not in MOODS:
                for cap in caps:
                    cap.check()
        leaders.upgrade()
        shaken.finish()
        assert "shaken" in bakeoff(namespace, "show", "shaken").stdout
        for cap in caps:
            cap.check()
            assert cap.billed() > Cap.STEP / 2
        print(f"Seconds to a new leader: {leaders.seconds}. Caps: {[(cap.billed(), cap.calls) for cap in caps]}")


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
    shown = namespace.results("capped")["spent"]
    assert 0.8 * cap < spent <= shown["usd"] + shown.get("reserved", {}).get("usd", 0) + 1e-9 <= cap + 2e-9
    assert served["most_in_flight"] >= 60

    namespace.patch("experiment", "capped", {"spec": {"budget": {"usd": 10}}})
    namespace.wait("capped", seconds=120)
    assert namespace.results("capped")["run"] == 1
    assert rig.control()["answered"] - served["answered"] == cases - stored
