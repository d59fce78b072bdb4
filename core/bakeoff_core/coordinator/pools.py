"""Which pools of runners an Experiment has. The operator and the local engine both start these."""

from bakeoff_core.coordinator.dispatch import all_pools
from bakeoff_core.records.wire import Pool
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import runner_of
from bakeoff_core.spec.runner import Runner

OPTIMIZER = Pool("optimize")


def runner_pools(spec: ExperimentSpec, *, local: bool = False) -> dict[Pool, Runner]:
    """Each pool and its settings. A `local` run has no images, so variants that use the same Ray share one pool."""
    pools = {pool: runner_of(spec, pool.variant) for pool in all_pools(spec)}
    if local:
        first, *others = (runner_of(spec, variant.name) for variant in spec.variants)
        if all(runner.ray == first.ray for runner in others):
            pools = {Pool("evaluate"): first}
    if spec.search and not spec.search.sampled:
        pools[OPTIMIZER] = as_one_process(spec.runner)
    return pools


def as_one_process(runner: Runner) -> Runner:
    """The settings for an optimizer or a calibration, whose work cannot be divided."""
    return runner.model_copy(update={"ray": None, "replicas": 1})
