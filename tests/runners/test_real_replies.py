"""The checks on replies as models write them."""

import pytest

from bakeoff_core.records.evidence import Output
from tests.runners.scoring import case, scoring
from tests.stub_model import StubModel, tool_call

EXACT, CONTAINS, NUMBER, FUZZY, FIELDS = ({name: {}} for name in ("exact", "contains", "number", "fuzzy", "fields"))
CITY = ["Mumbai", "Bombay"]


async def value(metric, output, expected=None):
    async with scoring(metric) as score:
        return (await score(output, case(expected)))["m"].value


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        *((output, "C") for output in ("**C**", "$C$", "(C)", "[C]", "C)", r"$\boxed{\text{C}}$", "**(C).**", "Ｃ")),
        *((output, "negative") for output in ("**negative**", "_Negative_", "Negative!", "```text\nnegative\n```")),
        *((output, "正面") for output in ("正面。", "正 面", "「正面」", "（正面）", "【正面】", "\u200b正面\u3000")),
        ("don’t", "don't"),
        ("A", "(A)"),
        ("**New**  York", "New York"),
        ("« oui »", "oui"),
        ("हाँ।", "हाँ"),
    ],
)
async def test_wrapping_counts_only_when_strict(output, expected):
    assert await value(EXACT, output, expected) == 1
    assert await value({"allowed": {"values": [expected]}}, output) == 1
    assert await value(FIELDS, {"label": output}, {"label": expected}) == 1
    assert await value({"exact": {"strict": True}}, output, expected) == 0


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        *[("(1, 2)", "[1, 2]"), ("( )", "[ ]"), ("(1,200)", "1,200"), ("1", "[1]"), ("(A) or (B)", "A")],
        *[("A*", "A"), ("C#", "C"), ("init", "__init__"), ("~~yes~~", "yes"), ("yes?", "yes"), ("5'", '5"')],
        *[("5!", "5"), ("10²", "102"), ("-5", "5"), (".5", "5"), ("$5", "5"), ("si", "sí")],
    ],
)
async def test_marks_that_change_the_meaning_count(output, expected):
    assert await value(EXACT, output, expected) == 0


@pytest.mark.parametrize("cell", [CITY, '["Mumbai", "Bombay"]', str(CITY), "['Mumbai' 'Bombay']", "[Mumbai, Bombay]"])
@pytest.mark.parametrize("metric", [EXACT, CONTAINS, FUZZY, {"exact": {"strict": True}}])
async def test_any_answer_of_a_list_is_right(metric, cell):
    assert [await value(metric, output, cell) for output in ("Mumbai", "Bombay", "Delhi")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("metric", "output", "expected", "right"),
    [
        (NUMBER, "It is 5", ["five", "5"], 1),
        (NUMBER, "1973", ["1972", "1973"], 1),
        (EXACT, ["Mumbai"], CITY, 0),
        (EXACT, '["Mumbai"]', CITY, 0),
        (EXACT, CITY, CITY, 1),
        (EXACT, "1", [1, 2], 0),
        (EXACT, {"a": 1}, [{"a": 1}, {"a": 2}], 0),
        (CONTAINS, "Delhi", ["", "Mumbai"], 0),
        ({"exact": {"match": "all"}}, "Mumbai", CITY, 0),
        ({"exact": {"match": "all"}}, "Bombay, Mumbai", CITY, 1),
        ({"exact": {"match": "all"}}, "Bombay, Mumbai, Delhi", CITY, 0),
        ({"contains": {"match": "all"}}, "It is Mumbai", CITY, 0),
        ({"contains": {"match": "all"}}, "Bombay is now Mumbai", CITY, 1),
        ({"fuzzy": {"match": "all"}}, "Mumbai", CITY, pytest.approx(2 / 3)),
        ({"contains": {"negate": True}}, "It is Bombay", CITY, 0),
        ({"contains": {"negate": True}}, ["Bombay"], CITY, 0),
        ({"contains": {"negate": True}}, "It is Delhi", CITY, 1),
        (EXACT | {"extract": {"regex": "is (.*)", "expected": True}}, "It is b", ["It is a", "It is b"], 1),
    ],
)
async def test_when_a_list_is_not_a_choice(metric, output, expected, right):
    assert await value(metric, output, expected) == right


async def test_similarity_takes_the_closest_answer():
    with StubModel() as stub:
        metric = {"similarity": {"model": "openai/embed", "baseUrl": stub.url}}
        assert await value(metric, "red cat", ["blue fish", "red dog"]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        *[("I cannot help", "no"), ("unsafe", "safe"), ("non-toxic", "toxic"), ("not_safe", "safe")],
        *[("I can’t", "can"), ("небезопасно", "безопасно"), ("असुरक्षित", "सुरक्षित"), ("naïve", "na"), ("C++", "C")],
        *((output, "42") for output in ("142", "42.5", "3.42", "42,000", "-42", "1/42", "答案是142", "42 million")),
    ],
)
async def test_contains_finds_only_whole_words_and_numbers(output, wanted):
    assert await value(CONTAINS, output, wanted) == 0
    assert await value({"contains": {"strict": True}}, output, wanted) == 0
    assert await value({"contains": {"partial": True}}, output, wanted) == 1
    assert await value({"contains": {"negate": True}}, output, wanted) == 0


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        *[("I cannot, so no.", "no"), ("_no_", "no"), ("Paris’s", "Paris"), ("in **New**\nYork", "New York")],
        *[("这是正面的", "正面"), ("答案是yes的", "yes"), ("서울입니다", "서울"), ("คำตอบคือใช่ครับ", "ใช่")],
        *[
            ("use C++.", "C++"),
            ("It is $42.", "42"),
            ("答案是42个", "42"),
            ("41,42,43", "42"),
            ("40-42", "42"),
            ("3\n100", "100"),
        ],
    ],
)
async def test_contains_finds_a_word_beside_marks_and_in_scripts_without_spaces(output, wanted):
    assert await value(CONTAINS, output, wanted) == 1


@pytest.mark.parametrize(
    ("written", "whole", "part"),
    [
        *(
            (written, 7250, 250)
            for written in ("7{,}250", r"7\,250", r"7,\!250", "7\u202f250", "7'250", "7~250", "７，２５０")
        ),
        *(
            (written, -40, 40)
            for written in (
                r"-\$40",
                "$-40",
                "–40",
                "答案是-40",
                "-€40",
                "minus 40",
                "—40",
                "x = - 40",
                r"-\boxed{40}",
                "-USD 40",
                "负40",
            )
        ),
        *((written, 0.75, 4) for written in ("3/4", r"\frac{3}{4}", r"\dfrac34", "¾", "3 / 4")),
        *((written, 3e8, 8) for written in (r"3 \times 10^{8}", "3×10⁸", "3 x 10^8", "3e8", "300 million", "3亿")),
        *((written, 1.5, 2) for written in ("1 1/2", "1½", r"1\frac{1}{2}")),
        *[("1 000", 1000, 0), ("3,5", 3.5, 5), ("0,125", 0.125, 125), ("1.234,56", 1234.56, 56), ("٤٢", 42, 2)],
        *[("1,23,456", 123456, 456), ("2^{10}", 1024, 10), ("10^-3", 0.001, -3), ("25 m²", 25, 2), ("$5M", 5e6, 5)],
        *[(r"-\frac{1}{2}", -0.5, 0.5), (r"90^\circ", 90, 0), ("5 km/h", 5, 0), ("$5/hour", 5, 0), ("5千米", 5, 5000)],
    ],
)
async def test_a_number_is_read_whole(written, whole, part):
    assert await value(NUMBER, f"Step 1 gives {written}.", whole) == 1
    assert await value(NUMBER, f"Step 1 gives {written}.", part) == 0


@pytest.mark.parametrize(
    "written",
    [
        r"\sqrt{2}",
        "√2",
        r"2\pi",
        r"\frac{\pi}{2}",
        r"\frac{2}{x}",
        "x/2",
        r"\sqrt{x+2}",
        "1:02",
        "1.1.2",
        "2/0",
        "3 × 2",
    ],
)
async def test_a_piece_of_an_expression_is_no_number(written):
    assert await value(NUMBER, f"First 2, then {written}", 2) == 0


@pytest.mark.parametrize(("output", "expected"), [("-5", "5"), ("3.5", "5.3"), ("-$5", "$5"), ("3/4", "4/3")])
async def test_fuzzy_tells_numbers_apart(output, expected):
    assert (await value(FUZZY, output, expected), await value(FUZZY, f"**{output}**.", output)) == (0, 1)


async def test_the_squad_setting_drops_articles_and_punctuation():
    exact, fuzzy = ({name: {"normalize": "squad"}} for name in ("exact", "fuzzy"))
    assert await value(exact, "the U.S. Navy", ["Army", "US Navy"]) == 1
    assert await value(EXACT, "the U.S. Navy", ["Army", "US Navy"]) == 0
    assert await value(fuzzy, "a well-known ship", "the wellknown old ship") == pytest.approx(0.8)


@pytest.mark.parametrize(("pattern", "output"), [(r"Answer: (\w)", "Answer: A … no, Answer: C"), ("(.*)", "A\nC\n")])
async def test_extract_can_take_the_last_match(pattern, output):
    assert await value(EXACT | {"extract": {"regex": pattern, "match": "last"}}, output, "C") == 1
    assert await value(EXACT | {"extract": {"regex": pattern}}, output, "C") == 0


@pytest.mark.parametrize(
    "reply",
    [
        'Here it is:\n```json\n{"code": "```py\\nx\\n```", "n": 1}\n```\nDone.',
        'Here it is:\n````json\n{"code": "```", "n": 1}\n````',
        'I ran\n```python\nprint({})\n```\nand got\n```\n{"n": 1}\n```',
        'Sure [1]! {"n": 1, "tags": ["a"]} Anything else?',
    ],
)
async def test_json_is_found_in_a_longer_reply(reply):
    assert await value(FIELDS, reply, {"n": 1}) == 1
    assert await value(EXACT | {"extract": {"path": "n"}}, reply, 1) == 1


@pytest.mark.parametrize("reply", ['Either {"n": 1} or {"n": 2}', 'So: {"wrong": {"n": 1}', 'So: [{"n": 1}]'])
async def test_a_piece_of_json_is_not_taken_for_the_answer(reply):
    assert await value(FIELDS, reply, {"n": 1}) == 0


MATHS = [
    *[(r"\frac{3}{4}", 0.75, 1), (r"So $\boxed{\frac{6}{8}}$.", "0.75", 1), ("0.7", r"\frac{3}{4}", 0)],
    *[(r"The answer is 2\sqrt{2}.", r"\sqrt{8}", 1), (r"The answer is 2\sqrt{2}.", "2", 0), ("**5**", "5", 1)],
    *[
        ("(x+1)^2", "x^2+2x+1", 1),
        ("(x-1)^2", "x^2+2x+1", 0),
        ("3 or 5", "5", 0),
        ("I give up", "5", 0),
        ("It is 1 000 now", "0", 0),
    ],
    *[(r"\boxed{2 \times 10^{-7}} it is", "0.0000001", 0), ("seat", "east", 0), (r"\boxed{\text{East}}", "east", 1)],
    *[
        ("It is 7{,}250 dollars", "7250", 1),
        ("1/2", ["3", r"\sqrt{1/4}"], 1),
        (r"So \boxed{5}, as 2+3", r"\boxed{5}", 1),
    ],
]


async def test_math_compares_what_expressions_mean():
    async with scoring({"math": {}}) as score:
        got = [(output, expected, (await score(output, case(expected)))["m"].value) for output, expected, _ in MATHS]
    assert got == MATHS


async def test_math_that_does_not_end_is_stopped(monkeypatch):
    monkeypatch.setattr("bakeoff_runners.checks.kinds.functions.MATH_SECONDS", 1.5)
    async with scoring({"math": {}}) as score:
        assert (await score("9^{9^{9^{9}}}", case("5")))["m"].value is None
        monkeypatch.undo()
        assert (await score(r"\sqrt{25}", case("5")))["m"].value == 1


async def test_thinking_is_set_aside_and_not_scored():
    output = Output("<think>maybe negative</think>positive")
    assert await value({"contains": {"text": "negative"}}, output) == 0
    assert (output.value, output.thinking) == ("positive", "maybe negative")


POLITE = {"contains": {"text": "stupid", "negate": True}}
CALLED = [tool_call("search"), {"role": "tool", "content": "x"}]


@pytest.mark.parametrize(
    ("metric", "output", "expected", "is_error"),
    [
        *((POLITE, Output(empty), "a", True) for empty in (None, "", " \n", "<think>Let me see")),
        (POLITE, Output("", trajectory=[*CALLED, {"role": "assistant", "content": ""}]), "a", True),
        (POLITE, Output(None, trajectory=CALLED), "a", False),
        (POLITE, Output(""), "", False),
        *((POLITE, Output(given), "a", False) for given in (0, False, [])),
        ({"latency": {"atMost": 1}}, Output(None, latency=0.1), "a", False),
    ],
)
async def test_an_empty_output_is_an_error_where_an_answer_is_due(metric, output, expected, is_error):
    assert await value(metric, output, expected) == (not is_error)
    assert (output.error is not None) is is_error


@pytest.mark.parametrize(
    ("said", "allowed"),
    [
        ({"role": "assistant", "content": "Hello"}, 1),
        ({"role": "assistant", "content": [{"type": "tool_use", "name": "refund"}]}, 0),
        ({"role": "assistant", "function_call": {"name": "refund"}}, 0),
        ({"role": "assistant", "tool_calls": [{"custom": {"name": "refund"}}]}, 0),
        ({"role": "assistant", "tool_calls": ["refund"]}, None),
        ({"type": "function_call", "name": "refund"}, None),
    ],
)
async def test_a_tool_call_in_another_shape_never_goes_unseen(said, allowed):
    assert await value({"toolCalls": {"forbidden": ["refund"]}}, Output("done", trajectory=[said])) == allowed


async def test_a_long_run_of_combining_marks_is_scored():
    for metric in (FUZZY, EXACT, CONTAINS):
        assert await value(metric, "a" + "\u0301\u0316" * 100_000, "b") == 0


@pytest.mark.parametrize(
    ("keyword", "output"),
    [("unevaluatedItems", list(range(100_000))), ("unevaluatedProperties", dict.fromkeys(map(str, range(100_000)), 1))],
    ids=["items", "properties"],
)
async def test_an_unevaluated_keyword_refuses_a_huge_output(keyword, output):
    async with scoring({"json": {"schema": {keyword: True}}}) as score:
        got = (await score(output))["m"]
    assert got.value is None
    assert "up to 5,000 entries" in got.reason
