"""Says why a Trial lost too many results. The scorecard shows this, so it may not quote a case."""

import sqlalchemy as sa

from bakeoff_core.planner.state import TOLERATED, RunState, TrialState
from bakeoff_core.quotations import unquoted
from bakeoff_core.store import cases, results

_LONGEST = 500


def too_many_missing(db: sa.Connection, run: RunState, trial: TrialState) -> str:
    slot = trial.tally.last_missing
    assert slot is not None
    last = results.at(db, trial.record.id, [slot])[slot]
    [case] = cases.at(db, run.record.id, [slot // run.spec.repeats]).values()
    unscored = (f"{name}: {score.reason}" for name, score in (last.scores or {}).items() if score.value is None)
    cause = (last.missing or next(unscored, "no cause was given"))[:_LONGEST]
    cause = unquoted(cause, [case.columns, last.output and last.output.value])
    return f"Over {TOLERATED:.0%} of its results are missing. The last: {cause}"
