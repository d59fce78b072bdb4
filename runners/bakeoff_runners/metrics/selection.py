"""What a metric reads: which rows, which expected value, and which part of an output."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bakeoff_core.errors import suggest
from bakeoff_core.evidence import Case, Output
from bakeoff_core.resources import ExperimentSpec, Variant
from bakeoff_core.resources.metrics import Extract, Metric
from bakeoff_runners.metrics import values
from bakeoff_runners.metrics.patterns import search
from bakeoff_runners.templates import Template

_EMPTY_OR_FALSE = frozenset(("", "[]", "{}", "false"))
_OFF = _EMPTY_OR_FALSE | {"0", "0.0", "no", "n", "off", "null"}

# The checks that need `expected`, and the form in which each takes it.
_READERS: dict[str, Callable[[Any], Any]] = {
    "exact": lambda cell: cell,
    "contains": values.as_text,
    "number": values.one_number,
    "fuzzy": values.as_text,
    "similarity": values.as_text,
    "fields": values.expected_fields,
    "recall": values.expected_items,
    "precision": values.expected_items,
}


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
        has_own_text = metric.contains is not None and metric.contains.text is not None
        self._reader = None if has_own_text else _READERS.get(metric.kind)
        self._when, self._extract = metric.when, metric.extract
        self._path = _compile_path(metric.extract.path) if metric.extract and metric.extract.path else None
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
        """Raises ValueError, with the end of a sentence, if the check cannot use the cell."""
        value = cell(case, self.column) if self.column else None
        if values.is_blank(value):
            if self._reader:
                raise ValueError(f"is empty. Fill it in, or leave such rows out with `when: {self.column}`")
            return value
        if self._extract and self._extract.expected:
            value = self._pick(value, self._extract, values.parse_cell)
            if values.is_blank(value):
                raise ValueError("is empty in the part that `extract` picks")
        return self._reader(value) if self._reader else value

    def part(self, value: Any) -> Any:
        """The part of an output to check. Raises NothingExtracted."""
        return self._pick(value, self._extract, values.find_json) if self._extract else value

    def _pick(self, value: Any, extract: Extract, parse: Callable[[Any], Any]) -> Any:
        if self._path:
            try:
                value = self._path.search(parse(value))
            except (ValueError, TypeError, OverflowError) as error:
                detail = error if type(error) is ValueError else f"does not fit the path ({str(error)[:200]})"
                raise NothingExtracted(detail) from None
            if value is None:
                raise NothingExtracted(f"has nothing at the path {extract.path!r}")
        if extract.regex:
            match = search(extract.regex, values.as_text(value))
            # Of alternatives such as (a)|(b), the first group that took part.
            value = match and next((group for group in match.groups() or [match[0]] if group is not None), None)
            if value is None:
                raise NothingExtracted(f"has no match for {extract.regex!r}")
        return value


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
