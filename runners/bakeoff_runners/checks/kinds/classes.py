"""The `classification` check: which of the dataset's classes an output names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, Score, Snapshot
from bakeoff_core.records.notes import TAKEN_FOR
from bakeoff_core.spec import ExperimentSpec, metrics
from bakeoff_runners.checks.base import PASS, PlainCheck, fail
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.text import numerals, texts, values
from bakeoff_runners.text.choices import Choices
from bakeoff_runners.text.values import as_text, quoted

MOST_CLASSES = 2000
_LONGEST_CLASS = 100


def _class_name(cell: Any) -> str:
    if isinstance(cell, dict) or values.as_list(cell) is not None:
        raise ValueError("holds more than one class. For several labels a case, use `recall` and `precision`")
    if len(name := as_text(cell).strip()) > _LONGEST_CLASS:
        raise ValueError(f"is too long for a class, which has at most {_LONGEST_CLASS} characters")
    return name


def _key(text: str) -> str:
    """Equal for two spellings of one class."""
    return texts.folded(text).replace("_", " ")


class ClassificationCheck(PlainCheck[metrics.Classification], kind="classification"):
    expects = ExpectedForm(_class_name)

    def prepare(self) -> None:
        self._classes: dict[str, str] = {}
        self._read_label = lru_cache(maxsize=4096)(self._read)

    def meet(self, snapshot: Snapshot) -> None:
        self._classes = {_key(name): name for name in snapshot.classes.get(self.metric.name, ())}

    def score(self, subject: Subject) -> Score:
        reply, expected = as_text(subject.value), subject.expected
        if reply == expected:
            return PASS
        named = (self._read_label if len(reply) <= _LONGEST_CLASS else self._read)(reply, subject.is_cut_short)
        if named is None:
            return fail(
                f"expected {quoted(expected)}, got no class" + (f" in {quoted(reply)}" if subject.is_part else "")
            )
        if _key(named) == _key(expected):
            return PASS
        return Score(0.0, f"expected {quoted(expected)}, got {quoted(named)}", TAKEN_FOR + named)

    def _read(self, reply: str, is_cut_short: bool) -> str | None:
        if not self._classes:
            return None
        folded = texts.folded(reply)
        if whole := self._classes.get(_key(reply)):
            return whole
        if (number := numerals.alone(folded)) is not None:
            return next((name for key, name in self._classes.items() if numerals.alone(key) == number), None)
        # A made-up label such as not_fraud or card_arrival_late holds a class, and is not that class.
        if "_" in folded and re.fullmatch(r"\w+", folded):
            return None
        picked = self._choices.picked(reply, is_cut_short)
        return picked and self._classes.get(_key(picked))

    @cached_property
    def _choices(self) -> Choices:
        return Choices(list(self._classes.values()))


def classify_cases(spec: ExperimentSpec, cases: Sequence[Case]) -> dict[str, list[str]]:
    """Gives each case its true classes, and returns each metric's. A class goes by its commonest spelling."""
    found = {}
    for metric in (metric for metric in spec.metrics if metric.classification):
        selection = ClassificationCheck(metric, spec, {}, {}).selection
        labelled = [(case, selection.expected(case)) for case in cases if selection.applies(case)]
        counts = Counter(spelling for _, spelling in labelled)
        names: dict[str, str] = {}
        for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
            names.setdefault(_key(spelling), spelling)
        if len(names) > MOST_CLASSES:
            raise InvalidInput(
                f"spec.metrics.{metric.name}: {selection.column!r} has {len(names):,} different values, and "
                f"`classification` takes at most {MOST_CLASSES:,} classes. For open answers, use `exact`."
            )
        for case, spelling in labelled:
            case.classes = case.classes | {metric.name: names[_key(spelling)]}
        found[metric.name] = sorted(names.values())
    return found
