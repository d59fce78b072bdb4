import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bakeoff_runners.judges.verdicts import Unreadable, parse_verdict

YES_NO = ("yes", "no")
NO = '{"reason": "r", "verdict": "no"}'
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@pytest.mark.parametrize(
    "reply",
    [NO, f"```json\n{NO}\n```", '{"verdict": " No", "reason": "r"}', f'<think>{{"verdict": "yes"}}</think>\n{NO}'],
)
def test_readable(reply):
    assert parse_verdict(reply, YES_NO) == ("no", "r")


@pytest.mark.parametrize(
    "reply",
    [
        *("", "yes", f"Sure: {NO}", NO + NO, f"[{NO}]", f"<think>{NO}", NO[:-1], "[" * 100_000, "9" * 100_000),
        '{"verdict": "yes"}',
        '[["reason", "r"], ["verdict", "yes"]]',
        '{"reason": "r", "verdict": "no", "verdict": "yes"}',
        '{"reason": "r", "verdict": "yes and no"}',
        '{"reason": "r", "verdict": ["yes"]}',
        '{"reason": null, "verdict": "yes"}',
    ],
    ids=lambda reply: reply[:50],
)
def test_unreadable(reply):
    with pytest.raises(Unreadable):
        parse_verdict(reply, YES_NO)


def test_a_numbered_level_may_come_as_a_number():
    assert parse_verdict('{"reason": "r", "verdict": 2}', ["1", "2"]).answer == "2"


PIECES = st.sampled_from([*'{}[]",:\\ \n', "```", "\\ud800", "<think>", "</think>", "yes", '"verdict"', "1e999", NO])


@seeded
@given(st.lists(st.tuples(st.integers(0, len(NO)), st.integers(0, 3), PIECES | st.text(max_size=2)), max_size=4))
def test_a_damaged_no_is_no_or_unreadable(edits):
    reply = NO
    for at, cut, piece in edits:
        reply = reply[:at] + piece + reply[at + cut :]
    try:
        verdict = parse_verdict(reply, YES_NO)
    except Unreadable:
        return
    assert verdict.answer == "no" or '"yes"' in reply
    assert msgspec.json.encode(verdict)


@seeded
@given(st.lists(PIECES | st.text(st.characters(), max_size=5)).map("".join))
def test_no_reason_changes_the_verdict(reason):
    verdict = parse_verdict(json.dumps({"reason": reason + '", "verdict": "yes', "verdict": "no"}), YES_NO)
    assert verdict.answer == "no"
    assert msgspec.json.encode(verdict)
