import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import JudgeSpec
from bakeoff_runners.checks import check_metrics, hidden_columns
from tests.runners.scoring import case, experiment

COLUMNS = ["question", "answer", "must_say"]
QUESTIONS = [{"name": "polite", "ask": "Polite?"}, {"name": "typo", "ask": "Does it say {{ mustsay }}?"}]
JUDGES = {"support": JudgeSpec.model_validate({"model": "openai/gpt-4o-mini", "questions": QUESTIONS})}

REFUSED = [
    ({"exact": {}, "expected": "anwser"}, "a", r"m\.expected.*Did you mean 'answer'"),
    ({"exact": {}, "when": "mustsay"}, "a", r"m\.when.*Did you mean 'must_say'"),
    ({"exact": {}, "when": "must_say"}, "a", "empty or false in every case"),
    ({"exact": {}}, " ", "case c1.*is empty.*when: answer"),
    ({"number": {}}, "3,5", "holds 2 numbers"),
    ({"number": {}}, "many", "holds 0 numbers"),
    ({"fields": {}}, "[1]", "not an object"),
    ({"fields": {}}, "{oops", "not JSON"),
    ({"recall": {}}, "[]", "empty list"),
    ({"recall": {}}, '["a", "b"', "not JSON"),
    ({"exact": {}, "extract": {"regex": "#(.)", "expected": True}}, "a", "no match"),
    ({"exact": {}, "extract": {"path": "a.["}}, "a", r"m\.extract\.path"),
    ({"exact": {}, "extract": {"path": "lenght(a)"}}, "a", "Did you mean 'length'"),
    ({"contains": {"text": "{must_say}"}}, "a", r"Write \{\{ must_say"),
    ({"contains": {"text": "{{ must_say }}"}}, "a", "case c1, `text` is empty"),
    ({"json": {"schema": {"type": "objetc"}}}, "a", r"m\.json: not a JSON Schema"),
    ({"json": {"schema": {"items": {"$ref": "#/$defs/gone"}}}}, "a", r"\$ref .* is not in this schema"),
    ({"json": {"schema": {"$ref": "other.json"}}}, "a", r"\$ref .* is not in this schema"),
    ({"toolCalls": {}}, "a", "cannot fail"),
    ({"similarity": {}}, "a", "name an embedding model"),
    ({"python": {"function": "no_such_checks:f"}}, "a", "no_such_checks"),
    ({"plugin": {"name": "toxicity"}}, "a", "no installed package offers 'toxicity'"),
    ({"judge": {"name": "suport"}}, "a", "Did you mean 'support'"),
    ({"judge": {"name": "support", "question": "polit"}}, "a", "Did you mean 'polite'"),
    ({"judge": {"name": "support", "question": "typo"}}, "a", r"typo\.ask.*Did you mean 'must_say'"),
]


@pytest.mark.parametrize(("metric", "answer", "message"), REFUSED)
def test_refused_before_any_call(metric, answer, message, tmp_path):
    with pytest.raises(InvalidInput, match=message):
        check_metrics(experiment(metric), JUDGES, [case(answer, must_say="")], COLUMNS, tmp_path)


def test_expected_is_needed_only_by_checks_that_compare(tmp_path):
    dataset = {"path": "cases.csv"}
    check_metrics(experiment({"contains": {"text": "x"}}, dataset=dataset), {}, [case()], COLUMNS, tmp_path)
    with pytest.raises(InvalidInput, match=r"dataset\.expected"):
        check_metrics(experiment({"contains": {}}, dataset=dataset), {}, [], COLUMNS, tmp_path)


def test_a_usd_budget_needs_a_bound_on_the_judge(tmp_path):
    spec = experiment({"judge": {"name": "support", "question": "polite"}}, budget={"usd": 1})
    with pytest.raises(InvalidInput, match=r"Judge support.*maxTokens"):
        check_metrics(spec, JUDGES, [], COLUMNS, tmp_path)


def test_hidden_columns():
    spec = experiment(
        {"name": "a", "recall": {}, "expected": "gold", "when": "flag"},
        {"name": "b", "contains": {"text": '{{ case["Must say"] }}'}},
        variants=[{"name": "live", "recorded": {"column": "logged"}}],
    )
    assert hidden_columns(spec) == {"answer", "gold", "flag", "Must say", "logged"}
