"""Rows with the same inputs are one piece of evidence, so they share a group."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.dataset import Dataset
from bakeoff_runners.datasets.names import is_input, words

_WORDS_IN_A_NAME, _LONGEST_NAME = 3, 64
_MOST_TAGS = 10
_encode = msgspec.json.Encoder(order="sorted").encode


def label(cell: Any) -> str:
    """Cells that look the same are the same."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    return "" if cell is None else _encode(cell).decode()


def group_copies(cases: Sequence[Case], spec: ExperimentSpec) -> None:
    """Groups that have a row in common become one, named as the first of them in the alphabet."""
    compared = _compared(cases, spec.dataset)
    telling = [name for name in compared if name not in spec.dataset.slices]
    if all(variant.facts.is_free for variant in spec.variants):
        # No variant reads an input, so the other columns may be only tags, or outputs that are not compared now.
        named = [name for name in telling if is_input(name) or _are_texts(case.inputs[name] for case in cases)]
        telling = named or (telling if _decide_the_answer(cases, telling, spec.dataset.expected) else [])
    if not telling:
        return
    merged_into: dict[str, str] = {}

    def root(group: str) -> str:
        while group in merged_into:
            merged_into[group] = merged_into.get(merged_into[group], merged_into[group])
            group = merged_into[group]
        return group

    firsts: dict[str, Case] = {}
    for case in _maybe_copies(cases, compared):
        inputs = {name: label(case.inputs[name]) for name in compared}
        key = digest(inputs)
        first = firsts.setdefault(key, case)
        if first is case or not any(inputs[name] for name in telling):
            continue
        for each in (first, case):
            each.group = each.group or f"copies:{key[:16]}"
        kept, *others = sorted({root(first.group or ""), root(case.group or "")})
        merged_into.update(dict.fromkeys(others, kept))
    for case in cases if merged_into else ():
        case.group = case.group and root(case.group)


def _maybe_copies(cases: Sequence[Case], columns: Sequence[str]) -> list[Case]:
    """Those that share a hash with another. It is far quicker than a digest, and rules out most rows."""
    hashes = [hash(tuple([label(case.inputs[name]) for name in columns])) for case in cases]
    counts = Counter(hashes)
    return [case for case, each in zip(cases, hashes, strict=True) if counts[each] > 1]


def _compared(cases: Sequence[Case], dataset: Dataset) -> list[str]:
    """The inputs, but for those that only name a row or its group. A group that is a whole text is an input."""
    inputs = list(cases[0].inputs)
    aside = {dataset.id} if dataset.id else {name for name in inputs if words(name) in ("id", "uuid", "idx")}
    if dataset.group and not _are_texts(case.group for case in cases):
        aside.add(dataset.group)
    return [name for name in inputs if name not in aside]


def _decide_the_answer(cases: Sequence[Case], columns: Sequence[str], expected: str | None) -> bool:
    """Whether rows that agree on these columns always agree on the answer, as they would not on mere tags."""
    answers: dict[tuple[str, ...], str] = {}
    for case in cases if expected else ():
        answer = label(case.hidden.get(expected or ""))
        if answers.setdefault(tuple(label(case.inputs[name]) for name in columns), answer) != answer:
            return False
    return len(set(answers.values())) > 1 or len(answers) > _MOST_TAGS  # Anything decides a constant.


def _are_texts(cells: Iterable[Any]) -> bool:
    """As against names and tags."""
    return any(len(text) > _LONGEST_NAME or len(text.split()) > _WORDS_IN_A_NAME for text in map(label, cells))
