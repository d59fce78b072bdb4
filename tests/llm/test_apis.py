"""A model API is one class, which the client and the gateway both use."""

import json

import msgspec
import pytest

from bakeoff_core.spec.variants import ModelSettings
from bakeoff_gateway.chat import UpstreamReply, case_of
from bakeoff_llm import Meter, ModelClient, Reply, apis
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.protocol import ChatRequest, ModelResponse, Tokens
from bakeoff_llm.routes import Route
from tests.stub_model import Raw, Say, StubModel

HELLO = [{"role": "user", "content": "hello"}]


class _Spoken(msgspec.Struct):
    said: str
    counts: tuple[int, int]

    def read(self):
        message = {"role": "assistant", "content": self.said}
        return ModelResponse(Reply(self.said, message, [], "stop"), Tokens(*self.counts), raw_message=message)


class Speak(ChatApi):
    """It shares no field with chat completions."""

    path = "speak"
    response_type = _Spoken

    @staticmethod
    def route(settings):
        return Route(settings.base_url, "parrot", settings.api_key_env) if settings.model == "speak/parrot" else None

    def headers(self, key):
        return {"X-Key": key}

    def body(self, request):
        return {"turns": request.messages}

    def case_text(self, body):
        return body["turns"]

    @classmethod
    def read_stream(cls, stream):
        return None

    @staticmethod
    def read_request(body):
        return ChatRequest(json.loads(body)["turns"]), {}

    @staticmethod
    def opening(body):
        return ()


async def test_another_api_needs_only_its_class_and_a_place_in_the_list(monkeypatch):
    monkeypatch.setattr(apis, "CHAT_APIS", (Speak, *apis.CHAT_APIS))
    monkeypatch.setenv("SPEAK_KEY", "made-up-key")
    answer, meter = json.dumps({"said": "hi", "counts": [7, 2]}).encode(), Meter()
    with StubModel(lambda _: Raw(answer.decode())) as stub:
        settings = ModelSettings(model="speak/parrot", base_url=stub.url, api_key_env="SPEAK_KEY")
        async with ModelClient(Allowance()) as client:
            reply = await client.chat(settings, HELLO, meter=meter)
    [sent] = stub.requests

    assert (sent.path, sent.body) == ("/v1/speak", {"model": "parrot", "turns": HELLO})
    assert sent.headers["X-Key"] == "made-up-key"
    assert (reply.text, meter.usage.input_tokens, meter.usage.output_tokens) == ("hi", 7, 2)

    upstream = UpstreamReply(answer, "", False, 1.0)
    case = case_of("c", json.dumps(sent.body).encode(), upstream, apis.chat_api_at(sent.path))
    assert (case.inputs["messages"], case.hidden["response"]) == (HELLO, reply.message)


@pytest.mark.parametrize(
    ("earlier", "cut", "text", "thinking"),
    [
        ("Let me see.</think>yes", "It may be yes, or", "", "It may be yes, or"),
        ("Let me see.</think>yes", "So.</think>The answer", "The answer", "So."),
        ("Let me see.</think>yes", "</think>The answer", "The answer", ""),
        ("<think>Let me see.</think>yes", "The answer", "The answer", ""),
        ("yes", "The answer", "The answer", ""),
    ],
)
async def test_a_cut_reply_is_thinking_if_the_server_leaves_out_the_opening_tag(earlier, cut, text, thinking):
    with StubModel() as stub:
        stub.script += [earlier, Say(cut, finish_reason="length")]
        settings = ModelSettings(model="openai/stub", base_url=stub.url)
        async with ModelClient(Allowance()) as client:
            first, second = [await client.chat(settings, HELLO, meter=Meter()) for _ in range(2)]
    assert (first.text, second.text, second.thinking) == ("yes", text, thinking)
