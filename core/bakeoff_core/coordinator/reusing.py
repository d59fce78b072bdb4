"""Finds the outputs of earlier runs that still stand for a Trial of this one."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.digests import digest
from bakeoff_core.prices import tariff_of
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Result, Usage
from bakeoff_core.records.stored import RunRecord, TrialRecord
from bakeoff_core.reuse import TRUSTED_SECONDS, compares_latency
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.resolve import models_of, resolve
from bakeoff_core.store import results, trials
from bakeoff_core.store.trials import EarlierTrial

Wanted = Mapping[int, tuple[str, int]]  # By slot: a case's key, and a repeat.


class Reusable(NamedTuple):
    output: Output
    source: EarlierTrial


class EarlierOutputs:
    """Those of one Trial. `outdated` names the sets of files and addresses that have changed since they were read."""

    def __init__(self, db: sa.Connection, run: RunRecord, spec: ExperimentSpec, trial: TrialRecord) -> None:
        self._spec, self._trial = spec, trial
        shares = trial.key is not None and run.number != run.epoch
        sources = trials.sharing_outputs(db, run, trial) if shares else []
        self._sources = [(source, digest(source.provenance.reads)) for source in sources]
        self._variant = resolve(spec, trial.variant, trial.params) if sources else None

    def needs_fresh_call(self, outdated: Collection[str], now: float) -> bool:
        """Whether only a fresh call can show that the models behind its names are the ones that gave these outputs."""
        if self._variant is None or self._variant.version is not None:
            return False
        if compares_latency(self._spec):  # Times are compared only if taken together, so both sides run again anyway.
            return False
        named = any(source.provenance.models for source in self._standing(outdated))
        return named and not self._current_models(now)

    def find(self, db: sa.Connection, wanted: Wanted, outdated: Collection[str], now: float) -> dict[int, Reusable]:
        found: dict[int, Reusable] = {}
        if self._variant is None:
            return found
        current = self._current_models(now)
        for source in self._standing(outdated):
            if not (lacking := {slot: each for slot, each in wanted.items() if slot not in found}):
                break
            for slot, result in results.of_cases(db, source.id, lacking).items():
                output = restored(result, source) if result else None
                if output is None or output.error is not None:
                    continue
                if self._variant.version is None and not current.issuperset(output.models):
                    continue
                if source.provenance.prices != self._trial.provenance.prices:
                    if output.calls and self._variant.facts.sees_calls:
                        continue  # The app runs again, and its stored calls are priced afresh.
                    _reprice(output, self._spec, self._variant)
                found[slot] = Reusable(output, source)
        return found

    def _standing(self, outdated: Collection[str]) -> list[EarlierTrial]:
        return [source for source, reads in self._sources if reads not in outdated]

    def _current_models(self, now: float) -> set[str]:
        """The ids that answered this variant last, if that was recent enough to trust."""
        if own := self._trial.provenance.models:
            return set(own)
        answered = (source.provenance.models for source, _ in self._sources)
        latest = max(answered, key=lambda models: max(models.values(), default=0), default={})
        return {model for model, at in latest.items() if now - at < TRUSTED_SECONDS}


def reusable(
    db: sa.Connection,
    run: RunState,
    trial: TrialState,
    earlier: Callable[[TrialState], EarlierOutputs],
    wanted: Wanted,
    outdated: Collection[str],
) -> dict[int, Reusable]:
    """The outputs that a Trial reuses. If times are compared, each contestant must have one from the same run."""
    found = earlier(trial).find(db, wanted, outdated, run.now)
    if not (found and compares_latency(run.spec) and trial.role == "contestant"):
        return found
    assert run.layout
    if run.spec.search:  # Its winner is not known yet. The gate judges on the holdout, if there is one.
        judged = run.layout.holdout or run.layout.search
        return {slot: each for slot, each in found.items() if slot // run.spec.repeats not in judged}
    for other in run.trials:
        if other.facts.is_live_contestant and not other.halted:
            theirs = earlier(other).find(db, {slot: wanted[slot] for slot in found}, outdated, run.now)
            found = {
                slot: each
                for slot, each in found.items()
                if slot in theirs and each.output.made_in and each.output.made_in == theirs[slot].output.made_in
            }
    return found


def restored(result: Result, source: EarlierTrial) -> Output | None:
    """A stored output. One of format 0001 gains its age, and is unknown where that format wrote a zero."""
    output = result.output
    if output is None or output.made_at is not None:
        return output
    if output.latency is not None and not result.reused:
        output.made_in, output.made_at = source.run, source.created_at
    if source.provenance.untraced:
        if not output.trajectory:
            output.unknown = output.unknown | {"trajectory": notes.NOT_REPORTED}
        if output.usage == Usage():
            output.usage = Usage(unpriced=1)
    return output


def _reprice(output: Output, spec: ExperimentSpec, variant: Variant) -> None:
    """To what its tokens cost at the variant's prices of today. Where that cannot be told, its cost is unknown."""
    models, total = models_of(spec, variant), output.usage
    for call in output.calls:  # Their dollars are at the old prices.
        call.usage.usd, call.usage.unpriced = 0.0, 1
    # An output without `by_model` had one model, unless it is of format 0001.
    parts = {name: [each for each in models if each.model == name] for name in output.by_model} or {"": models}
    for name, settings in parts.items():
        part = output.by_model.get(name) or msgspec.structs.replace(total)
        alike = len({digest(each.price.filled() if each.price else each.model) for each in settings}) == 1
        tariff = tariff_of(settings[0]) if alike and part.tokens else None
        usd, unpriced = (tariff.cost(part.input_tokens, part.output_tokens), 0) if tariff else (0.0, 1)
        total.usd += usd - part.usd
        total.unpriced += unpriced - part.unpriced
        part.usd, part.unpriced = usd, unpriced
