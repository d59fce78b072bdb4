"""Classification, `rankBy`, and rules on a class, a slice or pass^k, as a user meets them."""

import json
from pathlib import Path

import pytest

from bakeoff_core.records.evidence import Case, Result, Score
from bakeoff_core.records.notes import TAKEN_FOR
from bakeoff_core.spec import Scorecard
from bakeoff_core.store import Store
from bakeoff_operator.controllers.results import files
from bakeoff_operator.metrics import of_experiment
from bakeoff_runners.optimizers.f1 import averaging_to_f1
from tests.client.commandline import bakeoff, enter, printed_json, resource, save, words
from tests.operator.test_metrics import KEY, reader
from tests.simulation import MISSING, Simulation, spec_of

EXAMPLE = str(Path(__file__).parents[2] / "examples/fraud")
RECALL = {"metric": "f1", "class": "fraud", "statistic": "recall", "atLeast": 0.8}
APP = """
def answer(case, config):
    n = case["n"]
    if config["kind"] == "flaky":
        seen = SEEN[n] = SEEN.get(n, 0) + 1
        return "fraud" if (n % 10 == 0) != (n < 100 and seen == 1) else "honest"
    if config["kind"] == "wary":
        return "fraud" if n % 10 == 0 or n % 7 == 1 else "honest"
    return "honest"
SEEN = {}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    enter(tmp_path, monkeypatch)
    monkeypatch.setenv("BAKEOFF_STORE", str(tmp_path / ".bakeoff"))
    Path("app.py").write_text(APP)


def rows(count=200):
    """One in ten is fraud. `blind` finds none of it, and `wary` finds all, with more false alarms than that."""
    for n in range(count):
        gold = "honest" if n % 10 else "fraud"
        said = {"right": gold, "same": gold, "blind": "honest", "wary": "fraud" if n % 7 == 1 else gold}
        yield {"n": n, "text": f"Message {n}", "gold": gold, "language": "de" if n % 5 == 0 else "en"} | said


def write(*variants, rules=None, cases=None, **more):
    spec = {
        "dataset": {"cases": cases or list(rows()), "id": "n", "expected": "gold"} | more.pop("dataset", {}),
        "variants": [{"name": v, "recorded": {"column": v}} if isinstance(v, str) else v for v in variants],
        "metrics": [{"name": "f1", "classification": {}}],
    }
    save(resource("Experiment", "test", spec | ({"gate": {"rules": rules}} if rules else {}) | more))


def run(*variants, verdict="Passed", **more):
    write(*variants, **more)
    card = Scorecard.model_validate(printed_json("run", "e.yaml", status=int(verdict != "Passed")))
    assert card.verdict in (verdict, None)
    return card


def python(name, kind):
    return {"name": name, "python": {"function": "app:answer", "config": {"kind": kind}}}


def test_the_mean_is_f1_and_only_rightness_enters_the_score():
    found = run("right", "blind").result("blind").metrics
    assert (found["score"].mean, found["f1"].mean) == pytest.approx((0.9, 360 / 380 / 2))
    assert found["f1"].vs_baseline.high < -0.3
    fraud = found["f1"].classes["fraud"]
    assert (fraud.cases, fraud.precision, fraud.recall.mean, fraud.f1.mean) == (20, None, 0, 0)
    assert found["f1"].confusion == {"fraud": {"fraud": 0, "honest": 20}, "honest": {"honest": 180}}


@pytest.mark.parametrize(
    ("gold", "reply", "read"),
    [
        ("card_lost", "**Card lost**.", "card_lost"),
        ("card_lost", "The answer is fraud.", "fraud"),
        ("card_lost", "not_fraud", "(no class)"),
        ("card_lost", "card_lost_abroad", "(no class)"),
        ("card_lost", "It is fraud or card_lost.", "(no class)"),
        ("card_lost", "A private remark", "(no class)"),
        (1, 1.0, "1"),
        (True, "True", "true"),
    ],
)
def test_a_reply_is_read_as_one_of_the_datasets_classes_or_as_none(gold, reply, read):
    card = run("said", cases=[{"n": 0, "gold": gold, "said": reply}, {"n": 1, "gold": "fraud", "said": "fraud"}])
    found, name = card.results[0].metrics["f1"], gold if isinstance(gold, str) else json.dumps(gold)
    assert (found.confusion[name][read], found.class_count) == (1, 2)
    assert "remark" not in card.model_dump_json()


def test_rank_by_f1_crowns_another_trial_than_accuracy_does():
    assert run("blind", "wary").best == "blind"
    card = run("blind", "wary", rankBy="f1")
    assert (card.best, card.tied, card.ranked_by) == ("wary", [], "f1")


def test_neither_a_race_nor_a_search_goes_by_accuracy():
    raced = run(python("a", "blind"), python("b", "wary"), rankBy="f1", race={"enabled": True})
    assert (raced.best, raced.progress.saved) == ("b", 0)
    search = {"algorithm": "grid", "space": {"python.config.kind": {"values": ["blind", "wary"]}}}
    card = run(python("a", "blind"), rankBy="f1", search=search)
    best = card.result(card.best)
    assert (best.params, best.split, card.searched_by) == ({"python.config.kind": "wary"}, "holdout", "f1")
    assert 0.6 < best.search_score < 0.85


def test_the_scores_that_an_optimizer_gets_average_to_f1():
    spec = spec_of("a", metrics=[{"name": "f1", "classification": {}}], rankBy="f1")
    cases = [Case(str(n), str(n), {}, classes={"f1": "honest" if n else "fraud"}) for n in range(10)]
    scores = [Score(0.0, "", TAKEN_FOR + "honest"), *[Score(1.0)] * 9]
    results = [Result(1, slot, scores={"f1": score}) for slot, score in enumerate(scores)]
    found = averaging_to_f1(spec, [score.value for score in scores], cases, results)
    assert (sum(found) / 10, found[1:]) == (pytest.approx(9 / 19), [1] * 9)


@pytest.mark.parametrize(
    ("candidate", "rule", "verdict"),
    [
        ("blind", RECALL, "Failed"),
        ("wary", RECALL, "Passed"),
        ("wary", RECALL | {"atLeast": 0.95}, "Inconclusive"),
        ("wary", RECALL | {"statistic": "precision"}, "Failed"),
        ("blind", RECALL | {"statistic": "precision"}, "Inconclusive"),
        ("blind", {"metric": "f1", "maxRegression": 0.15}, "Failed"),
        ("blind", {"metric": "score", "maxRegression": 0.15}, "Passed"),
        ("same", {"metric": "f1", "maxRegression": "5%"}, "Passed"),
        ("blind", {"metric": "score", "slice": {"language": "de"}, "atLeast": 0.8}, "Failed"),
        ("blind", {"metric": "score", "slice": {"language": "en"}, "atLeast": 0.8}, "Passed"),
        ("same", {"metric": "score", "slice": {"n": 7}, "atLeast": 0.8}, "Inconclusive"),
        ("blind", {"metric": "score", "eachSlice": "language", "maxRegression": 0.15}, "Failed"),
        ("same", {"metric": "score", "eachSlice": "language", "maxRegression": 0.15}, "Passed"),
        ("same", {"metric": "score", "eachSlice": "language", "maxRegression": 0.03}, "Inconclusive"),
        ("same", RECALL | {"eachSlice": "language"}, "Inconclusive"),
    ],
)
def test_a_rule_judges_its_own_cases(candidate, rule, verdict):
    assert run("right", candidate, rules=[rule], verdict=verdict).verdict == verdict


def test_a_rule_on_a_class_waits_for_every_case_even_if_another_rule_has_failed():
    variants, cases = (python("a", "wary"), python("b", "blind")), list(rows(400))
    card = run(*variants, rules=[RECALL, {"metric": "score", "atLeast": 0.5}], cases=cases, verdict="Failed")
    assert (card.gate.early, card.result("b").metrics["f1"].classes["fraud"].cases) == (None, 40)
    rules = [RECALL, {"metric": "score", "atMost": 0.2}]
    card = run(*variants, rules=rules, cases=cases[1:], dataset={"slices": ["language"]}, verdict="Failed")
    assert ([rule.verdict for rule in card.gate.rules], card.gate.early) == (["Failed", "Failed"], None)
    assert sum(each.cases for each in card.result("b").metrics["f1"].classes.values()) == 399


def test_the_cases_of_a_group_are_one_unit():
    cases = [row | {"customer": row["n"] // 40} for row in rows()]
    run("right", "same", rules=[RECALL], cases=cases, dataset={"group": "customer"}, verdict="Inconclusive")


def test_repeats_do_not_add_cases_to_a_class():
    rule = RECALL | {"atLeast": 0.9}
    card = run(python("a", "blind"), python("b", "wary"), rules=[rule], repeats=3, verdict="Inconclusive")
    assert card.gate.rules[0].low == pytest.approx(0.05 ** (1 / 20), abs=0.005)


def test_pass_all_k_fails_what_the_mean_passes():
    rules = [{"metric": "score", "statistic": each, "atLeast": 0.7} for each in ("mean", "pass@4", "pass^4")]
    card = run(python("a", "blind"), python("b", "flaky"), rules=rules, repeats=4, verdict="Failed")
    assert [(rule.verdict, rule.value) for rule in card.gate.rules] == [
        ("Passed", 0.875),
        ("Passed", 1),
        ("Failed", 0.5),
    ]


def test_a_missing_repeat_counts_against_pass_all_k(tmp_path):
    rules = [{"metric": "quality", "statistic": "pass^2", "atLeast": 0.5}]
    with Store(tmp_path / "store") as store:
        spec = spec_of("a", repeats=2, gate={"rules": rules})
        card = Simulation(store).run(spec, 50, lambda _, row, repeat: MISSING if row < 4 and repeat else 1)
    assert card.gate.rules[0].value == pytest.approx(0.92)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rules": [RECALL | {"class": "frod"}]}, "no case has the class 'frod'. Did you mean 'fraud'?"),
        ({"rules": [RECALL | {"slice": {"language": "fr"}}]}, "no case has the language 'fr'"),
        ({"rules": [RECALL | {"slice": {"language": "en"}}]}, "no case of that slice has the class 'fraud'"),
        ({"rules": [RECALL | {"eachSlice": "langage"}]}, "has no column 'langage'. Did you mean 'language'?"),
        ({"rules": [RECALL | {"metric": "score"}]}, "score has no classes"),
        ({"rules": [{"metric": "f1", "statistic": "recall", "atLeast": 0.5}]}, "name it in `class`"),
        ({"rules": [{"metric": "f1", "statistic": "pass^4", "atLeast": 0.5}]}, "needs `repeats: 4`"),
        ({"rankBy": "f2"}, "there is no metric 'f2'"),
        ({"cases": [{"n": 1, "gold": ["a", "b"]}]}, "holds more than one class"),
    ],
)
def test_what_cannot_be_judged_is_refused_before_any_call(change, message):
    Path("app.py").write_text("def answer(case, config):\n    open('called', 'w')\n")
    write(python("a", "blind"), **change)
    assert message in words(bakeoff("run", "e.yaml", status=2).output)
    assert not Path("called").exists()


def test_a_collapse_is_a_finding_with_no_rule():
    findings = run("right", "blind", "same", dataset={"slices": ["language"]}).findings
    [finding] = [each for each in findings if "collapsed" in each]
    assert finding.startswith("blind collapsed on the class fraud of f1 (recall 0.00 on 20 cases, against 1.00")
    assert "the slice language: de (score 0.50 on 40 cases" in finding
    assert "collapsed on the class fraud" in run("blind").findings[0]


def test_hundreds_of_classes_fit_a_config_map():
    cases = [{"n": n, "gold": f"class {n % 600}", "said": f"class {n % 600 if n % 7 else n // 2}"} for n in range(1200)]
    variants = [{"name": f"v{n}", "recorded": {"column": f"v{n}"}} for n in range(5)]
    card = run(*variants, cases=[case | {each["name"]: case["said"] for each in variants} for case in cases])
    assert [len(each.metrics["f1"].classes) for each in card.results] == [200, 200, 200, 0, 0]
    assert len(json.loads(files(card)["results.json"])["results"]) == 5


def shown(*arguments):
    found = printed_json("cases", "--limit", "300", *arguments)["rows"]
    return {row["trial"] for row in found}, sorted(int(row["case"]["id"]) for row in found)


def test_cases_filters_by_slice_class_metric_and_rule():
    rules = [RECALL | {"statistic": "precision"}, {"metric": "score", "eachSlice": "language", "maxRegression": 0.05}]
    metrics = [{"name": "f1", "classification": {}}, {"name": "some", "exact": {}, "when": "flag", "weight": 0}]
    cases = [row | {"flag": row["n"] < 3} for row in rows()]
    run("right", "wary", rules=rules, metrics=metrics, cases=cases, verdict="Failed")
    alarms = [n for n in range(200) if n % 7 == 1 and n % 10]
    assert shown("--rule", "1") == shown("--rule", "precision") == ({"wary"}, alarms)
    assert shown("--slice", "language=de", "--failing")[1] == [n for n in alarms if n % 5 == 0]
    assert shown("--slice", "flag=true")[1] == shown("--metric", "some")[1] == [0, 1, 2]
    assert shown("--class", "fraud")[1] == sorted([*alarms, *range(0, 200, 10)])
    assert "Did you mean 'language'?" in bakeoff("cases", "--slice", "langage=de", status=2).output
    assert "2. score for each language" in bakeoff("cases", "--rule", "3", status=2).output


def test_cases_shows_the_variant_that_was_edited():
    run("right", python("mine", "blind"))
    assert shown()[0] == {"right"}
    run("right", python("mine", "wary"))
    assert shown()[0] == {"mine"}


def test_a_diff_of_two_runs_is_of_f1_and_names_the_classes_that_moved():
    before = run(python("a", "wary"), rankBy="f1").results[0].metrics["f1"].mean
    after = run(python("a", "blind"), rankBy="f1", repeats=2, seed=5).results[0].metrics["f1"].mean
    said = words(bakeoff("diff").output)
    assert f"Worse: f1 {after - before:.3f}" in said
    assert "fraud f1 0.606 0.000" in said


def test_the_example_fails_on_its_rare_class_in_every_form_of_result():
    card = Scorecard.model_validate(printed_json("run", EXAMPLE, status=1))
    assert ([rule.verdict for rule in card.gate.rules], card.tied) == (["Passed", "Passed", "Failed"], [])
    value = reader(lambda: of_experiment(KEY, card, {}))
    labels = {"trial": "simpler", "variant": "simpler", "metric": "f1", "class": "fraud", "statistic": "recall"}
    assert value("trial_class_score", bound="mean", **labels) == value("gate_rule_value", rule="3", bound="value")
    assert value("gate_rule_value", rule="3", bound="value") == pytest.approx(4 / 24)
    assert "What each class was taken for" in files(card)["results.md"]


def test_the_export_and_the_page_have_the_classes():
    run("right", "blind")
    exported = map(json.loads, bakeoff("export").stdout.splitlines())
    assert {(row["trial"], row["predicted.f1"]) for row in exported} == {
        ("right", "fraud"),
        ("right", "honest"),
        ("blind", "honest"),
    }
    bakeoff("show", "--to", "page.html")
    assert "What each class was taken for" in Path("page.html").read_text()
