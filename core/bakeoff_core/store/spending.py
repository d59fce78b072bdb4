"""What each namespace has spent, by day and model, and what its pods have reserved. Pruning leaves it alone."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from bakeoff_core.records.wire import LEASE_SECONDS, Amount
from bakeoff_core.store.schema import namespaces, policies, spenders, spending
from bakeoff_core.store.upserts import put

_DAY = 86400
_REMEMBERED_SECONDS = 90 * _DAY  # A silent spender's row must outlast the longest period.
_SUMS = [sa.func.coalesce(sa.func.sum(spending.c[name]), 0.0) for name in ("usd", "calls", "tokens")]


def post(db: sa.Connection, namespace: str, spender: str, totals: Mapping[str, Amount], now: float) -> None:
    """Adds what is new in a spender's totals by model. Until it commits, the namespace's other spenders wait."""
    db.execute(sa.select(namespaces.c.name).filter_by(name=namespace).with_for_update())
    row = {"namespace": namespace, "name": spender}
    counted: dict[str, Amount] | None = db.scalar(sa.select(spenders.c.counted).filter_by(**row))
    if counted is None:
        db.execute(spenders.delete().filter_by(namespace=namespace).where(spenders.c.at < now - _REMEMBERED_SECONDS))
        db.execute(spenders.insert().values(**row, at=now, counted={}))
    before = counted or {}
    grown = before | {model: total.at_least(before.get(model, Amount())) for model, total in totals.items()}
    for model, total in grown.items():
        if (new := total - before.get(model, Amount())) != Amount():
            key = {"namespace": namespace, "day": int(now // _DAY), "model": model}
            day = Amount(*db.execute(sa.select(*_SUMS).filter_by(**key)).one()) + new
            put(db, spending, [key | {"usd": day.usd, "calls": day.calls, "tokens": day.tokens}])
    if grown != before:
        db.execute(spenders.update().filter_by(**row).values(at=now, counted=grown))


def reserve(db: sa.Connection, namespace: str, spender: str, amount: Amount, now: float) -> None:
    """What it may spend beyond what it has posted. If it does not say so again within a lease, that counts as used."""
    own = spenders.update().filter_by(namespace=namespace, name=spender)
    if amount == Amount():
        db.execute(own.where(spenders.c.reserved_until.is_not(None)).values(reserved=None, reserved_until=None))
    else:
        db.execute(own.values(reserved=amount, reserved_until=now + LEASE_SECONDS, at=now))


def expire(db: sa.Connection, namespace: str, spender: str, now: float) -> None:
    own = spenders.update().filter_by(namespace=namespace, name=spender)
    db.execute(own.where(spenders.c.reserved_until > now).values(reserved_until=now))


def since(db: sa.Connection, namespace: str, start: float, now: float, but: str = "") -> tuple[Amount, Amount]:
    """What was used since this midnight, and what is reserved. `but` is a spender whose reservation to leave out."""
    days = sa.select(*_SUMS).filter_by(namespace=namespace).where(spending.c.day >= start // _DAY)
    used, reserved = Amount(*db.execute(days).one()), Amount()
    held = sa.select(spenders.c.reserved, spenders.c.reserved_until).filter_by(namespace=namespace)
    for amount, until in db.execute(held.where(spenders.c.reserved_until >= start, spenders.c.name != but)):
        if until <= now:
            used += amount
        else:
            reserved += amount
    return used, reserved


def ever(db: sa.Connection) -> dict[tuple[str, str], Amount]:
    """By namespace and model."""
    names = (spending.c.namespace, spending.c.model)
    rows = db.execute(sa.select(*names, *_SUMS).group_by(*names))
    return {(namespace, model): Amount(*sums) for namespace, model, *sums in rows}


def load_policies(db: sa.Connection) -> dict[str, dict[str, Any]]:
    return {row.scope: row.body for row in db.execute(sa.select(policies))}


def save_policy(db: sa.Connection, scope: str, body: dict[str, Any]) -> None:
    put(db, policies, [{"scope": scope, "body": body}])
