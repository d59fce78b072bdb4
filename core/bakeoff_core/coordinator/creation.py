"""Turns the planner's new Trials into records: their names, and whose outputs they share."""

import json
from collections.abc import Collection, Sequence
from difflib import get_close_matches

import sqlalchemy as sa

from bakeoff_core.analysis.state import RunState
from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.errors import InvalidInput
from bakeoff_core.planner.plan import NewTrial
from bakeoff_core.records.stored import RunRecord, RunSummary, TrialRecord
from bakeoff_core.reuse import is_reusable, output_key, price_key
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.resolve import resolve
from bakeoff_core.spec.variants import Recorded
from bakeoff_core.store import runs, trials

_LONGEST_VALUE = 48


def draft(run: RunState, new: NewTrial, taken: Collection[str] = ()) -> TrialRecord:
    """Invalid parameters give a Trial that has failed, so that it fails alone. `taken` are the run's names."""
    spec, snapshot = run.spec, run.record.snapshot
    assert snapshot
    params = whole_floats_as_ints(new.params)
    record = TrialRecord(
        number=len(run.trials),
        name=trial_name(new.variant, params, taken),
        variant=new.variant,
        params=params,
        origin=new.origin,
        point=digest(new.variant, params),
        parent=new.parent,
        reason=new.reason,
    )
    try:
        variant = resolve(spec, new.variant, params)
    except InvalidInput as error:
        record.failure = str(error)
        return record
    record.point = digest(variant.filled(exclude={"runner"}))
    record.provenance.prices = price_key(spec, variant)
    if is_reusable(spec, variant, snapshot):
        record.key = output_key(spec, variant, snapshot)
    return record


def trial_name(variant: str, params: Json, taken: Collection[str] = ()) -> str:
    """As rag[top_k=5,rerank=true]. A value that is too long to read gives way to a digest."""
    if not params:
        return variant
    ends = [path.rpartition(".")[2] for path in params]
    parts = []
    for (path, value), end in sorted(zip(params.items(), ends, strict=True)):
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        readable = len(text) <= _LONGEST_VALUE and text.isprintable() and " " not in text and text
        parts.append(f"{end if ends.count(end) == 1 else path.partition('.')[2]}={readable or '#' + digest(value)[:6]}")
    name = f"{variant}[{','.join(parts)}]"
    return name if name not in taken and len(name) <= 200 else f"{variant}[#{digest(params)[:12]}]"


def earlier_trial(db: sa.Connection, run: RunRecord, recorded: Recorded) -> int | None:
    """The finished Trial that `recorded.run` means, if there is one."""
    earlier = [each for each in runs.find(db, run.namespace, run.name) if each.id < run.id]
    finished_runs = [each for each in earlier if each.phase == "Succeeded"]
    if recorded.run == "lastPassed":
        meant = [each for each in finished_runs if runs.can_be_last_passed(each)]
    else:
        meant = [each for each in finished_runs if recorded.run in ("previous", *each.tags)]
    if not meant or (card := runs.scorecard(db, meant[0].id)) is None:
        _check_first(run, recorded, earlier)
        return None
    if card.gate and card.gate.early:
        raise InvalidInput(
            f"Run {card.run} stopped after {card.gate.early.cases:,} of its {card.gate.early.of:,} cases, so it cannot "
            "stand for them all. Run that version again with `gate.allCases: true`, and without this comparison."
        )
    chosen = card.gate.candidate if card.gate else card.best
    finished = [result for result in card.results if result.phase == "Succeeded" and result.role == "contestant"]
    named = [result.name for result in finished if recorded.variant in (None, result.name, result.variant)]
    if not named:
        known = ", ".join(sorted({result.variant for result in finished}))
        raise InvalidInput(f"Run {card.run} has no finished variant {recorded.variant!r}; it has {known}.")
    wanted = chosen if chosen in named else named[0]
    return next(trial.id for trial in trials.of_run(db, meant[0].id) if trial.name == wanted)


def _check_first(run: RunRecord, recorded: Recorded, earlier: Sequence[RunSummary]) -> None:
    """Raises InvalidInput unless there has never been such a run, as `ifNone: skip` is only for the first."""
    assert recorded.run
    if recorded.run in ("lastPassed", "previous"):
        if run.status.passed_before:
            raise InvalidInput(
                "An earlier run passed, but the store no longer holds it. Restore the store, or judge one run by "
                "absolute rules alone, so that later ones have a run to compare with."
            )
        return
    tags = {tag for each in earlier for tag in each.tags}
    if recorded.run in tags:
        raise InvalidInput(f"The run that is tagged {recorded.run!r} did not finish. Run it again, with that tag.")
    if recorded.run in run.tags:  # This run is the first to carry it.
        return
    by_folded = {name.casefold(): name for name in (*tags, "lastPassed", "previous")}
    if near := get_close_matches(recorded.run.casefold(), by_folded, n=1):
        raise InvalidInput(f"No run is tagged {recorded.run!r}. Did you mean {by_folded[near[0]]!r}?")
    if run.status.passed_before:
        raise InvalidInput(f"No run is tagged {recorded.run!r}, though an earlier one passed. Name a tag that exists.")
