"""Redaction, and the queue."""

import json
import os
import re
import subprocess
import sys

import pytest

from bakeoff_core.capture import Recorder, Redactor, captured
from tests.gateway.wiring import ListSink, until

KEY = "sk-" + "proj-" + "a1B2" * 6
EMAIL = r"[\w.+-]+@[\w-]+(\.[\w-]+)+"


@pytest.mark.parametrize(
    ("around", "private", "form"),
    [
        ("Write to %s.", "zoë.o+x@mail.example.co.uk", EMAIL),
        ("Write to %s", "ada@corp.internal", EMAIL),
        ("请联系%s谢谢", "ada@163.com", EMAIL),
        ("OPENAI=%s", KEY, r"sk-proj-\w{24}"),
        ("Authorization: Bearer %s", "abcdef0123456789abcd", r"[0-9a-f]{20}"),
        ("My password: %s, thanks", "hunter2", r"[a-z]{6}\d"),
        ("postgres://%s@db.example.com/shop", "app:hunter2", r"\w{3}:\w{7}"),
        ("Authorization: Basic %s", "Ym9iOmh1bnRlcjI=", r"\w{15}="),
        ("Cookie: session=%s", "a1b2c3; other=hunter2", r"\w{6}; \w{5}=\w{7}"),
        ("AWS_SECRET_ACCESS_KEY=%s", "abcd/efgh1", r"\w{4}/\w{5}"),
        ("https://example.com/mcp?token=%s&page=2", "planted1planted", r"\w{15}"),
        ("https://example.com/f?X-Amz-Signature=%s", "planted1planted", r"\w{15}"),
        ("<password>%s</password>", "hunter2", r"\w{7}"),
        ("My password is %s.", "hunter2", r"\w{7}"),
        ("curl -u bob:%s example.com", "hunter2", r"\w{7}"),
        (r'Got "{\"api_key\": \"%s\"}"', "hunter2", r"\w{7}"),
        (r'Got {"a": "use\n%s"}', KEY, r"sk-proj-\w{24}"),
        (r'Got {"a": "to\n%s"}', "ada@gmail.com", EMAIL),
        ("?next=to%3D%s", "ada%40gmail.com", r"[a-z]+%40[a-z.]+"),
        ("Paid with %s.", "4242 4242 4242 4242", r"4242( \d{4}){3}"),
        ("Paid.%s", "378282246310005", r"3782\d{11}"),
        ("It is %s 2 times", "+44 20 7946 0958", r"\+44 20 7\d{3} \d{4}"),
        ("It is %s.", "(202) 555-0143", r"\(202\) [2-9]\d\d-\d{4}"),
        ("It is %s.", "555 123 4567", r"555 \d{3} \d{4}"),
        ("Room 5 %s.", "020 7946 0958", r"020 7\d{3} \d{4}"),
        ("C'est %s.", "06 12 34 56 78", r"06( \d\d){4}"),
        ("是%s。", "138 0013 8000", r"138 \d{4} \d{4}"),
        ("It is %s.", "(11) 91234-5678", r"\(11\) 9\d{4}-\d{4}"),
        ("Call me on %s", "2025550143", r"202\d{7}"),
        ("Order %s", "ORD-1234", r"ORD-\d{4}"),
        ("Room %s", "RABCDEF", r"R[A-F]{6}"),
        ("Ask %s", "Alice", r"[A-Z][a-z]{4}"),
    ],
)
def test_a_detail_becomes_another_of_the_same_form(around, private, form):
    before, after = around.split("%s")
    left = Redactor(patterns=[r"ORD-\d+", r"\bR[A-F]{6}", "Alice|Bob"])(before + private + after)
    assert re.fullmatch(re.escape(before) + form + re.escape(after), left)
    assert private not in left


def test_a_text_that_was_harmless_in_one_capture_is_replaced_where_it_is_not():
    redact = Redactor()
    assert redact(["hunter22", "2025550143"]) == ["hunter22", "2025550143"]
    assert redact({"phone": "2025550143"}) != {"phone": "2025550143"}
    assert redact({"password": "hunter22"}) != {"password": "hunter22"}
    assert "hunter22" not in str(redact(["hunter22", "password: hunter22"]))


def test_opaque_headers_and_numeric_passwords_are_replaced():
    left = Redactor()({"headers": {"X-Own": "planted1planted", "Accept": "application/json"}, "password": 987654})
    assert left["headers"]["Accept"] == "application/json"
    assert "planted" not in str(left)
    assert left["password"] != 987654


def test_lists_of_secrets_are_replaced_and_a_tools_schema_is_not():
    schema = {"properties": {"cookies": {"type": "array", "items": {"type": "string"}}}}
    assert Redactor()(schema) == schema
    assert "planted" not in str(Redactor()({"secrets": ["planted"], "cookies": {"id": "planted2"}}))


@pytest.mark.parametrize("text", ["My password is wrong.", "The token: expired", "?key=colour", "Cookie: chocolate"])
def test_words_about_secrets_stay(text):
    assert Redactor()(text) == text


def test_fields_are_known_by_their_names():
    given = {"db_password": "xyz", "pay": 4242424242424242, "phone": 2025550143, "X-Api-Key": "abc", "Cookie": "def"}
    left = Redactor()(given | {"max_tokens": 5})
    assert left.pop("max_tokens") == 5
    assert all(left[name] != value and type(left[name]) is type(value) for name, value in given.items())


@pytest.mark.parametrize("form", ["user%d@example.org", "+1 202 555 %04d", "ORD-%03d", "password=%04d"])
def test_equal_originals_stay_equal_and_others_stay_apart(form):
    originals = [form % number for number in range(1000)]
    left = list(map(Redactor(patterns=[r"ORD-\d+"]), originals))
    assert len(set(left)) == len(originals)
    assert all(made != original for made, original in zip(left, originals, strict=True))
    assert left[:20] == list(map(Redactor(patterns=[r"ORD-\d+"]), originals[:20]))


@pytest.mark.parametrize(
    ("asked", "echo"),
    [
        ("password: hunter22", lambda text: f"It is {text.split()[1]}!"),
        (f"api_key={KEY}", lambda text: text.partition("=")[2]),
        ("(202) 555-0143", lambda text: re.sub(r"\D", "", text)),
        ("020 7946 0958", lambda text: "+44 " + text[1:]),
        ("4242 4242 4242 4242", lambda text: text.replace(" ", "")),
        ("Ada@Example.org", str.lower),
    ],
)
def test_a_candidate_that_echoes_its_input_equals_the_recorded_reply(asked, echo):
    seen, recorded = Redactor()([asked, echo(asked)])
    assert echo(seen) == recorded != echo(asked)


def test_the_key_decides_the_values_and_outlasts_the_process(tmp_path):
    script = "from bakeoff_core.capture import *; print(Redactor()('ada@example.com'), conversation_of('ada'))"

    def made_up(home, **variables):
        environment = {"HOME": str(tmp_path / home), "PYTHONPATH": os.pathsep.join(sys.path)} | variables
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
        return set(done.stdout.split())

    first = made_up("a")
    assert first == made_up("a")
    assert not first & made_up("b")
    [kept] = (tmp_path / "a").rglob("redaction-key")
    assert kept.stat().st_mode & 0o077 == 0
    assert made_up("a", BAKEOFF_REDACTION_KEY="k" * 16) == made_up("b", BAKEOFF_REDACTION_KEY="k" * 16)


PREFIXES = (
    "sk- sk_ pk- rk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- hf_ gsk_ AIza AKIA ASIA eyJAAAAAAAA.AAAAAAAA."
)
NAMES = ("API-Key", "secret", "SecretKey", "passwd", "PASSWORD", "auth_token")


@pytest.mark.parametrize(
    "private",
    [
        *(f"{prefix}{'Z' * 16}" for prefix in PREFIXES.split()),
        *(f"{name} = ZZZZZZZZ" for name in NAMES),
        "-----BEGIN PRIVATE KEY-----\n" + "ZZZZZZZZ\n" * 100 + "-----END PRIVATE KEY-----",
    ],
    ids=lambda private: private[:12],
)
def test_every_shape_goes_wherever_it_lies_in_a_long_text(private):
    for before in range(470, 505):
        left = Redactor()(f"{'.' * before} {private}\n\nThe end.\n")
        assert "Z" * 8 not in left
        assert left.startswith(f"{'.' * before} {private[:3]}")
        assert left.endswith("\n\nThe end.\n")


@pytest.mark.parametrize(
    "given",
    [
        "Order 4242424242424241 of 2026-03-04 10:30 costs 1,299.00; pi is 3.4242424242424242; task-management-system",
        "lodash@4.17.21, react@18.0.0-rc.next, actions/checkout@v4.1, @types/node@20.x and logo@2x.png",
        "01/02/2024 12:00, 1 050 123 456, 192.168.100.200, ISBN 978-0-306-40615-7, order 1234567890, +37.7749295",
        "2019-2024; 10 20 30 40 50; #0123456789; 550e8400-e29b-41d4-a716-446655440000",
        {"properties": {"password": {"type": "string"}}, "arguments": '{ "spaced":  1 }', "at": 1767225600000},
        "data:image/png;base64,AAAA+4412345678901/AKIAABCDEFGHIJKLMNOP",
    ],
)
def test_leaves_ordinary_text_alone(given):
    assert Redactor()(given) == given


def test_a_tool_calls_arguments_stay_json():
    arguments = {"to": "Hi,\nada@example.com", "card": 4242424242424242, "order": "ORD-1234"}
    redact = Redactor(patterns=[r"ORD-\d+"])
    left = json.loads(redact({"arguments": json.dumps(arguments)})["arguments"])
    assert left == redact(arguments)
    assert all(left[name] != value for name, value in arguments.items())


@pytest.mark.parametrize(
    "unit", ["a", "a@", "a.", "4", "12 ", "+1 ", "eyJ", "sk-", "://a", "-----BEGIN ", "password", "中"]
)
def test_long_runs_do_not_stall_it(unit):
    """Quadratic time would take this past the suite's timeout."""
    assert Redactor()(unit * (300_000 // len(unit)) + " ada@example.com").endswith(Redactor()(" ada@example.com"))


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
