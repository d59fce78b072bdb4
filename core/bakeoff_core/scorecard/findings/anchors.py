"""What the anchors say of the metrics, and of the contestants."""

from collections.abc import Iterator

from bakeoff_core.analysis import estimates
from bakeoff_core.analysis.case_changes import NOISE
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.spec.metrics import SCORE

_FLOORS = {"majority": "always giving the commonest answer", "zeroShot": "asking the model with no prompt of yours"}


class Anchors:
    def __init__(self, run: RunState) -> None:
        assert run.layout
        self._cases = run.layout.search
        self._finished = [trial for trial in run.trials if trial.finished(self._cases)]
        self._ceilings = [trial for trial in self._finished if trial.variant.anchor == "oracle"]

    def doubts_about_the_ceiling(self) -> Iterator[str]:
        for score in (score for score in map(self._score, self._ceilings) if score < 0.95):
            yield f"The expected answers themselves score only {score:.2f}: the metrics mark right answers as wrong."

    def doubts_about_the_floor(self) -> Iterator[str]:
        """Each is a reason not to call anyone a clear winner."""
        leader = max((trial for trial in self._finished if trial.role == "contestant"), key=self._score, default=None)
        for floor in self._finished:
            if floor.variant.anchor is None or floor.variant.anchor not in _FLOORS:
                continue
            what = f"{_FLOORS[floor.variant.anchor]} ({floor.name})"
            if not all(self._beats(ceiling, floor) for ceiling in self._ceilings):
                yield (
                    f"The metrics cannot tell {what} from the expected answers ({self._ceilings[0].name}) on these "
                    "cases, so they cannot rank anything between. Use stricter metrics, or more or harder cases."
                )
            elif leader and (ours := self._score(leader)) < (theirs := self._score(floor)) - NOISE:
                yield f"Every variant scores below {what}: at best {ours:.2f}, against {theirs:.2f}."
            elif leader and not self._beats(leader, floor):
                yield f"No variant is clearly better than {what}."

    def _score(self, trial: TrialState) -> float:
        return trial.mean(SCORE, self._cases)

    def _beats(self, trial: TrialState, floor: TrialState) -> bool:
        gap = estimates.difference(trial, floor, SCORE, self._cases, 1)
        return gap is None or (gap.low or 0) > 0
