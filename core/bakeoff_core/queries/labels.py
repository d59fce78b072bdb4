"""Outputs for people to label, and those on which their labels and a Judge disagree."""

from collections.abc import Iterator

import numpy as np

from bakeoff_core.analysis.case_changes import NOISE
from bakeoff_core.batches import batch
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import Dispute, Disputes, ReadDisputes, ReadSample, Row, Rows
from bakeoff_core.queries.recent import Recent
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.store import cases

_orders = Recent[np.ndarray](2)


def sample(run: StoredRun, query: ReadSample) -> Rows:
    run.require_metric(query.metric)
    baseline = run.trial(run.card.baseline) if query.pairwise else None
    chosen = [trial for trial in run.chosen(query.trials) if trial is not baseline]
    if not chosen:
        raise InvalidInput(f"{run.name} has no such Trial to label. A pairwise question needs one but the baseline.")
    trial, values = min(chosen, key=lambda each: (each is not run.favourite, run.place(each))), RunValues(run)
    own = values.of(trial)
    answered = (own.by_slot("errors") == 0) & ~np.isnan(own.with_lost(query.metric))
    if query.pairwise:
        answered &= values.of(baseline).by_slot("errors") == 0 if baseline else False
    answered[: run.expired] = False
    order = _random_order(run) * run.summary.repeats
    order = order[answered[order]]

    def rows() -> Iterator[Row]:
        for row in run.rows(trial, order[query.offset : query.offset + query.limit].tolist()):
            row.measures, row.reasons = {}, {}  # Whoever labels it must not see what the judge said.
            yield _with_baseline(run, row, baseline)

    return Rows(run.summary, [trial.name], len(order), batch(rows()))


def _random_order(run: StoredRun) -> np.ndarray:
    def shuffle() -> np.ndarray:
        return np.argsort(np.array([digest(id_, "sample") for id_ in run.case_ids[: run.size]], "S"), kind="stable")

    return _orders.get((run.db.engine, run.summary.id, run.size, run.summary.status.order), shuffle)


def _with_baseline(run: StoredRun, row: Row, baseline: TrialRecord | None) -> Row:
    if baseline:
        row.baseline = next((each.output for each in run.rows(baseline, [row.slot])), None)
    return row


def disputes(run: StoredRun, query: ReadDisputes) -> Disputes:
    run.require_metric(query.metric)
    definition, metric = run.record.definition, query.metric
    if (asked := run.asked.get(metric)) is None:
        raise InvalidInput(f"No Judge scores {metric}, so there is none to disagree with.")
    calibration = definition.calibrations.get(asked.judge_name)
    labels = [*(calibration.labels if calibration else ()), *query.labels]
    # The later of two answers stands.
    said = {(each.trial, each.case, each.output): each.value for each in labels if each.question == asked.question.name}
    named = cases.named(run.db, run.summary.id, {case for _, case, _ in said})
    compared, found = 0, []
    for trial in filter(None, map(run.trial, sorted({name for name, _, _ in said}))):
        positions = {named[case][0] for name, case, _ in said if name == trial.name and case in named}
        for row in run.rows(trial, [position * run.summary.repeats for position in sorted(positions)]):
            label = said.get((trial.name, row.case.id, digest(row.output.whole))) if row.output else None
            if label is not None and (value := row.measures.get(metric)) is not None:
                compared += 1
                if abs(value - label) > NOISE:
                    found.append((abs(value - label), Dispute(row, label)))
    found.sort(key=lambda each: -each[0])
    page = batch((dispute for _, dispute in found[query.offset :]), query.limit)
    for each in page:
        _with_baseline(run, each.row, run.trial(run.card.baseline) if asked.question.pairwise else None)
    return Disputes(compared, len(found), page)
