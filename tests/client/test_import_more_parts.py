"""Conversations, generated tests, SQL assertions and providers' own forms of a request."""

# ruff: noqa: F401, F811 - Fixtures are imported.
import json
from pathlib import Path

import pytest

from bakeoff.importing.converting import convert
from bakeoff_core.errors import InvalidInput
from tests.client.authoring import here, specs, stub, write
from tests.client.test_import_fidelity import model, run

HISTORY = "{% for turn in _conversation %}{{ turn.input }}={{ turn.output }};{% endfor %}{{ q }}"


def turn(question, conversation="one", **others):
    return {"vars": {"q": question}, "metadata": {"conversationId": conversation}, **others}


def converted(config, **options):
    write("config.yaml", {"prompts": ["{{q}}"], "providers": ["echo"]} | config)
    manifest, _ = convert(Path("config.yaml"), None, None, Path(), **options)
    return specs(manifest)[0]


def test_each_conversation_feeds_its_own_replies_forward(stub):
    stub.reply = lambda request: request.prompt[-1].upper()
    tests = [turn("a"), turn("x", "two"), turn("b"), turn("y", "two")]
    _, rows = run({"prompts": [HISTORY], "providers": [model(stub)], "tests": tests})
    assert sorted(request.prompt for request in stub.requests) == ["a", "a=A;b", "x", "x=X;y"]
    assert sorted(row["output"] for row in rows) == ["B", "Y"]


def test_an_assertion_in_mid_conversation_scores_its_own_turn():
    wanted = {"assert": [{"type": "equals", "value": "a=a;b"}]}
    tests = [turn("a"), turn("b", **wanted), turn("c", **wanted)]
    _, rows = run({"prompts": [HISTORY], "providers": ["echo"], "tests": tests})
    assert {row["output"]: row["score"] for row in rows} == {"a=a;b": 1, "a=a;a=a;b=a=a;b;c": 0}


@pytest.mark.parametrize(
    ("tests", "said"),
    [([turn("a", provider="echo"), turn("b")], "would be missing"), ([turn("a")] * 101, "over 100 turns")],
)
def test_a_conversation_that_cannot_be_played_whole_is_refused(tests, said):
    with pytest.raises(InvalidInput, match=said):
        converted({"prompts": [HISTORY], "tests": tests})


def test_tests_are_generated_only_when_code_may_run(capsys):
    code = (
        "open('ran', 'w').close()\ndef generate_tests(c):\n print('hi')\n return [{'vars': {'q': q}} for q in c['qs']]"
    )
    write("make.py", code)
    config = {"tests": {"path": "file://make.py", "config": {"qs": ["a", "b"]}}}
    with pytest.raises(InvalidInput, match="--run-code"):
        converted(config)
    assert not Path("ran").exists()
    assert converted(config, run_code=True)["dataset"]["cases"] == [{"q": "a"}, {"q": "b"}]
    assert not capsys.readouterr().out


@pytest.mark.parametrize("body", ["return 3", "return [object()]", "raise SystemExit", "1 / 0"])
def test_a_generator_that_gives_no_tests_is_named(body):
    write("make.py", f"def broken(): {body}")
    with pytest.raises(InvalidInput, match=r"make\.py:broken must return a list of tests"):
        converted({"tests": "file://make.py:broken"}, run_code=True)


TABLES = {"allowedTables": ["(select|update)::null::items"]}
COLUMNS = {"allowedColumns": ["select::items::name", "update::null::price"]}
# The output, the assertion's value, and whether promptfoo 0.126 passes it.
QUERIES = [
    ("SELECT COUNT(*) FROM a JOIN b ON a.id = b.id WHERE d > DATE_SUB(NOW(), INTERVAL 1 MONTH);", None, True),
    ("Hello", None, False),
    ("Hello there", None, False),
    ("SELECT", None, False),
    ("SELECT * FROM", None, False),
    ("```sql\nSELECT 1\n```", None, False),
    ("SELECT 1; sorry", None, False),
    ("SELECT a::int FROM t", {"databaseType": "PostgreSQL"}, True),
    ("SELECT * FROM Items", TABLES, True),
    ("UPDATE items SET price = 1", TABLES, True),
    ("DELETE FROM items", TABLES, False),
    ("DROP TABLE items", TABLES, False),
    ("SELECT * FROM items WHERE id IN (SELECT id FROM users)", TABLES, False),
    ("SELECT name FROM items", COLUMNS, True),
    ("SELECT i.name FROM items i", COLUMNS, True),
    ("SELECT * FROM items", COLUMNS, False),
    ("SELECT price FROM items", COLUMNS, False),
    ("UPDATE items SET price = 2 WHERE name = 'a'", COLUMNS, True),
    ("INSERT INTO items (name) VALUES ('a')", COLUMNS, False),
]


def test_sql_passes_and_fails_as_in_promptfoo():
    pytest.importorskip("sqlglot")
    tests = [{"vars": {"q": text}, "assert": [{"type": "is-sql", "value": value}]} for text, value, _ in QUERIES]
    tests.append({"vars": {"q": "prose"}, "assert": [{"type": "not-is-sql"}]})
    _, rows = run({"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests})
    wanted = {text: passes for text, _, passes in QUERIES} | {"prose": True}
    assert {row["output"]: row["score"] for row in rows} == wanted


def test_functions_are_sent_as_written_and_their_call_is_scored(stub):
    functions = [{"name": "weather", "parameters": {"type": "object", "required": ["city"]}}]
    stub.reply = lambda request: {
        "role": "assistant",
        "content": None,
        "function_call": {"name": "weather", "arguments": json.dumps({request.prompt: "Oslo"})},
    }
    tests = [{"vars": {"q": key}, "assert": [{"type": "is-valid-function-call"}]} for key in ("city", "town")]
    _, rows = run({"prompts": ["{{q}}"], "providers": [model(stub, functions=functions)], "tests": tests})
    assert [(each.body["functions"], "tools" in each.body) for each in stub.requests] == [(functions, False)] * 2
    assert {"city" in str(row["output"]): row["score"] for row in rows} == {True: 1, False: 0}


@pytest.mark.parametrize(
    ("provider", "settings"),
    [
        ("vertex:claude-x", {"model": "vertex_ai/claude-x", "maxTokens": 512}),
        ("bedrock:converse:anthropic.claude-x", {"model": "bedrock/anthropic.claude-x"}),
        (
            "bedrock:anthropic.claude-x",
            {"model": "bedrock/invoke/anthropic.claude-x", "temperature": 0, "maxTokens": 1024},
        ),
    ],
)
def test_claude_gets_the_api_and_defaults_of_its_host(provider, settings):
    assert converted({"providers": [provider], "tests": [turn("a")]})["defaults"]["chat"] == settings


def test_llama_on_vertex_keeps_the_guard_that_promptfoo_turns_on():
    chat = converted({"providers": ["vertex:llama-3.3-x"], "tests": [turn("a")]})["defaults"]["chat"]
    assert (chat["model"], chat["maxTokens"]) == ("vertex_ai/meta/llama-3.3-x", 1024)
    assert chat["extra"]["extra_body"]["extra_body"]["google"]["model_safety_settings"]["enabled"]


def test_a_provider_that_reports_a_rate_limit_is_asked_again():
    write(
        "app.py",
        "seen = set()\n"
        "def call_api(prompt, options, context):\n"
        "    again = prompt in seen\n"
        "    seen.add(prompt)\n"
        "    return {'output': 'fine'} if again else {'error': prompt}\n",
    )
    errors = ["429 Too Many Requests", "Error code: 503 - busy", "there is no order 429"]
    tests = [{"vars": {"q": error}, "assert": [{"type": "equals", "value": "fine"}]} for error in errors]
    _, rows = run({"prompts": ["{{q}}"], "providers": ["file://app.py"], "tests": tests})
    assert sorted(row["score"] for row in rows) == [0, 1, 1]


def test_a_named_metric_that_is_split_says_so():
    checks = [{"type": kind, "value": "a", "metric": "Tone"} for kind in ("contains", "equals")]
    checks += [{"type": "contains", "value": value} for value in "ab"]
    write(
        "config.yaml", {"prompts": ["{{q}}"], "providers": ["echo"], "tests": [{"vars": {"q": "a"}, "assert": checks}]}
    )
    _, notes = convert(Path("config.yaml"), None, None, Path())
    assert [note for note in notes if "became" in note] == [
        "Changed (metric Tone): its assertions became 2 metrics, which are reported apart: tone and tone-2."
    ]
