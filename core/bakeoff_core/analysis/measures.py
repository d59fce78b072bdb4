"""One result's numbers: its score on each metric, their weighted mean, and what it used."""

from collections.abc import Mapping

from bakeoff_core.records.evidence import Result
from bakeoff_core.spec.metrics import SCORE


def measure(result: Result, weights: Mapping[str, float]) -> dict[str, float | None] | None:
    """Every metric of a final result, the reserved ones too. None is missing."""
    if not result.final:
        return None
    output = result.output
    if result.missing is not None or result.scores is None:
        return {"errors": None}
    if output is None:  # An earlier run never had this case, so nothing applies to it.
        return {}
    measures = {name: score.value for name, score in result.scores.items()}
    if output.measures:
        measures = output.measures | measures
    if not weights.keys().isdisjoint(measures):
        measures[SCORE] = _weighted_mean(measures, weights)
    measures["errors"] = float(output.error is not None)
    # An output that was never timed was only recorded, and nobody knows what it cost.
    if output.latency is not None:
        measures["latency"] = output.latency
    usage = output.usage
    # With no token counted, the count is 0 only if nothing went unreported.
    ran = output.latency is not None or "latency" in output.unknown or usage.calls
    if usage.tokens or (ran and not usage.unpriced):
        if "tokens" not in output.unknown:
            measures["tokens"] = usage.tokens
        if usage.cost is not None and "cost" not in output.unknown:
            measures["cost"] = usage.cost
    return measures


def _weighted_mean(measures: Mapping[str, float | None], weights: Mapping[str, float]) -> float | None:
    """Of the metrics that apply. It is missing if any of them is."""
    parts, shares = [], []
    for name, weight in weights.items():
        if name in measures:
            if (value := measures[name]) is None:
                return None
            parts.append(weight * value)
            shares.append(weight)
    return sum(parts) / sum(shares)
