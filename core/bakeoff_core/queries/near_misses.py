"""A real example for the finding that many wrong answers differ only in form, since a scorecard holds no case text."""

import sqlalchemy as sa

from bakeoff_core import wording
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records import notes
from bakeoff_core.scorecard.findings.metrics import are_many
from bakeoff_core.store.schema import results

_LONGEST = 200
_names_a_form = sa.or_(*(sa.type_coerce(results.c.notes, sa.Text).contains(form) for form in notes.FORMS))


def near_miss_example(run: StoredRun) -> str | None:
    for trial in run.trials:
        if run.spec.variant(trial.variant).anchor:
            continue
        noted = sa.select(results.c.slot, results.c.notes).where(results.c.trial_id == trial.id)
        near: dict[str, list[int]] = {}
        for slot, by_metric in run.db.execute(noted.where(_names_a_form).order_by(results.c.slot)):
            for metric, note in by_metric.items():
                if note in notes.FORMS:
                    near.setdefault(metric, []).append(slot)
        for metric, slots in near.items():
            wrong = sum(measures.get(metric) == 0 for measures in run.measures(trial)[1])
            if are_many(len(slots), wrong):
                row = next(run.rows(trial, slots[:1]))
                output = wording.clipped(wording.as_text(row.output and row.output.value), _LONGEST)
                return (
                    f"An answer that may be wrong only in form: on case {row.case.id}, {trial.name} gave {output!r}. "
                    f"{metric}: {row.reasons[metric]}."
                )
    return None
