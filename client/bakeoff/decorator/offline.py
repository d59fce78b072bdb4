"""A decorated function's configs as an Experiment: run on a dataset, or scored from recorded calls."""

import re
from collections.abc import Callable, Collection, Sequence
from inspect import Parameter
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from bakeoff import api
from bakeoff.decorator.branches import ConfiguredFunction
from bakeoff.decorator.copies import copier
from bakeoff.decorator.dispatch import Dispatcher
from bakeoff.decorator.injection import converter
from bakeoff.decorator.recording import column_of
from bakeoff.results import Results
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.traffic import BranchColumns
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import Dataset
from bakeoff_core.spec.manifests import parse
from bakeoff_runners.datasets.tables import locate_rows

_NO_VALUES: dict[Any, Any] = {Parameter.VAR_POSITIONAL: (), Parameter.VAR_KEYWORD: {}}


def evaluate(
    target: Dispatcher,
    dataset: Any = None,
    metrics: Sequence[Any] = (),
    *,
    expected: str | None = None,
    arguments: Json | None = None,
    **spec: Any,
) -> Results:
    written = _dataset(target, dataset)
    table = parse(Dataset, api.written(written), "The dataset")
    columns = [] if table.traffic else locate_rows(table, Path()).columns()
    expected = expected or table.expected or ("expected" if "expected" in columns else None)
    if expected:
        written["expected"] = expected
    bind = _binder(target, [name for name in columns if name != expected], arguments or {}, check=bool(columns))
    variants = [{"name": function.id, "python": _variant(function, bind)} for function in target.functions]
    return _run(target.name, {"dataset": written, "variants": variants, "metrics": metrics} | spec)


def compare(target: Dispatcher, metrics: Sequence[Any] = (), **spec: Any) -> Results:
    if target.strategy not in ("shadow", "multiBranch"):
        raise InvalidInput(f"With {target.strategy}, one config answers a call. Use evaluate() to run the others too.")
    columns = {}
    for place, function in enumerate(target.functions):
        own = BranchColumns.of_shadow(function.id) if place else BranchColumns()
        columns[function.id] = {"column": own.response, "errorColumn": own.error, "latencyColumn": own.latency}
    wanted = {name for named in columns.values() for name in named.values()}
    calls = [
        call
        for call in recorded(target)
        if target.recording and call.hidden["configs"] == target.recording.configs and wanted <= call.hidden.keys()
    ]
    rows = [_inputs(call) | {column: call.hidden[column] for column in wanted} for call in calls]
    variants = [{"name": id_, "recorded": named} for id_, named in columns.items()]
    body = {"dataset": _inline(target, rows), "variants": variants, "metrics": metrics}
    return _run(f"{target.name}-calls", body | spec)


def recorded(target: Dispatcher) -> list[Case]:
    if target.recording is None:
        raise InvalidInput(f"{target.name} has record=False, so there are no calls to read.")
    target.recording.flush(10.0)
    return target.recording.stored()


def _inputs(call: Case) -> Json:
    return {name: value for name, value in call.inputs.items() if name != "conversation"}


def _inline(target: Dispatcher, rows: list[Json]) -> Json:
    if not rows:
        raise InvalidInput(f"The local store holds no call of {target.name} to use. Call it, then flush().")
    group = column_of(target.recording.group) if target.recording and target.recording.group else None
    return {"cases": rows} | ({"group": group} if group in rows[0] else {})


def _dataset(target: Dispatcher, given: Any) -> Json:
    if given is None:
        return _inline(target, [_inputs(call) for call in recorded(target)])
    if isinstance(given, str | PathLike):
        return {"url" if "://" in fspath(given) else "path": given}
    if isinstance(given, dict):
        return dict(given)
    return {"cases": given if hasattr(given, "to_json") else list(given)}


def _binder(target: Dispatcher, columns: Collection[str], fixed: Json, *, check: bool) -> Callable[[Json], Json]:
    """Gives a function from a case to the arguments of a call."""
    parameters = target.injector.signature.parameters
    if unknown := fixed.keys() - parameters.keys():
        raise InvalidInput(f"arguments: there is no parameter {min(unknown)!r}. {suggest(min(unknown), parameters)}")
    defaults = {name: _NO_VALUES.get(each.kind, each.default) for name, each in parameters.items()}
    for name, default in defaults.items() if check else ():
        if default is Parameter.empty and name not in fixed and not {name, column_of(name)} & set(columns):
            raise InvalidInput(
                f"The dataset has no column for the parameter {name!r}, and `arguments` gives no value. "
                f"{suggest(name, columns)}"
            )
    converters = {name: converter(each, name) for name, each in parameters.items() if each.kind not in _NO_VALUES}

    def value(name: str, case: Json) -> Any:
        cell, default = case.get(column_of(name), case.get(name)), defaults[name]
        blank = cell is None or (cell == "" and parameters[name].annotation not in (str, Parameter.empty))
        if blank and default is not Parameter.empty:
            return default
        return converters[name](cell) if name in converters else cell

    return lambda case: {name: fixed[name] if name in fixed else value(name, case) for name in parameters}


def _variant(function: ConfiguredFunction, bind: Callable[[Json], Json]) -> Callable[[Json], Any]:
    """The config stays out of the spec, which is stored, since it may hold a key."""

    def branch(case: Json) -> Any:
        return function.call(bind(copier(case)()))

    branch.__qualname__ = function.id
    return branch


def _run(name: str, spec: Json) -> Results:
    options = {key: spec.pop(key) for key in api.Options.__annotations__ if key in spec}
    return api.run({"name": re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")} | spec, **options)
