"""The order in which a gate that may stop early meets its cases.

With one fixed order, people would mend the failures that they were shown. Those are the first cases, so a candidate
that is worse on all the others would pass. Each new candidate therefore has an order of its own.
"""

from collections.abc import Sequence

from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.reuse import is_reusable, output_key
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import declared_points, resolve


def order_key(spec: ExperimentSpec, record: RunRecord) -> str:
    """It stays the same for as long as the candidates' outputs, or an app's calls, can be reused."""
    assert spec.gate
    assert record.snapshot
    named = spec.gate.candidate and spec.gate.candidate.partition("[")[0]
    points = [(name, params) for name, params in declared_points(spec) if named in (None, name)]
    rivals = [(name, params) for name, params in points if name != spec.baseline_name or params] or points
    variants = [resolve(spec, name, params) for name, params in rivals]
    candidates = [variant for variant in variants if variant.facts.role == "contestant"]
    keys = sorted(output_key(spec, each, record.snapshot) for each in candidates)
    if run_again := [each for each in candidates if not is_reusable(spec, each, record.snapshot)]:
        kept = record.status.order_from if all(each.facts.sees_calls for each in run_again) else None
        # The times tell stores apart, as each fresh CI job has a run 1.
        return digest(spec.seed, keys, *(kept or (record.number, record.created_at)))
    # Code or a service can be mended under the same `version`, and an empty store would not show it.
    facts = [each.facts for each in candidates]
    is_opaque = any(each.runs_user_code or each.uses_environment or each.reuse != "unchanged" for each in facts)
    return digest(spec.seed, keys, record.epoch, record.status.epoch_began if is_opaque else None)


def shuffled(keys: Sequence[str], groups: Sequence[str | None], order: str) -> list[int]:
    """The positions of these cases in that order, with each group kept whole."""
    places = [digest(order, key if group is None else group) for key, group in zip(keys, groups, strict=True)]
    return sorted(range(len(keys)), key=places.__getitem__)
