import pytest

from bakeoff_runners.text.choices import Choices, picks

LETTERS, MOODS = list("ABCD"), ["positive", "negative", "not sure"]


@pytest.mark.parametrize(
    ("labels", "reply", "picked"),
    [
        (LETTERS, "c", "C"),
        (LETTERS, "A tough one, but I would go with C.", "C"),
        (LETTERS, "I would go with A given the facts.", "A"),
        (LETTERS, "B. Vitamin C", "B"),
        (LETTERS, "Answer: A. No, wait. **Answer:** (C), as D is wrong.", "C"),
        (LETTERS, "The answer is A because B is wrong.", "A"),
        (LETTERS, "The answer is B, and C is wrong.", "B"),
        (LETTERS, "It is not A. It is $\\boxed{D}$", "D"),
        (LETTERS, "The answer is not B.", None),
        (LETTERS, "The answer is A or B.", None),
        (LETTERS, "A, B, C, D", None),
        (LETTERS, '{"reasoning":"A is wrong","answer":"B"}', "B"),
        (LETTERS, "B. Paris is tempting, but the capital is Oslo (C).", "C"),
        (LETTERS, "A. Lima\nB. Oslo\nC. Rome", None),
        (LETTERS, "A good question, which I cannot answer.", None),
        (["(A)", "(I)"], "I think it is A.", "(A)"),
        (MOODS, "This review is Positive, not negative.", "positive"),
        (MOODS, "Either positive or negative.", None),
        (MOODS, "It is non-negative.", None),
        (MOODS, "I am not sure.", "not sure"),
        (["yes", "no"], "Yes, there is no doubt.", "yes"),
        (["yes", "no"], "I have no idea.", None),
        (["card", "card_arrival"], "That is card_arrival.", "card_arrival"),
        (["1", "2"], "About 1.5 or 12, so 2.", "2"),
        (["1", "-1"], "It is -1.", "-1"),
    ],
)
def test_the_label_that_a_reply_picks(labels, reply, picked):
    assert Choices(labels).picked(reply) == picked


@pytest.mark.parametrize(
    ("reply", "is_cut_short", "is_right"),
    [
        ("Answer: B. Paris", False, True),
        ("Answer: B. Oslo", False, False),
        ("Let me check each option.\n\nB) Paris: this", True, False),
        ("Let me check.\nThe answer is B, since", True, True),
        ("It is B because", True, True),
    ],
)
def test_an_option_that_is_contradicted_or_only_being_weighed_is_not_picked(reply, is_cut_short, is_right):
    assert picks(reply, "A. Rome\nB. Paris\nC. Oslo", "B", is_cut_short) == is_right
