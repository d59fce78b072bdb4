"""What a column's name says of it."""

import re

ANSWERS = (  # The likeliest first.
    *("expected", "ground_truth", "gold", "reference", "ideal", "best_answer", "correct", "answer_key"),
    *("label", "labels", "answer", "answers", "target", "category", "intent", "class", "sentiment", "solution"),
    *("output", "completion", "summary", "translation"),
)
_ANSWER_WORDS = frozenset("_".join(ANSWERS).split("_"))
_QUALIFIERS = 8  # The first 8 of ANSWERS also count inside a longer name, as in `gold_answer`.
_TELLING = frozenset(
    (
        *("expected", "truth", "gold", "golden", "ideal", "correct", "incorrect", "answer", "answers", "label"),
        *("labels", "solution", "solutions", "explanation", "rationale", "cot", "distractor", "impossible"),
    )
)
_WHOLE_NAME = re.compile(r"references?|(mc\d_)?targets?(_scores)?|output|completion|aliases")
_INPUTS = frozenset(("q", "question", "input", "prompt", "text", "query", "context", "message", "problem"))


def words(name: str) -> str:
    """In lower case, with underscores between them."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")


def is_id(name: str) -> bool:
    return words(name).rpartition("_")[2] in ("id", "uuid", "idx")


def is_input(name: str) -> bool:
    return words(name) in _INPUTS


def is_usual(name: str) -> bool:
    """Whether datasets often have a column of this name."""
    return is_input(name) or words(name) in ("id", "name", *ANSWERS)


def answer_rank(name: str) -> tuple[bool, int] | None:
    """Lower is likelier. `gold_answer` is likelier than `answer`, and that than `gold_sources`."""
    spelt = words(name)
    for place, telling in enumerate(ANSWERS):
        if spelt == telling or (place < _QUALIFIERS and f"_{telling}_" in f"_{spelt}_"):
            return not _ANSWER_WORDS.issuperset(spelt.split("_")), place
    return None


def tells_answer(name: str) -> bool:
    """Whether it may give the answer away, as a second answer, the wrong ones or an explanation do."""
    parts = words(name).split("_")
    if parts[-1] in ("choices", "options") or parts[-1] in tuple("abcde"):  # As in answer_choices and answer_b.
        return False
    return bool(_WHOLE_NAME.fullmatch(words(name))) or not _TELLING.isdisjoint(parts)
