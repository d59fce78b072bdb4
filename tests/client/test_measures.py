"""A variant's own measures are stored, reported and gated like latency."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bakeoff.cli import app
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.metrics import is_time
from bakeoff_operator import metrics
from bakeoff_operator.kube.objects import Key
from tests.client.commandline import bakeoff, chatting, enter, printed_json, resource, save, words
from tests.stub_model import StubModel

APP = """
import bakeoff

def answer(case, config):
    return bakeoff.Result("ok", measures=eval(config["measures"], {"n": case["n"]}))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    Path("app.py").write_text(APP)


def experiment(*measures, rules=(), metric="right"):
    """A variant for each expression, which gives the measures of case `n`."""
    variants = [
        {"name": name, "version": "1", "python": {"function": "app:answer", "config": {"measures": each}}}
        for name, each in zip(("old", "new"), measures, strict=False)
    ]
    spec = {
        "dataset": {"cases": [{"n": n, "gold": "ok"} for n in range(40)], "expected": "gold"},
        "variants": variants,
        "metrics": [{"name": metric, "exact": {}}],
        "limits": {"concurrency": 1},
    }
    save(resource("Experiment", "e", spec | ({"gate": {"rules": list(rules)}} if rules else {})))


def run():
    return Scorecard.model_validate(json.loads(bakeoff_run("--output", "json").stdout))


def bakeoff_run(*options):
    return CliRunner().invoke(app, ["run", "e.yaml", *options], catch_exceptions=False)


def test_a_measure_is_reported_everywhere_and_is_no_score():
    experiment("{'steps': 4 + n % 2}", "{'steps': 0.5 if n < 10 else None}")
    card = run()
    old, new = (card.result(name).metrics for name in ("old", "new"))
    assert (old["steps"].mean, old["steps"].p95, old["score"].mean) == (4.5, 5, 1)
    assert (new["steps"].mean, new["steps"].cases, new["steps"].vs_baseline.delta) == (0.5, 10, -4)
    shown = words(bakeoff("show").stdout)
    assert "steps per case" in shown
    assert "old 4.500 4.500 5.000" in shown
    assert "steps on 10 of 40 cases" in shown
    assert "No results match" in bakeoff("cases", "--failing", "--variant", "new").stdout
    worst = words(bakeoff("cases", "--metric", "steps", "--variant", "old", "--limit", "1", "--full").stdout)
    assert "scores right 1 used" in worst
    assert "steps 5" in worst
    rows = [json.loads(line) for line in bakeoff("export", "--variant", "new").stdout.splitlines()]
    assert {row["case.n"]: row["measures.steps"] for row in rows} == {n: 0.5 if n < 10 else None for n in range(40)}
    changes = printed_json("diff", "old", "new", "--metric", "steps")["pairs"][0]
    assert (changes["fixed"], changes["broke"]) == (10, 0)
    bakeoff("show", "--to", "page.html")
    assert "steps per case" in Path("page.html").read_text()
    series = [each for each in metrics.of_experiment(Key("Experiment", "n", "e"), card, {}, 0) if "steps" in str(each)]
    assert {each.name for each in series} == {"trial_measure"}
    assert [each.value for each in series if each.labels["trial"] == "old"] == [4.5, 4.5, 5]


def test_rules_on_measures():
    rules = [
        ({"metric": "steps", "atMost": 7}, "Passed"),
        ({"metric": "steps", "statistic": "p50", "atMost": 3}, "Failed"),
        ({"metric": "steps", "maxRegression": "10%", "better": "lower"}, "Failed"),
        ({"metric": "steps", "maxRegression": 3, "better": "lower"}, "Passed"),
        ({"metric": "steps", "minImprovement": 1, "better": "lower"}, "Failed"),
        ({"metric": "balance", "atLeast": -1}, "Failed"),
        ({"metric": "balance", "statistic": "p50", "atLeast": -1}, "Failed"),
        ({"metric": "balance", "maxRegression": "10%", "better": "lower"}, "Inconclusive"),
        ({"metric": "rare", "atMost": 100}, "Inconclusive"),
        ({"metric": "never", "atMost": 100}, "Inconclusive"),
        ({"metric": "firstToken", "atMost": 100}, "Inconclusive"),
    ]
    new = "{'steps': 6 + n % 2, 'balance': -5 - n % 2, 'rare': 1 if n % 2 else None}"
    experiment("{'steps': 4 + n % 3, 'balance': -5}", new, rules=[rule for rule, _ in rules])
    found = run().gate.rules
    assert [each.verdict for each in found] == [verdict for _, verdict in rules]
    assert "bakeoff.Result(measures=" in found[-2].message
    assert "stream: true" in found[-1].message


@pytest.mark.parametrize(("name", "reused"), [("steps", 40), ("searchSeconds", 0), ("firstToken", 0)])
def test_times_are_compared_only_if_one_run_took_both(name, reused):
    rules = [{"metric": name, "maxRegression": 1} | ({} if name == "firstToken" else {"better": "lower"})]
    experiment(f"{{'{name}': 2 + n % 2}}", f"{{'{name}': n % 3}}", rules=rules)
    run()
    assert run().spent.reused == 80
    experiment(f"{{'{name}': 2 + n % 2}}", f"{{'{name}': n % 4}}", rules=rules)
    card = run()
    assert (card.spent.reused, card.verdict) == (reused, "Passed")


HIGH, LOW = "{'grounded': 8 + n % 2}", "{'grounded': 4 + n % 3}"


def strict_diff():
    return CliRunner().invoke(app, ["diff", "old", "new", "--metric", "grounded", "--fail-on-regression"])


@pytest.mark.parametrize(("better", "verdict"), [("higher", "Failed"), ("lower", "Passed")])
def test_a_fall_is_judged_by_the_direction_that_the_rule_states(better, verdict):
    tests = [{"maxRegression": 1}, {"maxRegression": "10%"}, {"minImprovement": 1}]
    tests.append({"statistic": "p50", "maxRegression": 1})
    experiment(HIGH, LOW, rules=[{"metric": "grounded", "better": better, **each} for each in tests])
    card, is_worse = run(), verdict == "Failed"
    assert [each.verdict for each in card.gate.rules] == [verdict] * 4
    assert card.result("new").metrics["grounded"].vs_baseline.broke == 40 * is_worse
    compared = strict_diff()
    assert compared.exit_code == is_worse
    assert f"{'Worse' if is_worse else 'Better'}: grounded" in compared.stdout


def test_diff_does_not_guess_a_direction():
    experiment(HIGH, LOW)
    run()
    compared = strict_diff()
    assert compared.exit_code == 1
    assert "40 fell and 0 rose" in words(compared.stdout)


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ([{"metric": "grounded", "maxRegression": 1}], "`better: higher`"),
        ([{"metric": "tokensPerSecond", "minImprovement": 1}], "`better: higher`"),
        ([{"metric": "right", "maxRegression": 1, "better": "lower"}], "leave it out"),
        ([{"metric": "grounded", "maxRegression": 1, "better": each} for each in ("higher", "lower")], "disagree"),
    ],
)
def test_a_rule_with_no_clear_direction_is_refused(rules, said):
    experiment(HIGH, LOW, rules=rules)
    refused = bakeoff_run()
    assert refused.exit_code == 2
    assert said in words(refused.output)


def test_a_time_is_told_by_a_whole_word():
    assert all(map(is_time, ["wait_ms", "searchSeconds", "TTFT", "tokens-per-second", "dbTime2"]))
    assert not any(map(is_time, ["steps", "sentiment", "items", "timeouts"]))


@pytest.mark.parametrize(
    ("measures", "said"),
    [
        ("{'latency': 1}", "'latency' has the name of a metric, or of one that is always measured"),
        ("{'right': 1}", "'right' has the name of a metric"),
        ("{'a b': 1}", "name must be a letter"),
        ("{f'm{n}': 1}", "20 measures at most"),
    ],
)
def test_a_name_that_cannot_be_used_fails_the_trial(measures, said):
    experiment(measures)
    assert said in words(bakeoff_run().output)


def test_a_value_that_is_no_finite_number_is_the_cases_error():
    experiment("{'steps': [float('nan'), float('inf'), '4', True, [1]][n] if n < 5 else 1}")
    assert run().result("old").errors == 5
    assert "'steps' must be a finite number" in words(bakeoff("cases", "--errors").stdout)


def test_a_later_metric_of_the_same_name_never_takes_the_measures_values():
    experiment("{'steps': 7}")
    run()
    experiment("{'steps': 7}", metric="steps")
    assert run().result("old").metrics["steps"].mean == 1


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"metric": "rigt", "atLeast": 0.5}, "there is no metric 'rigt'"),
        ({"metric": "right", "statistic": "p95", "atLeast": 0.5}, "percentiles are for"),
    ],
)
def test_a_slip_in_a_rule_is_still_refused_before_the_run(rule, said):
    experiment("{}", rules=[rule])
    assert said in words(bakeoff("validate", "e.yaml", status=2).output)


def test_a_streamed_chat_has_a_first_token_to_gate_on():
    with StubModel() as stub:
        made = chatting(stub, gate={"rules": [{"metric": "firstToken", "atMost": 600}], "confidence": 0.5})
        made["spec"]["variants"][0]["chat"]["stream"] = True
        save(made)
        card = run()
    found = card.results[0].metrics
    assert (card.verdict, found["firstToken"].cases) == ("Passed", 6)
    assert 0 < found["firstToken"].mean <= found["latency"].mean
