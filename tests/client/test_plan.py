# ruff: noqa: F401, F811 - Fixtures are imported.
import json
from pathlib import Path

import jsonschema
import pytest

from bakeoff.authoring.prompts import as_template
from bakeoff.authoring.writing import flow
from bakeoff_core import kubeyaml
from bakeoff_runners.templates import Template
from tests.client.authoring import here, specs, stub, write
from tests.client.commandline import bakeoff, printed_json
from tests.stub_model import Fault

ESSAY = "A long answer, which could be put in many other words just as well, number "
ANSWERS = {
    "labels": (["no", "007", "no", "007"], ["exact", "allowed"]),
    "numbers": (["1,200", "3.5", "7", "8"], ["number"]),
    "worked": ([f"So 2 + {n} is\n#### {n + 2}" for n in range(4)], ["number"]),
    "objects": ([json.dumps({"n": n}) for n in range(4)], ["fields", "json"]),
    "lists": ([["a"], ["b", "c"], [], ["d"]], ["recall", "precision"]),
    "short": (["New York", "Rome", "", "Oslo"], ["contains", "fuzzy"]),
    "essays": ([f"{ESSAY}{n}" for n in range(4)], ["fuzzy", "judge", "judge"]),
}


def table(answers):
    rows = [{"My question": f"Case {n}?", "answer": cell} for n, cell in enumerate(answers)]
    return write("rows.json", json.dumps(rows))


def drafted():
    return specs(Path("experiment.yaml").read_text())


@pytest.mark.parametrize(("answers", "checks"), ANSWERS.values(), ids=ANSWERS)
def test_the_checks_suit_the_data_and_a_perfect_model_scores_1(stub, answers, checks):
    def reply(request):
        if "response_format" in request.body:
            return '{"reason": "Fine.", "verdict": "yes"}'
        cell = answers[int(request.prompt[-2])]
        return cell if isinstance(cell, str) else json.dumps(cell)

    stub.reply = reply
    bakeoff("plan", "Answer: {my question}", table(answers), "--no-llm", "--model", "m", "--base-url", stub.url)
    assert not stub.calls
    assert [
        next(k for k in metric if k not in ("name", "weight", "extract")) for metric in drafted()[0]["metrics"]
    ] == checks
    current = next(each for each in printed_json("run", "experiment.yaml")["results"] if each["name"] == "current")
    assert current["metrics"]["score"]["mean"] == 1
    for document in kubeyaml.load_all(Path("experiment.yaml").read_text(), "draft"):
        jsonschema.Draft7Validator(json.loads(Path("bakeoff.schema.json").read_text())).validate(document)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("{q} or {{ q }} or {{a b}} or {A B}", "1 or 1 or 2 or 2"),
        ('{q} as {{"x": {{"y": 1}}}}', '1 as {"x": {"y": 1}}'),
        ('{q} as {"x": {"y": 1}}', '1 as {"x": {"y": 1}}'),
        ('{{ q }} as {"x": {"y": 1}}', '1 as {"x": {"y": 1}}'),
        ('{{"x": {q}}}', '{"x": 1}'),
        ("costs ${q} {% if q %}now{% endif %}", "costs $1 now"),
    ],
)
def test_prompts_are_converted(typed, sent):
    assert Template(as_template(typed, ["q", "a b"])).render({"q": 1, "a b": 2}) == sent


@pytest.mark.parametrize("value", ["no", "007", "a: b", "a #b", "x\n\u2028\x1b😀", "", "null", {"y": ["{", 1.5, None]}])
def test_what_is_written_reads_back(value):
    assert kubeyaml.load_all(f"k: {flow(value)}", "it") == [{"k": value}]


def test_a_prompt_file_stays_a_file_and_the_model_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("BAKEOFF_MODEL", "ollama/llama3.2:1b")
    bakeoff("plan", write("p.txt", 'a or b? {{ case["My question"] }}'), table("abab"), "--to", "sub/e.yaml")
    [spec] = specs(Path("sub/e.yaml").read_text())
    assert spec["variants"][0]["chat"] == {"promptFile": "../p.txt"}
    assert spec["defaults"]["chat"]["model"] == "ollama/llama3.2:1b"
    bakeoff("validate", "sub/e.yaml")


@pytest.mark.parametrize(
    ("model", "limit"), [("ollama/llama3.2", 1024), ("ollama/qwen3", None), ("openai/gpt-5", None)]
)
def test_labels_are_listed_for_a_rival_and_only_a_model_that_reasons_may_go_on(model, limit):
    bakeoff("plan", "Which?", table(["cat", "dog"] * 2), "--model", model)
    [spec] = drafted()
    assert spec["defaults"]["chat"].get("maxTokens") == limit
    assert spec["variants"][1]["chat"]["system"].endswith("cat, dog")


def test_a_prompt_with_no_field_is_given_the_inputs_and_images():
    from PIL import Image

    Image.new("RGB", (2, 2)).save("a.png")
    bakeoff("plan", "Name it: cat or dog.", write("rows.csv", "id,photo,label\n1,a.png,cat\n2,a.png,dog\n"))
    [spec] = drafted()
    assert spec["dataset"] == {"path": "rows.csv", "id": "id", "expected": "label", "images": ["photo"]}
    assert spec["variants"][0]["chat"]["prompt"] == "Name it: cat or dog.\n\n{{ photo }}"


def test_a_model_drafts_questions_and_chooses_checks(stub):
    write("checks.py", "def short(sample): ...\ndef sql(sample): ...\ndef helper(text): ...\nraise SystemExit\n")
    questions = [{"name": "Cost", "ask": "Is the reply {{ cheap }}?"}, {"name": "open", "ask": "Is this question?"}]
    stub.script = [
        json.dumps({"questions": questions, "checks": ["checks:short", "os:system"]}),
        "Gibberish",
        Fault(401),
    ]
    plan = ["plan", "Sum up {text}", write("rows.csv", "text\nOne two\nThree\n"), "--checks", "checks.py", "--force"]
    plan += ["--model", "m", "--base-url", stub.url]
    bakeoff(*plan)
    spec, judge = drafted()
    assert [metric["name"] for metric in spec["metrics"]] == ["short", "cost-2"]
    assert [Template(each["ask"]).render({}) for each in judge["questions"]] == ["Is the reply {{ cheap }}?"]
    assert "general ones" in bakeoff(*plan).stderr
    assert [metric["name"] for metric in drafted()[0]["metrics"]] == ["short", "sql", "follows", "grounded"]
    assert "--no-llm" in bakeoff(*plan, status=3).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["promt.txt"], "no such file"),
        (["Say {anwser}"], "Did you mean {answer}?"),
        (["Say {{ nothing }}"], "no column 'nothing'"),
        (["Say {answer}", "--expected", "answer"], "the right answers"),
        (["Say", "--expected", "answr"], "Did you mean 'answer'?"),
    ],
)
def test_bad_input_writes_nothing(arguments, cause):
    assert cause in bakeoff("plan", arguments[0], table("abab"), *arguments[1:], status=2).stderr
    assert not Path("experiment.yaml").exists()


def test_nothing_is_overwritten_unasked():
    write("experiment.yaml", "mine")
    assert "--force" in bakeoff("plan", "Say", table("abab"), status=2).stderr
    assert Path("experiment.yaml").read_text() == "mine"
