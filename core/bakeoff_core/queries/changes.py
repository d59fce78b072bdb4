"""What differs in the definitions of two runs, or two Trials, and what stayed the same."""

from collections.abc import Iterator
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.queries.protocol import Change
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.reuse import ANY_FILE
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.resolve import runner_of

Parts = dict[str, dict[str, Any]]  # Each part's values, by path.

_PROMPT_FIELDS = {"system", "prompt", "promptFile", "messages", "examples", "task"}
_SHORT = 12


def between(before: Parts, after: Parts) -> tuple[list[Change], list[str]]:
    """The changes, and the parts that have none."""
    changes, same = [], []
    for part in before:
        old, new = before[part], after[part]
        found = [
            Change(part, path, old.get(path), new.get(path)) for path in old | new if old.get(path) != new.get(path)
        ]
        changes += found
        if (old or new) and not found:
            same.append(part)
    return changes, same


def of_run(run: StoredRun) -> Parts:
    spec, snapshot, definition = run.spec, run.record.snapshot, run.record.definition
    data = dict(_leaves("dataset", spec.dataset.filled(exclude={"cases"})))
    data |= {"repeats": spec.repeats, "seed": spec.seed}
    data |= _leaves("user", spec.user and spec.user.filled())
    if snapshot:
        data |= {"cases": run.size, "dataset's content": snapshot.digest.rpartition(":")[2][:_SHORT]}
    judges = {
        name: JudgeSpec.model_validate(judge).filled(exclude={"calibration"})
        for name, judge in definition.judges.items()
    }
    for name, calibration in definition.calibrations.items():
        if calibration.examples and name in judges:
            judges[name]["worked examples"] = digest(calibration.examples)[:_SHORT]
    # An empty mapping is what chooses a check, as in `exact: {}`, so a metric's kind is spelt out.
    metrics = [metric.filled() | {"check": metric.kind.rstrip("_")} for metric in spec.metrics]
    return {"data": data, "metrics": dict(_leaves("metrics", metrics)), "judge": dict(_leaves("judges", judges))}


def of_trials(before: StoredRun, old: TrialRecord, after: StoredRun, new: TrialRecord) -> list[Change]:
    """With the files that the code of both was seen to read."""
    found = between(of_trial(before, old), of_trial(after, new))[0]
    named = {change.path for change in found} | {f"content of {ANY_FILE}"}
    for name, now in new.provenance.reads.items():
        if (was := old.provenance.reads.get(name, now)) != now and f"content of {name}" not in named:
            found.append(Change("code", f"content of {name}", was[-_SHORT:], now[-_SHORT:]))
    return found


def of_trial(run: StoredRun, trial: TrialRecord) -> Parts:
    parts: Parts = {"prompt": {}, "settings": {}, "code": {}}
    if (variant := run.variant(trial)) is None:
        return parts
    for path, value in _leaves("", variant.filled(exclude={"name", "runner", "matrix"})):
        parts["prompt" if _PROMPT_FIELDS.intersection(path.split(".")) else "settings"][path] = value
    runner = runner_of(run.spec, trial.variant)
    if runner.image:
        parts["code"]["runner.image"] = runner.image
    if runner.env or runner.env_from:  # A variable may hold a key.
        parts["settings"]["runner's variables"] = digest(runner.env, runner.env_from)[:_SHORT]
    if snapshot := run.record.snapshot:
        for name in filter(snapshot.files.__contains__, variant.reads):
            content = snapshot.prompts.get(name, snapshot.files[name][-_SHORT:])
            parts["prompt" if name in variant.facts.prompt_files else "code"][f"content of {name}"] = content
    return parts


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A list's items go by their names, where they have them."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        named = {str(item.get("name", at)): item | {"name": None} for at, item in enumerate(value)}
        if len(value) > 1 and path.endswith(".agents"):
            yield path, list(named)  # Their order matters.
        value = named if len(named) == len(value) else value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{path}.{key}" if path else key, item)
    elif value is not None and value != []:
        yield path, value
