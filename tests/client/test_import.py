# ruff: noqa: F401, F811 - Fixtures are imported.
import json
from collections import Counter
from pathlib import Path

import pytest

from tests.client.authoring import here, specs, stub, write
from tests.client.commandline import bakeoff

# The output, an assertion, and whether promptfoo 0.126 passes it.
VERDICTS = [
    ("Paris", {"type": "equals", "value": "Paris"}, True),
    ("paris", {"type": "equals", "value": "Paris"}, False),
    ("no", {"type": "equals", "value": "no"}, True),
    ("false", {"type": "contains", "value": "false"}, True),
    ("true", {"type": "contains", "value": "false"}, False),
    ("Paris.", {"type": "not-equals", "value": "Paris"}, True),
    ('{"a": 1}', {"type": "equals", "value": {"a": 1}}, True),
    ('{"a":  1}', {"type": "equals", "value": '{"a":1}'}, False),
    ('{"a": 2}', {"type": "is-json", "value": {"type": "object", "required": ["b"]}}, False),
    ('{"a": 3}', {"type": "is-json"}, True),
    ('```json\n{"a": 1}\n```', {"type": "is-json"}, False),
    ('see {"a": 1} here', {"type": "contains-json"}, True),
    ("red fox", {"type": "contains-any", "value": ["fox", "cat"]}, True),
    ("Red Fox", {"type": "contains-any", "value": ["fox", "c.*"]}, False),
    ("RED fox", {"type": "icontains-all", "value": "fox, red"}, True),
    ("fox", {"type": "icontains-all", "value": ["fox", "red"]}, False),
    ("abc", {"type": "starts-with", "value": "b"}, False),
    ("id 42", {"type": "regex", "value": r"id (?<n>\d+)$"}, True),
    ("id ٤٢", {"type": "regex", "value": r"id (?<n>\d+)$"}, False),
    ("dog", {"type": "icontains", "value": " DOG"}, False),
    ("hello", {"type": "not-contains", "value": "{{text}}"}, False),
    ("unsafe", {"type": "contains", "value": "safe"}, True),
    ("142", {"type": "icontains", "value": 42}, True),
    ("**C**", {"type": "equals", "value": "C"}, False),
    ("a", {"type": "equals", "value": '["a", "b"]'}, False),
    ("don\u2019t", {"type": "icontains", "value": "don't"}, False),
    ("two  words", {"type": "icontains", "value": "two words"}, False),
    ('{a} then {"b": 1}', {"type": "contains-json", "value": {"required": ["b"]}}, True),
    ("it\u2019s", {"type": "contains", "value": "it's"}, False),
    ("far  apart", {"type": "contains", "value": "far apart"}, False),
    ("prose", {"type": "not-is-json"}, True),
    ('{"k": "Yes"}', {"type": "equals", "value": "yes", "transform": "JSON.parse(output).k.toLowerCase()"}, True),
    ("four", {"type": "python", "value": "output == context['vars']['text']"}, True),
    ("five", {"type": "python", "value": "n = len(output)\nreturn {'pass': n > 4, 'score': 0, 'reason': ''}"}, False),
    ("six", {"type": "python", "value": "json.loads(output)"}, False),
    ("seven", {"type": "python", "value": "0.6", "threshold": 0.5}, True),
    ("eight", {"type": "not-python", "value": "True"}, False),
    ("Ahoy", {"type": "javascript", "value": "output.toLowerCase().includes('ahoy')"}, True),
]


def imported(config, *options):
    result = bakeoff("import", write("config.yaml", config), *options)
    bakeoff("validate", write("experiment.yaml", result.stdout))
    return specs(result.stdout), result.stderr


def test_assertions_pass_and_fail_as_in_promptfoo(stub):
    stub.reply = lambda request: request.prompt.removeprefix("> ")
    provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": stub.url}}
    tests = [{"vars": {"text": text}, "assert": [assertion]} for text, assertion, _ in VERDICTS]
    _, notes = imported({"prompts": ["> {{text}}"], "providers": [provider], "tests": tests})
    assert "Not converted" not in notes
    bakeoff("run", "experiment.yaml")
    rows = map(json.loads, bakeoff("export").stdout.splitlines())
    assert {row["output"]: row["score"] for row in rows} == {text: passes for text, _, passes in VERDICTS}


def test_prompts_providers_and_variables_are_spread_out():
    write("p.txt", "One {{a}}\n---\nTwo {{a}} {{unset}}\n")
    write("chat.json", '[{"role": "system", "content": "Hi"}, {"role": "user", "content": "{{ a | dump }}"}]')
    write("long.txt", "From a file\n")
    [spec], _ = imported(
        {
            "prompts": ["file://p.txt", "file://chat.json"],
            "providers": [
                "ollama:chat:llama3.2:1b",
                {"id": "openai:gpt-5", "config": {"max_completion_tokens": 9, "seed": 1}},
            ],
            "defaultTest": {"vars": {"b": "file://long.txt"}},
            "tests": [{"vars": {"a": ["x", "y"], "c": "{{a}}!"}}],
        }
    )
    models = Counter(variant["chat"]["model"] for variant in spec["variants"])
    assert models == {"ollama/llama3.2:1b": 3, "openai/gpt-5": 3}
    assert spec["variants"][1]["chat"] == {
        "model": "openai/gpt-5",
        "maxTokens": 9,
        "extra": {"seed": 1},
        "prompt": "One {{a}}",
    }
    assert spec["dataset"]["cases"] == [{"b": "From a file", "a": a, "c": f"{a}!", "unset": ""} for a in "xy"]


def test_all_that_is_left_out_is_named_and_no_key_is_copied():
    write("tests.csv", "a,__expected,__threshold\n1,ok,\n2,fn:output.length > 3,\n3,rouge-n(0.5):x,0.5\n")
    write("app.py", "")
    config = {
        "prompts": ["{{a}}", "file://prompt.js:make"],
        "providers": [
            {"id": "openai:m", "config": {"apiKey": "hunter2"}},
            "https://u:hunter2@host/x",
            {"id": "openai:m", "config": {"mcp": {}}},
            {"id": "file://app.py", "config": {"auth": {"token": "hunter2"}}},
        ],
        "extensions": [],
        "tests": ["file://tests.csv", {"assert": [{"type": "equals", "value": "x", "transform": "y"}]}, "file://t.js"],
    }
    _, notes = imported(config)
    lost = [line.split("(")[1].split(")")[0] for line in notes.splitlines() if line.startswith("- Not converted")]
    assert sorted(lost) == [
        *("prompt 2", "provider 2", "provider 3", "provider 4", "test 2", "test 3"),
        *("tests.csv line 3", "tests.csv line 4", "tests.csv line 4", "the config"),
    ]
    text = Path("experiment.yaml").read_text()
    assert text.count("# Not converted") == len(lost)
    assert "hunter2" not in text + notes


@pytest.mark.parametrize(
    ("name", "cases", "metrics"),
    [
        ("promptfoo/simple-csv.csv", 4, 0),
        ("promptfoo/simple-test.csv", 3, 2),
        ("promptfoo/self-grading.csv", 10, 1),
        ("promptfoo/csv-metadata.csv", 3, 2),
        ("sunshower_example.yaml", 1, 8),
    ],
)
def test_real_files_convert_whole(shared_data, name, cases, metrics):
    assert "Not converted" not in bakeoff("import", str(shared_data / "inputs" / name), "--to", "e.yaml").stderr
    bakeoff("validate", "e.yaml")
    spec = specs(Path("e.yaml").read_text())[0]
    assert (len(spec["dataset"]["cases"]), len(spec.get("metrics", []))) == (cases, metrics)
    bakeoff("import", str(shared_data / "inputs" / name), "--to", "e.yaml", status=2)


def test_an_experiment_set_keeps_its_teams_trials_and_scales():
    model = {"provider": "openai", "name": "gpt-4.1", "prompt": "Use {{ braces }}."}
    teams = [
        {"name": name, "agents": [{"name": "A", "model": model, "harness": {"tools": ["shell"]}}]} for name in "XY"
    ]
    judge = {
        "model": model,
        "teamsToEvaluate": ["Y"],
        "metricsToEvaluate": [{"metric": "cost", "prompt": "A 1-3 scale"}],
    }
    given = {"kind": "ExperimentSet", "spec": {"task": "Go", "trials": 3, "teams": teams, "judges": [judge]}}
    (spec, judge), notes = imported(given)
    assert (spec["repeats"], spec["metrics"][0]["variants"], judge["questions"][0]["levels"]) == (3, ["y"], [*"123"])
    assert "Not converted (team 1, agent 1; team 2, agent 1): the tool 'shell'" in notes


@pytest.mark.parametrize("text", ["hello", "a: 1", "", "tests: [3]", "tests: [{vars: 3}]", "prompts: [3]"])
def test_other_files_are_refused(text):
    assert "config.yaml" in bakeoff("import", write("config.yaml", text), status=2).stderr


def test_a_fault_names_its_file_once_and_a_chosen_model_needs_no_advice():
    Path("t.csv").write_bytes(b"q\ncaf\xe9\n")
    command = ("import", "t.csv", "--prompt", "{{q}}", "--model", "ollama/small")
    assert bakeoff(*command, status=2).stderr.startswith("Error: t.csv, line 2")
    Path("t.csv").write_text("q\ntea\n")
    assert "so it uses ollama/small.\n" in bakeoff(*command).stderr
