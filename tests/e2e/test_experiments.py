import json
import subprocess
import sys
from pathlib import Path

import pytest

from bakeoff_core import kubeyaml
from tests.e2e.cluster import (
    RUNNER_IMAGE,
    KubectlError,
    config_map,
    echo_spec,
    eventually,
    manifest,
    metrics,
    scale_operator,
)

PROMPTS = json.loads((Path(__file__).parents[2] / "hack/model/sentiment_prompts.json").read_text())
REVIEWS = {
    "positive": [
        "The soup was wonderful.",
        "Great service, and I loved the cake.",
        "Best pizza in town!",
        "A lovely evening, highly recommended.",
        "The staff were friendly and the food was excellent.",
    ],
    "negative": [
        "The soup was cold and awful.",
        "Terrible service, never again.",
        "Worst pizza I have had.",
        "A waste of money.",
        "The waiter was rude and the food was bad.",
    ],
}


def sentiment_spec(model, cases):
    def variant(name, prompt):
        system = {"system": prompt["system"]} if "system" in prompt else {}
        return {"name": name, "chat": {"prompt": prompt["user"].replace("{text}", "{{ text }}"), **system}}

    return {
        "dataset": {"expected": "label", "cases": cases},
        "defaults": {"chat": model | {"maxTokens": 12}},
        "variants": [variant(name, prompt) for name, prompt in PROMPTS.items()],
        "metrics": [{"name": "accuracy", "exact": {}, "extract": {"regex": "(?i)positive|negative"}}],
        "limits": {"concurrency": 4},
    }


def scores(card):
    return {result["name"]: result["metrics"]["accuracy"]["mean"] for result in card["results"]}


def test_the_real_model_is_ranked_as_on_a_laptop(namespace, real_model, tmp_path):
    cases = [{"text": text, "label": label} for label, texts in REVIEWS.items() for text in texts]
    file = tmp_path / "sentiment.yaml"
    file.write_text(kubeyaml.dump(manifest("Experiment", "sentiment", spec=sentiment_spec(real_model, cases))))
    namespace.kubectl("apply", "-f", str(file))
    namespace.wait("sentiment", seconds=200)
    command = [sys.executable, "-m", "bakeoff", "run", file.name, "--output", "json"]
    local = json.loads(subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout)

    card, files = namespace.results("sentiment"), namespace.get("configmap", "sentiment-results")["data"]
    assert card["dataset"] == local["dataset"]
    assert card["spent"]["calls"] == 40
    assert scores(card) == pytest.approx(scores(local), abs=0.21)  # Batching moves a reply or two.
    assert list(scores(card).values()) == sorted(scores(card).values(), reverse=True)
    assert scores(card)["examples"] > scores(card)["bare"]
    assert all(each["metrics"]["accuracy"]["low"] < each["metrics"]["accuracy"]["high"] for each in card["results"])
    assert f"name: {card['best']}" in files["best.yaml"]
    assert card["best"] in files["results.md"]
    assert not any("pizza" in text for text in files.values())


def test_a_gate_follows_edits_and_pays_only_for_them(namespace, servers, echo):
    gate = {"confidence": 0.5, "candidate": "new", "rules": [{"metric": "accuracy", "atLeast": 0.9}]}
    spec = echo_spec(echo, files=[{"configMap": "prompts", "at": "prompts"}], gate=gate)
    spec["variants"].append({"name": "new", "version": "1", "chat": {"promptFile": "prompts/new.txt"}})
    namespace.apply(config_map("prompts", {"new.txt": "{{ word }}"}))
    namespace.experiment("gated", spec)
    namespace.wait("gated", "Passed")
    namespace.wait("gated", "Ready")
    eventually(lambda: [each["status"]["phase"] for each in namespace.all("trials")] == ["Succeeded"] * 2)
    eventually(lambda: not namespace.all("jobs,pods"))

    def versions():
        return [each["metadata"]["resourceVersion"] for each in namespace.all("experiments,trials,configmaps,jobs")]

    # A restart and a pass change nothing, and /metrics is right again.
    before, calls = versions(), servers.calls("echo")
    scale_operator(0)
    scale_operator(1)
    namespace.experiment("gated", spec)
    series = f'bakeoff_experiment_verdict{{experiment="gated",namespace="{namespace.name}",verdict="Passed"}} 1.0'
    eventually(lambda: series in metrics())
    assert (versions(), servers.calls("echo")) == (before, calls)

    namespace.apply(config_map("prompts", {"new.txt": "not {{ word }}"}))
    card = namespace.finished_run("gated", 2)
    assert (card["verdict"], card["spent"]["reused"], servers.calls("echo") - calls) == ("Failed", 4, 4)
    states = {name: each["status"] for name, each in namespace.conditions("gated").items()}
    assert states == {
        "Ready": "False",
        "Reconciling": "False",
        "Stalled": "True",
        "Complete": "True",
        "Passed": "False",
    }

    # A new gate judges the same run, and a rerun measures afresh.
    namespace.patch("experiment", "gated", {"spec": {"gate": {"candidate": "right"}}})
    namespace.wait("gated")
    assert (namespace.results("gated")["run"], servers.calls("echo") - calls) == (2, 4)
    namespace.kubectl("annotate", "experiment", "gated", "bakeoff.dev/rerun=again")
    assert namespace.finished_run("gated", 3)["spent"]["reused"] == 0

    namespace.kubectl("delete", "experiment", "gated")

    def series_left():
        return [line for line in metrics().splitlines() if f'namespace="{namespace.name}"' in line]

    eventually(lambda: all(line.startswith("bakeoff_spend_") for line in series_left()))  # Those never reset.
    eventually(lambda: not namespace.all("trials,jobs,pods,configmaps", "-lapp.kubernetes.io/managed-by=bakeoff"))


def test_nothing_is_lost_or_falsely_ready_while_the_operator_is_down(namespace, echo, slow_echo):
    namespace.experiment("edited", echo_spec(echo))
    busy = echo_spec(slow_echo, cases=200, limits={"concurrency": 4}, runner={"replicas": 2})
    namespace.experiment("busy", busy)
    namespace.wait("edited")
    eventually(lambda: namespace.results("busy")["progress"]["done"])
    pods = namespace.all("pods", "-lbakeoff.dev/experiment=busy")
    assert len(pods) == 2
    namespace.kubectl("delete", "pod", pods[0]["metadata"]["name"], "--wait=false")
    scale_operator(0)
    try:
        namespace.patch("experiment", "edited", {"spec": {"seed": 1}})
        with pytest.raises(KubectlError, match="timed out"):
            namespace.kubectl("wait", "--for=condition=Ready", "experiment/edited", "--timeout=1s")
    finally:
        scale_operator(1)
    assert namespace.finished_run("edited", 2)["phase"] == "Succeeded"
    [result] = namespace.finished_run("busy", 1)["results"]
    assert (result["cases"], result["missing"], result["metrics"]["accuracy"]["mean"]) == (200, 0, 1)


def test_trials_can_be_added_stopped_and_deleted(namespace, slow_echo):
    def trial(name, variant, prompt):
        spec = {"experiment": "open", "variant": variant, "params": {"chat.prompt": prompt}}
        return manifest("Trial", name, spec=spec)

    namespace.experiment("open", echo_spec(slow_echo, cases=30, limits={"concurrency": 2}))
    namespace.wait("open")
    namespace.apply(trial("mine", "right", "no {{ word }}"), trial("typo", "rihgt", "{{ word }}"))
    eventually(lambda: namespace.get("trial", "mine")["status"]["phase"] == "Succeeded")
    assert namespace.get("trial", "mine")["status"]["metrics"]["accuracy"]["mean"] == 0
    assert "right" in namespace.get("trial", "typo")["status"]["message"]

    namespace.apply(trial("halted", "right", "nor {{ word }}"))
    namespace.patch("trial", "halted", {"spec": {"stop": True}})
    eventually(lambda: namespace.get("trial", "halted")["status"]["phase"] == "Pruned")
    namespace.wait("open")
    card = namespace.results("open")

    namespace.kubectl("delete", "trials", "--all")
    phases = ["Pruned", "Succeeded", "Succeeded"]
    eventually(lambda: sorted(each["status"]["phase"] for each in namespace.all("trials")) == phases)
    assert namespace.results("open")["results"] == card["results"]

    namespace.patch("experiment", "open", {"spec": {"seed": 1}})
    assert [result["name"] for result in namespace.finished_run("open", 2)["results"]] == ["right"]
    eventually(lambda: len(namespace.all("trials")) == 1)


def test_a_variant_with_its_own_image_is_scored_by_the_experiments(namespace):
    code = "import os\n\ndef answer(case, config):\n    return os.environ['PREFIX'] + case['word'][1:]\n"
    runner = {"image": RUNNER_IMAGE, "envFrom": [{"configMapRef": {"name": "settings"}}]}
    variants = [{"name": "app", "python": {"function": "app:answer"}, "runner": runner}]
    namespace.apply(config_map("code", {"app.py": code}), config_map("settings", {"PREFIX": "w"}))
    namespace.experiment("own", echo_spec("http://unused", variants=variants, files=[{"configMap": "code"}]))
    assert scores(namespace.finished_run("own", 1)) == {"app": 1}
    namespace.apply(config_map("settings", {"PREFIX": "x"}))
    assert scores(namespace.finished_run("own", 2)) == {"app": 0}
