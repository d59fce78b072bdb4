"""Says why results were lost, or outputs failed. The scorecard shows this, so it may not quote a case."""

import re
from collections import Counter

import sqlalchemy as sa

from bakeoff_core.evidence import Result
from bakeoff_core.planner.state import TOLERATED, RunState, TrialState
from bakeoff_core.quotations import unquoted
from bakeoff_core.store import cases, results

_LONGEST = 500
_SAMPLED_TRIALS, _SAMPLED_SLOTS = 20, 200
_PLACE = re.compile(r" \([^()]{1,200}, line \d+\)$")


def of_missing(db: sa.Connection, run: RunState, result: Result) -> str:
    unscored = (f"{name}: {score.reason}" for name, score in (result.scores or {}).items() if score.value is None)
    return _without_case(db, run, result, result.missing or next(unscored, "no cause was given"))


def too_many_missing(db: sa.Connection, run: RunState, trial: TrialState) -> str:
    slot = trial.tally.last_missing
    assert slot is not None
    last = results.at(db, trial.record.id, [slot])[slot]
    return f"Over {TOLERATED:.0%} of its results are missing. The last: {of_missing(db, run, last)}"


def all_outputs_failed(db: sa.Connection, run: RunState) -> str:
    """With the commonest error's type and place, and the words of one such error."""
    failed: dict[tuple[str, str], list[tuple[Result, str]]] = {}
    for trial in [trial for trial in run.trials if trial.tally.errors][:_SAMPLED_TRIALS]:
        for result in results.at(db, trial.record.id, range(_SAMPLED_SLOTS)).values():
            if error := result.output and result.output.error:
                place = found[0] if (found := _PLACE.search(error)) else ""
                failed.setdefault((error.partition(":")[0], place), []).append((result, error.removesuffix(place)))
    if not failed:  # Their text has expired.
        return "Every output is an error."
    [((kind, place), _)] = Counter({key: len(each) for key, each in failed.items()}).most_common(1)
    result, error = failed[kind, place][0]
    return f"Every output is an error. The commonest: {_without_case(db, run, result, error)}{place}"


def _without_case(db: sa.Connection, run: RunState, result: Result, text: str) -> str:
    [case] = cases.at(db, run.record.id, [result.slot // run.spec.repeats]).values()
    return unquoted(text[:_LONGEST], [case.columns, result.output and result.output.value])
