"""Whether an Experiment's last run goes on, or another starts."""

from collections.abc import Mapping
from typing import Literal

import sqlalchemy as sa

from bakeoff_core.coordinator import creation
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.setup import Setup
from bakeoff_core.digests import digest
from bakeoff_core.planner.plan import NewTrial
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.reuse import compares_latency, needs_latency
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import call_cache, results, runs, trials

ACCOUNT_FAULTS = (Reason.AUTHENTICATION_FAILED, Reason.MISSING_KEY, Reason.QUOTA_EXHAUSTED, Reason.REPEATED_REJECTION)
# These say nothing against the results so far.
_PASSING_FAULTS = (*ACCOUNT_FAULTS, Reason.TRIAL_FAILED, Reason.PROPOSER_UNAVAILABLE, Reason.UNEXPECTED_REPLY)

# Leave it as it stands, open it again after a stop, or start another.
Course = Literal["keep", "resume", "start"]


def course(db: sa.Connection, last: RunRecord | None, setup: Setup, *, reopen_finished: bool) -> Course:
    """A cluster, which reopens finished runs, asks at every pass. A laptop asks when a person runs it again."""
    if last is None or last.fingerprint != setup.fingerprint or last.status.superseded:
        return "start"
    pulled = setup.pulled(last.triggers)
    if set(pulled) - {"retry"} or _mixes_times(db, last, setup):
        return "start"
    if last.phase != "Succeeded" and _read_what_has_changed(db, last, setup):
        return "start"
    card = runs.scorecard(db, last.id) if last.phase in ("Failed", "Stalled") else None
    reason = last.status.failure[0] if last.status.failure else card and card.reason
    # Any edit may be the cure for what stopped a run, even one that would otherwise continue it.
    asked_again = bool(pulled) or not reopen_finished or digest(setup.definition) != digest(last.definition)
    if reason in _PASSING_FAULTS and last.snapshot:
        return "resume" if asked_again else "keep"
    if last.status.failure or reason == Reason.ALL_OUTPUTS_FAILED:
        return "start" if asked_again else "keep"
    if pulled or (last.phase in ("Succeeded", "Failed") and not reopen_finished):
        return "start"
    return "keep" if reopen_finished else "resume"


def order_from(db: sa.Connection, last: RunRecord | None, setup: Setup) -> tuple[int, float] | None:
    """The run whose order of cases the next one keeps: nothing is seen to have changed, and stored answers await it."""
    if last is None or last.status.order is None or last.phase != "Succeeded" or needs_latency(setup.spec):
        return None
    if last.fingerprint != setup.fingerprint or setup.epoch_after(last) is None:
        return None
    if not call_cache.has_any(db, last.id) or _read_what_has_changed(db, last, setup):
        return None
    return last.status.order_from or (last.number, last.created_at)


def _read_what_has_changed(db: sa.Connection, last: RunRecord, setup: Setup) -> bool:
    if setup.outdated is None:
        return False
    sets = (last.status.scoring_reads, *(trial.provenance.reads for trial in trials.of_run(db, last.id)))
    return bool(setup.outdated({digest(reads): reads for reads in sets}))


def _mixes_times(db: sa.Connection, last: RunRecord, setup: Setup) -> bool:
    """Whether the gate has come to compare times, and the run holds some that earlier runs took."""
    if not compares_latency(setup.spec) or compares_latency(ExperimentSpec.model_validate(last.definition.spec)):
        return False
    return any(trial.provenance.oldest_reused is not None for trial in trials.of_run(db, last.id))


def reopen(db: sa.Connection, ledger: Ledger, triggers: Mapping[str, str]) -> None:
    run, record = ledger.run, ledger.run.record
    # The first cases to meet such a rejection were taken for the inputs' fault.
    errors_too = record.status.failure is not None and record.status.failure[0] == Reason.REPEATED_REJECTION
    for trial in run.trials:
        made = trial.record
        if made.failure and trial.role != "earlierRun":  # Only invalid parameters are sure to fail again.
            made.failure = creation.draft(run, NewTrial(made.variant, made.params, made.origin)).failure
        if trial.tally.missing or (errors_too and trial.tally.errors):
            results.forget_missing(db, made.id, errors_too=errors_too)
            ledger.count_again(db, trial)
    ledger.change(db, run.trials)
    record.status.failure, record.status.continued = None, sum(trial.tally.done for trial in run.trials)
    record.triggers = {**record.triggers, **triggers}
    record.phase, record.verdict, record.ended_at = "Running", None, None
    changed = ("status", "triggers", "phase", "verdict", "ended_at")
    runs.update(db, record.id, **{name: getattr(record, name) for name in changed})
