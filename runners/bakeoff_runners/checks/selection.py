"""What a metric reads: which rows, which expected value, and which part of an output."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.spec.metrics import Alternatives, Metric
from bakeoff_llm.faults import Unavailable
from bakeoff_llm.thinking import split_thinking
from bakeoff_runners.checks.outputs import as_output, words_beside_calls
from bakeoff_runners.text import values
from bakeoff_runners.text.choices import Choices
from bakeoff_runners.text.paths import compile_path
from bakeoff_runners.text.patterns import captures

_EMPTY_OR_FALSE = frozenset(("", "[]", "{}", "false"))
_OFF = _EMPTY_OR_FALSE | {"0", "0.0", "no", "n", "off", "null"}


class ExpectedForm(NamedTuple):
    """How a check takes the right answer."""

    read: Callable[[Any], Any]  # Of the cell. It raises ValueError with the end of a sentence.
    any_of: bool = False  # A list holds acceptable answers, unless the settings say `match: all`.
    reads_lists: bool = True  # An output that is a list is compared with the whole list.


class NothingExtracted(ValueError):
    """`extract` found nothing."""


class Subject(NamedTuple):
    """What a check is given."""

    case: Case
    output: Output
    value: Any  # The output's value, or the part that `extract` picked.
    expected: Any
    baseline: "Subject | None" = None  # For a pairwise check.

    @property
    def is_part(self) -> bool:
        return bool(self.value != self.output.value)

    @property
    def is_cut_short(self) -> bool:
        return self.output.truncated and not self.is_part

    @property
    def words(self) -> str:
        """Those said beside the tool calls that are its value."""
        return "" if self.is_part else words_beside_calls(self.output)


def cell(case: Case, column: str) -> Any:
    return case.hidden[column] if column in case.hidden else case.inputs.get(column)


class Selection:
    def __init__(
        self, metric: Metric, default: str | None, form: ExpectedForm | None, answer_columns: Collection[str]
    ) -> None:
        self.column = metric.expected or default
        asks_for_all = isinstance(metric.check, Alternatives) and metric.check.match == "all"
        self._reader = form.read if form else None
        self._takes_any = bool(form and form.any_of and not asks_for_all)
        self._reads_lists = bool(form and form.reads_lists)
        self._when, self._extract = metric.when, metric.extract
        self._path = compile_path(metric.extract.path) if metric.extract and metric.extract.path else None
        self._choices = Choices(metric.extract.one_of) if metric.extract and metric.extract.one_of else None
        # In a column of flags "no" and 0 mean false. In the column that is compared, they are answers.
        is_compared = metric.when == self.column or metric.when in answer_columns
        self._not_applicable = _EMPTY_OR_FALSE if is_compared else _OFF

    def applies(self, case: Case) -> bool:
        if self._when is None:
            return True
        return values.as_text(cell(case, self._when)).strip().casefold() not in self._not_applicable

    def expected(self, case: Case) -> Any:
        """The cell as one value. Raises ValueError, with the end of a sentence, if the check cannot use it."""
        return self._read(self._cell(case))

    def answers(self, case: Case, output: Any = None) -> tuple[list[Any], bool]:
        """What to compare an output with, and whether those are a list's alternatives. Raises as `expected`."""
        value = cell(case, self.column) if self.column else None
        if isinstance(value, str) and value.isalnum() and not self._extract:  # A bare label, as most are.
            return [self._read(value)], False
        value = self._cell(case)
        listed = values.alternatives(value) if self._takes_any else None
        if not listed or (self._reads_lists and output not in listed and values.as_list(output) is not None):
            return [self._read(value)], False
        usable = []
        for each in listed:  # Of ["5", "five"], `number` can use the first.
            with suppress(ValueError):
                usable.append(self._read(each))
        return usable or [self._read(listed[0])], True

    def subjects(self, case: Case, output: Output) -> tuple[list[Subject], str]:
        """The output against each acceptable answer, and a note for its score. Raises NothingExtracted, Unavailable."""
        value = output.value
        if self._reader and not isinstance(value, str):  # Messages are read in one way on both sides.
            value = as_output(value)
        value, note = self._noted_part(value, output.truncated) if self._extract else (value, "")
        try:
            answers, are_alternatives = self.answers(case, value)
        except ValueError as error:
            raise Unavailable(f"The column {self.column!r} {error}.") from None
        if are_alternatives:
            return [Subject(case, output, value, answer) for answer in answers], note or notes.ANY_OF
        return [Subject(case, output, value, answers[0])], note

    def replies(self, subject: Subject) -> list[Any]:
        """The part of each reply in a conversation. An earlier reply that has no such part is taken whole."""
        earlier = subject.output.replies[:-1]
        for at, reply in enumerate(earlier):
            with suppress(NothingExtracted):
                earlier[at], _ = self._noted_part(reply)
        return [*earlier, subject.value]

    def texts(self, subject: Subject) -> list[str]:
        """All that the user was told."""
        said = list(map(values.as_text, self.replies(subject)))
        return [subject.words, *said] if subject.words else said

    def has_no_answer(self, case: Case) -> bool:
        if self.column is None:
            return False
        return values.as_text(as_output(cell(case, self.column))).strip() in ("", "[]", "{}")

    def paired(self, subject: Subject, baseline: Output) -> Subject | None:
        """The subject with the baseline's output beside it. None if the baseline gave nothing to compare."""
        if baseline.error is not None:
            return None
        try:
            value, _ = self._noted_part(baseline.value)
        except NothingExtracted:
            return None
        return subject._replace(baseline=subject._replace(output=baseline, value=value))

    def _noted_part(self, value: Any, is_cut_short: bool = False) -> tuple[Any, str]:
        return self._in_text(self._at_path(value, values.find_json), is_cut_short)

    def _cell(self, case: Case) -> Any:
        value = cell(case, self.column) if self.column else None
        if self._reader:  # It may be a logged reply, such as production's.
            value = as_output(value)
        if self._reader and isinstance(value, str) and not value.isalnum():
            value = split_thinking(value).answer
        if values.is_blank(value):
            if self._reader:
                raise ValueError(f"is empty. Fill it in, or leave such rows out with `when: {self.column}`")
            return value
        return self._at_path(value, values.parse_cell) if self._extract and self._extract.expected else value

    def _read(self, value: Any) -> Any:
        if self._extract and self._extract.expected and (self._reader or not values.is_blank(value)):
            value, _ = self._in_text(value)
            if values.is_blank(value):
                raise ValueError("is empty in the part that `extract` picks")
        return self._reader(value) if self._reader else value

    def _at_path(self, value: Any, parse: Callable[[Any], Any]) -> Any:
        if self._path is None:
            return value
        try:
            value = self._path.search(parse(value))
        except (ValueError, TypeError, OverflowError) as error:
            detail = error if type(error) is ValueError else f"does not fit the path ({str(error)[:200]})"
            raise NothingExtracted(detail) from None
        if value is None:
            raise NothingExtracted(f"has nothing at the path {self._path.expression!r}")
        return value

    def _in_text(self, value: Any, is_cut_short: bool = False) -> tuple[Any, str]:
        extract, note = self._extract, ""
        if extract and extract.regex:
            found = captures(extract.regex, values.as_text(value))
            if not found:
                raise NothingExtracted(f"has no match for {extract.regex!r}")
            value = found[-1 if extract.match == "last" else 0]
            if len(found) > 1 and any(not values.same(each, value, strict=False) for each in set(found)):
                note = notes.MATCHES_DIFFER
        if self._choices and (value := self._choices.picked(values.as_text(value), is_cut_short)) is None:
            raise NothingExtracted("does not pick one of the labels")
        return value, note
