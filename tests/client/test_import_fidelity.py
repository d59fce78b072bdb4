"""An imported config sends what promptfoo 0.126 sends, and scores what it scores, or the part is refused."""

# ruff: noqa: F401, F811 - Fixtures are imported.
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.client.authoring import here, specs, stub, write
from tests.client.commandline import bakeoff
from tests.stub_model import tool_call

VARIABLES = {"s": "it's A b", "n": "3", "list": [2, 1.0], "empty": [], "map": {"k": "v", "items": None}, "yes": True}
# A template, and what Nunjucks makes of it.
RENDERINGS = [
    ("{{ list }} {{ map }} {{ yes }} {{ map.items }}{{ unset.x }}", "2,1 [object Object] true "),
    ("{{ map | dump }} {{ list | dump }}", '{"k":"v","items":null} [2,1]'),
    ("{{ s | upper }} {{ s | title }} {{ s | capitalize }}", "IT'S A B It's A B It's a b"),
    ("{{ list | join(' ') }} {{ list | length }} {{ list.length }} {{ list | first }}", "2 1 2 2 2"),
    ("{{ unset | default('d') }} {{ s | replace('A', 'x') | safe }}", "d it's x b"),
    ("{{ s | truncate(5) }} {{ s | urlencode }} {{ s | escape }}", "it's... it's%20A%20b it&#39;s A b"),
    ("{{ 2.5 | round }} {{ n | int + 1 }} {{ n * 2 }} {{ list | sort }}", "3 4 6 1,2"),
    ("{% if empty %}a{% endif %}{% if n == 4 %}b{% elseif n == 3 %}c{% endif %}", "ac"),
    ("{% for k, v in map %}{{ loop.index }}{{ k }}={{ v }};{% endfor %}", "1k=v;2items=;"),
    ("{{ ('{\"a\": 5}' | load).a }} {s}", "5 {s}"),
]


def run(config, source="config.yaml"):
    """The Experiment's spec, its rows, and the notes."""
    result = bakeoff("import", write(source, config), "--to", "experiment.yaml")
    bakeoff("run", "experiment.yaml")
    rows = list(map(json.loads, bakeoff("export").stdout.splitlines()))
    assert "Not converted" not in result.stderr
    return specs(Path("experiment.yaml").read_text())[0], rows


def model(stub, **config):
    return {"id": "openai:chat:m", "config": {"apiBaseUrl": stub.url, **config}}


def test_templates_render_as_in_nunjucks(stub):
    stub.reply = lambda request: request.prompt
    prompts = [template for template, _ in RENDERINGS]
    _, rows = run({"prompts": prompts, "providers": [model(stub)], "tests": [{"vars": VARIABLES}]})
    assert sorted(row["output"] for row in rows) == sorted(text for _, text in RENDERINGS)


def test_python_prompts_variables_providers_and_assertions_are_called_from_their_own_folder():
    Path("evals").mkdir()
    write("evals/beside.py", "MARK = '!'")
    write(
        "evals/own-code.py",
        """
from beside import MARK
def get_var(name, prompt, others): return {"output": others["q"] * 2}
def ask(context): return "{{ q }} " + context["vars"]["twice"] + " " + ",".join(sorted(context["vars"]))
async def call_api(prompt, options, context): return {"output": {"said": prompt + options["config"]["end"] + MARK}}
def get_transform(output, context): return output["said"].upper()
""",
    )
    write("evals/check.py", "def get_assert(_, context): return {'pass': True, 'score': context['config']['worth']}")
    code, check = "file://own-code.py", "file://check.py"
    checks = [{"type": "python", "value": check, "config": {"worth": 0.5}}, {"type": "contains", "value": "?!"}]
    config = {
        "prompts": ["own-code.py:ask"],
        "providers": [{"id": code, "config": {"end": "?"}}],
        "defaultTest": {"vars": {"twice": code}, "options": {"transform": code}, "assert": checks},
        "tests": [{"vars": {"q": "a"}}, {"vars": {"q": "b", "more": ""}}],
    }
    _, rows = run(config, "evals/config.yaml")
    assert {row["output"]: row["score"] for row in rows} == {"A AA Q,TWICE?!": 0.75, "B BB MORE,Q,TWICE?!": 0.75}


@pytest.fixture
def service():
    """Answers with the request's address, key and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = json.dumps({"data": [{"the-echo": [self.path, self.headers["x-key"], body]}]}).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_http_provider_is_the_service_itself(service, monkeypatch):
    monkeypatch.setenv("APP_KEY", "k")
    settings = {
        "method": "POST",
        "headers": {"x-key": "{{ env.APP_KEY }}"},
        "queryParams": {"for": "{{ who }}"},
        "body": {"say": "{{ prompt }}", "n": "{{ n }}"},
        "transformResponse": "json.data[0]['the-echo']",
    }
    _, rows = run(
        {
            "prompts": ["Hi {{ who }}", '[{"role": "user", "content": "{{ who }}"}]'],
            "providers": [{"id": f"{service}/ask", "config": settings}],
            "tests": [{"vars": {"who": "A&B", "n": 1}, "assert": [{"type": "contains", "value": '"n":"1"'}]}],
        }
    )
    said = ["Hi A&B", [{"role": "user", "content": "A&B"}]]
    assert [row["output"] for row in rows] == [["/ask?for=A%26B", "k", {"say": each, "n": "1"}] for each in said]
    assert [row["score"] for row in rows] == [1, 1]


def test_a_transform_is_applied_before_the_assertions(stub):
    stub.reply = lambda request: '{"answer": "yes"}'
    test = {"options": {"transform": "JSON.parse(output).answer"}, "assert": [{"type": "equals", "value": "yes"}]}
    _, [row] = run({"prompts": ["Well?"], "providers": [model(stub)], "tests": [test]})
    assert row["score"] == 1


def test_references_dumped_values_and_escaped_emoji_convert_to_a_chat(stub):
    stub.reply = lambda request: request.prompt
    write("chat.json", '[{"role": "system", "content": "Be brief"}, {"role": "user", "content": {{ q | dump }}}]')
    write("tests.json", json.dumps([{"vars": {"q": 'a "\N{GRINNING FACE}"\nb'}}]))
    spec, [row] = run(
        {
            "prompts": ["file://chat.json"],
            "providers": [model(stub)],
            "assertionTemplates": {"happy": {"type": "contains", "value": "\N{GRINNING FACE}"}},
            "defaultTest": {"assert": [{"$ref": "#/assertionTemplates/happy"}]},
            "tests": "file://tests.json",
        }
    )
    assert (row["output"], row["score"]) == ('a "\N{GRINNING FACE}"\nb', 1)
    assert "chat" in spec["variants"][0]


def test_tools_are_offered_and_their_calls_are_checked_in_promptfoos_shape(stub):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"required": ["city"]}}}]
    stub.reply = lambda request: tool_call("weather", city="Oslo")
    checks = [
        {"type": "is-valid-openai-tools-call"},
        {"type": "equals", "value": "Oslo", "transform": "JSON.parse(output[0].function.arguments).city"},
    ]
    provider = model(stub, tools=f"file://{write('tools.json', json.dumps(tools))}")
    _, [row] = run({"prompts": ["Rain?"], "providers": [provider], "tests": [{"assert": checks}]})
    assert (stub.requests[0].body["tools"], row["score"]) == (tools, 1)


def test_a_configs_own_rubric_prompt_is_what_the_grader_is_asked(stub):
    stub.reply = lambda request: 'So: {"pass": true, "score": 0.25}'
    options = {"provider": model(stub), "rubricPrompt": [{"role": "user", "content": "Is {{ output }} {{ rubric }}?"}]}
    test = {"options": options, "assert": [{"type": "llm-rubric", "value": "kind"}]}
    _, [row] = run({"prompts": ['"Hi" there'], "providers": ["echo"], "tests": [test]})
    assert (stub.requests[0].prompt, row["score"]) == ('Is "Hi" there kind?', 0.25)


def test_scenarios_and_a_providers_own_prompts_choose_what_is_run():
    _, rows = run(
        {
            "prompts": [{"raw": "{{a}}-{{b}}", "label": "used"}, {"raw": "no", "label": "unused"}],
            "providers": [{"id": "echo", "prompts": ["used"]}],
            "scenarios": [{"config": [{"vars": {"a": "x"}}, {"vars": {"a": "y"}}], "tests": [{"vars": {"b": "z"}}]}],
        }
    )
    assert sorted(row["output"] for row in rows) == ["x-z", "y-z"]


def test_claude_is_sent_the_lines_and_the_defaults_that_promptfoo_sends():
    config = {"prompts": ["system: Be brief\n\n  One \n\nTwo"], "providers": ["anthropic:messages:claude-x"]}
    [spec] = specs(bakeoff("import", write("config.yaml", config)).stdout)
    assert spec["defaults"]["chat"] == {"model": "anthropic/claude-x", "temperature": 0, "maxTokens": 1024}
    assert [each["content"] for each in spec["variants"][0]["chat"]["messages"]] == ["Be brief", "One\nTwo"]


@pytest.mark.parametrize(
    ("part", "why"),
    [
        ({"providers": ["google:live:gemini-2.0-flash"]}, "not a chat model"),
        ({"providers": ["bedrock:kb:claude"]}, "not a chat model"),
        ({"providers": ["openai:{{ env.MODEL }}"]}, "is a template"),
        ({"providers": [{"id": "file://app.py", "config": {"region": "{{ env.REGION }}"}}]}, "reads `env`"),
        ({"providers": ["file://app.js"]}, "not a provider known here"),
        ({"providers": [{"id": "echo", "transform": "output.split(' ')"}]}, "does more than pick a part"),
        ({"providers": [{"id": "http://127.0.0.1/", "config": {"transformResponse": "f(json)"}}]}, "does more than"),
        ({"prompts": ["prompts.js:make"]}, "not a text or chat file"),
        ({"prompts": ["{{ q.toUpperCase() }}"]}, "JavaScript method"),
        ({"prompts": ["{{ q | mine }}"]}, "the filter `mine`"),
        ({"prompts": ["{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}"]}, "was stopped"),
        ({"defaultTest": {"options": {"transform": "output.slice(1)"}}}, "the whole test"),
        ({"defaultTest": {"provider": "echo"}}, "the whole test"),
        ({"env": {"OPENAI_BASE_URL": "http://127.0.0.1/"}}, "changes the requests"),
        ({"tests": [{"$ref": "#/tests"}]}, "circular"),
    ],
)
def test_nothing_stands_in_for_a_part_that_cannot_be_converted(part, why):
    config = {"prompts": ["{{ q }}"], "providers": ["openai:m"], "tests": [{"vars": {"q": "x"}}]} | part
    assert why in bakeoff("import", write("config.yaml", config), status=2).stderr
