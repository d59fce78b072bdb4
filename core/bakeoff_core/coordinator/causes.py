"""Says why results were lost, or outputs failed. The scorecard shows this, so it may not quote a case."""

import re
from collections import Counter

import sqlalchemy as sa

from bakeoff_core.analysis.state import TOLERATED, RunState, TrialState
from bakeoff_core.records.evidence import Result
from bakeoff_core.redact_messages import unquoted
from bakeoff_core.store import cases, results

_LONGEST = 500
_SAMPLED_TRIALS, _SAMPLED_SLOTS = 20, 200
_TYPE = re.compile(r"^(HTTP \d+|[\w.]+)(?=:)")
_PLACE = re.compile(r" \([^()]{1,200}, line \d+\)$")


def of_missing(db: sa.Connection, run: RunState, result: Result) -> str:
    unscored = (f"{name}: {score.reason}" for name, score in (result.scores or {}).items() if score.value is None)
    cause = result.missing or next(unscored, "no cause was given")
    [case] = cases.at(db, run.record.id, [result.slot // run.spec.repeats]).values()
    return unquoted(cause[:_LONGEST], [case.columns, result.output and result.output.value])


def too_many_missing(db: sa.Connection, run: RunState, trial: TrialState) -> str:
    slot = trial.tally.last_missing
    assert slot is not None
    last = results.at(db, trial.record.id, [slot])[slot]
    return f"Over {TOLERATED:.0%} of its results are missing. The last: {of_missing(db, run, last)}"


def all_outputs_failed(db: sa.Connection, run: RunState) -> str:
    """With the commonest error's type and place. Its words are left out, as they may retell a case."""
    errors: Counter[str] = Counter()
    failing = [trial for trial in run.trials if trial.tally.errors and not trial.facts.is_recorded]
    for trial in failing[:_SAMPLED_TRIALS]:
        for result in results.at(db, trial.record.id, range(_SAMPLED_SLOTS)).values():
            if error := result.output and result.output.error:
                errors["".join(found[0] for pattern in (_TYPE, _PLACE) if (found := pattern.search(error)))] += 1
    commonest = "".join(f" The commonest is {kind}." for kind, _ in errors.most_common(1) if kind)
    return f"Every output is an error.{commonest} `bakeoff cases {run.record.name} --errors` shows them."
