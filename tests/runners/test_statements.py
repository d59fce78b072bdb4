import pytest

from bakeoff_runners.text import statements
from bakeoff_runners.text.choices import Choices, picks

OPTIONS = "A. London\nB. Paris\nC. Rome\nD. Berlin"
PICKED = {
    "B is incorrect.": "",
    "B is wrong. The capital is Rome.": "",
    "I can rule out B, but cannot say which of the rest.": "",
    "答案不是B": "",
    "答案是B": "B",
    "Answer: B is wrong, so C": "C",
    "The answer is B. Wait, no, it is C.": "C",
    "The answer is B. Wait, that is wrong.": "",
    "The answer is B. Wait, let me check. Yes, B.": "B",
    "The answer is B.\n\nActually, on reflection, C.": "C",
    "B. Hmm, actually no: D.": "D",
    "Many people think the answer is B, but it is actually C.": "C",
    "C\n\nExplanation: A tempting answer is B, but that is wrong.": "C",
    "If the answer is B, then the premise fails. So C.": "C",
    "None of the above. The closest distractor is B.": "",
    "The answer is B (or possibly C).": "",
    "The answer is B.\nThe answer could also be C.": "",
    "Option A is wrong. Option C is wrong. Option B is correct.": "B",
    "**A. London** is in England.\n**B. Paris** is in France.\n\nSo **B. Paris** is correct.": "B",
    "**B. Paris**\n\nA common wrong answer is C.": "B",
    "Answer: A\nCorrection: B": "B",
    "Both B and C are correct.": "",
    "Paris": "B",
    "B. Rome": "",
    "A: Paris": "",
}


@pytest.mark.parametrize("reply", PICKED)
def test_only_the_option_that_a_reply_commits_to_is_right(reply):
    assert "".join(label for label in "ABCD" if picks(reply, OPTIONS, label)) == PICKED[reply]


@pytest.mark.parametrize(("reply", "right"), [("A, C", 1), ("CA", 1), ("A and C", 1), ("A", 0), ("A or C", 0)])
def test_several_right_options_must_all_be_picked(reply, right):
    assert picks(reply, OPTIONS, "AC") == right


@pytest.mark.parametrize(
    "reply",
    [
        "It isn't really positive.",
        "There is nothing positive about this review.",
        "I would not call this positive.",
        "I can't tell whether this is positive.",
        '{"positive": false}',
        "Neutral, with slightly positive words.",
    ],
)
def test_a_label_that_is_denied_or_doubted_is_not_picked(reply):
    assert Choices(["positive", "negative"]).picked(reply) is None


def test_a_label_may_be_spelt_as_people_write_it():
    choices = Choices(["entailment", "not_entailment"])
    assert choices.picked("So: Not entailment") == "not_entailment"
    assert choices.picked("There is no entailment.") is None
    assert Choices(["true", "false"]).picked("No, that is not true.") == "false"


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("\\boxed{12}\n\nCheck: 12 - 5 = 7", 12),
        ("Answer: 17\nConfidence: 100%", 17),
        ("The answer is 20 dollars for 3 days.", 20),
        ("Answer: 3 + 4 = 7", 7),
        ("Answer:\n1. Add them.\n2. That makes 9.", 9),
        ("The answer is 5. Wait, no, 6.", 6),
        ("Either 20 or 21.", None),
        ("The answer is 20 or 21.", None),
        ("20-22", None),
        ("It is not 23.", None),
        ("x > 4", None),
        ("I cannot solve this as I am GPT 5", None),
    ],
)
def test_the_number_that_a_reply_commits_to(reply, number):
    assert statements.number(reply) == number


def test_a_reply_that_was_cut_short_needs_a_marked_number():
    assert statements.number("First 10 + 20 = 30, and then we", is_cut_short=True) is None
    assert statements.number("\\boxed{30}. To check, we", is_cut_short=True) == 30


@pytest.mark.parametrize(
    ("answer", "reply", "right"),
    [
        ("Paris", "The answer is Paris.", True),
        ("Paris", "The capital of France is **Paris**, not Lyon.", True),
        ("Paris", "It's Paris, France.", True),
        ("The Beatles", "Beatles", True),
        ("Zürich", "Zurich", True),
        ("北京", "首都是北京。", True),
        ("Paris", "Either Lyon or Nice or Paris or Rome; I do not know.", False),
        ("Rome", "Not Rome; it is Milan.", False),
        ("Bern", "Bern. Wait, no, Zurich.", False),
        ("US", "Tell us more", False),
        ("two", "twenty-two", False),
        ("York", "New York", False),
        ("Sydney", "Canberra, although many think it is Sydney.", False),
    ],
)
def test_an_open_answer_must_be_given_and_not_only_mentioned(answer, reply, right):
    assert statements.asserts(reply, answer) is right
