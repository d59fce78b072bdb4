"""In a cluster nobody is there to run it again, so a Trial waits out an outage and tries the same cases later."""

from msgspec import Struct, field

from bakeoff_core.analysis.state import TOLERATED, TrialState
from bakeoff_core.records.evidence import Result

PATIENCE = 3600.0
_PAUSES = (2.0, 60.0)  # The first, and the longest.
_TRIES_ALONE = 3


class _Outage(Struct):
    since: float
    cause: str
    until: float = 0.0
    tries: dict[int, int] = field(default_factory=dict)  # By slot.


class Outages:
    """Kept in memory only: after a restart, the patience begins again."""

    def __init__(self) -> None:
        self._current: dict[TrialState, _Outage] = {}
        self._outlasted: set[tuple[TrialState, int]] = set()  # Slots that were put back in an outage that has ended.

    @property
    def cause(self) -> str | None:
        waiting = ((trial, outage) for trial, outage in self._current.items() if trial.busy or trial.asked)
        return next((f"{trial.name}: {outage.cause}" for trial, outage in waiting), None)

    @property
    def trials(self) -> set[TrialState]:
        return set(self._current)

    def paused(self, now: float) -> set[int]:
        return {trial.record.id for trial, outage in self._current.items() if now < outage.until}

    def end(self, trial: TrialState) -> bool:
        """For a result that shows its servers to answer. Says whether it had an outage."""
        if outage := self._current.pop(trial, None):
            self._outlasted.update((trial, slot) for slot in outage.tries)
        return outage is not None

    def puts_back(self, trial: TrialState, result: Result, cause: str, cases: int, now: float) -> bool:
        """For a result that was lost to an outage. A case that fails while others work is missing, as any other."""
        if (trial, result.slot) in self._outlasted:
            return False
        outage = self._current.setdefault(trial, _Outage(now, cause))
        tries = outage.tries[result.slot] = outage.tries.get(result.slot, 0) + 1
        # With so few left, no other case can show whether the server is down or these are at fault.
        planned = cases * trial.tally.layout.repeats
        alone = 0 < planned - trial.tally.done <= TOLERATED * planned
        if now - outage.since > PATIENCE or (alone and tries > _TRIES_ALONE):
            return False
        outage.until = now + min(max((now - outage.since) / 2, _PAUSES[0]), _PAUSES[1])
        return True
