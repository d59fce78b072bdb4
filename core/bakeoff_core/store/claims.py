"""A claim on a PostgreSQL store.

If the connection drops, PostgreSQL releases the lock without telling the holder. So each new holder increments the
claim's term, and a process may write only while its own term is the current one.
"""

from contextlib import suppress

import sqlalchemy as sa

from bakeoff_core.store.schema import claims


class Claim:
    def __init__(self, engine: sa.Engine, key: str) -> None:
        self._engine = engine
        self._key = key
        self._term = 0
        self._connection: sa.Connection | None = None

    def take(self) -> bool:
        from sqlalchemy.dialects.postgresql import insert

        if not self._lock():
            return False
        first = insert(claims).values(key=self._key, term=1)
        raised = first.on_conflict_do_update(index_elements=[claims.c.key], set_={"term": claims.c.term + 1})
        with self._engine.begin() as db:
            self._term = db.execute(raised.returning(claims.c.term)).scalar_one()
        return True

    def is_current(self, db: sa.Connection) -> bool:
        """Whether this process still holds the claim. If so, no other can take it until this transaction ends."""
        term = db.scalar(sa.select(claims.c.term).filter_by(key=self._key).with_for_update(read=True))
        return bool(term == self._term)

    def renew(self) -> None:
        """Takes the lock again if its connection dropped and no other process has it."""
        with suppress(sa.exc.DBAPIError):
            if self._connection:
                self._connection.execute(sa.select(1))
                return
        self.release()
        self._lock()

    def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(sa.exc.DBAPIError):
                connection.rollback()
            connection.close()

    def _lock(self) -> bool:
        self._connection = self._engine.connect()
        attempt = sa.func.pg_try_advisory_xact_lock(sa.cast(int(self._key, 16), sa.BigInteger))
        if not self._connection.scalar(sa.select(attempt)):
            self.release()
        return self._connection is not None
