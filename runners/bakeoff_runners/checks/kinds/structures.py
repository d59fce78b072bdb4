"""The checks that read an output as JSON, an object or a list."""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from bakeoff_core.records.evidence import Case, Score
from bakeoff_core.spec import metrics
from bakeoff_runners.checks.base import PASS, PlainCheck, best, blaming, fail
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.text import values
from bakeoff_runners.text.values import quoted

MAX_REPORTED_FIELDS = 64
ByField = dict[tuple[str, ...], Score]


class JsonSyntaxCheck(PlainCheck[metrics.JsonCheck], kind="json_"):
    @cached_property
    def _first_fault(self) -> Callable[[Any], str | None]:
        if self.settings.schema_ is None:
            return lambda _: None
        from bakeoff_runners.checks.schemas import fault_finder

        with blaming(self.where):
            return fault_finder(self.settings.schema_)

    def validate(self, columns: Collection[str], folder: Path) -> None:
        _ = self._first_fault  # Building it checks the schema.

    def score(self, subject: Subject) -> Score:
        try:
            parsed = values.parse_json("" if subject.value is None else subject.value)
        except ValueError as error:
            return fail(f"the output {error}")
        fault = self._first_fault(parsed)
        return fail(fault) if fault else PASS


class FieldsCheck(PlainCheck[metrics.Equality], kind="fields"):
    """Also gives a score for each field, as metric.field."""

    expects = ExpectedForm(values.expected_fields)

    def prepare(self) -> None:
        self._names: dict[tuple[str, ...], str] = {}

    def scores(self, subjects: list[Subject], note: str) -> dict[str, Score]:
        whole, by_field = self._compare(subjects[0])
        return self._named(best([whole], note), by_field)

    def failed(self, case: Case, zero: Score) -> dict[str, Score]:
        """Each field fails too, or the fields' means would look better than the metric's."""
        try:
            paths = self.selection.expected(case)
        except ValueError:
            paths = ()
        return self._named(zero, dict.fromkeys(paths, Score(0.0)))

    def _compare(self, subject: Subject) -> tuple[Score, ByField]:
        try:
            parsed = values.find_json(subject.value)
            if not isinstance(parsed, dict):
                raise ValueError("is not a JSON object")
        except ValueError as error:
            return fail(f"the output {error}"), dict.fromkeys(subject.expected, fail(""))
        scores = {path: self._field_score(parsed, path, expected) for path, expected in subject.expected.items()}
        wrong = [f"{'.'.join(path)}: {score.reason}" for path, score in scores.items() if not score.value]
        return Score((len(scores) - len(wrong)) / len(scores), "; ".join(wrong[:5])), scores

    def _field_score(self, got: Any, path: tuple[str, ...], expected: Any) -> Score:
        for key in path:
            got = got.get(key) if isinstance(got, dict) else None
        strict = self.settings.strict
        is_right = values.is_blank(got) if values.is_blank(expected) else values.same(got, expected, strict)
        if is_right:
            return PASS
        return fail(f"expected {quoted(expected, 40)}, got {'nothing' if got is None else quoted(got, 40)}")

    def _named(self, whole: Score, by_field: ByField) -> dict[str, Score]:
        names = self._names
        for path in by_field:
            if path not in names and len(names) < MAX_REPORTED_FIELDS:
                names[path] = ".".join((self.metric.name, *path))[:200]
        return {self.metric.name: whole} | {names[path]: score for path, score in by_field.items() if path in names}


class RecallCheck(PlainCheck[metrics.NoSettings], kind="recall"):
    expects = ExpectedForm(values.expected_items)

    def score(self, subject: Subject) -> Score:
        return _share_held(subject.expected, values.items(subject.value), "missed")


class PrecisionCheck(PlainCheck[metrics.NoSettings], kind="precision"):
    expects = ExpectedForm(values.expected_items)

    def score(self, subject: Subject) -> Score:
        return _share_held(values.items(subject.value), subject.expected, "not expected")


def _share_held(part: dict[str, Any], holder: dict[str, Any], absent_are: str) -> Score:
    if not part:
        return fail("the output lists nothing")
    if absent := [item for key, item in part.items() if key not in holder]:
        return Score((len(part) - len(absent)) / len(part), f"{absent_are}: {quoted(absent, 160)}")
    return PASS
