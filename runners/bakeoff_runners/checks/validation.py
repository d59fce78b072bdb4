"""What can be seen to be wrong with the metrics before any call."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.base import yaml_name
from bakeoff_core.spec.metrics import Metric
from bakeoff_llm import check_model
from bakeoff_llm.faults import VariantError
from bakeoff_runners.checks import builtin, calls
from bakeoff_runners.checks.selection import Selection, cell, template_columns, unmeasurable
from bakeoff_runners.templates import Template, check_column, check_template
from bakeoff_runners.text.values import quoted
from bakeoff_runners.usercode.sources import check_function


def hidden_columns(spec: ExperimentSpec) -> set[str]:
    """The columns that no variant may see."""
    from bakeoff_runners.datasets.derived import answer_columns  # Datasets import this package.

    named = {spec.dataset.expected}
    named |= {name for variant in spec.variants if variant.recorded for name in variant.recorded.columns.values()}
    for metric in spec.metrics:
        with _blaming(f"spec.metrics.{metric.name}.contains.text"):
            named |= {metric.expected, metric.when, *template_columns(metric)}
    return answer_columns(spec.dataset, named)


def check_metrics(
    spec: ExperimentSpec, judges: Mapping[str, JudgeSpec], cases: Sequence[Case], columns: Collection[str], folder: Path
) -> None:
    """Raises InvalidInput. `cases` is empty for live traffic."""
    for metric in spec.metrics:
        where = f"spec.metrics.{metric.name}"
        for field, column in (("expected", metric.expected), ("when", metric.when)):
            if column is not None:
                check_column(column, f"{where}.{field}", columns)
        _check_settings(spec, metric, f"{where}.{yaml_name(metric.kind)}", columns, folder)
        if metric.name in spec.weights and (unmeasured := unmeasurable(spec, metric)):
            raise InvalidInput(
                f"{where}: the {metric.kind} of {unmeasured[0]} cannot be known, so it cannot be part of `score`. "
                "Set `weight: 0` to report it for the other variants."
            )
        template = _check_judge(spec, metric, judges, columns, folder) if metric.judge else None
        with _blaming(f"{where}.extract.path"):
            selection = Selection(metric, spec.dataset.expected)
        if selection.needs_expected and not selection.column:
            raise InvalidInput(
                f"{where}: `{metric.kind}` compares with a right answer. Name its column in `dataset.expected`, "
                f"or in this metric's `expected`. The columns are: {', '.join(list(columns)[:30])}."
            )
        _check_rows(metric, selection, template, cases, where)


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, VariantError) as error:
        raise InvalidInput(f"{where}: {str(error).rstrip('.')}.") from None
    except RecursionError:
        raise InvalidInput(f"{where}: it is nested too deeply.") from None


def _check_settings(spec: ExperimentSpec, metric: Metric, where: str, columns: Collection[str], folder: Path) -> None:
    if metric.contains and metric.contains.text is not None:
        check_template(metric.contains.text, f"{where}.text", columns)
    if metric.exact and metric.exact.options:
        check_template(metric.exact.options, f"{where}.options", columns)
    if metric.similarity:
        if not metric.similarity.model:
            raise InvalidInput(f"{where}.model: name an embedding model, such as openai/text-embedding-3-small.")
        check_model(metric.similarity, spec.budget, where, embedding=True)
    if metric.math and find_spec("math_verify") is None:
        raise InvalidInput(
            f"{where}: this check needs math-verify, which is not installed. "
            "In bakeoff's checkout, run `pip install '.[math]'`."
        )
    if metric.python:
        check_function(metric.python.function, f"{where}.function", folder)
    with _blaming(where):
        if metric.contains and metric.contains.text is not None and metric.contains.match == "all":
            raise ValueError("`match` is for a list in `expected`, and `text` is one text; remove one of the two")
        if metric.plugin:
            calls.plugin_function(metric.plugin.name)
        if (tools := metric.tool_calls) and not (tools.required or tools.forbidden or tools.at_most is not None):
            raise ValueError("set `required`, `forbidden` or `atMost`; without one it cannot fail")
        if build := builtin.PLAIN.get(metric.kind):
            build(getattr(metric, metric.kind))


def _check_judge(
    spec: ExperimentSpec, metric: Metric, judges: Mapping[str, JudgeSpec], columns: Collection[str], folder: Path
) -> Template:
    """Returns the question's template."""
    assert metric.judge
    name = metric.judge.name
    if name not in judges:
        raise InvalidInput(
            f"spec.metrics.{metric.name}.judge.name: there is no Judge {name!r}. {suggest(name, judges)} "
            "A Judge goes in the same file as the Experiment, or in another given with it."
        )
    judge, where = judges[name], f"Judge {name}: spec"
    question = judge.question_for(metric)
    check_template(question.ask, f"{where}.questions.{question.name}.ask", columns)
    check_model(judge, spec.budget, where)
    for tool in judge.tools:
        if tool.python:
            check_function(tool.python, f"{where}.tools", folder)
    return Template(question.ask)


def _check_rows(metric: Metric, selection: Selection, ask: Template | None, cases: Sequence[Case], where: str) -> None:
    applicable = [case for case in cases if selection.applies(case)]
    if cases and not applicable:
        raise InvalidInput(f"{where}.when: {metric.when!r} is empty or false in every case, so nothing is measured.")
    text = Template(metric.contains.text) if metric.contains and metric.contains.text is not None else None
    for case in applicable:
        try:
            selection.answers(case)
        except (ValueError, TimeoutError) as error:
            held = quoted(cell(case, selection.column or ""))
            raise InvalidInput(f"{where}: in case {case.id}, {selection.column!r} ({held}) {error}.") from None
        try:
            if text:
                builtin.text_to_find(text, case)
            if ask:
                ask.render(case.columns)
        except (ValueError, VariantError) as error:
            raise InvalidInput(f"{where}: in case {case.id}, {error}.") from None
