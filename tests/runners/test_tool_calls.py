"""`toolCalls` with a column of expected calls."""

import json
from pathlib import Path

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output
from bakeoff_runners.checks import check_metrics, hidden_columns
from tests.runners.scoring import case, experiment, scoring
from tests.stub_model import tool_call

ARGUMENTS = {"order": "A7", "amount": 5}
REFUND, FIND = tool_call("refund", amount=5.0, order="A7"), tool_call("find", order="A7")
OPENAI = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": json.dumps(ARGUMENTS)}}
ANTHROPIC = {"type": "tool_use", "id": "1", "name": "refund", "input": ARGUMENTS}
SHAPES = {
    "chat completions": [OPENAI],
    "its message": {"role": "assistant", "content": None, "tool_calls": [OPENAI]},
    "a conversation": [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [OPENAI]}],
    "responses": [{"type": "function_call", "call_id": "1", "name": "refund", "arguments": json.dumps(ARGUMENTS)}],
    "anthropic": [{"type": "text", "text": "I will."}, ANTHROPIC],
    "anthropic's message": {"role": "assistant", "content": [ANTHROPIC]},
    "gemini": [{"functionCall": {"name": "refund", "args": ARGUMENTS}}],
    "tau-bench": [{"name": "refund", "kwargs": ARGUMENTS}],
    "its task": {"user_id": "u", "actions": [{"name": "refund", "kwargs": ARGUMENTS}]},
    "one call": {"name": "refund", "arguments": json.dumps(ARGUMENTS)},
    "calls as texts": [json.dumps({"name": "refund", "parameters": ARGUMENTS})],
    "parquet's nulls": [{"name": "refund", "arguments": ARGUMENTS | {"note": None}}],
}


async def scored(cell, *trajectory, unknown=None, **settings):
    async with scoring({"toolCalls": {"expected": "calls"} | settings}) as score:
        output = Output("Done.", trajectory=list(trajectory), unknown=unknown or {})
        return (await score(output, case(calls=cell)))["m"]


@pytest.mark.parametrize("stored", [lambda cell: cell, json.dumps, repr], ids=["data", "json", "pandas"])
@pytest.mark.parametrize("shape", SHAPES)
async def test_names_and_arguments_are_read_in_every_shape(shape, stored):
    cell = stored(SHAPES[shape])
    assert (await scored(cell, REFUND)).value == 1
    wrong = await scored(cell, tool_call("refund", order="a7", amount=5))
    assert (wrong.value, wrong.reason.startswith("did not call refund")) == (0, True)


@pytest.mark.parametrize(
    ("cell", "made", "settings", "value"),
    [
        ([OPENAI], [], {}, 0),
        ([OPENAI], [REFUND, REFUND], {}, 0),
        ([OPENAI, OPENAI], [REFUND], {}, 0),
        ([OPENAI], [FIND, REFUND], {}, 0),
        ([OPENAI], [FIND, REFUND], {"ignore": ["find"]}, 1),
        (["find", OPENAI], [REFUND], {"ignore": ["find"]}, 1),
        ([OPENAI], [tool_call("refund", **ARGUMENTS, twice=True)], {}, 0),
        ([OPENAI], [{"role": "assistant", "content": [ANTHROPIC]}], {}, 1),
        ([OPENAI], [{"role": "assistant", "function_call": {"name": "refund", "arguments": "{broken"}}], {}, 0),
        (["find", OPENAI], [REFUND, FIND], {}, 1),
        (["find", OPENAI], [REFUND, FIND], {"order": True}, 0),
        ("find, refund", [FIND, REFUND], {"order": True}, 1),
        (["refund", OPENAI], [REFUND, tool_call("refund", order="B1")], {}, 1),
        ([{"name": "find", "arguments": {}}], [FIND], {}, 0),
        ("[]", [], {}, 1),
        ("[]", [FIND], {}, 0),
    ],
)
async def test_each_expected_call_takes_one_call_and_none_is_left_over(cell, made, settings, value):
    assert (await scored(cell, *made, **settings)).value == value


async def test_an_unknown_trajectory_is_not_one_with_no_calls():
    score = await scored("[]", unknown={"trajectory": notes.NOT_REPORTED})
    assert (score.value, score.note) == (None, notes.NO_TRAJECTORY)


@pytest.mark.parametrize(
    "cell",
    [
        *("", None, "none", 7, "refund(order=7)", '[{"name": "refund"', [{"refund": ARGUMENTS}], {"actions": 1}),
        *([{"name": "refund", "order": 7}], [{"name": "refund", "arguments": "{broken"}], [None], {}),
    ],
)
def test_a_cell_that_cannot_be_read_is_refused(cell):
    spec = experiment({"toolCalls": {"expected": "calls"}})
    with pytest.raises(InvalidInput, match=r"metrics\.m: in case c1, the column 'calls' .* or \[\] for no call"):
        check_metrics(spec, {}, [case(calls=cell)], ["calls"], Path())


def test_the_column_must_exist_and_is_hidden():
    spec = experiment({"toolCalls": {"expected": "calls"}})
    assert "calls" in hidden_columns(spec)
    with pytest.raises(InvalidInput, match=r"toolCalls\.expected: the dataset has no column 'calls'"):
        check_metrics(spec, {}, [], ["call"], Path())
    with pytest.raises(InvalidInput, match="go with `expected`"):
        check_metrics(experiment({"toolCalls": {"required": ["a"], "order": True}}), {}, [], [], Path())
