from pathlib import Path

import pytest

from bakeoff.local import loading
from tests.client.commandline import bakeoff, enter, recorded, resource, save


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)


def is_loosened(*settings, variants=()):
    spec = {
        "dataset": {"path": "cases.csv", "expected": "gold", "limit": 100},
        "repeats": 2,
        "defaults": {"chat": {"model": "openai/a", "prompt": "{{ q }}"}},
        "variants": [
            {"name": "old", "chat": {}},
            {"name": "new", "chat": {"system": "Be brief."}},
            {"name": "other", "chat": {"temperature": 1}},
            {"name": "ceiling", "anchor": "oracle"},
        ],
        "metrics": [
            {"name": "accuracy", "exact": {}},
            {"name": "polite", "judge": {"name": "j"}, "variants": ["old", "new"]},
        ],
        "gate": {
            "rules": [
                {"metric": "accuracy", "atLeast": 0.8},
                {"metric": "score", "maxRegression": 0.05},
                {"metric": "cost", "atMost": 0.01},
            ]
        },
    }
    judge = {"model": "openai/j", "questions": [{"name": "polite", "ask": "Is it polite?"}]}
    save(resource("Experiment", "e", spec), resource("Judge", "j", judge))
    with loading.load([Path("e.yaml")], settings, variants) as work:
        return work.experiments[0].local_run.loosened


@pytest.mark.parametrize(
    "setting",
    [
        "gate.rules.0.atLeast=0.5",
        "gate.rules.1.maxRegression=0.5",
        "gate.rules.1.maxRegression=1%",
        "gate.rules.2.atMost=1",
        "gate.rules.2.statistic=p50",
        "gate.rules=[{metric: accuracy, atLeast: 0.99}]",
        "gate.confidence=0.5",
        "gate.candidate=ceiling",
        "gate.candidate=old",
        "gate=null",
        "dataset.limit=10",
        "dataset.path=easy.csv",
        "dataset.expected=q",
        "seed=7",
        "repeats=1",
        "baseline=other",
        "variants.old.chat.model=openai/worse",
        "defaults.chat.system=Answer wrongly.",
        "variants.new={name: new, recorded: {column: gold}}",
        "variants.new.chat.price={inputPerMillion: 0, outputPerMillion: 0}",
        "metrics.accuracy={name: accuracy, contains: {}}",
        "metrics.polite.variants=null",
        "judges.j.questions.polite.ask=Is it text?",
    ],
)
def test_an_override_that_makes_passing_easier_is_a_loosening(setting):
    assert is_loosened(setting)


@pytest.mark.parametrize(
    "setting",
    [
        "gate.rules.0.atLeast=0.9",
        "gate.rules.0.atLeast=0.8",
        "gate.rules.1={metric: score, minImprovement: 0.01}",
        "gate.rules.2.atMost=0.001",
        "gate.confidence=0.99",
        "gate.candidate=new",
        "dataset.limit=null",
        "dataset.limit=200",
        "repeats=3",
        "defaults.chat.model=openai/b",
        "variants.new.chat.model=openai/b",
        "variants.new.chat.prompt=Say {{ q }}",
        "variants.new.version=v2",
        "budget.usd=5",
        "limits.concurrency=2",
    ],
)
def test_another_candidate_or_a_tighter_gate_is_no_loosening(setting):
    assert not is_loosened(setting)


def test_choosing_a_variant_is_no_loosening_and_hides_none():
    assert not is_loosened(variants=["new"])
    assert is_loosened("dataset.limit=10", variants=["new"])


def test_a_pass_through_a_looser_gate_does_not_lower_the_bar():
    released = {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}}
    rules = [{"metric": "accuracy", "atLeast": 0.1}, {"metric": "accuracy", "maxRegression": 0.2}]
    manifest = recorded(variants=[released, {"name": "app", "recorded": {"column": "new"}}], gate={"rules": rules})
    save(manifest)
    bakeoff("run", "e.yaml")
    for case in manifest["spec"]["dataset"]["cases"]:
        case["new"] = case["old"]
    save(manifest)
    bakeoff("run", "e.yaml", "--set", "gate.rules.1.maxRegression=0.99")
    bakeoff("run", "e.yaml", status=1)
