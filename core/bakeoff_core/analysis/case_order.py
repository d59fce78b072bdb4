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
    """It stays the same for as long as the candidates' outputs can be reused."""
    assert spec.gate
    assert record.snapshot
    named = spec.gate.candidate and spec.gate.candidate.partition("[")[0]
    points = [(name, params) for name, params in declared_points(spec) if named in (None, name)]
    rivals = [(name, params) for name, params in points if name != spec.baseline_name or params] or points
    variants = [resolve(spec, name, params) for name, params in rivals]
    candidates = [variant for variant in variants if variant.facts.role == "contestant"]
    can_change_unseen = not all(is_reusable(spec, each, record.snapshot) for each in candidates)
    keys = sorted(output_key(spec, each, record.snapshot) for each in candidates)
    return digest(spec.seed, keys, record.number if can_change_unseen else record.epoch)


def shuffled(keys: Sequence[str], groups: Sequence[str | None], order: str) -> list[int]:
    """The positions of these cases in that order, with each group kept whole."""
    places = [digest(order, key if group is None else group) for key, group in zip(keys, groups, strict=True)]
    return sorted(range(len(keys)), key=places.__getitem__)
