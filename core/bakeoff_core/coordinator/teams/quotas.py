"""Holds a namespace's runners to its SpendQuotas."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from bakeoff_core.records.wire import Amount, Assignment, Fail, Report, Request
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import ModelEndpoint, SpendQuotaSpec
from bakeoff_core.store import spending

OTHER = "other"  # In place of a model, for what user code says that it spent.
_REFUSALS = (Reason.INVALID_SPEC, Reason.INVALID_MODEL, Reason.UNKNOWN_PRICE, Reason.UNKNOWN_SPEND)

Stall = tuple[str, str]  # A reason and a message.


@dataclass(frozen=True)
class NamespaceQuotas:
    namespace: str
    by_name: Mapping[str, SpendQuotaSpec]
    now: float
    models: Mapping[str, ModelEndpoint] = field(default_factory=dict)

    @property
    def caps(self) -> dict[str, str]:
        """What is capped, each with the name of a quota that caps it."""
        return {unit: name for name, quota in self.by_name.items() for unit in quota.caps}

    def post(self, db: sa.Connection, spender: str, report: Report) -> None:
        totals = {target[:100]: amount for target, amount in report.spent_on.items()}
        # Rounding must not make a model of its own.
        rest = Amount.of(report.funds.spent) - sum(totals.values(), Amount())
        rest = Amount(round(rest.usd, 10), rest.calls, rest.tokens)
        spending.post(db, self.namespace, spender, totals | {OTHER: totals.get(OTHER, Amount()) + rest}, self.now)

    def most(self, db: sa.Connection, spender: str, report: Report) -> Amount:
        """The highest ceiling that a spender may have, once it has posted. It is infinite where there is no cap."""
        free = dict.fromkeys(("usd", "calls", "tokens"), math.inf)
        for name, quota in self.by_name.items():
            used, reserved = self.usage(db, name, but=spender)
            for unit, cap in quota.caps.items():
                free[unit] = min(free[unit], cap - getattr(used + reserved, unit))
        return Amount.of(report.funds.spent) + Amount(**free)

    def reserve(self, db: sa.Connection, spender: str, report: Report, ceiling: Amount) -> None:
        unspent = (ceiling - Amount.of(report.funds.spent)).at_least(Amount())
        held = self.by_name and not report.leaving
        spending.reserve(db, self.namespace, spender, unspent if held else Amount(), self.now)

    def usage(self, db: sa.Connection, name: str, but: str = "") -> tuple[Amount, Amount]:
        """What is used of this quota, and what is reserved."""
        start, _ = self.by_name[name].period_at(self.now)
        return spending.since(db, self.namespace, start.timestamp(), self.now, but)

    def without_room(self, db: sa.Connection, need: Amount, but: str = "") -> list[str]:
        """The quotas in which this will not fit, even when every reservation has been given back."""
        return [
            name
            for name, quota in self.by_name.items()
            if not (self.usage(db, name, but)[0] + need).within(Amount(**quota.caps), quota.caps)
        ]

    def stall(self, db: sa.Connection, need: Amount | None, but: str = "") -> Stall | None:
        """Why a call with this worst case has to wait, if it does."""
        if need is None or not (full := self.without_room(db, need, but)):
            return None
        resets, name = max((self.by_name[name].period_at(self.now)[1], name) for name in full)
        quota = self.by_name[name]
        caps = ", ".join(f"{unit}: {cap:.12g}" for unit, cap in quota.caps.items())
        said = f"The SpendQuota {name} ({caps} a {quota.period})"
        if not need.within(Amount(**quota.caps), quota.caps):
            return (
                Reason.SPEND_QUOTA_EXHAUSTED,
                f"{said} is less than one call may use. Raise it, or lower `maxTokens`.",
            )
        until = f"when the quota is raised, or resets at {resets:%Y-%m-%d %H:%M} UTC"
        return Reason.SPEND_QUOTA_EXHAUSTED, f"{said} has no room for another call. This goes on by itself {until}."

    def obstacle(self, spec: Json) -> Stall | None:
        """Why it may not run at all: it would spend where no quota can see."""
        caps = self.caps
        if caps and ((spec.get("search") or {}).get("proposer") or {}).get("command"):
            return Reason.UNKNOWN_SPEND, (
                f"What `search.proposer.command` spends cannot be seen, so the SpendQuota {min(self.by_name)} cannot "
                "cap it. Use `proposer.model`."
            )
        default = (spec.get("defaults") or {}).get("http") or {}
        services = [variant for variant in spec["variants"] if variant.get("http") is not None]
        urls = {variant["name"]: (default | variant["http"]).get("url") or "" for variant in services}
        if quota := caps.get("usd") or caps.get("tokens"):
            for (variant, url), (name, model) in product(urls.items(), self.models.items()):
                if model.base_url and url.startswith(model.base_url.rstrip("/") + "/"):
                    return Reason.UNKNOWN_SPEND, (
                        f"The http variant {variant} calls the ClusterModel {name}, where the SpendQuota {quota} "
                        f"cannot count its tokens. Use a chat variant with `model: cluster/{name}`."
                    )
        service = next(iter(urls), None)
        if service and caps and "calls" not in caps:
            return Reason.UNKNOWN_SPEND, (
                f"Only the requests of the http variant {service} can be counted, and no SpendQuota caps `calls`. "
                f"This goes on by itself when `calls` is added to the SpendQuota {min(self.by_name)}."
            )
        return None

    def for_loader(self, assignment: Assignment) -> Assignment:
        """The runner that checks the spec is shown the caps as a budget's, so it refuses before any call."""
        caps = {unit: cap for quota in self.by_name.values() for unit, cap in quota.caps.items()}
        if not caps:
            return assignment
        return replace(assignment, spec=assignment.spec | {"budget": assignment.spec.get("budget", {}) | caps})

    def explained(self, request: Request[Any]) -> Request[Any]:
        """Runners know a cap only as a budget's, and say so when they refuse what it cannot hold."""
        units = [unit for unit in ("usd", "tokens") if unit in self.caps]
        if not (units and isinstance(request, Fail) and request.reason in _REFUSALS):
            return request
        note = f"Here the SpendQuota {self.caps[units[0]]} holds every run to the rules of `budget.{units[0]}`."
        if "usd" in units and request.reason != Reason.UNKNOWN_SPEND:
            note += " Your own price does not count for a ClusterModel's model or host: a ClusterModel must set it."
        return replace(request, message=f"{request.message} ({note})")
