"""A real example for the finding that many wrong answers differ only in form, since a scorecard holds no case text."""

import sqlalchemy as sa

from bakeoff_core.queries.protocol import Row
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues
from bakeoff_core.records import notes
from bakeoff_core.scorecard.findings.metrics import are_many
from bakeoff_core.store.schema import results

_names_a_form = sa.or_(*(sa.type_coerce(results.c.notes, sa.Text).contains(form) for form in notes.FORMS))


def find_near_miss(run: StoredRun) -> tuple[Row, str] | None:
    """The result, and the metric that found it wrong."""
    for trial in run.trials:
        if run.is_anchor(trial):
            continue
        noted = sa.select(results.c.slot, results.c.notes).where(results.c.trial_id == trial.id)
        near: dict[str, list[int]] = {}
        for slot, by_metric in run.db.execute(noted.where(_names_a_form).order_by(results.c.slot)):
            for metric, note in by_metric.items():
                if note in notes.FORMS:
                    near.setdefault(metric, []).append(slot)
        for metric, slots in near.items():
            wrong = int((RunValues(run).of(trial).by_slot(metric) == 0).sum())
            if are_many(len(slots), wrong):
                return next(run.rows(trial, slots[:1])), metric
    return None
