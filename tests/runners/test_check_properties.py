"""What holds for every check, on replies drawn from a seed."""

import random
from decimal import Decimal

import pytest

from tests.runners.scoring import case, scoring

WORDS = ["C", "F", "no", "none", "safe", "unsafe", "New York", "York", "don't", "正面", "负面", "नहीं", "да", "café"]
WRAPPERS = ["**{}**", "*{}*", "_{}_", "`{}`", '"{}"', "“{}”", "「{}」", "${}$", r"\({}\)", r"\boxed{{{}}}", "{}。"]
THINKING = ["<think>{}</think>", "<thinking>\n{}\n</thinking>\n\n", "{}\n</think>\n"]
SPACES = [" ", "\n", "\t", "\u00a0", "\u3000", "\r\n"]
OF_TEXT = [{"name": kind, kind: {}} for kind in ("exact", "contains", "fuzzy", "recall")]
OF_TEXT += [{"name": "allowed", "allowed": {"values": WORDS[::2]}}, {"name": "without", "contains": {"negate": True}}]
OF_NUMBERS = [{"name": kind, kind: {}} for kind in ("exact", "contains", "fuzzy", "number")]


def disguised(answer, thought, draw):
    for wrapper in draw.sample(WRAPPERS, draw.randint(0, 3)):
        answer = wrapper.format(answer)
    answer = draw.choice(SPACES) + answer.replace("New ", "New" + " " * draw.randint(1, 3)) + draw.choice(SPACES)
    return draw.choice(THINKING).format(f"Is it {thought}?") + answer if draw.random() < 0.5 else answer


def number(draw):
    return Decimal(draw.randint(-(10 ** draw.randint(1, 8)), 10 ** draw.randint(1, 8))).scaleb(-draw.choice([0, 0, 2]))


def spelt(value, draw):
    separator = draw.choice(["", ",", "{,}", r"\,", " ", "\u202f"])
    sign = draw.choice("-−–") if value < 0 else ""
    return sign + draw.choice(["", "", r"\$", "€"]) + f"{abs(value):,}".replace(",", separator)


def values(scores):
    return {name: score.value for name, score in scores.items()}


@pytest.mark.parametrize(
    ("metrics", "answer"),
    [(OF_TEXT, lambda draw: draw.choice(WORDS)), (OF_NUMBERS, lambda draw: str(number(draw)))],
    ids=["words", "numbers"],
)
async def test_wrapping_spacing_and_thinking_never_change_a_score(metrics, answer):
    draw = random.Random(0)
    async with scoring(*metrics) as score:
        for _ in range(1000):
            expected = answer(draw)
            bare = draw.choice([expected, answer(draw)])
            reply = disguised(bare, draw.choice([expected, answer(draw)]), draw)
            assert values(await score(reply, case(expected))) == values(await score(bare, case(expected))), reply


async def test_a_different_word_never_scores_one():
    draw = random.Random(1)
    async with scoring(*OF_TEXT[:4]) as score:
        for _ in range(1000):
            expected, other = draw.sample([word for word in WORDS if word != "York"], 2)
            reply = disguised(other, expected, draw)
            assert max(values(await score(reply, case(expected))).values()) < 1, (reply, expected)


async def test_a_number_equals_itself_and_none_of_its_parts():
    draw = random.Random(2)
    async with scoring(*OF_NUMBERS) as score:
        for _ in range(1000):
            value = number(draw)
            digits, cut = str(abs(value)), draw.randint(1, 4)
            reply = disguised(spelt(value, draw), value, draw)
            assert (await score(reply, case(str(value))))["number"].value == 1, reply
            others = {-value, value + 1, Decimal(digits[-cut:]), Decimal(digits[:cut])} - {value}
            for other in sorted(others):
                assert max(values(await score(reply, case(str(other)))).values()) < 1, (reply, other)
