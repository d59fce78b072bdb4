"""Whole passes over an Experiment, with a real store, a stand-in API server and scripted runners."""

import json
import time

import pytest

from bakeoff_core.records.evidence import Case, Snapshot
from bakeoff_core.records.wire import AddCases, FinishLoad, Hello
from bakeoff_core.store import runs
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers.experiments import Experiments
from bakeoff_operator.controllers.judges import Judges
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import Key, timestamp
from tests.operator.api_server import ApiServer
from tests.operator.objects import SETTINGS, deployment, experiment, judge_spec, pod_of
from tests.simulation import Runner

CANDIDATE = {"name": "candidate", "version": "2", "http": {"url": "http://bot:8080/ask"}}
RELEASED = {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}}
AT_LEAST = {"metric": "quality", "atLeast": 0.5}
GATED = {
    "dataset": {"path": "cases.csv"},
    "variants": [CANDIDATE],
    "metrics": [{"name": "quality", "value": {}}],
    "gate": {"candidate": "candidate", "confidence": 0.5, "rules": [AT_LEAST]},
}
RELEASE = GATED | {
    "variants": [RELEASED, CANDIDATE],
    "baseline": "released",
    "gate": GATED["gate"] | {"rules": [AT_LEAST, {"metric": "quality", "maxRegression": 0.1}]},
}


class Cluster(ApiServer):
    def start_operator(self, api, store):
        self.api, self.context = api, OperatorContext(SETTINGS, Kube(api), Evidence(str(store)))
        self.experiments = Experiments(self.context)

    def make_namespace(self, age=60):
        metadata = {"name": "team", "creationTimestamp": timestamp(time.time() - age)}
        self.put({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def roll(self, revision, *pods):
        """`pods` are the revision of each one that is there."""
        self.objects = {path: body for path, body in self.objects.items() if body["kind"] != "Pod"}
        metadata = {"name": "bot", "namespace": "team"}
        self.put({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": "bot"}}})
        workload = self.put(deployment(revision, replicas=len(pods), updatedReplicas=pods.count(revision)))
        for each in pods:
            self.put(pod_of(workload, each))

    @property
    def body(self):
        return self.all("Experiment")[0]

    def annotate(self, **notes):
        self.body["metadata"].setdefault("annotations", {}).update({f"bakeoff.dev/{k}": v for k, v in notes.items()})

    def edit(self, **spec):
        self.body["spec"] |= spec
        self.body["metadata"]["generation"] += 1
        self.put(self.body)

    async def reconcile(self):
        """The condition that holds of the first three, and its reason."""
        await self.experiments.reconcile(Key.of(self.body))
        holding = next(each for each in self.body["status"]["conditions"] if each["status"] == "True")
        return holding["type"], holding["reason"]

    def work(self, score):
        """Gives how many outputs were paid for."""
        runner = Runner(self.context.evidence.coordinator().latest("team", "demo"), lambda *_: score)
        if runner.send(Hello()).load:
            runner.send(AddCases(0, [Case(str(row), f"key{row}", {"row": row}, {}) for row in range(10)]))
            runner.send(FinishLoad(Snapshot("rows", 10, ["row"])))
        return len(runner.work().produced)

    async def finish(self, score):
        await self.reconcile()
        self.work(score)
        return await self.reconcile()

    def lose_store(self, folder):
        self.context.evidence.release()
        self.start_operator(self.api, folder)


@pytest.fixture
async def cluster(tmp_path):
    made = Cluster()
    async with made.connected() as api:
        made.start_operator(api, tmp_path / "store")
        made.make_namespace()
        made.put(experiment(**GATED))
        yield made
        made.context.evidence.release()


@pytest.mark.parametrize(("score", "end"), [(1, ("Ready", "GatePassed")), (0, ("Stalled", "GateFailed"))])
async def test_passes_start_a_job_publish_the_verdict_and_clear_up(cluster, score, end):
    assert (await cluster.reconcile())[0] == "Reconciling"
    assert len(cluster.all("Job")) == 1
    cluster.work(score)
    assert await cluster.reconcile() == end
    [published] = cluster.all("ConfigMap")
    assert json.loads(published["data"]["results.json"])["verdict"] == cluster.body["status"]["verdict"]
    assert not cluster.all("Job")


async def test_runners_read_a_copy_of_a_config_map_that_goes_when_they_do(cluster):
    metadata = {"name": "code", "namespace": "team"}
    cluster.put({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"cases.csv": "a"}})
    cluster.edit(files=[{"configMap": "code"}])
    await cluster.reconcile()
    [copy] = (each for each in cluster.all("ConfigMap") if each.get("immutable"))
    assert copy["metadata"]["name"] in json.dumps(cluster.all("Job"))
    await cluster.finish(1)
    assert copy not in cluster.all("ConfigMap")


async def test_a_verdict_never_lands_on_an_experiment_that_was_edited_meanwhile(cluster):
    await cluster.reconcile()
    cluster.work(1)
    cluster.before_status = lambda: cluster.edit(seed=1)
    with pytest.raises(ApiError) as refusal:
        await cluster.reconcile()
    assert (refusal.value.status, cluster.body["status"].get("verdict")) == (409, None)


async def test_no_runner_starts_until_the_rollout_is_over(cluster):
    cluster.roll(2, 1, 2)
    assert await cluster.reconcile() == ("Reconciling", "RolloutInProgress")
    assert not cluster.all("Job")
    cluster.roll(2, 2)
    assert await cluster.finish(1) == ("Ready", "GatePassed")
    cluster.roll(3, 2, 3)
    assert await cluster.reconcile() == ("Ready", "GatePassed")


async def test_a_rollout_that_does_not_end_is_a_stall(cluster, monkeypatch):
    cluster.roll(2, 1, 2)
    await cluster.reconcile()
    later = time.time() + 901
    monkeypatch.setattr(time, "time", lambda: later)
    assert await cluster.reconcile() == ("Stalled", "RolloutInProgress")


@pytest.mark.parametrize("pods", [(1, 2), (2,)], ids=["under way", "over already"])
async def test_a_rollout_during_a_run_costs_only_that_variants_outputs(cluster, pods):
    other = {"name": "other", "version": "1", "http": {"url": "http://bot.elsewhere/ask"}}
    cluster.edit(variants=[CANDIDATE, other])
    cluster.roll(1, 1)
    await cluster.reconcile()
    assert cluster.work(1) == 20
    cluster.roll(2, *pods)
    assert (await cluster.reconcile())[0] == "Reconciling"
    cluster.roll(2, 2)
    await cluster.reconcile()
    assert cluster.work(0) == 10
    assert await cluster.reconcile() == ("Stalled", "GateFailed")
    with cluster.context.evidence.store().read() as db:
        assert [run.phase for run in runs.find(db, "team")] == ["Succeeded", "Failed"]


async def test_more_pods_of_the_same_release_change_nothing(cluster):
    cluster.roll(1, 1)
    await cluster.reconcile()
    cluster.work(1)
    cluster.roll(1, 1, 1, 1)
    assert await cluster.reconcile() == ("Ready", "GatePassed")


async def test_a_lost_store_does_not_make_a_release_the_first(cluster, tmp_path):
    cluster.edit(**RELEASE)
    assert await cluster.finish(1) == ("Ready", "GatePassed")
    cluster.annotate(rerun="worse")
    assert await cluster.finish(0.6) == ("Stalled", "GateFailed")
    cluster.lose_store(tmp_path / "new")
    assert await cluster.reconcile() == ("Stalled", "EvidenceLost")
    for again in ("once", "twice"):
        cluster.annotate(rerun=again)
        assert await cluster.finish(0.6) == ("Stalled", "GateInconclusive")


async def test_a_pass_that_a_stricter_gate_took_back_is_forgotten(cluster):
    cluster.edit(**RELEASE)
    await cluster.finish(0.6)
    cluster.edit(gate=RELEASE["gate"] | {"rules": [AT_LEAST | {"atLeast": 0.9}, *RELEASE["gate"]["rules"][1:]]})
    assert await cluster.reconcile() == ("Stalled", "GateFailed")
    cluster.edit(variants=[RELEASED, CANDIDATE | {"version": "3"}])
    assert await cluster.finish(1) == ("Ready", "GatePassed")


async def test_a_run_that_an_override_let_pass_sets_no_bar(cluster):
    cluster.edit(**RELEASE)
    await cluster.finish(1)
    cluster.annotate(rerun="worse")
    assert await cluster.finish(0.6) == ("Stalled", "GateFailed")
    cluster.annotate(loosened="true")
    cluster.edit(gate=GATED["gate"])
    assert await cluster.reconcile() == ("Ready", "GatePassed")
    cluster.annotate(loosened="", retry="strict")
    cluster.edit(**RELEASE)
    assert await cluster.finish(0.6) == ("Stalled", "GateFailed")


async def test_a_new_namespace_of_an_old_name_starts_with_nothing(cluster):
    await cluster.finish(1)
    cluster.objects.clear()
    cluster.make_namespace(age=0)
    body = experiment(**GATED)
    body["metadata"]["uid"] = "another"
    cluster.put(body)
    await cluster.reconcile()
    assert (cluster.body["status"]["run"], cluster.work(0)) == (1, 10)


async def test_a_pass_over_a_judge_starts_its_calibration_and_never_speaks_for_a_newer_edit(cluster):
    body = cluster.put(experiment() | {"kind": "Judge", "spec": judge_spec().written()})
    judges = Judges(cluster.context)
    await judges.reconcile(Key.of(body))
    assert (body["status"]["conditions"][0]["reason"], len(cluster.all("Job"))) == ("Calibrating", 1)
    body["spec"] = judge_spec(labelled=False).written()
    cluster.before_status = lambda: cluster.put(body)
    with pytest.raises(ApiError) as refusal:
        await judges.reconcile(Key.of(body))
    assert (refusal.value.status, body["status"]["conditions"][0]["status"]) == (409, "False")
