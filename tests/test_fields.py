"""The fields of a manifest, together and as a user writes them, and the defaults that the reference states."""

import json
from pathlib import Path

import pytest

from bakeoff_core import kubeyaml
from bakeoff_operator.workloads import jobs
from tests.client.commandline import bakeoff, enter, printed_json
from tests.operator.objects import SETTINGS, order
from tests.simulation import Runner, Simulation, spec_of
from tests.stub_model import Raw, StubModel

MANIFEST = """
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: support}
spec:
  description: Is it any good?
  dataset: {path: tickets.jsonl, id: ticket, expected: answer, group: customer, slices: [language], limit: 10}
  repeats: 2
  defaults:
    chat: {model: openai/small, baseUrl: ORIGIN/v1, price: {inputPerMillion: 1, outputPerMillion: 2}}
  variants:
    - name: sizes
      chat: {prompt: '{{ case["Ticket text"] }}'}
      matrix: {chat.temperature: [0, 0.7], chat.maxTokens: [50]}
    - name: current
      chat:
        model: openai/large
        apiKeyEnv: MODEL_KEY
        system: Be kind.
        history: earlier
        prompt: '{{ case["Ticket text"] }}'
        temperature: 0.5
        maxTokens: 20
        responseSchema: {type: object}
        extra: {top_p: 0.9}
    - {name: pair, team: {task: "{{ language }}", agents: [{name: scout}, {name: writer}]}}
    - {name: rag, version: "1", python: {function: "app:answer", config: {top_k: 3}}}
    - name: staging
      http: {url: ORIGIN/ask, body: {query: "{{ language }}"}, headersFromEnv: {Authorization: BOT}, output: a.text}
    - {name: production, recorded: {column: logged}}
    - {name: released, recorded: {run: lastPassed, ifNone: skip}}
    - {name: floor, anchor: majority}
  baseline: current
  metrics:
    - {name: accuracy, exact: {}, weight: 3}
    - {name: total, number: {tolerance: 0.01}, extract: {regex: "#### (.*)", expected: true}}
    - {name: mentions, contains: {text: "{{ must_say }}"}, when: must_say, weight: 0}
    - {name: cited, recall: {}, extract: {path: sources}, expected: sources, weight: 0}
    - {name: polite, judge: {name: manners}, weight: 0}
    - {name: custom, python: {function: "app:short"}, weight: 0}
    - {name: quick, latency: {atMost: 60}, weight: 0}
  gate: {confidence: 0.5, rules: [{metric: accuracy, minImprovement: 0.5}, {metric: errors, atMost: 0}]}
  budget: {calls: 1000, time: 2h}
  limits: {concurrency: 8, requestsPerMinute: 1000000, caseTimeout: 60s}
---
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: manners}
spec: {model: openai/judge, baseUrl: ORIGIN/v1, questions: [{name: polite, ask: Is it polite?}]}
---
apiVersion: bakeoff.dev/v1alpha1
kind: Trial
metadata: {name: deeper}
spec: {experiment: support, variant: rag, params: {python.config.top_k: 5}}
"""
APP = """
def answer(case, config):
    assert not case.keys() & {"answer", "logged", "must_say", "sources"}
    return f"#### {config['top_k']}"

def short(sample):
    return len(str(sample.output)) < 10
"""


def reply(request):
    if request.path == "/ask":
        return Raw({"a": {"text": "#### 5.001"}})
    said = {"judge": '{"reason": "", "verdict": "yes"}', "large": '{"sources": ["a"]}'}
    return said.get(request.body["model"], "Thanks")


@pytest.fixture
def model(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    Path(".env").write_text("MODEL_KEY=model-key\nBOT=Token bot\n")
    Path("app.py").write_text(APP)
    same = {"answer": "#### 5", "logged": "No.", "sources": ["a", "b"], "earlier": [{"role": "user", "content": "Hi"}]}
    rows = [
        {"ticket": n, "Ticket text": f"{{{{ {n} }}}}", "customer": n // 2, "language": "de" if n % 2 else "en"}
        | {"must_say": "thanks" if n % 2 else "", **same}
        for n in range(20)
    ]
    Path("tickets.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with StubModel(reply) as stub:
        Path("e.yaml").write_text(MANIFEST.replace("ORIGIN", stub.origin))
        yield stub


def test_every_kind_of_variant_and_check_in_one_run(model):
    card = printed_json("run", "e.yaml")
    assert card == printed_json("show")
    assert {key: card[key] for key in ("experiment", "run", "phase", "verdict", "best", "description")} == {
        "experiment": "support",
        "run": 1,
        "phase": "Succeeded",
        "verdict": "Passed",
        "best": "rag[top_k=5]",
        "description": "Is it any good?",
    }
    assert (card["dataset"]["cases"], card["dataset"]["unit"], card["gate"]["candidate"]) == (10, "group", card["best"])
    assert (card["spent"]["calls"], card["spent"]["evaluated"], card["spent"]["reused"]) == (model.calls, 9 * 20, 0)
    assert (card["spent"]["usd"], card["spent"]["tokens"]) == (None, model.tokens)  # The Judge has no price.
    results = {each["name"]: each for each in card["results"]}
    names = ("score", "accuracy", "total", "mentions", "cited", "polite", "custom")
    assert {name: [each["metrics"][m]["mean"] for m in names] for name, each in results.items() if each["cases"]} == {
        "rag[top_k=5]": [1, 1, 1, 0, 0, 1, 1],
        "floor": [1, 1, 1, 0, 0, 1, 1],
        "staging": [0.25, 0, 1, 0, 0, 1, 0],
        "current": [0, 0, 0, 0, 0.5, 1, 0],
        "rag": [0, 0, 0, 0, 0, 1, 1],
        "production": [0, 0, 0, 0, 0, 1, 1],
        "pair": [0, 0, 0, 1, 0, 1, 1],
        "sizes[maxTokens=50,temperature=0]": [0, 0, 0, 1, 0, 1, 1],
        "sizes[maxTokens=50,temperature=0.7]": [0, 0, 0, 1, 0, 1, 1],
    }
    best = results[card["best"]]
    assert (best["variant"], best["params"], best["errors"], best["missing"]) == (
        "rag",
        {"python.config.top_k": 5},
        0,
        0,
    )
    assert (best["metrics"]["mentions"]["cases"], best["metrics"]["quick"]["mean"]) == (5, 1)
    assert best["metrics"]["accuracy"]["vsBaseline"].items() >= {"delta": 1, "fixed": 10, "broke": 0}.items()
    assert [(each["value"], each["cases"]) for each in best["slices"]] == [("de", 5), ("en", 5)]
    assert results["current"]["metrics"].keys() >= {"score", "cost", "latency", "tokens", "errors"}
    assert "top_k: 5" in Path(".bakeoff/results/support/best.yaml").read_text()

    sent = next(request for request in model.requests if request.body.get("model") == "large")
    assert sent.body.items() >= {"temperature": 0.5, "top_p": 0.9, "max_tokens": 20}.items()
    assert (sent.headers["Authorization"], sent.text[:15]) == ("Bearer model-key", "Be kind.\nHi\n{{ ")
    asked = [request for request in model.requests if request.path == "/ask"]
    assert {(each.headers["Authorization"], each.body["query"]) for each in asked} == {
        ("Token bot", language) for language in ("de", "en")
    }


def test_the_seed_chooses_the_sample(model):
    def sample(*settings):
        bakeoff("run", "e.yaml", "--variant", "production", "--set", "gate=null", *settings)
        return {json.loads(line)["ticket"] for line in bakeoff("export", "--dataset").stdout.splitlines()}

    assert sample() == sample("--set", "seed=0") != sample("--set", "seed=1")


def test_a_search_may_add_a_setting_but_not_a_misspelt_one(model):
    search = "search={variant: rag, trials: 3, space: {python.config.%s: {values: [true, false]}}}"
    card = printed_json("run", "e.yaml", "--variant", "rag", "--set", "gate=null", "--set", search % "rerank")
    assert {each["params"].get("python.config.rerank") for each in card["results"]} == {None, True, False}
    assert "Did you mean 'top_k'?" in bakeoff("validate", "e.yaml", "--set", search % "topk", status=2).stderr


def test_a_trial_is_paused_while_its_run_is_suspended(store):
    world = Simulation(store)
    runner = Runner(world.open(spec_of("a"), 50), lambda *_: 1)
    runner.report()
    runner.evaluate(3)
    runner.report(leaving=True)
    card = world.open(spec_of("a", suspend=True), 50).refresh().scorecard
    assert (card.phase, card.results[0].phase, card.results[0].cases) == ("Suspended", "Paused", 3)


def test_every_setting_of_a_pod_reaches_it():
    settings = {
        "nodeSelector": {"gpu": "yes"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "serviceAccountName": "evals",
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "low",
        "runtimeClassName": "gvisor",
    }
    container = {"image": "app:1", "envFrom": [{"secretRef": {"name": "keys"}}]}
    asked = order(pod=settings | {"annotations": {"a": "b"}}, resources={"limits": {"cpu": "2"}}, **container)
    template = jobs.build(asked, SETTINGS)["spec"]["template"]
    assert template["spec"].items() >= settings.items()
    assert template["spec"]["containers"][0].items() >= container.items()
    assert template["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "2"
    assert template["metadata"]["annotations"]["a"] == "b"


@pytest.mark.parametrize(("plural", "short"), [("experiments", "bexp"), ("trials", "btrial"), ("judges", "bjudge")])
def test_kubectl_knows_each_kind_by_its_short_name(plural, short):
    [definition] = kubeyaml.load_all((Path(__file__).parents[1] / f"crds/{plural}.yaml").read_text(), plural)
    spec = definition["spec"]
    assert (spec["scope"], spec["names"]["shortNames"], spec["names"]["categories"]) == (
        "Namespaced",
        [short],
        ["bakeoff"],
    )
    columns = {column["name"] for column in spec["versions"][0]["additionalPrinterColumns"]}
    assert plural != "experiments" or columns >= {"Phase", "Progress", "Best", "Score", "Verdict", "Spend"}
