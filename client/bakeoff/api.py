"""`bakeoff.run`: the local engine, from Python."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from bakeoff.local import engine, loading
from bakeoff.local.experiments import ExperimentSource
from bakeoff.local.judges import JudgeSource
from bakeoff.readers import local_store_location
from bakeoff.results import Results
from bakeoff_core import kubeyaml, loops
from bakeoff_core.coordinator.teams.binding import bind_experiment, bind_judge
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment, ExperimentSpec, Judge, Scorecard
from bakeoff_core.spec.base import Json, Model
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.manifests.overrides import loosened
from bakeoff_core.spec.paths import set_paths
from bakeoff_core.store import Store
from bakeoff_runners.usercode.identity import own_changes_ignored
from bakeoff_runners.usercode.sources import named_in, plain_name, register
from bakeoff_runners.usercode.values import plain

File = str | PathLike[str]
R = TypeVar("R", Experiment, Judge)


class Options(TypedDict, total=False):
    judges: Sequence[File | Mapping[str, Any] | Judge]
    overrides: Mapping[str, Any]  # As --set.
    tags: Sequence[str]
    fresh: bool


class Unfinished(RuntimeError):
    """A run failed or stalled. `results` holds what it had measured."""

    def __init__(self, results: Results) -> None:
        super().__init__(f"{results.experiment} did not finish ({results.reason}). {results.message}")
        self.results = results


def run(experiment: File | Mapping[str, Any] | Experiment | ExperimentSpec, /, **options: Unpack[Options]) -> Results:
    """Runs one Experiment here. Raises InvalidInput before any call, or Unfinished. A failed gate is a result.

    After an interrupt, the same call goes on from where it stopped.
    """
    # On a thread, since the caller's may be running a loop, as a notebook's is.
    loop = loops.new_loop()
    task = loop.create_task(arun(experiment, **options))

    async def finish() -> Results:
        return await task

    def work() -> Results:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(finish())

    with ThreadPoolExecutor(1, "bakeoff-run") as thread:
        try:
            return thread.submit(work).result()
        finally:
            with suppress(RuntimeError):  # The loop has closed, unless this is an interrupt.
                loop.call_soon_threadsafe(task.cancel)


async def arun(
    experiment: File | Mapping[str, Any] | Experiment | ExperimentSpec, /, **options: Unpack[Options]
) -> Results:
    """`run`, on the caller's event loop."""
    location = local_store_location()
    with _loaded(experiment, **options) as source, Store(location) as store:
        functions = named_in(source.local_run.experiment.spec.model_dump_json(exclude={"dataset"}))
        with own_changes_ignored(functions.values()):
            results = Results.of(await _scorecard(source, store), store.folder or location)
    if results.phase != "Succeeded":
        raise Unfinished(results)
    return results


async def _scorecard(source: ExperimentSource, store: Store) -> Scorecard:
    if any(judge.spec.calibration for judge in source.judges):
        source.check()  # Before a calibration is paid for.
    return await source.run(store)


@contextmanager
def _loaded(
    experiment: Any,
    judges: Sequence[Any] = (),
    overrides: Mapping[str, Any] = {},
    tags: Sequence[str] = (),
    fresh: bool = False,
) -> Iterator[ExperimentSource]:
    if isinstance(judges, str | PathLike | Mapping | Model) or isinstance(tags, str):
        raise InvalidInput("`judges` and `tags` are lists. Put brackets around a single one.")
    files = [Path(each) for each in (experiment, *judges) if isinstance(each, str | PathLike)]
    overrides = {
        path.removeprefix("spec."): written(v, path.rpartition(".")[2], owner=path) for path, v in overrides.items()
    }
    settings = [f"{path}={json.dumps(value)}" for path, value in overrides.items()]
    with loading.load(files, settings) if files else nullcontext(loading.Work([], {})) as work:
        for given in (_resource(Judge, each) for each in judges if not isinstance(each, str | PathLike)):
            work.judges[given.name] = JudgeSource(
                given.name, Path(given.name), bind_judge(given.spec, work.models), Path(), work.models
            )
        if not isinstance(experiment, str | PathLike):
            changed = _resource(Experiment, experiment, overrides)
            is_loosened = bool(overrides) and _is_loosened(experiment, changed)
            bound = changed.model_copy(update={"spec": bind_experiment(changed.spec, work.models)})
            local_run = engine.LocalRun(bound, Path(), loosened=is_loosened, models=work.models)
            source = ExperimentSource(local_run.experiment.name, Path(local_run.experiment.name), local_run, (), ())
        elif len(work.experiments) == 1:
            source = work.experiments[0]
        else:
            raise InvalidInput(f"{experiment} holds {len(work.experiments)} Experiments. Name a file with one.")
        named = [work.judges[name] for name in source.local_run.experiment.spec.judge_names if name in work.judges]
        local_run = replace(
            source.local_run,
            judges={judge.name: judge.spec for judge in named},
            tags=loading.checked_tags(tags),
            fresh=fresh,
        )
        yield replace(source, local_run=local_run, judges=named)


def _is_loosened(given: Any, changed: Experiment) -> bool:
    try:
        return loosened(_resource(Experiment, given).spec, changed.spec)
    except InvalidInput:  # It is whole only with its overrides.
        return True


def _resource(kind: type[R], given: Any, overrides: Mapping[str, Any] = {}) -> R:
    """From a manifest, or from an Experiment's spec alone."""
    where = f"The {kind.__name__}"
    if not isinstance(given, Mapping | Model):
        raise InvalidInput(f"{where} must be a path, a dict or a model, not a {type(given).__name__}.")
    body = written(given)
    if kind is Experiment and not body.keys() & {"spec", "metadata"}:
        body = {"metadata": {"name": body.pop("name", "experiment")}, "spec": body}
    if overrides:
        body = set_paths(body, {f"spec.{path}": value for path, value in overrides.items()})
    return parse(kind, body | {"status": None}, where)


def written(value: Any, key: Any = None, depth: int = 0, owner: str = "") -> Any:
    """As it would be in a manifest. `key` is the field that holds it, and `owner` the variant or metric."""
    if depth > kubeyaml.MAX_DEPTH:
        raise InvalidInput(f"{key}: {kubeyaml.TOO_DEEP}.")
    if isinstance(value, Model):
        return value.written()
    if isinstance(value, PathLike):
        return fspath(value)
    if key == "cases" and hasattr(value, "to_json"):
        return json.loads(value.to_json(orient="records", date_format="iso", double_precision=15))
    if isinstance(value, Mapping):  # A tool's `python` is the function itself.
        if key in ("variants", "metrics", "agents"):
            owner = f"{owner}/{value.get('name')}"
        return {name: written(v, "function" if key == "tools" else name, depth + 1, owner) for name, v in value.items()}
    if isinstance(value, list | tuple):
        return [written(item, key, depth + 1, owner) for item in value]
    if callable(value) or hasattr(value, "execute"):
        return _function(value, key, owner)
    try:
        return plain(value)
    except TypeError:
        raise InvalidInput(f"{key}: a {type(value).__name__} is not JSON data.") from None


def _function(function: Any, key: Any, owner: str) -> str | Json:
    match key:
        case "function":
            return register(function, owner)
        case "python":
            return {"function": register(function, owner)}
        case "tools":
            return {"python": register(function, owner)}
        case "variants" | "metrics":
            return {"name": plain_name(function), "python": _function(function, "python", f"/{plain_name(function)}")}
    raise InvalidInput(f"{key}: a function can be a variant, a metric or a tool. Everything else must be JSON data.")
