"""Trial resources: those that people add, and the operator's mirrors of the store's Trials."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bakeoff_core.coordinator import View
from bakeoff_core.digests import child_name, whole_floats_as_ints
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import TrialResult
from bakeoff_core.spec.trial import TrialSpec
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import EXPERIMENT, TRIAL, Key
from bakeoff_operator.kube.ownership import child, controller, made_for
from bakeoff_operator.kube.workqueue import WorkQueue

_WRITES_A_PASS = 25
_BETWEEN_PASSES = 0.5


def mirror_name(experiment: Json, run: int, variant: str, params: Json) -> str:
    metadata = experiment["metadata"]
    return child_name(metadata["name"], variant, unique=(metadata["uid"], run, whole_floats_as_ints(params)))


def is_mirror(trial: Json) -> bool:
    """A copy that someone made of a mirror, under a new name and with no owner, is theirs."""
    return made_for(trial) is not None and controller(trial).get("kind") == EXPERIMENT.name


def requested_trials(experiment: Json, run: int, trials: Sequence[Json]) -> dict[str, TrialSpec]:
    """By name, the Trials that belong to this run. A mirror of another run, or one that was edited, does not."""
    requested = {}
    for trial in trials:
        name, spec = trial["metadata"]["name"], TrialSpec.model_validate(trial["spec"])
        if not is_mirror(trial) or name == mirror_name(experiment, run, spec.variant, spec.params):
            requested[name] = spec
    return requested


@dataclass(frozen=True)
class TrialsView:
    """What an Experiment's last pass found."""

    experiment: Json
    view: View
    joined: dict[str, str | None] = field(default_factory=dict)  # Each requested Trial's name in the scorecard.


@dataclass(frozen=True)
class TrialWrite:
    trial: Json  # It is created if it has no UID.
    status: Json | None  # None deletes it.


def decide(latest: TrialsView | None, trials: Sequence[Json]) -> Iterator[TrialWrite]:
    """`latest` is None if there is no such Experiment."""
    by_hand = [trial for trial in trials if not is_mirror(trial)]
    if latest is None:
        absent = TrialResult(message="There is no such Experiment in this namespace.")
        yield from (write for trial in by_hand for write in _show(trial, absent))
        return
    experiment, card = latest.experiment, latest.view.scorecard
    results = {result.name: result for result in card.results}
    variants = [variant["name"] for variant in experiment["spec"]["variants"]]
    unknown = TrialResult(phase=Phase.FAILED, message=f"There is no such variant. Choose from: {', '.join(variants)}.")
    covered = set()
    for trial in by_hand:
        name = latest.joined.get(trial["metadata"]["name"])
        covered.add(name)
        waiting = TrialResult() if trial["spec"]["variant"] in variants else unknown
        yield from _show(trial, results.get(name or "", waiting))
    mirrors = {trial["metadata"]["name"]: trial for trial in trials if is_mirror(trial)}
    wanted = {
        mirror_name(experiment, card.run, record.variant, record.params): record
        for record in latest.view.trials
        if record.name in results and record.name not in covered
    }
    for name, record in wanted.items():
        spec = {"experiment": card.experiment, "variant": record.variant, "params": record.params}
        found = mirrors.get(name)
        if found and (found["spec"]["variant"], found["spec"].get("params", {})) != (record.variant, record.params):
            yield TrialWrite(found, None)
        else:
            trial = found or child(experiment, TRIAL, name, spec=spec | {"stop": record.stop})
            yield from _show(trial, results[record.name])
    yield from (TrialWrite(trial, None) for name, trial in mirrors.items() if name not in wanted)


def _show(trial: Json, result: TrialResult) -> Iterator[TrialWrite]:
    status = result.model_dump(mode="json", exclude_none=True)
    if score := result.metrics.get(SCORE):
        status["score"] = round(score.mean, 4)
    if trial.get("status") != status:
        yield TrialWrite(trial, status)


class Trials:
    """Keeps the watched Trials by Experiment, since a search has too many to list on each pass.

    Its writes have a queue of their own, so that they never delay a verdict.
    """

    def __init__(self, kube: Kube) -> None:
        self.queue = WorkQueue()
        self._kube = kube
        self._seen: defaultdict[Key, dict[str, Json]] = defaultdict(dict)
        self._views: dict[Key, TrialsView | None] = {}

    def of(self, experiment: Key) -> list[Json]:
        return list(self._seen.get(experiment, {}).values())

    def everything(self) -> list[Json]:
        return [trial for trials in self._seen.values() for trial in trials.values()]

    def note(self, trial: Json, *, deleted: bool = False) -> Key | None:
        """Records a watch event. Returns the Experiment to wake, if a person made the change."""
        metadata = trial["metadata"]
        key = Key(EXPERIMENT, metadata["namespace"], trial["spec"]["experiment"])
        before = self._seen[key].pop(metadata["uid"], None)
        if not deleted:
            self._seen[key][metadata["uid"]] = trial | {"metadata": metadata | {"managedFields": None}}
        elif not self._seen[key]:
            del self._seen[key]
        if before is None:
            by_a_person = not is_mirror(trial) or trial["spec"].get("stop")
            return key if by_a_person and not deleted else None
        return key if deleted or before["spec"] != trial["spec"] else None

    def show(self, experiment: Key, latest: TrialsView | None) -> None:
        self._views[experiment] = latest
        self.queue.wake(experiment, _BETWEEN_PASSES)

    async def reconcile(self, experiment: Key) -> None:
        if experiment not in self._views:
            return
        latest = self._views[experiment]
        for count, write in enumerate(decide(latest, self.of(experiment))):
            if count == _WRITES_A_PASS:
                self.queue.wake(experiment, _BETWEEN_PASSES)
                return
            if write.status is None:
                await self._kube.delete(write.trial)
            else:
                trial = write.trial if "uid" in write.trial["metadata"] else await self._kube.create(write.trial)
                await self._kube.set_status(trial, write.status)
        if self._views[experiment] is latest:
            del self._views[experiment]
