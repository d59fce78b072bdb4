import json
from collections import Counter
from pathlib import Path

import pytest

from bakeoff_core import kubeyaml
from tests.client.commandline import bakeoff, chatting, enter, printed_json, resource, save, words
from tests.stub_model import StubModel

APP = """
import bakeoff
def answer(case, config):
    return bakeoff.chat(model=config["model"], prompt=case["word"]).text
"""


@pytest.fixture
def stub(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    verdict = json.dumps({"reason": "", "verdict": "yes"})
    with StubModel(lambda request: verdict if request.body["model"] == "judge" else request.prompt) as made:
        yield made


def models(stub, **names):
    specs = {name: {"model": f"openai/{model}", "baseUrl": stub.url} for name, model in names.items()}
    save(*(resource("ClusterModel", name, spec) for name, spec in specs.items()), path="models.yaml")


def asked(stub):
    counts = Counter(request.body["model"] for request in stub.requests)
    stub.requests.clear()
    return counts


def test_it_is_named_wherever_a_model_is_and_only_its_users_pay_for_an_edit(stub):
    Path("app.py").write_text(APP)
    variants = [
        {"name": "grid", "chat": {"prompt": "{{ word }}"}, "matrix": {"chat.model": ["cluster/fast", "cluster/big"]}},
        {"name": "team", "team": {"task": "{{ word }}", "agents": [{"name": "one"}]}},
        {"name": "floor", "anchor": "zeroShot"},
        {"name": "app", "python": {"function": "app:answer", "config": {"model": "cluster/big"}}},
    ]
    metrics = [
        {"name": "inline", "judge": {"ask": "Good?", "model": "cluster/judge", "version": "1"}},
        {"name": "good", "judge": {"name": "named"}},
    ]
    judge = {"model": "cluster/judge", "version": "1", "questions": [{"name": "good", "ask": "Is it good?"}]}
    variants = [variant | {"version": "1"} for variant in variants]
    experiment = chatting(stub, 2, variants=variants, metrics=metrics, defaults={"chat": {"model": "cluster/fast"}})
    save(experiment, resource("Judge", "named", judge))
    models(stub, fast="small", big="large", judge="judge")
    card = printed_json("run", "e.yaml", "models.yaml")
    assert {result["metrics"]["score"]["mean"] for result in card["results"]} == {1}
    counts = asked(stub)
    assert counts.pop("judge")
    assert counts == {"small": 6, "large": 4}
    models(stub, fast="small", big="larger", judge="judge")
    bakeoff("run", "e.yaml", "models.yaml", "--set", "limits.concurrency=3")
    assert asked(stub) == {"larger": 4}


def test_its_key_goes_only_to_its_own_address(stub, monkeypatch):
    monkeypatch.setenv("CLUSTER_KEY", "the-clusters-key")
    variants = [
        {"name": "shared", "chat": {"prompt": "{{ word }}", "baseUrl": "http://127.0.0.1:1"}},
        {"name": "own", "chat": {"prompt": "{{ word }}", "model": "openai/own", "baseUrl": stub.url}},
    ]
    fast = resource("ClusterModel", "fast", {"model": "openai/small", "baseUrl": stub.url, "apiKeyEnv": "CLUSTER_KEY"})
    save(chatting(stub, 1, variants=variants, defaults={"chat": {"model": "cluster/fast"}}), fast)
    bakeoff("run", "e.yaml")
    keys = {request.body["model"]: request.headers.get("Authorization") for request in stub.requests}
    assert keys == {"small": "Bearer the-clusters-key", "own": None}


def test_its_limits_hold_in_a_local_run(stub):
    stub.delay = 0.02
    limits = {"concurrency": 2, "requestsPerMinute": 6000}
    fast = resource("ClusterModel", "fast", {"model": "openai/stub", "baseUrl": stub.url, "limits": limits})
    save(chatting(stub, 12), fast)
    bakeoff("run", "e.yaml")
    assert stub.calls == 12
    assert stub.most_in_flight <= 2


def test_a_run_needs_its_file_and_a_manifest_for_the_cluster_does_not(stub):
    save(chatting(stub, variants=[{"name": "v", "chat": {"model": "cluster/fsat", "prompt": "{{ word }}"}}]))
    models(stub, fast="small")
    refusal = words(bakeoff("run", "e.yaml", "models.yaml", status=2).output)
    assert "There is no ClusterModel 'fsat'. Did you mean 'fast'?" in refusal
    [rendered] = kubeyaml.load_all(bakeoff("render", "e.yaml", "models.yaml").stdout, "rendered")
    assert rendered["spec"]["variants"][0]["chat"]["model"] == "cluster/fsat"
    assert "clusterModels" not in rendered["spec"]


def test_a_rewrite_cannot_name_one(stub):
    variant = {"name": "v", "command": {"run": ["cat"]}, "rewrite": {"model": "cluster/fast"}}
    save(chatting(stub, variants=[variant]))
    models(stub, fast="small")
    assert "go to its own address" in words(bakeoff("run", "e.yaml", "models.yaml", status=2).output)


def test_its_price_wins_over_the_one_in_the_defaults_so_a_cost_rule_fails(stub):
    price, free = ({"inputPerMillion": rate, "outputPerMillion": rate} for rate in (1e6, 0))
    fast = resource("ClusterModel", "fast", {"model": "openai/stub", "baseUrl": stub.url, "price": price})
    variants = [{"name": "v", "chat": {"model": "cluster/fast", "prompt": "{{ word }}"}}]
    gate = {"candidate": "v", "rules": [{"metric": "cost", "atMost": 0.01}]}
    save(chatting(stub, 20, variants=variants, defaults={"chat": {"price": free}}, gate=gate), fast)
    assert "Gate: Failed" in bakeoff("run", "e.yaml", status=1).output


def test_a_local_run_says_that_a_quota_among_its_files_does_not_hold(stub):
    save(chatting(stub, 2), resource("SpendQuota", "cap", {"calls": 1}))
    assert "A SpendQuota holds only in a cluster" in words(bakeoff("run", "e.yaml").output)
