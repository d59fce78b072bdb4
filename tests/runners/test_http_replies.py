"""Streams, pages and other releases' replies, from an `http` variant."""

import json

import pytest

from bakeoff_core.records import notes
from bakeoff_llm import retry
from bakeoff_llm.faults import Fatal
from tests.runners.producing import case, produce
from tests.stub_model import Fault, Raw, StubModel

EVENTS = "text/event-stream"


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0,))
    with StubModel() as server:
        yield server


async def ask(stub, **http):
    return await produce({"http": {"url": stub.url, **http}}, stub, case())


def typed(body, content_type):
    return Raw(body, headers={"Content-Type": content_type})


def events(*data, end="\n\n"):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}{end}" for each in data)


@pytest.mark.parametrize(
    ("body", "content_type", "path", "value"),
    [
        (events({"role": "x"}, {"t": "Hel"}, {"t": "lo"}, "[DONE]"), EVENTS, "t", "Hello"),
        (events({"t": "a\u2028"}, "ping", {"t": " b"}, end="\r\n\r\n"), EVENTS, "t", "a\u2028 b"),
        (': hi\n\nevent: delta\ndata: {"t":\ndata: "a"}\n\ndata:{"t": "b"}', EVENTS, "t", "ab"),
        (events({"t": "a"}, {"t": "b"}), "text/plain", "t", "ab"),
        (events({"t": "a"}, {"final": {"n": 1}}), EVENTS, "final", {"n": 1}),
        (events("It is", " 4", "2", "[DONE]"), EVENTS, None, "It is 42"),
        (events('"a\\n"', '"b"'), EVENTS, None, "a\nb"),
        ('{"t": "a"}\n{"t": "b"}\n{"done": true}\n', "application/x-ndjson", "t", "ab"),
        ("data: is a word\n\nand so on", "text/plain", None, "data: is a word\n\nand so on"),
        ("Flask calls this <b>HTML</b>", "text/html", None, "Flask calls this <b>HTML</b>"),
    ],
)
async def test_a_streams_pieces_are_joined(stub, body, content_type, path, value):
    stub.reply = typed(body, content_type)
    assert (await ask(stub, output=path)).value == value


@pytest.mark.parametrize(
    "body",
    [events({"t": "half"}, {"error": {"message": "boom"}}), events({"t": "half"}) + "event: error\ndata: boom\n\n"],
)
async def test_a_stream_that_fails_is_an_error(stub, body):
    stub.reply = typed(body, EVENTS)
    assert "boom" in (await ask(stub, output="t")).error


async def test_json_events_need_a_path(stub):
    stub.reply = typed(events({"t": "a"}, {"t": "b"}), EVENTS)
    with pytest.raises(Fatal, match=r"http\.output"):
        await ask(stub)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("\n<!DOCTYPE html><title>Sign in</title>", "text/html"),
        ("\ufeff<!-- proxy -->\n<html lang='en'>Sign in</html>", "text/plain"),
        ("<form method='post'><input type='password'></form>", "text/html"),
    ],
)
async def test_a_web_page_is_an_error_unless_it_is_asked_for(stub, body, content_type):
    stub.reply = typed(body, content_type)
    assert "web page" in ((await ask(stub)).error or "")
    assert (await ask(stub, headers={"accept": "text/html"})).value == body


async def test_a_services_tool_calls_are_unknown(stub):
    stub.reply = Raw("refunded")
    assert (await ask(stub)).unknown == {"trajectory": notes.NOT_REPORTED}


@pytest.mark.parametrize("expect", [{"header": "X-Version", "equals": "2"}, {"path": "v", "equals": 2}])
async def test_another_releases_replies_are_waited_out(stub, expect):
    def release(number, status=200):
        return Raw({"v": number, "a": f"from {number}"}, status, {"x-version": str(number)})

    stub.script = [release(1), Fault(503), Fault(503), release(1, 500), release(2), release(2, 500)]
    assert (await ask(stub, output="a", expect=expect)).value == "from 2"
    assert (await ask(stub, output="a", expect=expect)).error.startswith("HTTP 500")
    stub.reply = release(1)
    with pytest.raises(Fatal, match="waitAtMost"):
        await ask(stub, output="a", expect=expect | {"waitAtMost": "50ms"})
