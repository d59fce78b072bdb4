"""The checks that a column of right answers calls for."""

import re
from collections.abc import Iterator
from statistics import fmean

from bakeoff.authoring.profiling import Column
from bakeoff.authoring.prompts import DraftPrompt
from bakeoff_core.spec.base import Json
from bakeoff_runners.datasets import derived, names
from bakeoff_runners.text.texts import folded
from bakeoff_runners.text.values import as_text, is_blank

_SHORT_ANSWER = 40  # Characters. A longer answer can be right in many wordings.
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|infty|left|circ|cdot|times)(?![a-z])|\w\^[{\d]")
_ANSWER_OR_ALL = {"regex": r"(?is)(?:.*answer\W*(?:is\b|:))?[:\s]*(.+)"}

Commented = tuple[Json, str]


class AnswerKey:
    def __init__(self, column: Column, rows: list[Json], prompt: DraftPrompt) -> None:
        self.column, self.rows, self.prompt, self.options = column, rows, prompt, prompt.options
        self.cells = [row[column.name] for row in rows if not is_blank(row.get(column.name))]

    def labels(self) -> list[str]:
        if self.options:
            return self.options.labels
        if self._is_mathematics():
            return []
        rarest_first = reversed(self.column.labels)  # The commonest spelling is kept.
        return sorted({folded(label): label.strip() for label in rarest_first}.values())

    def metrics(self) -> Iterator[Commented]:
        answers = self.column
        if options := self.options:
            yield {"name": "accuracy", "exact": {"options": options.template}}, "The reply picks the right option."
        elif self._is_mathematics():
            yield {"name": "accuracy", "math": {}}, "The reply's answer is mathematically equal to the right one."
        elif labels := self.labels():
            picks = {"name": "accuracy", "exact": {}, "extract": {"oneOf": labels}}
            yield picks, "The reply picks the right label."
            valid = {"name": "valid", "weight": 0, "allowed": {"values": labels}}
            yield valid, "Only reported: it is a label and no more."
        elif answers.kind == "number":
            yield {"name": "accuracy", "number": {"tolerance": 0}}, "The reply's marked or last number is right."
        elif answers.kind == "object":
            yield {"name": "fields", "fields": {}}, "The share of fields that are right. Each is reported too."
            yield {"name": "is-json", "weight": 0, "json": {}}, "Only reported: the reply is JSON and nothing else."
        elif answers.kind == "list" and not self._are_alternatives():
            listed = {"when": answers.name} if "[]" in map(as_text, self.cells) else {}
            yield {"name": "recall", "recall": {}} | listed, "The share of the expected items that the reply lists."
            yield {"name": "precision", "precision": {}} | listed, "The share of its items that were expected."
        elif self._is_a_sequence():
            whole = {"name": "accuracy", "exact": {}, "extract": _ANSWER_OR_ALL}
            yield whole, "What follows the reply's last `answer is`, or else all of it, is the right answer."
        elif self._length() <= _SHORT_ANSWER:
            which = "one of the right answers" if answers.kind == "list" else "the right answer"
            yield {"name": "has-answer", "contains": {"asAnswer": True}}, f"The reply gives {which}."
            yield {"name": "overlap", "weight": 0, "fuzzy": {}}, "Only reported: it holds little else."
        else:
            yield {"name": "overlap", "weight": 0, "fuzzy": {}}, "Only reported: words shared with the right answer."

    def _length(self) -> float:
        """The mean, of the shortest answer where several are right."""
        if self.column.kind != "list":
            return self.column.length
        return fmean(min(len(as_text(each)) for each in cell) for cell in map(derived.structured, self.cells))

    def _are_alternatives(self) -> bool:
        """Whether any one item of a list is right, as against all of them together."""
        lists = map(derived.structured, self.cells)
        are_texts = all(cell and all(isinstance(each, str) for each in cell) for cell in lists)
        asks_for_all = re.search(r"\b(list|json|array)\b", self.prompt.typed, re.IGNORECASE)
        is_answers = re.search("answer|ideal|alias|reference|accept|target", names.words(self.column.name))
        return are_texts and bool(is_answers) and not asks_for_all

    def _is_a_sequence(self) -> bool:
        """Whether the answers are symbols, or the input's own words in a new order. Then only all of it is right."""
        shown = self.prompt.shown

        def is_one(row: Json) -> bool:
            answer = as_text(row.get(self.column.name) or "")
            words = re.findall(r"\w+", answer)
            given = " ".join(as_text(row.get(name)) for name in shown)
            is_plain = not re.search(r"[.,:;!?]", answer)
            return not words or (is_plain and set(words) <= set(re.findall(r"\w+", given)))

        is_quoted = self.column.length <= _SHORT_ANSWER and re.search(r"\w", self.column.example)
        return self.column.kind == "text" and not is_quoted and all(map(is_one, self.rows))

    def _is_mathematics(self) -> bool:
        if self.column.kind not in ("text", "label"):
            return False
        texts = list(map(as_text, self.cells))
        formulas = [text for text in texts if "\\boxed" in text or (len(text) <= 80 and _LATEX.search(text))]
        asks_for_a_box = "\\boxed" in self.prompt.typed and any(re.search(r"\d", text) for text in texts)
        return asks_for_a_box or len(formulas) >= len(self.rows) / 10
