import pytest

from bakeoff_core.records.evidence import Output, Score, Usage
from bakeoff_runners.checks import schemas
from bakeoff_runners.text import patterns
from tests.runners.scoring import case, scoring
from tests.stub_model import tool_call

EXACT, NUMBER, RECALL, PRECISION = ({name: {}} for name in ("exact", "number", "recall", "precision"))
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
KEYED = {"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}
SEARCHED = Output("done", trajectory=[tool_call("search"), {"role": "tool", "content": "x"}, tool_call("search")])

SCORES = [
    (EXACT, ' "Positive". ', "positive", 1),
    (EXACT, "“Positive.”", "positive", 1),
    (EXACT, "not positive", "positive", 0),
    (EXACT, "cafe\u0301", "CAFÉ", 1),
    (EXACT, "7", "007", 0),
    (EXACT, "1.10", "1.1", 0),
    (EXACT, "", ".", 0),
    (EXACT, 4.0, "4", 1),
    (EXACT, "4.", 4, 1),
    (EXACT, "4 or so", 4, 0),
    (EXACT, True, "TRUE", 1),
    (EXACT, True, 1, 0),
    (EXACT, None, "x", 0),
    (EXACT, '{"b":2,"a":[1]}', '{"a": [1], "b": 2}', 1),
    (EXACT, ["a", "b"], "['a', 'b']", 1),
    (EXACT, ["b", "a"], ["a", "b"], 0),
    ({"exact": {"strict": True}}, "Positive", "positive", 0),
    ({"exact": {"strict": True}}, "a ", "a", 0),
    ({"allowed": {"values": ["yes", 2, True]}}, "Yes.", None, 1),
    ({"allowed": {"values": ["yes", 2, True]}}, "2", None, 1),
    ({"allowed": {"values": ["yes", 2, True]}}, 1, None, 0),
    ({"allowed": {"values": ["yes"], "strict": True}}, "Yes", None, 0),
    ({"contains": {}}, "It is PARIS, I think", "Paris", 1),
    ({"contains": {"strict": True}}, "It is PARIS", "Paris", 0),
    ({"contains": {"text": "{{ question }}"}}, "You asked: why?", None, 1),
    ({"contains": {"text": "refund", "negate": True}}, "A Refund!", None, 0),
    ({"regex": {"pattern": r"^\d{3}$"}}, 123, None, 1),
    ({"regex": {"pattern": "sorry", "negate": True}}, "so sorry", None, 0),
    (NUMBER, "3 boxes make $1,000.", "1000", 1),
    (NUMBER, "It is -$5", "-5", 1),
    (NUMBER, "It is −5", -5, 1),
    (NUMBER, "pages 10-20", "20", 0),
    (NUMBER, "1,2,3", "3", 1),
    (NUMBER, "about .5", "0.50", 1),
    (NUMBER, "Done.5", "5", 1),
    (NUMBER, 1e-7, "0.0000001", 1),
    (NUMBER, "9007199254740993", "9007199254740992", 0),
    (NUMBER, "0", 0, 1),
    (NUMBER, "none", 0, 0),
    ({"number": {"tolerance": 0.01}}, "1.01", "$1", 1),
    ({"number": {"tolerance": 0.01}}, "1.011", "$1", 0),
    (NUMBER | {"extract": {"regex": "#### (.*)", "expected": True}}, "#### 18\nStep 3", "9 * 2\n#### 18", 1),
    (EXACT | {"extract": {"regex": "(?i)(positive)|(negative)"}}, "So: Negative, not positive", "negative", 1),
    (EXACT | {"extract": {"path": "a.b"}}, 'Here:\n```json\n{"a": {"b": false}}\n```', "false", 1),
    (EXACT | {"extract": {"path": "length(a)"}}, {"a": 5}, "1", 0),
    ({"fuzzy": {}}, "The cat sat", "the cat, ran", 2 / 3),
    ({"fuzzy": {}}, "我爱猫", "我爱狗", 2 / 3),
    ({"fuzzy": {"atLeast": 0.6}}, "The cat sat", "the cat ran", 1),
    ({"fuzzy": {"atLeast": 0.7}}, "The cat sat", "the cat ran", 0),
    ({"fuzzy": {}}, "", "!", 0),
    ({"json": {}}, '```json\n{"a": 1}\n```', None, 1),
    ({"json": {}}, "```true```", None, 1),
    ({"json": {}}, 'Sure! {"a": 1}', None, 0),
    ({"json": {}}, '{"a": NaN}', None, 0),
    ({"json": {}}, None, None, 0),
    ({"json": {"schema": SCHEMA}}, {"a": 1}, None, 1),
    ({"json": {"schema": SCHEMA}}, '{"a": "1"}', None, 0),
    ({"json": {"schema": KEYED}}, {"x1": 1}, None, 1),
    ({"json": {"schema": KEYED}}, {"x1": "1"}, None, 0),
    ({"json": {"schema": KEYED}}, {"y": 1}, None, 0),
    ({"json": {"schema": {"uniqueItems": True}}}, [{"a": 1}, {"a": 1.0}], None, 0),
    ({"json": {"schema": {"uniqueItems": True}}}, [1, True], None, 1),
    (RECALL, ["a", "B", "x"], ["a", "b", "c", "d"], 0.5),
    (RECALL, [1, 2], "1; 2; 3; 4", 0.5),
    (RECALL, "- a\n- b", "['a', 'b']", 1),
    (RECALL, '["Smith, J", "b"]', '["Smith, J"]', 1),
    (RECALL, "doc10", "doc1", 0),
    (PRECISION, ["a", "a", "a", "x"], "a, b", 0.5),
    (PRECISION, [], "a", 0),
    ({"toolCalls": {"required": ["search"], "forbidden": ["pay"], "atMost": 2}}, SEARCHED, None, 1),
    ({"toolCalls": {"required": ["pay"]}}, SEARCHED, None, 0),
    ({"toolCalls": {"forbidden": ["search"]}}, SEARCHED, None, 0),
    ({"toolCalls": {"atMost": 1}}, SEARCHED, None, 0),
    ({"latency": {"atMost": 3}}, Output("", latency=3), None, 1),
    ({"latency": {"atMost": 3}}, Output("", latency=3.1), None, 0),
    ({"latency": {"zeroAt": 4}}, Output("", latency=1), None, 0.75),
    ({"latency": {"atMost": 3}}, Output(""), None, None),
    ({"cost": {"zeroAt": 0.1}}, Output("", usage=Usage(usd=0.2)), None, 0),
    ({"cost": {"atMost": 1}}, Output("", usage=Usage(unpriced=1)), None, None),
    *(({"value": {}}, given, None, 1) for given in (True, 1, "1", " TRUE")),
    ({"value": {}}, "0.25", None, 0.25),
    *(({"value": {}}, given, None, None) for given in (1.5, -1, "nan", "good", None, [1])),
]


@pytest.mark.parametrize(("metric", "output", "expected", "value"), SCORES)
async def test_scores(metric, output, expected, value):
    async with scoring(metric) as score:
        got = (await score(output, case(expected)))["m"]
    assert got.value == pytest.approx(value)
    if value in (0, None):
        assert got.reason
    if value == 1:
        assert not got.reason


@pytest.mark.parametrize(
    "expected",
    [
        {"total": 12.5, "paid": True, "to": {"city": "Oslo"}, "note": None},
        '{"total": 12.5, "paid": true, "to": {"city": "Oslo"}, "note": null}',
        "{'total': 12.5, 'paid': True, 'to': {'city': 'Oslo'}, 'note': None}",
    ],
)
async def test_fields_are_each_reported(expected):
    async with scoring({"fields": {}}) as score:
        scores = await score('{"total": "12.50", "paid": false, "to": {"city": "oslo"}, "more": 1}', case(expected))
        failures = [await score(output, case(expected)) for output in ("no idea", Output(error="boom"))]
    values = {name: each.value for name, each in scores.items()}
    assert values == {"m": 0.75, "m.total": 1, "m.paid": 0, "m.to.city": 1, "m.note": 1}
    assert scores["m"].reason == "paid: expected true, got false"
    for failure in failures:
        assert {name: each.value for name, each in failure.items()} == dict.fromkeys(values, 0)


async def test_reported_fields_are_bounded_but_all_count():
    async with scoring({"fields": {}}) as score:
        scores = await score({"f199": 1}, case({f"f{i}": 1 for i in range(200)}))
        assert await score({"new": 1}, case({"new": 1})) == {"m": Score(1)}
    assert (len(scores), scores["m"].value) == (65, 1 / 200)


@pytest.mark.parametrize(
    "metric",
    [
        {"regex": {"pattern": "^(a|aa)+$"}},
        EXACT | {"extract": {"regex": "^(a|aa)+$"}},
        {"json": {"schema": {"additionalProperties": {"pattern": "^(a|aa)+$"}}}},
        {"json": {"schema": {"additionalProperties": False, "patternProperties": {"^(a|aa)+$": {}}}}},
    ],
)
async def test_a_pattern_that_backtracks_is_stopped(metric, monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.02)
    text = "a" * 200 + "!"
    async with scoring(metric) as score:
        got = (await score({text: text} if "json" in metric else text, case("a")))["m"]
    assert got.value is None
    assert "took over" in got.reason


async def test_a_recursive_schema_is_stopped(monkeypatch):
    monkeypatch.setattr(schemas, "SECONDS", 0.05)
    branch = {"type": "array", "items": {"$ref": "#"}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "anyOf": [branch, branch | {"maxItems": 5}]}
    async with scoring({"json": {"schema": schema}}) as score:
        assert (await score("[[[]]]"))["m"].value == 1
        assert "took over" in (await score("[" * 40 + "1" + "]" * 40))["m"].reason


@pytest.mark.parametrize("unit", ["[", '{"a":', "9", "1,111", "`", "```a", " ", "-", "'."], ids=ascii)
async def test_a_degenerate_output_fails_every_check(unit):
    kinds = ("exact", "contains", "number", "fuzzy", "fields", "recall", "precision")
    metrics = [{"name": kind, kind: {}} for kind in kinds]
    metrics += [{"name": "json", "json": {"schema": SCHEMA}}, {"name": "path", "extract": {"path": "a"}} | EXACT]
    async with scoring(*metrics) as score:
        scores = await score(unit * 50_000, case({"z": 7}))
    assert {name: each.value for name, each in scores.items()} == dict.fromkeys(scores, 0)
    assert max(len(each.reason) for each in scores.values()) < 600


async def test_a_reason_repeats_neither_the_output_nor_a_long_list():
    labels = {"allowed": {"values": [f"label_{n}" for n in range(77)]}}
    async with scoring(labels, {"name": "part", "exact": {}, "extract": {"regex": "is (.*)"}}) as score:
        scores = await score("It is b", case("a"))
    assert [each.reason for each in scores.values()] == ["not one of the 77 allowed values", "expected 'a', got 'b'"]


@pytest.mark.parametrize(("output", "right", "allowed"), [("No.", 1, 1), ("false", 1, 1), ("Yes", 0, 1), ("0", 0, 0)])
async def test_an_unquoted_no_in_yaml_still_equals_the_word(output, right, allowed):
    async with scoring({"exact": {}}, {"name": "known", "allowed": {"values": [True, False]}}) as score:
        assert [each.value for each in (await score(output, case(False))).values()] == [right, allowed]


@pytest.mark.parametrize(("strict", "value"), [(False, 1), (True, 0)])
async def test_a_no_break_space_is_a_space(strict, value):
    async with scoring({"exact": {"strict": strict}}, {"name": "held", "contains": {"strict": strict}}) as score:
        assert [each.value for each in (await score("5\u202fkg", case("5\u00a0kg"))).values()] == [value, value]
