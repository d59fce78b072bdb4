"""What a metric reads: which rows, which expected value, and which part of an output."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from bakeoff_core.errors import suggest
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.metrics import Metric
from bakeoff_llm.thinking import split_thinking
from bakeoff_runners.templates import Template
from bakeoff_runners.text import values
from bakeoff_runners.text.choices import Choices
from bakeoff_runners.text.patterns import captures

_EMPTY_OR_FALSE = frozenset(("", "[]", "{}", "false"))
_OFF = _EMPTY_OR_FALSE | {"0", "0.0", "no", "n", "off", "null"}

# The checks that need `expected`, and the form in which each takes it.
_READERS: dict[str, Callable[[Any], Any]] = {
    "exact": lambda cell: cell,
    "contains": lambda cell: [values.as_text(cell)],
    "number": values.one_number,
    "math": values.as_text,
    "fuzzy": values.as_text,
    "similarity": values.as_text,
    "fields": values.expected_fields,
    "recall": values.expected_items,
    "precision": values.expected_items,
}
_OF_ONE_VALUE = ("exact", "contains", "number", "math", "fuzzy", "similarity")


class NothingExtracted(ValueError):
    """`extract` found nothing."""


class Subject(NamedTuple):
    """What a check is given."""

    case: Case
    output: Output
    value: Any  # The output's value, or the part that `extract` picked.
    expected: Any


def cell(case: Case, column: str) -> Any:
    return case.hidden[column] if column in case.hidden else case.inputs.get(column)


def template_columns(metric: Metric) -> set[str]:
    text = metric.contains and metric.contains.text
    return set(Template(text).columns) if text else set()


def unmeasurable(spec: ExperimentSpec, metric: Metric) -> list[str]:
    """The variants that it covers, but whose kind never has the latency or the cost that it checks."""
    if not (metric.latency or metric.cost):
        return []

    def lacks_it(variant: Variant) -> bool:
        if (recorded := variant.recorded) and recorded.column and not spec.dataset.traffic:
            return not (metric.latency and recorded.latency_column)
        return bool(variant.http and metric.cost)

    return [each.name for each in spec.variants if metric.measures(each.name) and lacks_it(each)]


class Selection:
    def __init__(self, metric: Metric, default_expected: str | None) -> None:
        self.column = metric.expected or default_expected
        self._reader, self._takes_any = _reading(metric)
        self._reads_lists = not (metric.number or metric.math)
        self._when, self._extract = metric.when, metric.extract
        self._path = _compile_path(metric.extract.path) if metric.extract and metric.extract.path else None
        self._choices = Choices(metric.extract.one_of) if metric.extract and metric.extract.one_of else None
        # In a column of flags "no" and 0 mean false. In the column that is compared, they are answers.
        is_compared = metric.when == self.column or metric.when in template_columns(metric)
        self._not_applicable = _EMPTY_OR_FALSE if is_compared else _OFF

    @property
    def needs_expected(self) -> bool:
        return self._reader is not None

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

    def has_no_answer(self, case: Case) -> bool:
        return self.column is not None and values.as_text(cell(case, self.column)).strip() in ("", "[]", "{}")

    def part(self, value: Any) -> Any:
        """The part of an output to check. Raises NothingExtracted."""
        return self.noted_part(value)[0]

    def noted_part(self, value: Any) -> tuple[Any, str]:
        """With the note that its score should carry, if any."""
        return self._in_text(self._at_path(value, values.find_json)) if self._extract else (value, "")

    def _cell(self, case: Case) -> Any:
        value = cell(case, self.column) if self.column else None
        if self._reader and isinstance(value, str) and not value.isalnum():  # It may be a logged reply.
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

    def _in_text(self, value: Any) -> tuple[Any, str]:
        extract, note = self._extract, ""
        if extract and extract.regex:
            found = captures(extract.regex, values.as_text(value))
            if not found:
                raise NothingExtracted(f"has no match for {extract.regex!r}")
            value = found[-1 if extract.match == "last" else 0]
            if len(found) > 1 and any(not values.same(each, value, strict=False) for each in set(found)):
                note = notes.MATCHES_DIFFER
        if self._choices and (value := self._choices.picked(values.as_text(value))) is None:
            raise NothingExtracted("does not pick one of the labels")
        return value, note


def _reading(metric: Metric) -> tuple[Callable[[Any], Any] | None, bool]:
    """How its check takes `expected`, and whether any one answer of a list will do."""
    asks_for_all = getattr(getattr(metric, metric.kind), "match", None) == "all"
    if metric.contains and metric.contains.text is not None:
        return None, False
    if metric.contains and (asks_for_all or metric.contains.negate):
        return values.expected_texts, False
    return _READERS.get(metric.kind), metric.kind in _OF_ONE_VALUE and not asks_for_all


def _compile_path(path: str) -> Any:
    """Raises ValueError for bad syntax, and for an unknown function, which JMESPath notices only on use."""
    import jmespath
    from jmespath.functions import Functions

    expression = jmespath.compile(path)
    known = Functions.FUNCTION_TABLE
    nodes: list[Any] = [expression.parsed]
    for node in nodes:
        if node["type"] == "function_expression" and node["value"] not in known:
            raise ValueError(f"there is no function {node['value']!r}. {suggest(node['value'], known)}")
        nodes += [child for child in node["children"] if isinstance(child, dict)]
    return expression
