# ruff: noqa: F401, F811 - Fixtures are imported.
"""What the gate and the report make of real runs."""

import json

import pytest

from tests.client.authoring import here, manifest, stub
from tests.client.commandline import bakeoff, printed_json, words


@pytest.fixture
def spec(stub):
    return {
        "dataset": {"expected": "a", "cases": [{"q": f"w{n}", "a": f"w{n}", "hard": n < 6} for n in range(80)]},
        "defaults": {"chat": {"model": "m", "baseUrl": stub.url}},
        "variants": [{"name": name, "version": "1", "chat": {"prompt": "{{ q }}"}} for name in ("old", "new")],
        "metrics": [{"name": "right", "exact": {}}],
    }


@pytest.mark.parametrize("metric", ["better", "score"])
@pytest.mark.parametrize(
    ("prompt", "verdict", "outcome"),
    [("asdf", "A", "Inconclusive"), ("{{ q }}.", "tie", "Passed"), ("{{ q }}", "A", "Passed")],
    ids=["by position", "true ties", "the same answers"],
)
def test_a_pairwise_judge_that_goes_by_position_passes_nothing(spec, stub, metric, prompt, verdict, outcome):
    ruling = json.dumps({"reason": "", "verdict": verdict})
    stub.reply = lambda request: ruling if "response_format" in request.body else request.prompt
    judge = {"model": "j", "baseUrl": stub.url, "questions": [{"name": "better", "ask": "Which?", "pairwise": True}]}
    spec["variants"][1]["chat"]["prompt"] = prompt
    spec["metrics"] = [{"name": "better", "judge": {"name": "j"}}]
    spec["gate"] = {"rules": [{"metric": metric, "maxRegression": 0.05}]}
    assert printed_json("run", manifest(spec, j=judge), status=int(outcome != "Passed"))["verdict"] == outcome


def test_the_report_says_how_many_cases_a_metric_applied_to(spec):
    spec["metrics"][0]["when"] = "hard"
    spec["gate"] = {"rules": [{"metric": "right", "atLeast": 0.5}]}
    printed = words(bakeoff("run", manifest(spec)).stdout)
    assert "on 6 of 80 cases" in printed
    assert "It is measured on 6 of the 80 cases." in printed


@pytest.mark.parametrize("holdout", [0, 0.3])
@pytest.mark.parametrize("candidate", [None, "old", "new", "other", "new[temperature=0.5]"])
def test_the_estimate_counts_comparisons_as_the_gate_does(spec, holdout, candidate):
    spec["dataset"]["limit"] = 10
    spec["variants"].append({"name": "other", "chat": {"prompt": "{{ q }} "}, "matrix": {"chat.temperature": [0, 1]}})
    space = {"chat.temperature": {"values": [0.25, 0.5, 0.75]}}
    spec["search"] = {"variant": "new", "algorithm": "grid", "space": space, "holdout": holdout}
    spec["gate"] = {"candidate": candidate, "rules": [{"metric": "right", "atLeast": 0.1}]}
    expected = printed_json("estimate", file := manifest(spec))["reach"]["comparisons"]
    assert expected == printed_json("run", file)["gate"]["comparisons"]


def test_the_estimate_remembers_what_the_gate_does(spec):
    spec["variants"] += [{"name": f"v{n}", "version": "1", "chat": {"prompt": "{{ q }}" + "." * n}} for n in (1, 2)]
    bakeoff("run", manifest(spec))
    spec["gate"] = {"candidate": "v1", "rules": [{"metric": "right", "atLeast": 0.1}]}
    expected = printed_json("estimate", file := manifest(spec))["reach"]["comparisons"]
    assert expected == printed_json("run", file)["gate"]["comparisons"] == 3
