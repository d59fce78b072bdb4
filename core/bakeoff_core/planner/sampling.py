"""Asks Optuna where to look next. The study is rebuilt from the stored Trials each time."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.space import Axis, Coordinates, Observation, Space
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.digests import digest
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import SCORE, direction
from bakeoff_core.stats.pareto import pareto_front

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

# How often a sampler may repeat a point before a random one is taken.
_PATIENCE = 4
# TPE models its best tenth against the rest: at most 25 Trials or, with several objectives, those nearest the front.
# A sample of the rest shapes their density as well as all do.
_BEST, _OTHERS = 25, 200
# Optuna's form of each observation that is still held. To make it again for every study would cost more than sampling.
_told: WeakKeyDictionary[Observation, "FrozenTrial"] = WeakKeyDictionary()


def observations(
    contest: Contest, estimates: Mapping[TrialState, float], trials: Sequence[TrialState] | None = None
) -> list[Observation]:
    """What Optuna is told. A raced Trial's score is its fair estimate, not the mean of its own few cases."""

    def value(trial: TrialState, metric: str) -> float:
        raced = metric == SCORE and trial in estimates
        return estimates[trial] if raced else contest.value(trial, metric, contest.cases)

    seen = []
    for trial in contest.contestants if trials is None else trials:
        if places := contest.places(trial):
            scored = trial.record.failure is None and (trial in estimates or trial.finished(contest.cases))
            values = [value(trial, metric) for metric in contest.run.spec.objectives] if scored else None
            seen.append(Observation(places[0], values, contest.excess(trial) if scored else {}, running=trial.busy))
    return seen


def propose(
    spec: ExperimentSpec, space: Space, seen: Sequence[Observation], tried: set[Coordinates], count: int
) -> list[Json]:
    """Up to `count` new points, which it adds to those `tried`. Fewer means that the space is exhausted."""
    assert spec.search
    wanted = count if space.size is None else min(count, space.size - len(tried))
    if wanted <= 0:
        return []
    sampled = () if spec.search.algorithm == "grid" else _sampled(spec, space, seen, tried)
    found: list[Json] = []
    for params in itertools.chain(sampled, space.grid(start=max(len(tried) - 1, 0))):
        if (coordinates := space.locate(params)) is not None and coordinates not in tried:
            tried.add(coordinates)
            found.append(params)
            if len(found) == wanted:
                break
    return found


def _sampled(
    spec: ExperimentSpec, space: Space, seen: Sequence[Observation], tried: set[Coordinates]
) -> Iterator[Json]:
    import optuna

    assert spec.search
    seed = int(digest(spec.seed, len(tried))[:8], 16)
    distributions = _distributions(space)
    study = _study(spec.objectives, space, thinned(spec.objectives, seen))
    samplers: list[tuple[optuna.samplers.BaseSampler, int]] = [(optuna.samplers.RandomSampler(seed + 1), 100)]
    if spec.search.algorithm == "tpe":
        samplers.insert(0, (optuna.samplers.TPESampler(seed=seed), _PATIENCE))
    for study.sampler, patience in samplers:
        while patience:
            asked = study.ask(distributions).params
            params = space.params(
                [axis.nth(asked[path]) if _by_index(axis) else asked[path] for path, axis in space.axes.items()]
            )
            patience -= space.locate(params) in tried
            yield params


def thinned(objectives: list[str], seen: Sequence[Observation]) -> Sequence[Observation]:
    """Keeps the cost of a proposal level however long the search has run."""
    if len(seen) <= _BEST + _OTHERS:
        return seen
    kept = {index for index, each in enumerate(seen) if each.running}
    kept.update(range(0, len(seen), math.ceil(len(seen) / _OTHERS)))
    if scored := [index for index, each in enumerate(seen) if each.scored]:
        gains = np.array([seen[index].values for index in scored]) * list(map(direction, objectives))
        gains[[max(seen[index].excess.values(), default=0) > 0 for index in scored]] = -np.inf
        best = np.argsort(-gains, axis=0, kind="stable")[:_BEST].ravel()
        front = (equal[0] for equal in itertools.islice(pareto_front(gains), _OTHERS))
        kept.update(scored[row] for row in (*best, *front))
    return [seen[index] for index in sorted(kept)]


def importances(spec: ExperimentSpec, space: Space, seen: Sequence[Observation]) -> dict[str, float]:
    """How much each path matters to the first objective. Empty when the Trials are too few or all alike."""
    import optuna

    assert spec.search
    scored = [each for each in seen if each.values and not each.running]
    if len(scored) < 5 or len({each.values[0] for each in scored if each.values}) < 2:
        return {}
    sign = direction(spec.objectives[0])
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(
            _study(spec.objectives, space, scored),
            evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25),
            target=lambda trial: -sign * trial.values[0],
        )
    return {path: round(float(share), 3) for path, share in shares.items()}


def _by_index(axis: Axis) -> bool:
    """Given the steps themselves, Optuna would drop the last wherever their binary sum falls short, as 3 x 0.3 does."""
    return bool(axis.step) and not axis.whole


def _distributions(space: Space) -> dict[str, "BaseDistribution"]:
    from optuna import distributions

    def of(axis: Axis) -> "BaseDistribution":
        if axis.choices is not None:
            return distributions.CategoricalDistribution(range(len(axis.choices)))
        if _by_index(axis):
            return distributions.IntDistribution(0, axis.index(axis.high))
        if axis.whole:
            return distributions.IntDistribution(int(axis.low), int(axis.high), axis.log, int(axis.step or 1))
        return distributions.FloatDistribution(axis.low, axis.high, axis.log)

    return {path: of(axis) for path, axis in space.axes.items()}


def _study(objectives: list[str], space: Space, seen: Sequence[Observation]) -> "Study":
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage, distributions = optuna.storages.InMemoryStorage(), _distributions(space)
    study = optuna.create_study(
        storage=storage, directions=["maximize" if direction(name) > 0 else "minimize" for name in objectives]
    )
    study_id = storage.get_study_id_from_name(study.study_name)
    for each in seen:
        if each.scored or each.running:
            if each not in _told:
                _told[each] = _as_trial(each, space, distributions)
            storage.create_new_trial(study_id, _told[each])  # `study.add_trial` would check it over again.
    return study


def _as_trial(seen: Observation, space: Space, distributions: dict[str, "BaseDistribution"]) -> "FrozenTrial":
    """A paused Trial is told as complete, with its fair estimate: Optuna would rank it by how long it ran."""
    import optuna

    trial = optuna.trial.create_trial(
        state=optuna.trial.TrialState["COMPLETE" if seen.scored else "RUNNING"],
        values=seen.values if seen.scored else None,
        params={
            path: axis.index(at) if _by_index(axis) else int(at) if axis.whole else at
            for (path, axis), at in zip(space.axes.items(), seen.coordinates, strict=True)
        },
        distributions=distributions,
        constraints=dict(seen.excess) if seen.scored and seen.excess else None,
    )
    # One study at a time uses it, and that study's deep copy of it would be a third of a proposal's time.
    trial.__deepcopy__ = lambda _: trial  # type: ignore[attr-defined]
    return trial
