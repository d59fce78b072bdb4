"""Captures of each API, replayed to each, and the requests that a waiting run does not get."""

import asyncio
import json

import aiohttp
import pytest

from bakeoff.local import engine
from bakeoff_core.capture import LocalSink
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_gateway.chat import UpstreamReply, case_of
from bakeoff_llm.apis import chat_api_at
from bakeoff_llm.apis.replay import carried_over
from bakeoff_llm.faults import Unavailable
from bakeoff_llm.protocol import ChatRequest
from tests.gateway.wiring import gateway_on, until
from tests.llm import wire
from tests.llm.wire import APIS, PATHS
from tests.stub_model import StubModel

LOOK, SCHEMA, ARGUMENTS = {"name": "look", "description": "Looks."}, {"type": "object"}, '{"city":"Oslo"}'
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": ARGUMENTS}}
# The second step of one tool loop, as each API has it.
REQUESTS = {
    "chat": {
        "messages": [
            *(SYSTEM, USER, {"role": "assistant", "content": None, "tool_calls": [CALL]}),
            {"role": "tool", "tool_call_id": "c1", "content": "cold"},
        ],
        "tools": [{"type": "function", "function": LOOK | {"parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
        "parallel_tool_calls": False,
        "max_tokens": 50,
    },
    "responses": {
        "input": [
            *(SYSTEM, USER, {"type": "function_call", "call_id": "c1", "name": "look", "arguments": ARGUMENTS}),
            {"type": "function_call_output", "call_id": "c1", "output": "cold"},
        ],
        "tools": [{"type": "function", "parameters": SCHEMA, "strict": False, **LOOK}],
        "tool_choice": {"type": "function", "name": "look"},
        "parallel_tool_calls": False,
        "max_output_tokens": 50,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    },
    "messages": {
        "system": "Be brief.",
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": wire.ARGUMENTS}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "cold"}]},
        ],
        "tools": [LOOK | {"input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "look", "disable_parallel_tool_use": True},
        "max_tokens": 50,
    },
}


def start(store, folder, stub, **traffic):
    replays = [{"name": api, "chat": {"model": "openai/small", "api": api}} for api in APIS]
    spec = {
        "dataset": {"traffic": {"source": "shop", "sample": 1} | traffic, "expected": None},
        "defaults": {"chat": {"baseUrl": stub.url, "replay": True}},
        "variants": [{"name": "production", "recorded": {"column": "response"}}, *replays],
        "metrics": [{"name": "cold", "regex": {"pattern": "^It is cold.$"}}],
    }
    experiment = Experiment.model_validate({"metadata": {"name": "shadow"}, "spec": spec})
    return asyncio.ensure_future(engine.run(engine.LocalRun(experiment, folder, {}), store))


async def post(gateway, path, body):
    async with aiohttp.ClientSession() as client, client.post(gateway.origin + path, json=body) as reply:
        return await reply.read()


@pytest.mark.parametrize("source", APIS)
async def test_a_capture_of_any_api_is_replayed_to_every_api(store, tmp_path, source):
    with StubModel(wire.says("It is cold.", thinks=True)) as stub:
        async with gateway_on(LocalSink(store.folder, "shop"), upstream=stub.url) as gateway:
            running = start(store, tmp_path, stub, cases=2)
            await until(lambda: gateway.recorder.sample)
            for stream in (False, True):
                await post(gateway, PATHS[source], REQUESTS[source] | {"model": "big", "stream": stream})
            card = await running
    assert [(each.metrics["cold"].mean, each.metrics["tokens"].mean) for each in card.results] == [(1, 130)] * 4
    replayed = [request for request in stub.requests if request.body["model"] == "small"]
    assert sorted(map(wire.api_of, replayed)) == sorted(APIS * 2)
    for request in replayed:
        if source == "responses":  # Only it says that the tool is not strict.
            request.body["tools"][0].get("function", {}).pop("strict", None)
        assert request.body == REQUESTS[wire.api_of(request)] | {"model": "small"}


async def test_a_run_says_which_requests_were_skipped_while_it_waited(store, tmp_path):
    with StubModel(wire.says("It is cold.")) as stub:
        async with gateway_on(LocalSink(store.folder, "shop"), upstream=stub.url) as gateway:
            await post(gateway, "/v1/embeddings", {"input": "before the run"})
            running = start(store, tmp_path, stub, cases=1)
            await until(lambda: gateway.recorder.sample)
            for _ in range(2):
                await post(gateway, "/v1/responses", {"input": "And then?", "previous_response_id": "resp_1"})
            await post(gateway, "/v1/embeddings", {"input": "text"})

            def message():
                with store.read() as db:
                    return db.exec_driver_sql("SELECT status FROM runs").scalar_one()

            await until(lambda: '"skipped":{"stored_at_provider":2,"not_chat":1}' in message())
            await post(gateway, "/v1/responses", {"input": "Weather?"})
            assert (await running).dataset.cases == 1


def capture(api, body):
    reply = UpstreamReply(json.dumps(wire.WHOLE[api]("hi")).encode(), "", False, 1.0)
    return case_of("c", json.dumps(body).encode(), reply, chat_api_at(PATHS[api])).inputs


def replay(inputs, api, **extra):
    settings = ModelSettings(model="openai/m", base_url="http://unused/v1", api=api, extra=extra)
    return carried_over(ChatRequest(inputs["messages"], inputs["tools"]), inputs["request"], settings)


def asks(*parts):
    return [{"role": "user", "content": list(parts)}]


IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}


@pytest.mark.parametrize(
    ("source", "body", "target", "part"),
    [
        ("chat", {"messages": [USER], "stop": ["END"]}, "responses", "`stop`.*stop: null"),
        ("chat", {"messages": [USER], "seed": 7}, "messages", "`seed`"),
        ("chat", {"messages": [USER], "response_format": {"type": "json_object"}}, "messages", "no schema"),
        ("chat", {"messages": asks({"type": "input_audio"})}, "responses", "input_audio"),
        ("responses", {"input": "hi", "tools": [{"type": "mcp"}]}, "responses", "mcp.*runs no tool"),
        ("responses", {"input": "hi", "tools": [{"type": "custom", "name": "sql"}]}, "messages", "custom tool"),
        ("responses", {"input": [USER, {"type": "web_search_call"}]}, "chat", "web_search_call"),
        ("messages", {"messages": asks({"type": "document"})}, "chat", "document"),
        (
            "messages",
            {"messages": asks({"type": "tool_result", "tool_use_id": "c1", "content": [IMAGE]})},
            "chat",
            "an image in a tool's result",
        ),
    ],
)
def test_a_replay_says_which_part_cannot_be_carried_over(source, body, target, part):
    with pytest.raises(Unavailable, match=f"NotCarriedOver: .*{part}"):
        replay(capture(source, body), target)


def test_a_parameter_is_left_out_if_the_variant_says_so_or_it_asks_for_nothing():
    inputs = capture("chat", {"messages": [USER], "stop": ["END"], "presence_penalty": 0, "top_p": 0.5})
    assert replay(inputs, "responses", stop=None)[1] == {"top_p": 0.5}


def test_cache_marks_reach_only_their_own_api_and_thinking_and_identity_are_not_stored():
    marked = {"type": "text", "text": "Weather?", "cache_control": {"type": "ephemeral"}}
    turns = [*asks(marked), {"role": "assistant", "content": [wire.THINKING, {"type": "text", "text": "Cold."}]}]
    inputs = capture("messages", {"messages": turns, "metadata": {"user_id": "ada"}})
    assert inputs["request"] == {"api": "messages"}
    assert replay(inputs, "messages")[0].messages == [*asks(marked), {"role": "assistant", "content": "Cold."}]
    assert replay(inputs, "chat")[0].messages[:1] == asks({"type": "text", "text": "Weather?"})


@pytest.mark.parametrize(
    ("api", "first", "later"),
    [
        ("responses", {"input": "Weather?"}, REQUESTS["responses"]),
        (
            "messages",
            {"messages": asks({"type": "text", "text": "Weather?", "cache_control": {}})},
            REQUESTS["messages"],
        ),
    ],
)
def test_the_turns_of_a_conversation_open_alike(api, first, later):
    def opening(body):
        return chat_api_at(PATHS[api]).opening(json.dumps(body).replace("Weather", body.get("say", "Weather")).encode())

    assert opening(first) == opening(later) != opening(later | {"say": "Time"})
