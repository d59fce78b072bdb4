"""Takes a run's results into its ledger and the store, with what they came from."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from bakeoff_core.analysis.measures import measure
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import FINAL, PRODUCED
from bakeoff_core.coordinator import causes, provenance
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Result
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import results, trials


def record(db: sa.Connection, ledger: Ledger, batch: Iterable[Result]) -> None:
    """The first write of an output wins, and so does the first of its scores."""
    run, accepted, superseded = ledger.run, [], set()
    weights, in_cluster = run.spec.weights, bool(run.record.namespace)
    against = run.baseline if run.pairwise else None
    for result in batch:
        trial, output = ledger.by_id[result.trial], result.output
        if output and not trial.facts.is_recorded:
            if result.reused and _is_superseded(trial, output):
                continue
            if not (result.reused or output.made_in) and _note_fresh(db, ledger, trial, output):
                superseded.add(trial)
        if in_cluster and result.final:
            _wait_out_outage(db, ledger, trial, result)
        tally, final = trial.tally, result.final
        state = tally.state[result.slot]
        if state == FINAL or not (final or (output and state != PRODUCED)):
            continue
        if result.scores and against and (against.absent or against.tally.never_had(result.slot)):
            result.scores = {name: score for name, score in result.scores.items() if name not in run.pairwise}
        if output and output.measures:  # A metric may have taken the name since the output was made.
            output.measures = {name: each for name, each in output.measures.items() if run.spec.is_own_measure(name)}
        measures, missing = measure(result, weights), tally.missing
        short_of_look = tally.cases < ledger.step.look
        truncated, made_in = (output.truncated, output.made_in) if output else (False, None)
        tally.add(result.slot, measures, result.reused, truncated, made_in, result.notes)
        accepted.append((result, measures))
        if final:
            trial.asked.discard(result.slot)
        ledger.stale = ledger.stale or not trial.busy or tally.missing > missing
        ledger.stale |= short_of_look and tally.cases >= ledger.step.look
    results.add(db, accepted)
    for trial in superseded:
        results.forget_reused(db, trial.record.id)
        ledger.count_again(db, trial)


def note_scoring_reads(db: sa.Connection, ledger: Ledger, news: Mapping[str, str]) -> None:
    if ledger.files.merge(ledger.run.record.status.scoring_reads, news):
        ledger.save_status(db)
        _stop_if_mixed(db, ledger)


def _note_fresh(db: sa.Connection, ledger: Ledger, trial: TrialState, output: Output) -> bool:
    """Says whether another model has answered than the one whose outputs the Trial has reused."""
    run, origin = ledger.run, trial.record.provenance
    output.made_in, output.made_at = run.record.number, run.now
    replaced = False
    if origin.oldest_reused is not None and trial.variant.version is None:
        replaced = len({*origin.models, *output.models}) > len(run.model_names(trial))
        if replaced:
            origin.models, origin.oldest_reused = {}, None
    altered = bool(output.models) and provenance.note_fresh(origin, output, run.now)
    if output.reads:
        altered |= ledger.files.merge(origin.reads, output.reads)
        output.reads = {}
    if altered:
        trials.save_provenance(db, trial.record)
        _stop_if_mixed(db, ledger)
    return replaced


def _is_superseded(trial: TrialState, output: Output) -> bool:
    """For a reused output that was on its way when another model answered."""
    return trial.variant.version is None and not trial.record.provenance.models.keys() >= set(output.models)


def _stop_if_mixed(db: sa.Connection, ledger: Ledger) -> None:
    if name := ledger.files.changed:
        message = f"{name} changed while the run was reading it, so its results are mixed. Run it again."
        ledger.stop(db, Reason.SOURCE_CHANGED, message)


def _wait_out_outage(db: sa.Connection, ledger: Ledger, trial: TrialState, result: Result) -> None:
    """Takes back what an outage lost, so that it is tried again. An output that was paid for stays."""
    run = ledger.run
    if result.outage or notes.OUTAGE in result.notes.values():
        # A gate's next look is not the last of the cases.
        asked = trial.tally.layout.size if ledger.step.look else trial.record.target
        if ledger.outages.puts_back(trial, result, causes.of_missing(db, run, result), asked, run.now):
            result.missing, result.scores, ledger.stale = None, None, True
    elif not result.reused or run.judges or any(metric.check.models for metric in run.spec.metrics):
        ledger.stale |= ledger.outages.end(trial)
