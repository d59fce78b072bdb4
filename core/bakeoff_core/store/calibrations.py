"""What calibrating each Judge gave, under a digest of all that it depends on."""

import sqlalchemy as sa

from bakeoff_core.evidence import Calibration
from bakeoff_core.store.database import put
from bakeoff_core.store.schema import calibrations


def get(db: sa.Connection, namespace: str, name: str, key: str) -> Calibration | None:
    query = sa.select(calibrations.c.body).filter_by(namespace=namespace, name=name, key=key)
    found: Calibration | None = db.scalar(query)
    return found


def save(db: sa.Connection, namespace: str, name: str, key: str, calibration: Calibration) -> None:
    put(db, calibrations, [{"namespace": namespace, "name": name, "key": key, "body": calibration}])
