"""The stream parser, on generated and on outsized replies."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bakeoff_core.capture import Unusable
from bakeoff_core.prices import tariff_of
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_gateway import chat
from tests.gateway.wiring import event, question

fuzz = settings(derandomize=True, deadline=None, database=None, max_examples=100)
pieces = st.lists(st.text() | st.sampled_from(["\n\n", "data: [DONE]", "\r\n", "\u2028"]), max_size=6)


def response_in(stream):
    return chat.case_of("c", json.dumps(question()).encode(), chat.UpstreamReply(stream, "", True, 1.0)).hidden[
        "response"
    ]


@fuzz
@given(
    pieces,
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b": ping\n\n", b"event: chunk\n"]),
    st.data(),
)
def test_a_stream_gives_all_of_its_text_or_no_case(texts, line_end, noise, data):
    events = [*(event({"content": text}) for text in texts), event(finish="stop")]
    stream = b"".join(noise + each for each in events).replace(b"\n", line_end)
    assert response_in(stream)["content"] == ("".join(texts) or None)
    with pytest.raises(Unusable, match="interrupted"):
        response_in(stream[: data.draw(st.integers(0, len(stream) - len(line_end)))])


def test_a_reply_that_its_server_broke_off_is_no_case():
    with pytest.raises(Unusable, match="upstream_error"):
        response_in(event({"content": "Half"}) + event(finish="abort") + b"data: [DONE]\n\n")


def test_a_request_with_functions_in_place_of_tools_is_no_case():
    with pytest.raises(Unusable, match="unreadable"):
        chat.case_of("c", json.dumps(question() | {"functions": [{"name": "look"}]}).encode(), None)


def test_a_stream_is_priced_by_its_cache_writes_and_the_tier_that_served():
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    last = json.dumps({"choices": [], "usage": usage, "service_tier": "priority"}).encode()
    reply = chat.UpstreamReply(event(finish="stop") + b"data: %s\n\n" % last, "", True, 1.0, "openai")
    case = chat.case_of("c", json.dumps(question(model="gpt-6-luna")).encode(), reply)
    tariff = tariff_of(ModelSettings(model="openai/gpt-6-luna", extra={"service_tier": "priority"}))
    assert case.hidden["usage"]["usd"] == tariff.cost(1000, 0, cache_write=1000) > tariff.cost(1000, 0)


OUTSIZED = r"""
import resource
from bakeoff_gateway import chat

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))  # The chart's limit.
for start, unit in [(b"", b"\r"), (b"", b"data:\n"), (b"data: ", b"\r "), (b"data: ", b"["), (b"data: ", b'{"a":')]:
    stream = start + unit * (chat.LARGEST_REPLY // len(unit) - 8) + b"\n\n"
    try:
        chat.case_of("c", b'{"messages": [{}]}', chat.UpstreamReply(stream, "", True, 1.0))
    except (chat.Unusable, ValueError, RecursionError):
        continue
    raise SystemExit(f"{unit} became a case")
"""


def test_the_largest_streams_of_nonsense_are_refused_within_a_cap_on_time_and_memory():
    subprocess.run([sys.executable, "-c", OUTSIZED], check=True)
