"""Fields that the providers' SDKs declare, and that change what a call costs or what is known of it."""

import json

import pytest

from bakeoff_llm.apis.messages import Messages
from bakeoff_llm.events import timed_events
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.seen.sending import Declined, read_reply
from bakeoff_runners.seen.turns import new_turns
from tests.api_samples import CHUNK, GEMINI, MESSAGE, REQUESTS, stream_of

CONTINUED = {"type": "continue", "previous_message_id": "msg_1"}


def request(path, **fields):
    return SeenRequest.read(f"https://models.example/v1/{path}", json.dumps(REQUESTS[path] | fields).encode())


def reply(path, body):
    return read_reply(request(path), "", body if isinstance(body, bytes) else json.dumps(body).encode())


@pytest.mark.parametrize(
    ("path", "tool", "billed_apart", "steps_unknown"),
    [
        ("responses", {"type": "namespace", "name": "n"}, False, False),
        ("responses", {"type": "apply_patch"}, False, True),
        ("responses", {"type": "shell", "environment": {"type": "local"}}, False, True),
        ("responses", {"type": "shell", "environment": {"type": "container_auto"}}, True, True),
        ("messages", {"type": "text_editor_20250728", "name": "edit"}, False, False),
        ("messages", {"type": "advisor_20260301", "name": "advisor"}, True, True),
        (GEMINI, {"function_declarations": [], "googleSearch": None}, False, False),
        (GEMINI, {"enterpriseWebSearch": {}}, True, True),
    ],
)
def test_a_tool_that_is_no_function_hides_steps_or_cost(path, tool, billed_apart, steps_unknown):
    offered = request(path, tools=[tool])
    assert (bool(offered.billed_apart), bool(offered.other_tools)) == (billed_apart, steps_unknown)


def test_another_models_work_and_drawn_images_are_billed_apart():
    assert request("messages", fallbacks="default").billed_apart == "fallbacks"
    assert request(GEMINI, generationConfig={"responseModalities": ["TEXT", "IMAGE"]}).billed_apart == "IMAGE"


@pytest.mark.parametrize(
    ("path", "fields"),
    [("messages", {"thread": CONTINUED}), ("responses", {"input": [{"id": "m1"}]}), (GEMINI, {"cached_content": "c"})],
)
def test_each_way_to_name_the_providers_state_is_known(path, fields):
    assert (request(path).leans_on_state, request(path, **fields).leans_on_state) == (False, True)


def test_a_capture_that_continues_a_thread_is_partial():
    assert Messages.read_request(request("messages", thread=CONTINUED).body)[0].is_partial


@pytest.mark.parametrize(
    ("path", "field", "part"),
    [
        ("responses", "input", {"type": "input_file", "file_url": "u"}),
        ("messages", "messages", {"type": "document", "source": {"type": "file", "file_id": "f"}}),
        ("chat/completions", "messages", {"type": "file", "file": {"file_id": "f"}}),
    ],
)
def test_a_linked_file_may_fill_the_context(path, field, part):
    linking = request(path, **{field: [{"role": "user", "content": [part]}]})
    assert linking.api.most_input_tokens(linking.fields) > 1_000_000


def test_gemini_is_read_in_both_spellings():
    config, system = {"max_output_tokens": 5.0, "candidate_count": 3}, {"parts": [{"text": "Obey."}]}
    spelled = request(GEMINI, generationConfig=config, systemInstruction=None, system_instruction=system)
    assert (spelled.most_output_tokens, new_turns(spelled, is_first=True)[0]["content"]) == (15, "Obey.")


def test_a_compactions_tokens_are_counted():
    iterations = [{"type": kind, "input_tokens": 100, "output_tokens": 20} for kind in ("compaction", "message")]
    tokens = reply("messages", MESSAGE | {"usage": MESSAGE["usage"] | {"iterations": iterations}}).tokens
    assert (tokens.input, tokens.output) == (104, 24)


def test_a_reply_that_the_server_cut_short_is_truncated():
    assert reply("messages", MESSAGE | {"stop_reason": "server_timeout"}).value.finish_reason == "length"
    assert reply(GEMINI, {"candidates": [{"finishReason": "CONTINUATION"}]}).value.finish_reason == "length"


@pytest.mark.parametrize("tier", [{"serviceTier": "priority"}, {"trafficType": "ON_DEMAND_PRIORITY"}])
def test_geminis_tier_sets_its_price(tier):
    served = reply(GEMINI, CHUNK | {"usageMetadata": CHUNK["usageMetadata"] | tier}).tokens.price_terms
    assert served == request(GEMINI, serviceTier="priority").price_terms == {"service_tier": "priority"}


def test_a_stream_of_geminis_may_end_without_a_blank_line_or_in_a_refusal():
    assert reply(GEMINI, stream_of([CHUNK])[:-1]).value.text == "Hi"
    with pytest.raises(Declined):
        reply(GEMINI, stream_of([{"error": {"code": 400, "message": "The input is not valid."}}]))


def test_an_event_has_the_time_of_its_last_byte():
    stream = b"data: a\r\n\r\ndata: b\n\n"
    timed = timed_events((at, stream[at : at + 1]) for at in range(len(stream)))
    assert [(at, event.data) for at, event in timed] == [(10, b"a"), (19, b"b")]
