"""Asks Optuna where to look next. The study is rebuilt from the stored Trials each time."""

import itertools
import math
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bakeoff_core.digests import digest
from bakeoff_core.planner.space import Axis, Coordinates, Space
from bakeoff_core.planner.state import direction
from bakeoff_core.resources import ExperimentSpec
from bakeoff_core.resources.base import Json

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

# How often a sampler may repeat a point before a random one is taken.
_PATIENCE = 4
# TPE models its best 25 Trials against the rest, and a sample of the rest shapes that density as well as all do.
_BEST, _OTHERS = 25, 200


@dataclass(frozen=True)
class Observation:
    """A Trial inside the space. It has no values while it has too few results, or if it failed."""

    coordinates: Coordinates
    values: Sequence[float] | None
    excess: Mapping[str, float]  # By gate rule: how far it is past the limit.
    running: bool = False


def propose(
    spec: ExperimentSpec, space: Space, seen: Sequence[Observation], places: Collection[Coordinates], count: int
) -> list[Json]:
    """Up to `count` points that are not among the `places` tried. Fewer means that the space is exhausted."""
    assert spec.search
    tried = set(places)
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
    guided = spec.search.algorithm == "tpe"
    study = _study(spec, space, _thinned(spec, seen))
    samplers: list[tuple[optuna.samplers.BaseSampler, int]] = [(optuna.samplers.RandomSampler(seed + 1), 100)]
    if guided:
        samplers.insert(0, (optuna.samplers.TPESampler(seed=seed), _PATIENCE))
    for study.sampler, patience in samplers:
        while patience:
            asked = study.ask(distributions).params
            params = space.params([asked[path] for path in space.axes])
            patience -= space.locate(params) in tried
            yield params


def _thinned(spec: ExperimentSpec, seen: Sequence[Observation]) -> Sequence[Observation]:
    """Keeps the cost of a proposal level however long the search has run."""
    assert spec.search
    if len(seen) <= _BEST + _OTHERS:
        return seen
    scored = {index: each.values for index, each in enumerate(seen) if each.values}
    kept = {index for index, each in enumerate(seen) if each.running}
    kept.update(range(0, len(seen), math.ceil(len(seen) / _OTHERS)))
    for column, metric in enumerate(spec.search.pareto):
        ranked = sorted(
            (max(seen[index].excess.values(), default=0) > 0, -direction(metric) * values[column], index)
            for index, values in scored.items()
        )
        kept.update(index for *_, index in ranked[:_BEST])
    return [seen[index] for index in sorted(kept)]


def importances(spec: ExperimentSpec, space: Space, seen: Sequence[Observation]) -> dict[str, float]:
    """How much each path matters to the first objective. Empty when the Trials are too few or all alike."""
    import optuna

    assert spec.search
    scored = [each for each in seen if each.values and not each.running]
    if len(scored) < 5 or len({each.values[0] for each in scored if each.values}) < 2:
        return {}
    sign = direction(spec.search.pareto[0])
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(
            _study(spec, space, scored),
            evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25),
            target=lambda trial: -sign * trial.values[0],
        )
    return {path: round(float(share), 3) for path, share in shares.items()}


def _distributions(space: Space) -> dict[str, "BaseDistribution"]:
    from optuna import distributions

    def of(axis: Axis) -> "BaseDistribution":
        if axis.choices is not None:
            return distributions.CategoricalDistribution(range(len(axis.choices)))
        if axis.whole:
            return distributions.IntDistribution(int(axis.low), int(axis.high), axis.log, int(axis.step or 1))
        return distributions.FloatDistribution(axis.low, axis.high, axis.log, None if axis.log else axis.step)

    with warnings.catch_warnings(action="ignore"):  # It warns where a sum of steps is off in the last binary digit.
        return {path: of(axis) for path, axis in space.axes.items()}


def _study(spec: ExperimentSpec, space: Space, seen: Sequence[Observation]) -> "Study":
    import optuna
    from optuna.trial import TrialState

    assert spec.search
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        directions=["maximize" if direction(metric) > 0 else "minimize" for metric in spec.search.pareto]
    )
    distributions = _distributions(space)
    for each in seen:
        # A paused Trial is told as complete, with its fair estimate: Optuna would rank it by how long it ran.
        usable = each.values is not None and not any(map(math.isnan, each.values))
        if usable or each.running:
            study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.COMPLETE if usable else TrialState.RUNNING,
                    values=each.values if usable else None,
                    params={
                        path: int(at) if axis.whole else min(at, getattr(distributions[path], "high", at))
                        for (path, axis), at in zip(space.axes.items(), each.coordinates, strict=True)
                    },
                    distributions=distributions,
                    constraints=dict(each.excess) if usable and each.excess else None,
                )
            )
    return study
