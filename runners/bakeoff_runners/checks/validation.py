"""What can be seen to be wrong with the metrics before any call."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec
from bakeoff_llm.faults import VariantError
from bakeoff_runners.checks.base import Check, Judges, blaming
from bakeoff_runners.checks.kinds import checks_of
from bakeoff_runners.checks.selection import cell
from bakeoff_runners.datasets.derived import answer_columns
from bakeoff_runners.templates import check_column
from bakeoff_runners.text.values import quoted


def hidden_columns(spec: ExperimentSpec) -> set[str]:
    """The columns that no variant may see."""
    named = {spec.dataset.expected}
    named |= {name for variant in spec.variants for name in variant.facts.output_columns.values()}
    for check in checks_of(spec, {}, {}):
        named |= {check.metric.expected, check.metric.when, *check.answer_columns}
    return answer_columns(spec.dataset, named)


def unmeasurable(check: Check[Any]) -> list[str]:
    """The variants that it covers, but whose kind never has the latency or the cost that it reads."""
    covered = [each for each in check.spec.variants if check.metric.measures(each.name)]
    return [each.name for each in covered if each.settings.unmeasured(check.spec.dataset).intersection(check.reads)]


def check_metrics(
    spec: ExperimentSpec, judges: Judges, cases: Sequence[Case], columns: Collection[str], folder: Path
) -> None:
    """Raises InvalidInput. `cases` is empty for live traffic."""
    for check in checks_of(spec, judges, {}):
        metric, where = check.metric, f"spec.metrics.{check.metric.name}"
        for field, column in (("expected", metric.expected), ("when", metric.when)):
            if column is not None:
                check_column(column, f"{where}.{field}", columns)
        check.validate(columns, folder)
        if metric.name in spec.weights and (unmeasured := unmeasurable(check)):
            raise InvalidInput(
                f"{where}: the {metric.kind} of {unmeasured[0]} cannot be known, so it cannot be part of `score`. "
                "Set `weight: 0` to report it for the other variants."
            )
        with blaming(f"{where}.extract.path"):
            column = check.selection.column
        if check.expects and not column:
            raise InvalidInput(
                f"{where}: `{metric.kind}` compares with a right answer. Name its column in `dataset.expected`, "
                f"or in this metric's `expected`. The columns are: {', '.join(list(columns)[:30])}."
            )
        _check_cases(check, cases, where)


def _check_cases(check: Check[Any], cases: Sequence[Case], where: str) -> None:
    selection, when = check.selection, check.metric.when
    applicable = [case for case in cases if selection.applies(case)]
    if cases and not applicable:
        raise InvalidInput(f"{where}.when: {when!r} is empty or false in every case, so nothing is measured.")
    for case in applicable:
        try:
            selection.answers(case)
        except (ValueError, TimeoutError) as error:
            held = quoted(cell(case, selection.column or ""))
            raise InvalidInput(f"{where}: in case {case.id}, {selection.column!r} ({held}) {error}.") from None
        try:
            check.validate_case(case)
        except (ValueError, VariantError) as error:
            raise InvalidInput(f"{where}: in case {case.id}, {error}.") from None
    if applicable:
        check.validate_cases(applicable)
