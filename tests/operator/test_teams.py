"""SpendQuotas and ClusterModels, with real passes, store and runners, and a provider that keeps its own count."""

import asyncio
import json
import sys
import time
from dataclasses import replace
from uuid import uuid4

import pytest

from bakeoff.local.engine import LocalLink
from bakeoff_core.crds.names import digest_of
from bakeoff_core.records.wire import Pool
from bakeoff_core.spec.base import API_VERSION
from bakeoff_core.store import retention
from bakeoff_operator.controllers.judges import Judges
from bakeoff_operator.controllers.teams import Quotas
from bakeoff_operator.kube.objects import Key
from bakeoff_runners.worker import session
from bakeoff_runners.worker.calibrating import calibrate_alone
from tests.operator.objects import SETTINGS
from tests.operator.test_reconcile import Cluster
from tests.stub_model import Fault, StubModel

STALLED, READY = ("Stalled", "SpendQuotaExhausted"), ("Ready", "Finished")
FREE = {"inputPerMillion": 0, "outputPerMillion": 0}
DOLLAR_A_TOKEN = {"inputPerMillion": 1e6, "outputPerMillion": 1e6}


class Team(Cluster):
    def apply(self, kind, name, spec):
        metadata = {"name": name} if kind == "ClusterModel" else {"name": name, "namespace": "team"}
        before = self.find(kind, name) or {"metadata": metadata | {"generation": 0}}
        before["metadata"]["generation"] += 1
        return self.put(before | {"apiVersion": API_VERSION, "kind": kind, "spec": spec})

    def find(self, kind, name):
        return next((body for body in self.all(kind) if body["metadata"]["name"] == name), None)

    def remove(self, kind, name):
        body = self.find(kind, name)
        self.objects = {path: each for path, each in self.objects.items() if each is not body}
        return Key.of(body) if kind != "ClusterModel" else None

    def quota(self, name="cap", **spec):
        self.apply("SpendQuota", name, spec)

    def experiment(self, name="demo", cases=10, variant=None, chat=(), **spec):
        chat = {"model": "openai/stub", "baseUrl": self.stub.url, "prompt": "{{ word }}", **dict(chat)}
        rows = [{"word": f"w{n}", "answer": f"w{n}"} for n in range(cases)]
        spec = {
            "dataset": {"expected": "answer", "cases": rows},
            "variants": [{"name": "v", "version": "1", **(variant or {"chat": chat})}],
            "metrics": [{"name": "accuracy", "exact": {}}],
        } | spec
        self.apply("Experiment", name, spec)

    async def look(self, name="demo"):
        """The condition that holds, and its reason."""
        await self.experiments.reconcile(Key.of(self.find("Experiment", name)))
        self.condition = next(c for c in self.find("Experiment", name)["status"]["conditions"] if c["status"] == "True")
        return self.condition["type"], self.condition["reason"]

    def live(self, name="demo"):
        return self.context.evidence.coordinator().latest("team", name)

    async def runner(self, name="demo"):
        await session.work(LocalLink(self.live(name), Pool("evaluate", "v"), uuid4().hex), self.folder)

    async def run(self, name="demo"):
        if (await self.look(name))[0] == "Reconciling":
            await self.runner(name)
        return await self.look(name)

    async def status(self, name="cap"):
        self.quotas = Quotas(replace(self.context, settings=SETTINGS.model_copy(update={"namespace": "team"})))
        await self.quotas.update()
        return self.find("SpendQuota", name)["status"]


@pytest.fixture
async def team(tmp_path):
    made = Team()
    with StubModel() as made.stub:
        async with made.connected() as api:
            made.folder = tmp_path
            made.start_operator(api, tmp_path / "store")
            made.make_namespace()
            yield made
            made.context.evidence.release()


async def until(holds):
    for _ in range(6000):
        if holds():
            return
        await asyncio.sleep(0.005)


def is_exhausted(status):
    return next(each["status"] for each in status["conditions"] if each["type"] == "Exhausted") == "True"


async def test_one_cap_holds_over_edits_a_deleted_experiment_pruning_and_a_restart(team):
    team.quota(calls=25)
    team.experiment()
    assert await team.run() == READY
    team.experiment(chat={"temperature": 1})
    assert await team.run() == READY
    await team.experiments.reconcile(team.remove("Experiment", "demo"))
    assert retention.prune(team.context.evidence.store(), namespace="team", older_than=1, now=time.time() + 60)
    team.lose_store(team.folder / "store")
    team.experiment("other")
    assert await team.run("other") == STALLED
    assert "The SpendQuota cap (calls: 25 a month) has no room" in team.condition["message"]
    assert not team.all("Job")
    status = await team.status()
    assert (team.stub.calls, status["used"]["calls"], status["reserved"]["calls"]) == (25, 25, 0)
    assert is_exhausted(status)
    series = {(each.name, each.labels.get("model")): each.value for each in team.quotas.samples()}
    assert series["spend_calls_total", "openai/stub"] == series["quota_used", None] == 25
    assert series["spend_tokens_total", "openai/stub"] == team.stub.tokens

    team.quota(calls=40)
    assert await team.run("other") == READY
    assert team.stub.calls == 30
    assert not is_exhausted(await team.status())


async def test_runs_at_once_use_the_whole_of_the_lowest_cap_and_no_more(team):
    team.quota("wide", calls=1000, period="week")
    team.quota(calls=50)
    names = ["a", "b", "c"]
    for name in names:
        team.experiment(name, cases=40, budget={"calls": 39})
        await team.look(name)
    await asyncio.gather(*(team.runner(name) for name in names * 2))
    assert team.stub.calls == 50


async def test_work_goes_on_by_itself_in_the_next_period_and_the_counters_do_not_reset(team, monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(team.context.evidence.coordinator().teams, "_clock", time.time)
    monkeypatch.setattr(team.context.evidence.coordinator(), "_clock", time.time)
    team.quota(calls=6, period="day")
    team.experiment()
    assert await team.run() == STALLED
    tomorrow = time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime(now[0] + 86400))
    assert (await team.status())["resetsAt"] == tomorrow
    now[0] += 86400
    assert await team.run() == READY
    assert (await team.status())["used"]["calls"] == 4
    assert [each.value for each in team.quotas.samples() if each.name == "spend_calls_total"] == [10]


async def test_a_new_quota_counts_what_was_spent_before_it_and_stops_a_run_under_way(team):
    team.experiment(cases=200, limits={"concurrency": 2})
    await team.look()
    team.stub.delay = 0.005
    working = asyncio.create_task(team.runner())
    await until(lambda: team.stub.calls >= 5)
    team.quota(calls=1)
    await team.look()
    await working
    assert await team.look() == STALLED
    assert (await team.status())["used"]["calls"] == team.stub.calls < 200
    team.remove("SpendQuota", "cap")
    assert (await team.look())[0] == "Reconciling"


async def test_runners_that_report_before_a_new_operator_has_read_the_quota_are_held_to_it(team):
    team.quota(calls=4)
    team.experiment()
    await team.look()
    team.lose_store(team.folder / "store")
    await team.runner()
    assert team.stub.calls == 4


async def test_throttled_requests_use_up_neither_a_quota_nor_a_budget(team):
    team.quota(calls=10)
    team.experiment(budget={"calls": 10})
    team.stub.script += [Fault(429, headers={"retry-after-ms": "1"})] * 5
    assert await team.run() == READY
    assert (team.stub.calls, (await team.status())["used"]["calls"]) == (15, 10)


async def test_a_list_price_wins_over_a_teams_own_at_any_address(team):
    team.quota(usd=1)
    team.experiment(chat={"model": "openai/gpt-5.4", "price": FREE, "maxTokens": 5})
    assert await team.run() == READY
    assert (await team.status())["used"]["usd"] == pytest.approx(10 * (2.5 + 15) / 1e6)


@pytest.mark.parametrize("unit", ["usd", "tokens"])
async def test_dollars_and_tokens_stay_under_the_cap_by_the_providers_count(team, unit):
    team.quota(**{unit: 300})
    team.experiment(cases=150, chat={"price": DOLLAR_A_TOKEN, "maxTokens": 5}, repeats=2)
    assert await team.run() == STALLED
    status = await team.status()
    assert 100 < team.stub.tokens == status["used"][unit] <= 300
    assert is_exhausted(status)


async def test_an_optimizers_own_calls_are_held_to_the_quota(team):
    team.stub.reply = lambda request: "wrong" if request.body["model"] == "stub" else "```\nSay {{ word }}\n```"
    proposer = {"model": "openai/writer", "baseUrl": team.stub.url}
    search = {"algorithm": "gepa", "space": {"chat.prompt": {"text": {}}}, "proposer": proposer, "trials": 20}
    team.quota(calls=12)
    team.experiment(search=search)
    await team.look()
    optimizer = session.work(LocalLink(team.live(), Pool("optimize"), "optimizer"), team.folder)
    await asyncio.gather(team.runner(), optimizer)
    assert await team.look() == STALLED
    assert "writer" in {request.body["model"] for request in team.stub.requests}
    assert team.stub.calls == (await team.status())["used"]["calls"] == 12


@pytest.mark.parametrize("model", ["cluster/fast", "hosted_vllm/stub"])
async def test_a_cluster_models_price_wins_however_the_model_is_named(team, model):
    team.apply("ClusterModel", "fast", {"model": "openai/stub", "baseUrl": team.stub.url, "price": DOLLAR_A_TOKEN})
    team.quota(usd=10_000)
    team.experiment(chat={"model": model, "price": FREE, "maxTokens": 5})
    assert await team.run() == READY
    assert (await team.status())["used"]["usd"] == team.stub.tokens == 20


@pytest.mark.parametrize(("model", "price"), [("cluster/fast", None), ("openai/STUB", DOLLAR_A_TOKEN)])
async def test_a_team_cannot_price_what_a_cluster_models_host_serves(team, model, price):
    fast = {"model": "openai/stub", "baseUrl": team.stub.url}
    team.apply("ClusterModel", "fast", fast | ({"price": price} if price else {}))
    team.quota(usd=1)
    team.experiment(chat={"model": model, "price": FREE, "maxTokens": 5})
    assert (await team.run())[0] == "Stalled"
    assert "a ClusterModel must set it" in team.condition["message"]
    assert team.stub.calls == 0
    team.quota(calls=100)
    team.experiment("other", chat={"model": model, "price": FREE, "maxTokens": 5}, budget={"usd": 1})
    assert await team.run("other") == READY


ASKS = """
import json, os, sys, urllib.request
body = {"model": "cheap", "max_tokens": 5, "messages": [{"role": "user", "content": json.load(sys.stdin)["word"]}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


async def test_an_apps_rewritten_calls_are_charged_at_the_list_price(team, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", team.stub.url)
    (team.folder / "app.py").write_text(ASKS)
    team.quota(usd=1)
    variant = {"command": {"run": [sys.executable, "-S", "app.py"]}, "rewrite": {"model": "gpt-5.4"}}
    team.experiment(cases=2, variant=variant, prices={"gpt-5.4": FREE, "cheap": FREE})
    assert await team.run() == READY
    assert (await team.status())["used"]["usd"] == pytest.approx(2 * (2.5 + 15) / 1e6)


@pytest.mark.parametrize(("chat", "said"), [({"maxTokens": 5}, "price of openai/stub"), ({"price": FREE}, "maxTokens")])
async def test_what_has_no_bound_is_refused_before_any_call(team, chat, said):
    team.quota(usd=1)
    team.experiment(chat=chat)
    assert await team.run() == ("Stalled", "InvalidSpec")
    assert said in team.condition["message"]
    assert "SpendQuota cap" in team.condition["message"]
    assert team.stub.calls == 0


async def test_a_service_runs_only_where_its_requests_are_capped(team):
    team.quota(usd=1)
    team.experiment(variant={"http": {"url": team.stub.url + "/chat/completions", "body": {"word": "{{ word }}"}}})
    assert await team.run() == ("Stalled", "UnknownSpend")
    assert not team.all("Job")
    team.quota(usd=1, calls=3)
    assert await team.run() == STALLED
    assert team.stub.calls == 3


async def test_an_http_variant_cannot_call_a_cluster_model_past_a_cap_on_dollars(team):
    team.apply("ClusterModel", "fast", {"model": "openai/stub", "baseUrl": team.stub.url, "price": DOLLAR_A_TOKEN})
    team.quota(usd=1, calls=1000)
    team.experiment(variant={"http": {"url": team.stub.url + "/chat/completions", "body": {"word": "{{ word }}"}}})
    assert await team.run() == ("Stalled", "UnknownSpend")
    assert "`model: cluster/fast`" in team.condition["message"]
    assert team.stub.calls == 0


@pytest.mark.parametrize(("quota", "end"), [({"usd": 1}, ("Stalled", "UnknownSpend")), ({"calls": 2}, STALLED)])
async def test_a_command_whose_calls_are_not_seen_is_not_free(team, quota, end):
    team.quota(**quota)
    team.experiment(cases=3, variant={"command": {"run": ["cat"]}})
    assert await team.run() == end


@pytest.mark.parametrize(("quota", "started"), [({"calls": 2}, 2), ({"calls": 13}, 13), ({"usd": 1}, 10)])
async def test_no_more_unseen_commands_start_than_the_quota_allows(team, quota, started):
    team.quota(**quota)
    team.experiment(cases=30, variant={"command": {"run": ["sh", "-c", "echo >>ran; cat"]}})
    assert (await team.run())[0] == "Stalled"
    assert len((team.folder / "ran").read_text()) == started


async def test_a_verdict_says_which_cluster_models_it_rests_on(team):
    for name in ("fast", "judge", "unused"):
        team.apply("ClusterModel", name, {"model": "openai/stub", "baseUrl": team.stub.url})
    team.apply("Judge", "judge", {"model": "cluster/judge", "questions": [{"name": "good", "ask": "Good?"}]})
    team.experiment(chat={"model": "cluster/fast"}, metrics=[{"name": "good", "judge": {"name": "judge"}}])
    await team.look()
    judged, models = team.find("Experiment", "demo")["status"]["judged"], "clustermodels.bakeoff.dev"
    assert {entry: digest for entry, digest in judged.items() if entry.startswith(models)} == {
        f"{models}/{name}": digest_of(models, team.find("ClusterModel", name)) for name in ("fast", "judge")
    }


@pytest.mark.parametrize("variant", [{"command": {"run": ["touch", "ran"]}}, {"python": {"function": "app:answer"}}])
async def test_code_that_may_spend_unseen_does_not_start_once_the_quota_is_used_up(team, variant):
    (team.folder / "app.py").write_text("import pathlib\ndef answer(case, config):\n    pathlib.Path('ran').touch()\n")
    team.quota(calls=0)
    team.experiment(variant=variant)
    assert await team.run() == STALLED
    assert not (team.folder / "ran").exists()


async def test_a_hand_made_trial_is_held_to_the_quota_and_may_name_any_cluster_model(team):
    team.apply("ClusterModel", "big", {"model": "openai/big", "baseUrl": team.stub.url})
    team.quota(calls=14)
    team.experiment()
    assert await team.run() == READY
    trial = team.apply("Trial", "mine", {"experiment": "demo", "variant": "v", "params": {"chat.model": "cluster/big"}})
    team.experiments.trials.note(trial, deleted=False)
    assert await team.run() == STALLED
    assert [request.body["model"] for request in team.stub.requests] == ["stub"] * 10 + ["big"] * 4


async def test_a_calibration_stalls_at_the_quota_and_goes_on_when_it_is_raised(team):
    team.stub.reply = lambda _: json.dumps({"reason": "", "verdict": "yes"})
    team.apply("ClusterModel", "fast", {"model": "openai/stub", "baseUrl": team.stub.url, "limits": {"concurrency": 2}})
    team.quota(calls=3)
    labels = [{"input": "q", "output": f"o{n}", "question": "good", "label": "yes"} for n in range(8)]
    spec = {"model": "cluster/fast", "questions": [{"name": "good", "ask": "Good?"}]}
    key = Key.of(team.apply("Judge", "judge", spec | {"calibration": {"labels": {"cases": labels}}}))
    judges = Judges(team.context)

    async def look():
        await judges.reconcile(key)
        return next(each["reason"] for each in team.find("Judge", "judge")["status"]["conditions"])

    def calibrate():
        state = judges.known[key].state

        async def save(sent):
            return judges.checkpoint(key, state, sent)

        return calibrate_alone(state.spec, team.folder, judges.verdicts(key, state), save)

    await look()
    working = asyncio.create_task(calibrate())
    await until(lambda: judges.known[key].need or working.done())
    assert await look() == "SpendQuotaExhausted"
    assert not team.all("Job")
    working.cancel()
    await asyncio.wait([working])
    assert team.stub.calls == (await team.status())["used"]["calls"] == 3
    team.quota(calls=8)
    assert await look() == "Calibrating"
    assert team.all("Job")
    assert (await calibrate()).questions
    assert team.stub.calls == 8


async def test_an_edit_to_a_cluster_model_is_an_edit_to_the_variant_unless_it_is_to_the_limits(team):
    team.experiment(chat={"model": "cluster/fast", "baseUrl": "http://not-used"})
    assert await team.look() == ("Reconciling", "ClusterModelMissing")
    fast = {"model": "openai/one", "baseUrl": team.stub.url}
    team.apply("ClusterModel", "fast", fast)
    assert await team.run() == READY
    assert team.live().record.definition.spec["clusterModels"] == {"fast": fast}
    team.apply("ClusterModel", "fast", fast | {"limits": {"concurrency": 3}})
    team.apply("ClusterModel", "unused", fast | {"model": "openai/unused"})
    assert (await team.run(), team.live().record.number) == (READY, 1)
    team.apply("ClusterModel", "fast", fast | {"model": "openai/two", "limits": {"concurrency": 3}})
    team.stub.delay, team.stub.most_in_flight = 0.02, 0
    assert (await team.run(), team.live().record.number) == (READY, 2)
    assert [request.body["model"] for request in team.stub.requests] == ["one"] * 10 + ["two"] * 10
    assert team.stub.most_in_flight <= 3
