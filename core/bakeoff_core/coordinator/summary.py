"""The scorecard of a run that nothing is driving, as after its process was killed."""

import sqlalchemy as sa

from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.planner import planning
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import Phase, Reason


def current_scorecard(db: sa.Connection, run: RunRecord, now: float) -> Scorecard:
    """Summed from its stored results, with no write. It gives no verdict: only the run's own driver does."""
    ledger = Ledger(db, run, now)
    step = ledger.step = planning.plan(ledger.run)
    if step.phase == Phase.SUCCEEDED:
        step.phase, step.reason = Phase.RUNNING, Reason.EVALUATING
    return ledger.scorecard(db)
