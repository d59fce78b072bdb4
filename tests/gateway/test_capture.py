"""Redaction, and the queue."""

import json
import subprocess
import sys

import pytest

from bakeoff_core.capture import Recorder, Redactor, captured
from tests.gateway.wiring import ListSink, until

KEY = "sk-" + "proj-" + "a1B2" * 6


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ("Write to zoë.o+x@mail.example.co.uk.", "Write to [email]."),
        (f"OPENAI={KEY}", "OPENAI=[secret]"),
        ("Authorization: Bearer abcdef0123456789abcd", "Authorization: Bearer [secret]"),
        ("My password: hunter2 thanks", "My password: [secret] thanks"),
        ("postgres://app:hunter2@db/shop", "postgres://[secret]@db/shop"),
        ("4242 4242 4242 4242, 378282246310005.", "[card], [card]."),
        ("Paid.4242424242424242", "Paid.[card]"),
        ("+44 20 7946 0958 or (202) 555-0143", "[phone] or [phone]"),
        (
            {"db_password": "x", "max_tokens": 5, "pay": 4242424242424242},
            {"db_password": "[secret]", "max_tokens": 5, "pay": "[card]"},
        ),
        ({"headers": {"X-Api-Key": "x", "Cookie": "y"}}, {"headers": {"X-Api-Key": "[secret]", "Cookie": "[secret]"}}),
        ("Order ORD-1234", "Order [redacted]"),
    ],
)
def test_redacts(given, left):
    assert Redactor(patterns=[r"ORD-\d+"])(given) == left


PREFIXES = (
    "sk- sk_ pk- rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- hf_ gsk_ AIza AKIA ASIA eyJAAAAAAAA.AAAAAAAA."
)
NAMES = ("API-Key", "secret", "SecretKey", "passwd", "PASSWORD", "auth_token")


@pytest.mark.parametrize(
    "private",
    [
        *(f"{prefix}{'Z' * 16}" for prefix in PREFIXES.split()),
        *(f"{name} = ZZZZ" for name in NAMES),
        "+1 2 3 4 5 6 7 9",
        "-----BEGIN PRIVATE KEY-----\n" + "ZZZZ\n" * 500 + "-----END PRIVATE KEY-----",
    ],
    ids=lambda private: private[:12],
)
def test_every_shape_goes_wherever_it_lies_in_a_long_text(private):
    for before in range(470, 505):
        left = Redactor()(f"{'.' * before} {private}\n\nThe end.\n")
        assert not {"Z", "9"} & set(left)
        assert left.startswith("." * before)
        assert left.endswith("]\n\nThe end.\n")


@pytest.mark.parametrize(
    "given",
    [
        "Order 4242424242424241 of 2026-03-04 10:30 costs 1,299.00; pi is 3.4242424242424242; task-management-system",
        {"properties": {"password": {"type": "string"}}, "arguments": '{ "spaced":  1 }', "at": 1767225600000},
        "data:image/png;base64,AAAA+4412345678901/AKIAABCDEFGHIJKLMNOP",
    ],
)
def test_leaves_ordinary_text_alone(given):
    assert Redactor()(given) == given


def test_a_tool_calls_arguments_stay_json():
    arguments = json.dumps({"to": "Hi,\nada@example.com", "card": 4242424242424242, "order": "ORD-1"})
    left = Redactor(patterns=[r"ORD-\d+"])({"arguments": arguments})["arguments"]
    assert json.loads(left) == {"to": "Hi,\n[email]", "card": "[card]", "order": "[redacted]"}


@pytest.mark.parametrize("unit", ["a", "a@", "a.", "4", "+1 ", "eyJ", "sk-", "://a", "-----BEGIN ", "password"])
def test_long_runs_do_not_stall_it(unit):
    """Quadratic time would take this past the suite's timeout."""
    assert Redactor()(unit * (300_000 // len(unit)) + " ada@example.com").endswith(" [email]")


def case(**inputs):
    return lambda: captured("c", inputs, {})


def refuse():
    raise OSError("down")


async def test_outlasts_a_short_outage_and_stops_capturing_in_a_long_one():
    sink = ListSink()
    recorder = Recorder(sink, interval=0.005)
    await until(lambda: recorder.sample)
    sink.fault = refuse
    await until(lambda: not recorder.connected)
    recorder.offer(case(n=1))
    sink.fault = None
    await until(lambda: recorder.captured)
    sink.fault = refuse
    await until(lambda: not recorder.connected)
    recorder.offer(case(n=2))
    recorder._patience = 0
    await until(lambda: recorder.drops["undelivered"])
    assert not recorder.wants("c")
    recorder.close()
    recorder.offer(case(n=3))
    assert [each.inputs["n"] for each in sink.cases] == [1]
    assert +recorder.drops == {"undelivered": 1, "shutdown": 1}


def test_a_bad_capture_is_lost_alone():
    sink, deep = ListSink(), []
    for _ in range(100):
        deep = [deep]
    recorder = Recorder(sink)
    for make in (case(a=object()), case(a=deep), case(a="\ud800"), case(a="x" * 5_000_000), *[case(a=1)] * 1200):
        recorder.offer(make)
    recorder.close()
    assert (len(sink.cases), +recorder.drops) == (1200, {"unreadable": 3, "too_large": 1})


def test_is_light_to_import():
    code = "import sys, bakeoff_core.capture; print({'sqlalchemy', 'pydantic', 'aiohttp', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
