"""Says why a Trial lost too many results. The scorecard shows this, so it may not quote a case."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from bakeoff_core.planner.state import TOLERATED, RunState, TrialState
from bakeoff_core.store import cases, results

_LONGEST = 500
# So many characters in common make a quotation. A shorter value counts where it stands whole.
_QUOTATION, _SHORTEST = 16, 4
# Words that a message ends by quoting, such as a judge's reply, which may retell the case.
_QUOTED_PROSE = re.compile(r"""(?<=: )('(?=[^']* )(\\.|[^'\\])*'|"(?=[^"]* )(\\.|[^"\\])*")(?=\.|$)""")


def too_many_missing(db: sa.Connection, run: RunState, trial: TrialState) -> str:
    slot = trial.tally.last_missing
    assert slot is not None
    last = results.at(db, trial.record.id, [slot])[slot]
    [case] = cases.at(db, run.record.id, [slot // run.spec.repeats]).values()
    unscored = (f"{name}: {score.reason}" for name, score in (last.scores or {}).items() if score.value is None)
    cause = (last.missing or next(unscored, "no cause was given"))[:_LONGEST]
    texts = list(_texts([case.columns, last.output and last.output.value]))
    return f"Over {TOLERATED:.0%} of its results are missing. The last: {_without(cause, texts)}"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _without(message: str, texts: list[str]) -> str:
    whole = "\0".join(texts)
    short = tuple({text for text in texts if _SHORTEST <= len(text) < _QUOTATION})
    quoted = {at for match in _QUOTED_PROSE.finditer(message) for at in range(*match.span())}
    for start in range(len(message)):
        window = message[start : start + _QUOTATION]
        if len(window) == _QUOTATION and window in whole:
            quoted.update(range(start, start + _QUOTATION))
        elif window.startswith(short):
            quoted.update(range(start, start + max(len(text) for text in short if window.startswith(text))))
    spans = groupby(range(len(message)), key=quoted.__contains__)
    return "".join("[left out]" if hidden else "".join(message[at] for at in span) for hidden, span in spans)
