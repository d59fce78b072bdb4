import gc
import sys
from pathlib import Path

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.resolve import resolve
from bakeoff_llm import retry
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, Unavailable
from bakeoff_runners.templates import Template
from bakeoff_runners.variants import check_images_are_used, check_variant, function_digests
from bakeoff_runners.variants.turn import message
from tests.runners.producing import case, produce, spec_of
from tests.stub_model import Fault, Raw, Say, StubModel, tool_call

IMAGE = "data:image/png;base64,AAAA"


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0,))
    with StubModel() as server:
        yield server


def contents(request):
    return [message["content"] for message in request.messages]


async def test_chat_sends_system_examples_history_and_prompt_in_order(stub):
    chat = {"system": "Be kind", "prompt": "Q: {{ q }}", "history": "past", "examples": ["e", "c"]}
    examples = [case({"a": "yes"}, "e", q="one"), case({"a": "its own answer"}, "c", q="two")]
    asked = case(q="two", past='[{"role": "user", "content": "before"}]')
    output = await produce({"chat": chat}, stub, asked, dataset={"expected": "a"}, examples=examples)
    assert contents(stub.requests[0]) == ["Be kind", "Q: one", "yes", "before", "Q: two"]
    assert (output.value, output.trajectory, output.usage.calls) == ("Q: two", [], 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_prompt_file_as_editors_save_it(stub, tmp_path, encoding):
    (tmp_path / "p.txt").write_bytes("Café\r\n{{ q }}".encode(encoding))
    assert (await produce({"chat": {"promptFile": "p.txt"}}, stub, case(q="x"), folder=tmp_path)).value == "Café\nx"


async def test_turns_are_fed_forward_and_images_are_sent_but_not_stored(stub):
    stub.script, dataset = ["a cat", "black"], {"images": ["photo"], "turns": "then"}
    chat = {"chat": {"prompt": "See {{ photo }} What?"}}
    output = await produce(chat, stub, case(photo=IMAGE, then=["Colour?"]), dataset=dataset)
    first, *rest = contents(stub.requests[1])
    assert ([part["type"] for part in first], first[1]["image_url"]) == (["text", "image_url", "text"], {"url": IMAGE})
    assert (rest, output.value) == (["a cat", "Colour?"], "black")
    assert [each["content"] for each in output.trajectory] == ["See [image] What?", "a cat", "Colour?", "black"]


async def test_a_schema_gives_json_or_an_error_that_keeps_its_usage(stub):
    stub.script, chat = ['{"a": 1}', "no"], {"chat": {"prompt": "x", "responseSchema": {"type": "object"}}}
    assert (await produce(chat, stub, case())).value == {"a": 1}
    assert stub.requests[0].body["response_format"]["json_schema"]["schema"] == {"type": "object"}
    unreadable = await produce(chat, stub, case())
    assert (unreadable.error.split(":")[0], unreadable.usage.tokens) == ("UnreadableReply", 2)


async def test_replay_runs_no_tool_and_compares_with_what_was_recorded(stub):
    stub.reply, traffic = tool_call("refund", amount=5), {"traffic": {"source": "s"}}
    sent = {"messages": [{"role": "user", "content": "hi"}], "tools": [{"type": "function"}]}
    outcome = {"response": stub.reply, "latency": 1.5, "usage": {"prompt_tokens": 3, "completion_tokens": 4}}
    captured = case(outcome, request={"temperature": 1, "max_tokens": 7, "top_p": 0.5, "stream": True}, **sent)
    replayed = await produce({"chat": {"replay": True, "temperature": 0}}, stub, captured, dataset=traffic)
    recorded = await produce({"recorded": {"column": "response"}}, stub, captured, dataset=traffic)
    assert [each.body for each in stub.requests] == [
        sent | {"model": "stub", "temperature": 0, "max_tokens": 7, "top_p": 0.5}
    ]
    assert replayed.value == recorded.value == [{"name": "refund", "arguments": {"amount": 5}}]
    assert (recorded.latency, recorded.usage.tokens, recorded.usage.cost) == (1.5, 7, None)


@pytest.mark.parametrize(
    ("anchor", "value"), [("majority", "commonest"), ("oracle", "4"), ("zeroShot", "q: 2+2\nn: 1")]
)
async def test_anchors(stub, anchor, value):
    asked, dataset = case({"a": "4"}, q="2+2", n=1, key="k"), {"expected": "a", "id": "key"}
    assert (await produce({"anchor": anchor}, stub, asked, dataset=dataset)).value == value


async def test_http_keeps_values_as_data(stub, monkeypatch):
    monkeypatch.setenv("BOT_AUTH", "Bearer planted")
    stub.script = [Fault(503), Raw({"answer": {"text": "ok"}})]
    http = {"url": stub.origin + "/ask/{{ q }}?q={{ q }}", "body": {"q": "Q: {{ q }}", "tags": "{{ tags }}", "k": 1}}
    http |= {"output": "answer.text", "headersFromEnv": {"Authorization": "BOT_AUTH"}}
    output = await produce({"http": http}, stub, case(q='a/"b"&c', tags=["x"]))
    request = stub.requests[1]
    assert (request.path, request.query) == ("/ask/a%2F%22b%22%26c", {"q": 'a/"b"&c'})
    assert request.body == {"q": 'Q: a/"b"&c', "tags": ["x"], "k": 1}
    assert request.headers["Authorization"] == "Bearer planted"
    assert (output.value, output.usage.calls, output.usage.cost) == ("ok", 2, None)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (Fault(500), "HTTP 500"),
        (Fault(422), "HTTP 422"),
        (Raw("text"), "UnreadableReply"),
        (Raw({}), "UnreadableReply"),
        (Say("late", delay=5), "Timeout"),
        (Fault(502), Unavailable),
        (Fault(401), Fatal),
    ],
)
async def test_http_failures(stub, answer, outcome):
    stub.reply, allowance = answer, Allowance()
    allowance.case_timeout = 0.1 if outcome == "Timeout" else 60
    producing = produce({"http": {"url": stub.url, "output": "a"}}, stub, case(), allowance=allowance)
    if isinstance(outcome, str):
        assert (await producing).error.startswith(outcome)
    else:
        with pytest.raises(outcome):
            await producing


@pytest.mark.parametrize(
    ("variant", "says"),
    [
        ({"chat": {"prompt": "{{ label }}"}}, r"chat\.prompt: .*hidden"),
        ({"chat": {"promptFile": "promt.txt"}}, r"chat\.promptFile: .*Did you mean 'prompt.txt'"),
        ({"chat": {"prompt": "x", "history": "past"}}, r"chat\.history: .*no column"),
        ({"chat": {"replay": True}}, r"chat\.replay: .*'messages'"),
        ({"team": {"task": "x", "agents": [{"name": "a", "system": "{q}"}]}}, r"team\.agents\.a\.system"),
        ({"python": {"function": "ap:f"}}, r"python\.function: .*Did you mean 'app'"),
        ({"http": {"url": "http://bot", "output": "a..b"}}, r"http\.output"),
        ({"http": {"url": "http://{{ q }}/x"}}, r"http\.url"),
        ({"http": {"url": "http://bot", "body": [{"a": "{{ z }}"}]}}, r"http\.body"),
        ({"recorded": {"column": "lable"}}, r"recorded\.column: .*'label'"),
    ],
)
def test_check_variant_names_the_field(tmp_path, variant, says):
    (tmp_path / "prompt.txt").touch()
    (tmp_path / "app.py").touch()
    spec = spec_of(variant, defaults={"chat": {"model": "openai/x"}})
    with pytest.raises(InvalidInput, match=rf"spec\.variants\.v\.{says}"):
        check_variant(resolve(spec, "v"), spec, ["q"], ["label"], tmp_path)


def test_digests_follow_local_imports_without_running_them(tmp_path):
    (tmp_path / "pkg").mkdir()
    files = {"app.py": "import json, pkg.a\nraise SystemExit", "pkg/__init__.py": "", "pkg/a.py": "from . import b"}
    files |= {"pkg/b.py": "def f():\n    from helper import x", "helper.py": "import app", "unused.py": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    variants = [resolve(spec_of({"python": {"function": "app:f"}}), "v")]
    for name, text in files.items():
        before = function_digests(variants, tmp_path)
        (tmp_path / name).write_text(f"{text}\n# edited")
        assert (function_digests(variants, tmp_path) != before) == (name != "unused.py")


def test_a_message_s_images_are_freed_without_the_collector():
    image = "data:image/png;base64," + "A" * 100
    gc.disable()
    try:
        before = sys.getrefcount(image)
        parts = len(message("user", Template("{{ photos }}"), {"photos": [image, "", image]}, ["photos"])["content"])
        after = sys.getrefcount(image)
    finally:
        gc.enable()
    assert (parts, after) == (2, before)


@pytest.mark.parametrize(
    "reply",
    [
        '<think>{"a": 2}?</think>{"a": 1}',
        '{"a": 2}?\n</think>\n{"a": 1}',
        {"content": '{"a": 1}', "reasoning_content": '{"a": 2}?'},
        {"content": [{"type": "thinking", "thinking": '{"a": 2}?'}, {"type": "text", "text": '{"a": 1}'}]},
    ],
)
async def test_thinking_is_kept_beside_the_output(stub, reply):
    stub.reply = reply
    plain = await produce({"chat": {"prompt": "x"}}, stub, case())
    parsed = await produce({"chat": {"prompt": "x", "responseSchema": {"type": "object"}}}, stub, case())
    logged = reply if isinstance(reply, str) else reply | {"role": "assistant"}
    recorded = await produce({"recorded": {"column": "log"}}, stub, case({"log": logged}))
    assert (plain.value, recorded.value, parsed.value) == ('{"a": 1}', '{"a": 1}', {"a": 1})
    assert plain.thinking == recorded.thinking == '{"a": 2}?'


async def test_a_chat_turn_that_calls_a_tool_is_in_the_trajectory(stub):
    stub.reply = tool_call("refund")
    output = await produce({"chat": {"prompt": "x", "extra": {"tools": [{"type": "function"}]}}}, stub, case())
    assert output.trajectory == [stub.reply]


async def test_a_replays_own_tools_replace_the_captured_ones(stub):
    own, captured = [{"type": "own"}], case(messages=[{"role": "user", "content": "hi"}], tools=[{"type": "old"}])
    await produce({"chat": {"replay": True, "extra": {"tools": own}}}, stub, captured)
    assert stub.requests[0].body["tools"] == own


async def test_secrets_are_filled_into_the_manifests_text_and_never_into_a_cases(stub, monkeypatch):
    monkeypatch.setenv("PW", "planted")
    wish = "https://x/?k=${PW}"
    chat = {"replay": True, "baseUrl": stub.url.replace("//", "//me:${PW}@")}
    chat["extra"] = {"extra_headers": {"x-api-key": "${PW}"}}
    await produce({"chat": chat}, stub, case(messages=[{"role": "user", "content": "hi"}], request={"stop": [wish]}))
    http = {"url": stub.url + "?key=${PW}", "body": {"api_key": "${PW}", "password": "{{ q }}"}}
    check_variant(resolve(spec := spec_of({"http": http}), "v"), spec, ["q", "PW"], [], Path())
    await produce({"http": http}, stub, case(q="${PW}"))
    model, service = stub.requests
    assert (model.headers["x-api-key"], model.headers["Authorization"]) == ("planted", "Basic bWU6cGxhbnRlZA==")
    assert model.body["stop"] == [wish]
    assert (service.query, service.body) == ({"key": "planted"}, {"api_key": "planted", "password": "${PW}"})


async def test_a_case_never_sees_its_answer_in_a_copy_or_a_written_example(stub):
    copy, sibling = case({"a": "4"}, "copy", q="2+2"), case({"a": "5"}, "sibling", q="2+3")
    asked = case(q="2+2")
    asked.group = sibling.group = "sums"
    chat = {"prompt": "{{ q }}", "examples": ["copy", "sibling"]}
    await produce({"chat": chat}, stub, asked, dataset={"expected": "a"}, examples=[copy, sibling])
    written = zip(["user", "assistant"] * 3, ["2+2", "4", "1+1", "2", "{{ q }}"], strict=False)
    await produce({"chat": {"messages": [{"role": role, "content": text} for role, text in written]}}, stub, asked)
    assert list(map(contents, stub.requests)) == [["2+2"], ["1+1", "2", "2+2"]]


@pytest.mark.parametrize("cell", ["", "  \n", None])
async def test_a_blank_recorded_cell_is_missing(cell):
    with pytest.raises(Unavailable, match="NotRecorded"):
        await produce({"recorded": {"column": "log"}}, None, case({"log": cell}))


async def test_an_empty_text_is_an_answer_where_the_format_has_null():
    output = await produce({"recorded": {"column": "log"}}, None, case({"log": ""}), dataset={"path": "log.jsonl"})
    assert output.value == ""


DONE = {"role": "assistant", "content": "done"}


@pytest.mark.parametrize(
    ("cell", "inputs", "trajectory"),
    [
        ("done", {}, None),
        (DONE, {}, None),
        (DONE, {"messages": []}, []),
        ([tool_call("refund"), DONE], {}, [tool_call("refund"), DONE]),
    ],
)
async def test_a_recorded_trajectory_is_unknown_unless_the_cell_carries_it(cell, inputs, trajectory):
    output = await produce({"recorded": {"column": "log"}}, None, case({"log": cell}, **inputs))
    assert (output.value, None if "trajectory" in output.unknown else output.trajectory) == ("done", trajectory)


@pytest.mark.parametrize(
    ("variant", "dataset", "says"),
    [
        ({"team": {"task": "{{ q }}", "agents": [{"name": "a"}]}}, {"turns": "then"}, "dataset.turns"),
        ({"http": {"url": "http://bot", "body": "{{ q }}"}}, {"turns": "then"}, "dataset.turns"),
        ({"chat": {"replay": True}}, {"turns": "then"}, "dataset.turns"),
        ({"chat": {"replay": True, "history": "then"}}, {}, "history"),
        ({"team": {"task": "x", "agents": [{"name": "a", "extra": {"tools": []}}]}}, {}, "tools"),
        ({"http": {"url": "http://bot", "headers": {"x-user": "{{ q }}"}}}, {}, "not a template"),
        ({"recorded": {"column": "q", "variant": "old"}}, {}, "go with `run`"),
        ({"recorded": {"column": "q", "ifNone": "skip"}}, {}, "go with `run`"),
    ],
)
def test_a_field_that_could_not_act_is_refused(variant, dataset, says):
    spec = spec_of(variant, dataset=dataset, defaults={"chat": {"model": "openai/x"}})
    with pytest.raises(InvalidInput, match=says):
        check_variant(resolve(spec, "v"), spec, ["q", "then", "messages"], [], Path())


def test_images_that_no_variant_is_sent_are_refused():
    spec = spec_of({"chat": {"model": "openai/x", "prompt": "{{ q }}"}}, dataset={"images": ["photo"]})
    named = check_variant(resolve(spec, "v"), spec, ["q", "photo"], [], Path())
    check_images_are_used(spec, named | {"photo"})
    with pytest.raises(InvalidInput, match="no variant is sent 'photo'"):
        check_images_are_used(spec, named)
