"""Divides a ClusterModel's limits among namespaces, then their Experiments, then runners. It does no I/O."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from bakeoff_core.records.wire import SHARE_SECONDS, Demand, Share, SharedModel

# Requests do not arrive as evenly as they leave.
_OF_THE_RATE = 0.97
# Requests in flight that do not divide evenly go round the runners in this time.
_ROUND_SECONDS = 20.0


class Asker(NamedTuple):
    namespace: str
    owner: str  # An Experiment or a Judge.
    worker: str


class _Entry(NamedTuple):
    wants: Share
    holds: Share  # A runner goes on using its old share until it has heard of a smaller one.
    until: float


class FairShares:
    """Of one ClusterModel. Shares expire in seconds, so none of this needs to be stored."""

    def __init__(self) -> None:
        self._entries: dict[Asker, _Entry] = {}

    def leave(self, asker: Asker) -> None:
        self._entries.pop(asker, None)

    def grant(self, model: SharedModel, asker: Asker, demand: Demand, now: float, *, may_grow: bool) -> Share:
        """Its fair share, as far as the others have let go of it."""
        others = {who: entry for who, entry in self._entries.items() if entry.until >= now and who != asker}
        wants = {who: entry.wants for who, entry in others.items()} | {asker: demand.wants}
        concurrency, rate = 0, 0.0
        if model.concurrency:
            before, part = _part(model.concurrency, {who: each.concurrency for who, each in wants.items()}, asker)
            before += now / _ROUND_SECONDS % 1
            free = model.concurrency - sum(entry.holds.concurrency for entry in others.values())
            concurrency = max(min(math.floor(before + part) - math.floor(before), free), 0)
        if model.rate:
            whole = model.rate * _OF_THE_RATE
            _, part = _part(whole, {who: each.rate for who, each in wants.items()}, asker)
            rate = max(min(part, whole - sum(entry.holds.rate for entry in others.values())), 0)
        held = demand.holds
        if not may_grow:
            concurrency, rate = min(concurrency, held.concurrency), min(rate, held.rate)
        holds = Share(max(concurrency, held.concurrency), max(rate, held.rate))
        self._entries = others | {asker: _Entry(demand.wants, holds, now + SHARE_SECONDS)}
        return Share(concurrency, rate)


def _part(whole: float, wants: Mapping[Asker, float], asker: Asker) -> tuple[float, float]:
    """How much goes to those that sort before it, and how much to it."""
    before = 0.0
    for level, own in enumerate(asker):
        groups: dict[str, float] = defaultdict(float)
        for who, wanted in wants.items():
            if who[:level] == asker[:level]:
                groups[who[level]] += wanted
        parts = _divided(whole, groups)
        before += sum(part for name, part in parts.items() if name < own)
        whole = parts[own]
    return before, whole


def _divided(whole: float, wants: Mapping[str, float]) -> dict[str, float]:
    """Evenly, but what one has no use for goes to the others. What nobody wants is spread, to be there when needed."""
    parts: dict[str, float] = {}
    for name in sorted(wants, key=wants.__getitem__):
        parts[name] = min(wants[name], whole / (len(wants) - len(parts)))
        whole -= parts[name]
    return {name: part + whole / len(parts) for name, part in parts.items()}
