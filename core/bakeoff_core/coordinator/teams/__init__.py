"""What holds over many runs: each namespace's SpendQuotas, and the ClusterModels that all of them share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping

import sqlalchemy as sa

from bakeoff_core.coordinator import shares
from bakeoff_core.coordinator.teams.fairness import Asker, FairShares
from bakeoff_core.coordinator.teams.quotas import NamespaceQuotas, Stall
from bakeoff_core.digests import digest
from bakeoff_core.records.wire import SHARE_SECONDS, Amount, Grant, Report, SharedModel, SharedModels, address_of
from bakeoff_core.spec.base import Model
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.teams import ClusterModelSpec, SpendQuotaSpec
from bakeoff_core.store import Store, spending

_CLUSTER = ""  # The scope of the ClusterModels. That of SpendQuotas is their namespace.
_LEAST_CALL = Amount(usd=1e-9, calls=1, tokens=1)
_WAITS_FOR = 90.0  # Seconds. Work that still waits has been looked at again by then.


class Teams:
    """Both kinds are kept in the store, as after a restart runners report before the operator has read either."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._refused: dict[str, tuple[Amount, float]] = {}  # By namespace: the last call that had no room, and when.
        self._store, self._clock = store, clock
        self._restoring, self._saving, self._sharing = threading.Lock(), threading.Lock(), threading.Lock()
        self._is_restored = False
        self._quotas: dict[str, Mapping[str, SpendQuotaSpec]] = {}
        self._models: Mapping[str, ClusterModelSpec] = {}
        self._shared = SharedModels()
        self._shares: dict[str, FairShares] = defaultdict(FairShares)
        self._settled_at = 0.0

    def _restore(self) -> None:
        """Once. The shares that the last operator gave out are unknown, so none grows until they have expired."""
        with self._restoring:
            if not self._is_restored:
                self._read_policies()
                self._is_restored = True

    def _read_policies(self) -> None:
        with self._store.read() as db:
            stored = spending.load_policies(db)
        models = stored.pop(_CLUSTER, {})
        self.use_models({name: ClusterModelSpec.model_validate(each) for name, each in models.items()})
        for namespace, quotas in stored.items():
            self._quotas[namespace] = {name: SpendQuotaSpec.model_validate(each) for name, each in quotas.items()}
        self._settled_at = self._clock() + SHARE_SECONDS if models else 0.0

    def quotas(self, namespace: str) -> NamespaceQuotas:
        if namespace:  # A local run has none.
            self._restore()
        return NamespaceQuotas(namespace, self._quotas.get(namespace, {}), self._clock(), self._models)

    def set_quotas(self, namespace: str, quotas: Mapping[str, SpendQuotaSpec]) -> None:
        self._restore()
        with self._saving:
            if quotas != self._quotas.get(namespace, {}):
                self._save(namespace, quotas)
                self._quotas[namespace] = quotas

    def set_models(self, models: Mapping[str, ClusterModelSpec]) -> None:
        self._restore()
        with self._saving:
            if models != self._models:
                self._save(_CLUSTER, models)
                self.use_models(models)

    def use_models(self, models: Mapping[str, ClusterModelSpec]) -> None:
        """Without storing them, as for a local run."""
        shared = [_for_runners(name, models[name]) for name in sorted(models)]
        self._models, self._shared = models, SharedModels(digest(shared) if shared else "", shared)

    def share(self, asker: Asker, report: Report, grant: Grant) -> None:
        """Tells a runner of the ClusterModels, and grants its part of those that it calls."""
        shared = self._shared
        if report.models_version != shared.version:
            grant.models = shared
        if not report.demands:
            return
        with self._sharing:
            now = self._clock()
            for model in shared.models:
                if report.leaving:
                    self._shares[model.name].leave(asker)
                elif demand := report.demands.get(model.name):
                    fair = self._shares[model.name]
                    grant.shares[model.name] = fair.grant(model, asker, demand, now, may_grow=now >= self._settled_at)

    def lose(self, db: sa.Connection, asker: Asker, spender: str) -> None:
        """For a pod that is known to be gone, so that nobody waits for its share or its reservation to expire."""
        spending.expire(db, asker.namespace, spender, self._clock())
        with self._sharing:
            for fair in self._shares.values():
                fair.leave(asker)

    def fund_calibration(self, db: sa.Connection, namespace: str, judge: str, report: Report) -> Grant:
        """It is never told to give up. The Judge's pass stops it, and starts it again when there is room."""
        quotas, spender = self.quotas(namespace), f"calibration/{report.worker}"
        quotas.post(db, spender, report)
        most = quotas.most(db, spender, report)
        ceiling, _ = shares.allot(Budget(), report.funds, (), most)
        quotas.reserve(db, spender, report, ceiling)
        grant = Grant(capped=list(quotas.caps), quota_caps=list(quotas.caps))
        grant.ceiling = shares.to_use(ceiling, report.funds, most)
        self.share(Asker(namespace, f"Judge {judge}", report.worker), report, grant)
        return grant

    def stall(self, db: sa.Connection, namespace: str, need: Amount | None, spender: str = "") -> Stall | None:
        """Why a call with this worst case has to wait for a quota, if it does."""
        stall = self.quotas(namespace).stall(db, need, but=spender)
        if stall and need:
            self._refused[namespace] = (need, self._clock())
        return stall

    def next_call(self, namespace: str) -> Amount:
        """The worst case of a call that waits for a quota, or else the least that any call uses."""
        need, when = self._refused.get(namespace, (_LEAST_CALL, 0.0))
        return need if self._clock() < when + _WAITS_FOR else _LEAST_CALL

    def _save(self, scope: str, specs: Mapping[str, Model]) -> None:
        with self._store.write() as db:
            spending.save_policy(db, scope, {name: spec.written() for name, spec in specs.items()})


def _for_runners(name: str, spec: ClusterModelSpec) -> SharedModel:
    price = (spec.price.input_per_million, spec.price.output_per_million) if spec.price else None
    rate = (spec.limits.requests_per_minute or 0) / 60
    return SharedModel(name, address_of(spec.model, spec.base_url), price, spec.limits.concurrency or 0, rate)
