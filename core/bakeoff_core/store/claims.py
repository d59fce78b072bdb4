"""A claim on a PostgreSQL store.

If the connection drops, PostgreSQL releases the lock without telling the holder. So each new holder increments the
claim's term, and a process may write only while its own term is the current one.
"""

from contextlib import suppress

import sqlalchemy as sa

from bakeoff_core.store.schema import claims

_END_WRITES = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database ON database = pg_database.oid"
    " WHERE datname = current_database() AND locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = :mark"
)


class Claim:
    """With `lapse`, PostgreSQL also releases it after so many seconds with no renewal."""

    def __init__(self, engine: sa.Engine, key: str, lapse: float | None = None) -> None:
        self._engine = engine
        self._key = key
        self._lapse = lapse
        self._mark = int(f"1{key}", 16)  # A second lock, by which the holder's transactions can be found.
        self._term = 0
        self._connection: sa.Connection | None = None

    def lock(self) -> bool:
        self._connection = self._engine.connect()
        attempt = sa.func.pg_try_advisory_xact_lock(sa.cast(int(self._key, 16), sa.BigInteger))
        if not self._connection.scalar(sa.select(attempt)):
            self.release()
        return self._connection is not None

    def begin_term(self) -> None:
        """Call it with the lock. From then on, the holder before can write nothing."""
        from sqlalchemy.dialects.postgresql import insert

        first = insert(claims).values(key=self._key, term=1)
        raised = first.on_conflict_do_update(index_elements=[claims.c.key], set_={"term": claims.c.term + 1})
        with self._engine.begin() as db:
            self._limit_silence()
            # That holder may be frozen in the middle of a write, which would keep the term as it is.
            db.execute(_END_WRITES, {"mark": self._mark})
            db.exec_driver_sql("SET LOCAL lock_timeout = '2s'")
            self._term = db.execute(raised.returning(claims.c.term)).scalar_one()

    def is_current(self, db: sa.Connection) -> bool:
        """Whether this process still holds the claim. If so, this transaction ends before any other's term begins."""
        mark = sa.func.pg_advisory_xact_lock_shared(sa.cast(self._mark, sa.BigInteger))
        term = db.scalar(sa.select(claims.c.term, mark).where(claims.c.key == self._key).with_for_update(read=True))
        return bool(term == self._term)

    def renew(self) -> bool:
        """Whether it has the lock still."""
        with suppress(sa.exc.DBAPIError):
            if self._connection:
                self._connection.execute(sa.select(1))
                return True
        self.release()
        return False

    def regain(self) -> bool:
        """Takes the lock again. Call it in a transaction that has found the term to be current."""
        if locked := self.lock():
            self._limit_silence()
        return locked

    def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(sa.exc.DBAPIError):
                connection.rollback()
            connection.close()

    def _limit_silence(self) -> None:
        if self._connection and self._lapse:
            milliseconds = round(1000 * self._lapse)
            self._connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}")
