"""The smallest difference that a dataset can decide."""

from bisect import bisect_left

from bakeoff.estimating.figures import Reach, RuleReach
from bakeoff_core import stats
from bakeoff_core.analysis import estimates, slices
from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.looks import Level
from bakeoff_core.analysis.rules import describe
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.gate import Rule
from bakeoff_core.stats.sizing import MOST_CASES
from bakeoff_core.wording import count

USUAL_DISAGREEMENT = 0.1
_DISAGREEMENTS = (0.0, USUAL_DISAGREEMENT, 0.3)


def reach(spec: ExperimentSpec, layout: Layout, level: Level, shares: dict[str, float]) -> Reach:
    """`shares` gives, by metric, the share of cases that it applies to."""
    units = layout.units_in(layout.size) - layout.units_in(level.cases.start)
    units = layout.planned if spec.dataset.traffic else spec.repeats if layout.size == 1 else units
    confidence = spec.gate.confidence if spec.gate else 1 - estimates.ALPHA
    alpha = level.alpha(confidence)
    margins = {f"{share:.0%}": stats.decidable_margin(units, alpha, share) for share in _DISAGREEMENTS}
    rules = [
        RuleReach(describe(rule), *_on_its_cases(spec, rule, layout, units, shares.get(rule.metric, 1), alpha))
        for rule in (spec.gate.rules if spec.gate else ())
    ]
    return Reach(units, level.comparisons, margins, rules, level.attempt)


def _on_its_cases(
    spec: ExperimentSpec, rule: Rule, layout: Layout, units: int, share: float, alpha: float
) -> tuple[bool | None, str]:
    """A rule on a class or on slices is only as sure as its smallest part allows."""
    is_f1 = rule.metric in layout.classes and not rule.tries
    if not (is_f1 or rule.columns):
        return _rule(spec, rule, max(round(units * share), 1), alpha)
    fewest = max(round(units * slices.smallest_share(rule, layout) * (1 if is_f1 else share)), 1)
    rests = f"Its smallest class or slice has about {count(fewest, 'independent case')}."
    if is_f1 and rule.statistic != "recall" and alpha < 0.5:
        return None, f"{rests} Its bounds depend on the mistakes, which only a run shows."
    can_pass, words = _rule(spec, rule, fewest, alpha)
    return can_pass, f"{rests} {words}"


def _rule(spec: ExperimentSpec, rule: Rule, units: int, alpha: float) -> tuple[bool | None, str]:
    if alpha == 0.5:
        return True, "The plain means decide it."
    if spec.is_measure(rule.metric):
        return None, f"It depends on how much {rule.metric} varies, which only a run shows."
    if not rule.relative:
        return _absolute(rule, units, alpha)
    usual = stats.decidable_margin(units, alpha, USUAL_DISAGREEMENT)
    if rule.max_regression is None:
        return None, f"A candidate must be about {usual:.2f} better than the rule asks."
    # A margin such as "5%" is at its widest for a baseline that scores 1.
    margin = float(rule.max_regression[:-1]) / 100 if isinstance(rule.max_regression, str) else rule.max_regression
    if margin >= usual:
        return True, "An equally good candidate is likely to pass."

    def enough(size: int) -> bool:
        return stats.decidable_margin(size, alpha, USUAL_DISAGREEMENT) <= margin

    needed = bisect_left(range(MOST_CASES), True, lo=units, key=enough)
    more = f", or use about {needed:,} cases" if needed < MOST_CASES else ""
    return False, f"An equally good candidate is unlikely to pass. Widen the margin to {usual + 0.005:.2f}{more}."


def _absolute(rule: Rule, units: int, alpha: float) -> tuple[bool, str]:
    perfect = stats.bounded_interval([1.0] * units, alpha).low
    asked = rule.at_least if rule.at_least is not None else 1 - (rule.at_most or 0)
    if perfect >= asked:
        return True, "A good enough candidate can pass."
    needed = stats.cases_to_decide([1.0] * units, asked, alpha) if asked < 1 else None
    fix = f"Ease it, or use at least {needed:,} cases." if needed else "Ease it: no number of cases proves that."
    return False, f"Even a perfect candidate cannot pass. {fix}"
