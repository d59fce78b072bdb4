"""What calibrating each Judge gave, under a digest of all that it depends on, and how far an unfinished one got."""

from typing import Any

import msgspec
import sqlalchemy as sa

from bakeoff_core.calibration import Checkpoint, Spend
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.store.schema import calibrations
from bakeoff_core.store.upserts import put

# In place of a calibration's key, under an Experiment's name: what was spent for its run and is not yet counted there.
FOR_RUN = "run"


def get(db: sa.Connection, namespace: str, name: str, key: str) -> Calibration | None:
    query = sa.select(calibrations.c.body).filter_by(namespace=namespace, name=name, key=key)
    found: Calibration | None = db.scalar(query)
    return found


def verdicts(db: sa.Connection, namespace: str, name: str, rerun: str = "") -> dict[str, Any]:
    """The verdicts of the Judge's last calibration since this `rerun`, and of unfinished ones after it."""
    bodies = db.scalars(sa.select(calibrations.c.body).where(_under(namespace, name, _verdicts(rerun))))
    return {key: verdict for body in bodies for key, verdict in body.verdicts.items()}


def checkpoint(db: sa.Connection, namespace: str, name: str, key: str, sent: Checkpoint, rerun: str = "") -> Spend:
    """Saves an attempt's progress. Returns what the other attempts at this calibration have spent."""
    if sent.verdicts:
        at = f"{_verdicts(rerun)}/{digest(sorted(sent.verdicts))}"
        _put(db, namespace, name, {at: Calibration(verdicts=sent.verdicts)})
    return charge(db, namespace, name, key, sent)


def charge(db: sa.Connection, namespace: str, name: str, key: str, sent: Checkpoint) -> Spend:
    """Saves what this attempt has spent in all. Returns what the other attempts have spent."""
    own = _spend(key) + sent.attempt
    _put(db, namespace, name, {own: Calibration(usage=sent.spend.usage, seconds=sent.spend.seconds)})
    return _total(db, _under(namespace, name, _spend(key)) & (calibrations.c.key != own))


def spent(db: sa.Connection, namespace: str, name: str, key: str) -> Spend:
    return _total(db, _under(namespace, name, _spend(key)))


def forget_spend(db: sa.Connection, namespace: str, name: str, key: str) -> None:
    db.execute(sa.delete(calibrations).where(_under(namespace, name, _spend(key))))


def forget(db: sa.Connection, namespace: str, name: str, key: str, rerun: str = "") -> None:
    """Deletes the calibration, with its verdicts and its spend."""
    forget_spend(db, namespace, name, key)
    db.execute(sa.delete(calibrations).where(_under(namespace, name, _verdicts(rerun))))
    db.execute(sa.delete(calibrations).filter_by(namespace=namespace, name=name, key=key))


def save(db: sa.Connection, namespace: str, name: str, key: str, calibration: Calibration, rerun: str = "") -> None:
    forget(db, namespace, name, key, rerun)
    bodies = {
        key: msgspec.structs.replace(calibration, verdicts={}),
        _verdicts(rerun): Calibration(verdicts=calibration.verdicts),
    }
    _put(db, namespace, name, bodies)


def _verdicts(rerun: str) -> str:
    return digest("verdicts", rerun)


def _spend(key: str) -> str:
    return f"spend/{key}/"


def _under(namespace: str, name: str, start: str) -> sa.ColumnElement[bool]:
    columns = calibrations.c
    return (columns.namespace == namespace) & (columns.name == name) & columns.key.startswith(start, autoescape=True)


def _total(db: sa.Connection, which: sa.ColumnElement[bool]) -> Spend:
    bodies = db.scalars(sa.select(calibrations.c.body).where(which))
    return sum((Spend(body.usage, body.seconds) for body in bodies), Spend())


def _put(db: sa.Connection, namespace: str, name: str, bodies: dict[str, Calibration]) -> None:
    put(db, calibrations, [{"namespace": namespace, "name": name, "key": at, "body": bodies[at]} for at in bodies])
