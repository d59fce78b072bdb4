"""What calibrating each Judge gave, under a digest of all that it depends on."""

from typing import Any

import msgspec
import sqlalchemy as sa

from bakeoff_core.digests import digest
from bakeoff_core.evidence import Calibration
from bakeoff_core.store.database import put
from bakeoff_core.store.schema import calibrations


def get(db: sa.Connection, namespace: str, name: str, key: str) -> Calibration | None:
    query = sa.select(calibrations.c.body).filter_by(namespace=namespace, name=name, key=key)
    found: Calibration | None = db.scalar(query)
    return found


def verdicts(db: sa.Connection, namespace: str, name: str, rerun: str = "") -> dict[str, Any]:
    """Those of the Judge's last calibration since this `rerun`."""
    last = get(db, namespace, name, digest("verdicts", rerun))
    return last.verdicts if last else {}


def save(db: sa.Connection, namespace: str, name: str, key: str, calibration: Calibration, rerun: str = "") -> None:
    bodies = {
        key: msgspec.structs.replace(calibration, verdicts={}),
        digest("verdicts", rerun): Calibration(verdicts=calibration.verdicts),
    }
    put(db, calibrations, [{"namespace": namespace, "name": name, "key": at, "body": bodies[at]} for at in bodies])
