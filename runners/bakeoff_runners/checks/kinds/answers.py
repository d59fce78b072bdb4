"""The checks that read an output as one answer."""

from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Score
from bakeoff_core.spec import metrics
from bakeoff_runners.checks.base import PASS, PlainCheck, as_score, blaming, fail, graded
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.templates import Template, check_template
from bakeoff_runners.text import choices, numerals, statements, texts, values
from bakeoff_runners.text.patterns import search
from bakeoff_runners.text.values import as_text, quoted

_LONGEST_LIST = 50
_LONGEST_LABEL = 100
_NEAR_MISSES = {
    notes.FORM_STRICT: "only case, spacing or the marks around it differ",
    notes.FORM_NUMBER: "it is the same number, written in another way",
    notes.FORM_PUNCTUATION: "only punctuation or an article differs",
    notes.FORM_SENTENCE: "the output holds it among other words",
}


class ExactCheck(PlainCheck[metrics.Exact], kind="exact"):
    expects = ExpectedForm(lambda cell: cell, any_of=True)

    def prepare(self) -> None:
        self._compare_labels = lru_cache(maxsize=4096)(self._compare)  # The same mistakes recur.
        with blaming(f"{self.where}.options"):
            self._options = Template(self.settings.options) if self.settings.options else None

    def validate(self, columns: Collection[str], folder: Path) -> None:
        if self.settings.options:
            check_template(self.settings.options, f"{self.where}.options", columns)

    def score(self, subject: Subject) -> Score:
        value, expected = subject.value, subject.expected
        if self._options:
            listed = self._options.render(subject.case.columns)
            is_right = choices.picks(as_text(value), listed, as_text(expected), subject.is_cut_short)
            return PASS if is_right else fail(f"does not pick {quoted(expected)}")
        if isinstance(value, str) and isinstance(expected, str) and len(value) + len(expected) <= _LONGEST_LABEL:
            return PASS if value == expected else self._compare_labels(value, expected, subject.is_part)
        return self._compare(value, expected, subject.is_part)

    def _compare(self, value: Any, expected: Any, is_part: bool) -> Score:
        if self._same(value, expected) or (self.settings.match == "all" and self._lists_all(value, expected)):
            return PASS
        # A reason is read beside its output, so it quotes only a part that `extract` picked.
        reason = f"expected {quoted(expected)}" + (f", got {quoted(value)}" if is_part else "")
        kind = _near_miss(value, expected, self.settings.strict)
        return Score(0.0, f"{reason}; {_NEAR_MISSES[kind]}", kind) if kind else fail(reason)

    def _same(self, actual: Any, expected: Any) -> bool:
        if self.settings.normalize:
            return texts.squad_words(as_text(actual)) == texts.squad_words(as_text(expected))
        return values.same(actual, expected, self.settings.strict)

    def _lists_all(self, actual: Any, expected: Any) -> bool:
        wanted = values.as_list(expected)
        if not wanted:
            return False
        listed = (values.as_list(actual) or values.items(actual).values()) if len(wanted) > 1 else [actual]
        has_all = all(any(self._same(each, answer) for each in listed) for answer in wanted)
        return has_all and all(any(self._same(each, answer) for answer in wanted) for each in listed)


def _near_miss(actual: Any, expected: Any, strict: bool) -> str | None:
    """How a wrong answer may differ from the expected one only in form. This never changes a score."""
    if strict and values.same(actual, expected, strict=False):
        return notes.FORM_STRICT
    if not isinstance(actual, str) or isinstance(expected, list | dict):
        return None
    wanted = texts.folded(values.as_text(expected))
    if len(actual) < 2 * len(wanted) + 20 and (kind := _respelling(texts.folded(actual), wanted)):
        return kind
    # Of one letter only the capital counts, or each "a" would be the answer A.
    text, wanted = (actual, wanted.upper()) if len(wanted) == 1 else (actual.casefold(), wanted)
    if not wanted or wanted not in text:
        return None
    # A worked solution holds many numbers, and its answer is the last.
    is_answer = numerals.last(text) == Decimal(wanted) if wanted.isdecimal() else texts.holds_whole(text, wanted)
    return notes.FORM_SENTENCE if is_answer else None


def _respelling(got: str, wanted: str) -> str | None:
    if wanted.isalpha() and got.isalpha():
        return None
    if (number := numerals.alone(wanted)) is not None:
        return notes.FORM_NUMBER if numerals.alone(got) == number else None
    words = texts.squad_words(wanted)
    return notes.FORM_PUNCTUATION if words and words == texts.squad_words(got) else None


class AllowedCheck(PlainCheck[metrics.Allowed], kind="allowed"):
    def prepare(self) -> None:
        allowed = self.settings.values
        self._spelling = str if self.settings.strict else texts.folded
        self._spellings = {self._spelling(each) for each in allowed if isinstance(each, str)}
        self._not_plain = [each for each in allowed if not isinstance(each, str) or each.startswith(("[", "{"))]
        listed = as_text(allowed)
        self._wording = listed if len(listed) <= _LONGEST_LIST else f"the {len(allowed):,} allowed values"

    def score(self, subject: Subject) -> Score:
        value = subject.value
        if isinstance(value, str) and self._spelling(value) in self._spellings:
            return PASS
        others = self._not_plain if isinstance(value, str) else self.settings.values
        if any(values.same(value, each, self.settings.strict) for each in others):
            return PASS
        return fail((f"{quoted(value)} is " if subject.is_part else "") + f"not one of {self._wording}")


class ContainsCheck(PlainCheck[metrics.Contains], kind="contains"):
    def prepare(self) -> None:
        settings = self.settings
        # What is forbidden is found inside a word too, as a doubt must not favour the output.
        self._holds = str.__contains__ if settings.partial or settings.negate else texts.holds_whole
        self._spelling = str if settings.strict else texts.searchable
        self._template = None
        if settings.text is not None:
            with blaming(f"{self.where}.text"):
                self._template = Template(settings.text)
            self.answer_columns = self._template.columns
        elif settings.match == "all" or settings.negate:
            self.expects = ExpectedForm(values.expected_texts)
        else:
            self.expects = ExpectedForm(lambda cell: [as_text(cell)], any_of=True)

    def validate(self, columns: Collection[str], folder: Path) -> None:
        if self.settings.text is not None:
            check_template(self.settings.text, f"{self.where}.text", columns)
            if self.settings.match == "all":
                fault = "`match` is for a list in `expected`, and `text` is one text"
                raise InvalidInput(f"{self.where}: {fault}; remove one of the two.")

    def validate_case(self, case: Case) -> None:
        if self._template:
            _text_to_find(self._template, case)

    def score(self, subject: Subject) -> Score:
        reply = as_text(subject.value)
        if (subject.output.conversation or subject.output.trajectory) and not self.settings.as_answer:
            reply = "\n".join(self.selection.texts(subject))
        wanted = [_text_to_find(self._template, subject.case)] if self._template else subject.expected
        if self.settings.as_answer:
            for each in wanted:
                if not statements.asserts(reply, each):
                    return fail(f"does not give {quoted(each)} as its answer")
            return PASS
        # Spacing cannot bear on one plain word, and evening it out is most of the work on a long reply.
        is_one_word = len(wanted) == 1 and wanted[0].isalpha() and wanted[0].isascii()
        text = reply.lower() if is_one_word and reply.isascii() and not self.settings.strict else self._spelling(reply)
        unmarked = text if self.settings.strict else texts.unemphasized(text)
        for each in wanted:
            spelt = self._spelling(each) or each
            found = self._holds(text, spelt) or (unmarked != text and self._holds(unmarked, spelt))
            if found == self.settings.negate:
                return fail(f"{'holds' if found else 'lacks'} {quoted(each)}")
        return PASS


def _text_to_find(template: Template, case: Case) -> str:
    text = template.render(case.columns)
    if not text.strip():
        raise ValueError("`text` is empty, and every output holds that. Fill it in, or leave such rows out with `when`")
    return text


class RegexCheck(PlainCheck[metrics.Regex], kind="regex"):
    def score(self, subject: Subject) -> Score:
        matches = (search(self.settings.pattern, text) for text in self.selection.texts(subject))
        match = next(filter(None, matches), None)
        if bool(match) != self.settings.negate:
            return PASS
        pattern = quoted(self.settings.pattern)
        return fail(f"{quoted(match[0])} matches the forbidden {pattern}" if match else f"no match for {pattern}")


class NumberCheck(PlainCheck[metrics.Number], kind="number"):
    expects = ExpectedForm(values.one_number, any_of=True, reads_lists=False)

    def prepare(self) -> None:
        self._tolerance = Decimal(str(self.settings.tolerance))

    def score(self, subject: Subject) -> Score:
        is_cut_short = subject.is_cut_short
        found = statements.number(as_text(subject.value), is_cut_short)
        if found is None and is_cut_short:
            return fail(f"expected {subject.expected}, but `maxTokens` cut the reply short of an answer")
        if found is None:
            return fail(f"expected {subject.expected}, got no number that can be read whole as its answer")
        if numerals.ARITHMETIC.subtract(found, subject.expected).copy_abs() <= self._tolerance:
            return PASS
        return fail(f"expected {subject.expected}, got {str(found)[:40]}")


class FuzzyCheck(PlainCheck[metrics.Fuzzy], kind="fuzzy"):
    expects = ExpectedForm(as_text, any_of=True)

    def score(self, subject: Subject) -> Score:
        got, wanted = self._tokens(as_text(subject.value)), self._tokens(subject.expected)
        shared = sum(min(got[token], wanted[token]) for token in got.keys() & wanted.keys())
        f1 = 2 * shared / (got.total() + wanted.total()) if shared else 0.0
        return graded(f1, self.settings.at_least, "token overlap")

    def _tokens(self, text: str) -> Counter[str]:
        return Counter(texts.squad_words(text)) if self.settings.normalize else texts.tokens(text)


class ValueCheck(PlainCheck[metrics.NoSettings], kind="value"):
    def score(self, subject: Subject) -> Score:
        if not isinstance(subject.value, str):
            return as_score(subject.value)
        text = texts.folded(subject.value)
        return as_score(text == "true" if text in ("true", "false") else float(text))
