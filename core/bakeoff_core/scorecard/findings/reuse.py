"""What a reader should know of results that were not all made just now, or not by one model."""

from collections.abc import Iterator

from bakeoff_core import wording
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.spec.resolve import models_of, resolve

_HOUR, _DAY = 3600, 86400


def about_reuse(run: RunState) -> Iterator[str]:
    record = run.record
    if kept := record.status.continued:
        yield f"This run was continued after a stop: {wording.count(kept, 'result')} came from before it."
    ages = {t.name: record.created_at - at for t in run.trials if (at := t.record.provenance.oldest_reused) is not None}
    if old := [name for name, age in ages.items() if age >= _HOUR]:
        oldest = max(ages.values())
        length, unit = (_DAY, "day") if oldest >= _DAY else (_HOUR, "hour")
        age = wording.count(int(oldest // length), unit)
        yield f"{wording.some(old, most=5)} reused outputs that are up to {age} old."
    if mixed := [trial for trial in run.trials if _has_more_models_than_names(run, trial)]:
        ids = wording.some(sorted(mixed[0].record.provenance.models), most=5)
        yield f"More than one model answered under the same name for {mixed[0].name}: {ids}."
    if record.number > record.epoch:
        unseen = {t.record.variant: t.facts for t in run.trials if t.record.key is None and t.tally.done}
        if paid := [name for name, each in unseen.items() if each.reuse != "never"]:
            names = wording.some(paid, most=5)
            yield f"{names} reused no outputs, as your own code or model can change unseen. Set `version`."


def _has_more_models_than_names(run: RunState, trial: TrialState) -> bool:
    if len(answered := trial.record.provenance.models) < 2 or not trial.variant.models:
        return False
    variant = resolve(run.spec, trial.record.variant, trial.record.params)
    return len(answered) > len({model.model for model in models_of(run.spec, variant)})
