"""Whether overrides made an Experiment easier to pass than its manifest is."""

from collections.abc import Mapping

from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.gate import TESTS, Gate, Rule
from bakeoff_core.spec.variants import ModelSettings, Price

# Any change to a field that is in neither set counts, so a new field is safe until someone has thought about it.
_HARMLESS = {"description", "race", "budget", "limits", "runner", "schedule", "suspend"}
_COMPARED_BELOW = {"dataset", "repeats", "seed", "search", "gate", "metrics", "defaults", "variants", "baseline"}


def loosened(
    written: ExperimentSpec,
    changed: ExperimentSpec,
    written_judges: Mapping[str, JudgeSpec] = {},
    changed_judges: Mapping[str, JudgeSpec] = {},
) -> bool:
    """Whether the gate is looser, or the cases or what they are measured by are others. In doubt, it is.

    Another model or prompt for a candidate, a tighter gate and more cases are no loosening.
    """
    if written.gate is None:
        return False
    if changed.gate is None:
        return True
    judges = [written_judges[name] for name in written.judge_names if name in written_judges]
    pairwise = any(question.pairwise for judge in judges for question in judge.questions)
    uses_baseline = pairwise or any(rule.relative for rule in written.gate.rules)
    return (
        written.filled(exclude=_HARMLESS | _COMPARED_BELOW) != changed.filled(exclude=_HARMLESS | _COMPARED_BELOW)
        or _looser_gate(written.gate, changed.gate)
        or _other_cases(written, changed)
        or _other_metrics(written, changed)
        or any(_judging(written_judges.get(name)) != _judging(changed_judges.get(name)) for name in written.judge_names)
        or _stand_in(written, changed)
        or (uses_baseline and _other_baseline(written, changed))
        or (any(rule.metric == "cost" for rule in written.gate.rules) and _other_prices(written, changed))
    )


def _looser_gate(written: Gate, changed: Gate) -> bool:
    apart = {"candidate", "confidence", "rules", "all_cases"}
    if written.filled(exclude=apart) != changed.filled(exclude=apart) or changed.confidence < written.confidence:
        return True
    kept = [_demand(rule) for rule in changed.rules]
    return not all(
        any(what == other and level <= other_level for other, other_level in kept)
        for what, level in map(_demand, written.rules)
    )


def _demand(rule: Rule) -> tuple[Json, float]:
    """What a rule is about, and a number that rises as it gets harder to meet."""
    test, limit = rule.chosen(TESTS), rule.limit
    what = rule.filled(exclude=set(TESTS)) | {"test": "gain" if rule.relative else test, "%": isinstance(limit, str)}
    level = float(limit.removesuffix("%")) if isinstance(limit, str) else limit
    return what, -level if test in ("at_most", "max_regression") else level


def _other_cases(written: ExperimentSpec, changed: ExperimentSpec) -> bool:
    old, new = written.dataset, changed.dataset
    apart = {"limit": True, "traffic": {"cases", "wait_at_most", "keep"}}
    if old.filled(exclude=apart) != new.filled(exclude=apart) or changed.repeats < written.repeats:
        return True
    if new.limit and (old.limit is None or new.limit < old.limit):
        return True
    if old.traffic and new.traffic and new.traffic.cases < old.traffic.cases:
        return True
    # With a search, the gate sees only the holdout.
    if changed.search and (written.search is None or changed.search.holdout != written.search.holdout):
        return True
    return changed.seed != written.seed and bool(new.limit or changed.search)


def _other_metrics(written: ExperimentSpec, changed: ExperimentSpec) -> bool:
    def checks(spec: ExperimentSpec) -> list[Json]:
        return [
            metric.filled(exclude={"weight", "variants"}) | {"of": [metric.measures(v.name) for v in changed.variants]}
            for metric in spec.metrics
        ]

    kept = checks(changed)
    return written.weights != changed.weights or any(check not in kept for check in checks(written))


def _judging(judge: JudgeSpec | None) -> Json | None:
    apart = {"price": True, "api_key_env": True, "calibration": {"runner", "budget"}}
    return judge.filled(exclude=apart) if judge else None


def _stand_in(written: ExperimentSpec, changed: ExperimentSpec) -> bool:
    """Whether the gate may now judge something that is no real candidate, such as an oracle or the baseline."""
    assert written.gate
    assert changed.gate
    if changed.gate.candidate and changed.gate.candidate != written.gate.candidate:
        named = changed.variant(changed.gate.candidate.split("[")[0])
        if not named.facts.is_live_contestant or named.name == changed.baseline_name:
            return True
    return any(not each.facts.is_live_contestant and each not in written.variants for each in changed.variants)


def _other_baseline(written: ExperimentSpec, changed: ExperimentSpec) -> bool:
    old, new = written.variant(written.baseline_name), changed.variant(changed.baseline_name)
    if old.filled(exclude={"runner"}) != new.filled(exclude={"runner"}):
        return True
    before, after = (spec.defaults.filled().get(old.kind) or {} for spec in (written, changed))
    edited = {field for field in before | after if before.get(field) != after.get(field)}
    edited -= set(old.written()[old.kind]) if edited else set()
    # A default that changes the baseline is fair only if it changes every rival too.
    rivals = [each for each in changed.variants if each.facts.role == "contestant"]
    return bool(edited) and any(each.kind != old.kind or edited & set(each.written()[old.kind]) for each in rivals)


def _other_prices(written: ExperimentSpec, changed: ExperimentSpec) -> bool:
    """Whether a variant has the same models as before, at another price."""

    def tariffs(spec: ExperimentSpec, name: str) -> dict[str, Price | None]:
        default = spec.defaults.chat or ModelSettings()
        return {each.model or default.model: each.price or default.price for each in spec.variant(name).models}

    for name in {each.name for each in written.variants} & {each.name for each in changed.variants}:
        old, new = tariffs(written, name), tariffs(changed, name)
        if any(old[model] != new[model] for model in old.keys() & new.keys()):
            return True
    return False
