"""Conversations with a simulated user, through the real engine."""

import json
import sys

import pytest

import bakeoff as api
from bakeoff_llm import retry
from tests.client.authoring import here, manifest, stub, write  # noqa: F401 - Fixtures.
from tests.client.commandline import bakeoff, printed_json, words
from tests.runners.scoring import frames, verdict
from tests.stub_model import Fault, Raw, Say, tool_call

# ruff: noqa: F811
PRICE = {"inputPerMillion": 0, "outputPerMillion": 1e6}  # A dollar a word.
APP = """
import bakeoff

def refund(order: str):
    "Refunds an order."
    return "refunded"

def answer(case):
    assert case.keys() == {"topic", "messages", "conversation_id"}, case
    return bakeoff.Result(f"Reply {len(case['messages'])}", trajectory=[], measures={"steps": 3})

def own_client(case):
    import openai

    reply = openai.OpenAI(api_key="test").chat.completions.create(model="bot", messages=case["messages"])
    return reply.choices[0].message.content

HISTORIES = {}

def with_memory(case):
    history = HISTORIES.setdefault(case["conversation_id"], [])
    call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
    history += [case["messages"][-1], {"role": "assistant", "tool_calls": [call]}]
    history += [{"role": "tool", "tool_call_id": "1", "content": "x"}, {"role": "assistant", "content": "Seen."}]
    return bakeoff.Result("Seen.", trajectory=history)
"""
COMMAND = "import json, sys; print('Reply', len(json.load(sys.stdin)['messages']))"


def customer(request):
    return ["Hello", "Order A7", "[DONE]"][sum(said["role"] == "assistant" for said in request.messages)]


def agent(request):
    text = f"Reply {sum(said['role'] != 'system' for said in request.messages)}"
    return Raw(text) if request.path == "/ask" else text


@pytest.fixture
def world(stub, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.0001,))
    monkeypatch.setenv("OPENAI_BASE_URL", stub.url)
    write("app.py", APP)
    stub.roles = {"user": customer, "judge": lambda request: verdict("yes"), "bot": agent}
    stub.reply = lambda request: stub.roles[request.body.get("model", "bot")](request)
    stub.sent = lambda model: [request for request in stub.requests if request.body.get("model") == model]
    return stub


def kinds(stub):
    bot = {"model": "openai/bot", "price": PRICE, "system": "Help."}
    return {
        "chat": {"chat": bot},
        "team": {"team": {"agents": [bot | {"name": "solo"}]}},
        "python": {"python": {"function": "app:answer"}},
        "command": {"command": {"run": [sys.executable, "-c", COMMAND]}},
        "http": {"http": {"url": f"{stub.origin}/ask", "body": {"messages": "{{ messages }}"}}},
    }


def saved(variant, *metrics, user=None, dataset=None, **more):
    cases = [{"topic": "orders", "persona": f"Secret {n}"} for n in range(2)]
    settings = {"model": "openai/user", "version": "1", "price": PRICE, "instructions": "{{ persona }}"}
    spec = {
        "dataset": {"cases": cases} | (dataset or {}),
        "user": settings | (user or {}),
        "variants": [{"name": "bot", "version": "1"} | variant],
        "metrics": [{"name": f"m{n}"} | each for n, each in enumerate(metrics or [{"regex": {"pattern": "Reply"}}])],
    }
    return manifest(spec | more)


def said(row):
    return [each.get("content") for each in row["trajectory"] if each["role"] != "system"]


def exported():
    return [json.loads(line) for line in bakeoff("export").stdout.splitlines()]


def means(card):
    return [each["mean"] for name, each in card["results"][0]["metrics"].items() if name.startswith("m")]


@pytest.mark.parametrize("kind", ["chat", "team", "python", "command", "http"])
def test_every_kind_holds_the_same_conversation_within_the_estimate(world, kind):
    file = saved(kinds(world)[kind], {"judge": {"model": "openai/judge", "version": "1", "ask": "Is it kind?"}})
    forecast = {line["kind"]: line["use"] for line in printed_json("estimate", file)["lines"]}
    card = printed_json("run", file)
    whole = ["Hello", "Reply 1", "Order A7", "Reply 3"]
    assert [(row["output"], said(row)) for row in exported()] == [("Reply 3", whole)] * 2
    assert [each["content"] for each in json.loads(frames(world.sent("judge")[0].prompt)["output"])] == whole
    assert not any(
        "Secret" in json.dumps(each.body) for each in world.requests if each.body.get("model") in (None, "bot")
    )
    assert (forecast["user"]["low"]["calls"], len(world.sent("user")), forecast["user"]["high"]["calls"]) == (2, 6, 20)
    assert card["spent"]["calls"] == world.calls
    if kind != "command":  # Its outputs are never reused.
        assert printed_json("estimate", file)["total"]["high"]["calls"] == 0
        assert printed_json("run", file)["spent"].get("calls", 0) == 0


def test_its_calls_are_in_the_budget_and_not_in_the_variants_cost_or_latency(world):
    world.roles["user"] = lambda request: Say(customer(request), delay=0.5)
    card = printed_json("run", saved(kinds(world)["chat"]))
    measured = card["results"][0]["metrics"]
    assert (measured["cost"]["mean"], card["spent"]["usd"]) == (4, 2 * (4 + 4))
    assert measured["latency"]["mean"] < 1.5  # The user alone took that long.
    world.roles["user"], before = customer, world.calls
    with pytest.raises(api.Unfinished, match="BudgetExhausted"):
        api.run(saved(kinds(world)["chat"], budget={"calls": 6}), fresh=True)
    assert world.calls - before <= 6


@pytest.mark.parametrize(
    "fault", [Fault(500), Fault(400, "This model's maximum context length is 8 tokens."), " ", Say("I", "length")]
)
def test_its_faults_make_a_case_missing(world, fault):
    world.roles["user"] = lambda request: (
        fault if "Secret 7" in request.text and "Reply" in request.text else customer(request)
    )
    cases = [{"persona": f"Secret {n}"} for n in range(40)]
    [result] = printed_json("run", saved(kinds(world)["chat"], dataset={"cases": cases}))["results"]
    assert (result["missing"], result.get("errors", 0), result["metrics"]["m0"]["mean"]) == (1, 0, 1)


def test_a_variants_fault_ends_the_conversation_as_its_error(world):
    too_long = Fault(400, "This model's maximum context length is 8 tokens.")
    world.roles["user"] = lambda request: (
        "Hard" if "Secret 1" in request.text and "Reply" in request.text else customer(request)
    )
    world.roles["bot"] = lambda request: too_long if request.prompt == "Hard" else agent(request)
    assert means(printed_json("run", saved(kinds(world)["chat"]))) == [0.5]
    assert [said(row) for row in exported() if row["error"]] == [["Hello", "Reply 1", "Hard"]]


@pytest.mark.parametrize(
    ("says", "whole"),
    [("Yes, do it. [DONE]", ["Yes, do it.", "Reply 1"]), ("More", ["More", "Reply 1", "More", "Reply 3"])],
)
def test_it_ends_after_the_users_last_words_or_at_max_turns(world, says, whole):
    world.roles["user"] = lambda request: says
    bakeoff("run", saved(kinds(world)["chat"], user={"maxTurns": 2}))
    assert (said(exported()[0]), world.calls) == (whole, 2 * len(whole))


def test_a_variant_cannot_end_the_conversation(world):
    world.roles = {"user": lambda request: request.prompt, "bot": lambda request: "Reply [DONE]"}
    bakeoff("run", saved(kinds(world)["chat"], user={"maxTurns": 3}))
    assert len(world.sent("bot")) == 6


def test_text_checks_read_every_reply_and_none_of_the_users_words(world):
    checks = [
        {"contains": {"text": "Reply 1"}},
        {"contains": {"text": "A7"}},
        {"regex": {"pattern": "^Reply 1$", "negate": True}},
    ]
    assert means(printed_json("run", saved(kinds(world)["chat"], *checks))) == [1, 0, 0]


def test_an_apps_own_calls_and_measures_add_up_over_the_turns(world):
    card = printed_json("run", saved({"python": {"function": "app:own_client"}}, prices={"bot": PRICE}))
    assert card["results"][0]["metrics"]["cost"]["mean"] == 4
    assert said(exported()[0]) == ["Hello", "Reply 1", "Order A7", "Reply 3"]
    assert printed_json("run", saved(kinds(world)["python"]))["results"][0]["metrics"]["steps"]["mean"] == 6


def test_a_prompt_is_the_first_message(world):
    bakeoff("run", saved({"chat": {"model": "openai/bot", "prompt": "About {{ topic }}"}}))
    assert said(exported()[0]) == ["About orders", "Reply 1", "Order A7", "Reply 3"]
    assert world.sent("bot")[-1].text == "About orders\nReply 1\nOrder A7"


def test_an_agent_remembers_its_tool_calls_and_checks_see_them(world):
    world.roles["bot"] = lambda request: tool_call("refund", order="A7") if request.prompt == "Hello" else "Reply"
    team = {"team": {"agents": [{"name": "solo", "model": "openai/bot", "tools": [{"python": "app:refund"}]}]}}
    cases = [{"persona": "Secret", "calls": [{"name": "refund", "kwargs": {"order": "A7"}}]}]
    assert means(printed_json("run", saved(team, {"toolCalls": {"expected": "calls"}}, dataset={"cases": cases}))) == [
        1
    ]
    roles = [each["role"] for each in world.sent("bot")[-1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


def test_a_call_counts_once_though_the_app_reports_its_whole_history(world):
    world.roles["user"] = lambda request: "Again"
    checks = [{"toolCalls": {"atMost": most}} for most in (2, 3)]
    file = saved({"python": {"function": "app:with_memory"}}, *checks, user={"maxTurns": 3})
    assert means(printed_json("run", file)) == [0, 1]


@pytest.mark.parametrize(
    ("change", "is_reused"),
    [
        ({"user": {"maxTurns": 9}}, False),
        ({"user": {"temperature": 1}}, False),
        ({"user": {"instructions": "Be rude. {{ persona }}"}}, False),
        ({"dataset": {"cases": [{"topic": "orders", "persona": "Another"}], "hidden": ["persona"]}}, False),
        ({"user": {"price": {"inputPerMillion": 0, "outputPerMillion": 0}}}, True),
    ],
)
def test_outputs_are_reused_only_with_the_same_user(world, change, is_reused):
    hidden = {"dataset": {"hidden": ["persona"]}}
    bakeoff("run", saved(kinds(world)["python"], **hidden))
    before = world.calls
    assert means(printed_json("run", saved(kinds(world)["python"], **hidden | change))) == [1]
    assert (world.calls == before) == is_reused


def test_a_user_that_can_change_unseen_ends_reuse(world):
    for description in ("first", "second"):
        file = saved(kinds(world)["chat"], {"regex": {"pattern": description}}, user={"version": None})
        assert printed_json("run", file)["spent"]["calls"] == 10


def test_an_earlier_runs_conversations_can_be_the_baseline(world):
    check = {"contains": {"text": "Reply 1"}}
    bakeoff("run", saved(kinds(world)["chat"], check))
    variants = [{"name": "before", "recorded": {"run": "previous"}}, {"name": "bot"} | kinds(world)["team"]]
    card = printed_json("run", saved({}, check, variants=variants))
    assert [each["metrics"]["m0"]["mean"] for each in card["results"]] == [1, 1]


@pytest.mark.parametrize(
    ("variant", "more", "message"),
    [
        ({"recorded": {"column": "topic"}}, {}, "cannot talk with the simulated user"),
        ({"anchor": "oracle"}, {}, "cannot talk with the simulated user"),
        ({"chat": {"model": "openai/bot", "replay": True}}, {}, "cannot talk with the simulated user"),
        ({"http": {"url": "http://127.0.0.1/ask", "body": "{{ topic }}"}}, {}, "never sent what the simulated user"),
        ("python", {"dataset": {"cases": [{"persona": "a", "messages": "b"}]}}, "has a column of that name"),
        ("chat", {"dataset": {"turns": "topic"}}, "already gives what the user says"),
        ("chat", {"dataset": {"expected": "persona"}}, "'persona' is hidden"),
        ("chat", {"dataset": {"cases": [{"persona": " "}]}}, "they are empty in case"),
        ("chat", {"user": {"instructions": "{{ person }}"}}, "user.instructions: the dataset has no column 'person'"),
        ("chat", {"budget": {"usd": 1}}, "spec.user"),
    ],
)
def test_what_cannot_hold_a_conversation_is_refused_before_any_call(world, variant, more, message):
    variant = kinds(world)[variant] if isinstance(variant, str) else variant
    assert message in words(bakeoff("validate", saved(variant, **more), status=2).stderr)
