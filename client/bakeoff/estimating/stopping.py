"""After how many cases a gate that stops early is likely to be decided."""

import numpy as np

from bakeoff.estimating.figures import LikelyStop
from bakeoff.estimating.reach import USUAL_DISAGREEMENT
from bakeoff_core.analysis.state import RunState
from bakeoff_core.spec.gate import Rule
from bakeoff_core.stats.bound import Moments, lower_bound, upper_bound
from bakeoff_core.stats.curtailment import look_levels, look_sizes

CLEAR_MISS = 0.2
TO_SPARE = 0.05


def likely_stop(run: RunState, alpha: float) -> LikelyStop:
    """One rule can fail a candidate, and it takes all of them to pass one."""
    layout, gate = run.layout, run.spec.gate
    assert layout
    assert gate
    units = layout.search_units

    def decided_after(rule: Rule, room: float) -> int:
        is_known = run.decides_early(rule) and rule.statistic == "mean"
        return _decided_after(rule, room, units, alpha) if is_known else units

    failing = min(decided_after(rule, -CLEAR_MISS) for rule in gate.rules)
    passing = units if run.is_reference else max(decided_after(rule, TO_SPARE) for rule in gate.rules)
    return LikelyStop(*map(layout.cases_in, (look_sizes(units)[0], failing, passing)))


def _decided_after(rule: Rule, room: float, units: int, alpha: float) -> int:
    """For scores that pass or fail, whose mean at every look is on the good side of the limit by `room`."""
    limit = float(rule.limit[:-1]) / 100 if isinstance(rule.limit, str) else rule.limit
    if rule.relative:
        threshold, lowest = (limit if rule.max_regression is None else -limit), -1
    else:
        threshold, lowest = (limit if rule.at_most is None else 1 - limit), 0
    mean = min(max(threshold + room, lowest), 1)
    differ = max(abs(mean), USUAL_DISAGREEMENT) if rule.relative else mean
    typical = Moments.of([-1, 0, 1], np.array([(differ - mean) / 2, 1 - differ, (differ + mean) / 2]))
    for size in look_sizes(units):
        sample, (strict, _) = typical._replace(size=size), look_levels(size / units, alpha)
        if lower_bound(sample, strict, lowest) >= threshold or upper_bound(sample, strict, 1) < threshold:
            return size
    return units
