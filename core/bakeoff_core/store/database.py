"""An open store: in this release's format, with transactions, claims and errors that users can act on."""

import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import sqlalchemy as sa

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import folders, schema
from bakeoff_core.store.claims import Claim
from bakeoff_core.store.folders import FILE_NAME

_PRAGMAS = ("auto_vacuum=INCREMENTAL", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
# A server that vanishes, as with its node, closes no connection. The kernel alone would wait for minutes or hours.
_TIMEOUTS = {"connect_timeout": 10, "tcp_user_timeout": 15_000, "keepalives_idle": 5, "keepalives_interval": 2}
_version = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


class StoreError(Exception):
    """The store cannot be read or written just now. What it holds is unharmed."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Store:
    """`location` is a folder for SQLite, or a postgresql:// URL. Without `upgrade`, `claim` does the upgrade."""

    def __init__(self, location: str | Path, *, upgrade: bool = True) -> None:
        self.folder = None if "://" in str(location) else Path(location).resolve()
        self.read_only = bool(self.folder and folders.is_read_only(self.folder))
        # SQLite has one writer. Queueing here is fairer and quicker than its own sleep and retry.
        self._writer = threading.RLock() if self.folder else nullcontext()
        self._claims: list[Claim] = []
        self._copy: TemporaryDirectory[str] | None = None
        with self._explained():
            if self.folder is None:
                self.engine = _postgres(str(location))
            else:
                try:
                    self.engine = self._for_reading(self.folder) if self.read_only else _sqlite(self.folder)
                except OSError as error:
                    message = f"The store's folder {self.folder} cannot be used: {error.strerror}."
                    raise StoreError(Reason.STORE_UNAVAILABLE, message) from None
        self._upgraded = False
        if upgrade:
            self._upgrade()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()
        if self._copy:
            self._copy.cleanup()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._explained(), self.engine.connect() as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, on disk by the time that it ends."""
        self._require_writable()
        with self._transaction() as db:
            self._require_claims(db)
            yield db

    @contextmanager
    def claim(self, namespace: str, name: str, lapse: float | None = None) -> Iterator[None]:
        """Keeps any other process from coordinating this Experiment meanwhile.

        On PostgreSQL, another may take it once `renew_claims` has not been called for `lapse` seconds.
        """
        self._require_writable()
        key = digest(namespace, name)[:15]
        taken = StoreError(
            Reason.ALREADY_RUNNING, f"Another process is running {name} in this store. Wait for it to end."
        )
        if self.folder:
            from filelock import FileLock, Timeout

            try:
                lock = FileLock(self.folder / folders.LOCKS / key, thread_local=False).acquire(blocking=False)
            except Timeout:
                raise taken from None
            with lock:
                self._upgrade()
                yield
        else:
            claim = Claim(self.engine, key, lapse)
            with ExitStack() as held:
                held.callback(claim.release)
                with self._explained():
                    if not claim.lock():
                        raise taken
                    self._upgrade()
                    claim.begin_term()
                self._claims.append(claim)
                held.callback(self._claims.remove, claim)
                yield

    def renew_claims(self) -> None:
        """Holds them again after a lost connection. Raises StoreError, as `write` would, if one has been taken."""
        if dropped := [claim for claim in self._claims if not claim.renew()]:
            with self.read() as db:
                self._require_claims(db)
                if not all(claim.regain() for claim in dropped):
                    raise StoreError(Reason.STORE_UNAVAILABLE, "Another connection has the lock on the store.")

    def shrink(self) -> None:
        """Gives the room of deleted rows back to the disk. PostgreSQL sees to that by itself."""
        if self.folder:
            with self._writer, self.read() as db:
                # Only a script is stepped to its end; a plain execute would free one page.
                connection = db.connection.driver_connection
                assert connection
                connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def back_up(self, folder: Path) -> None:
        """Writes a consistent copy, even while runs go on. The folder is itself a store."""
        if self.folder is None:
            raise InvalidInput("Back up a PostgreSQL store with pg_dump.")
        if (folder / FILE_NAME).exists():
            raise InvalidInput(f"{folder} holds a store already. Name a new folder.")
        folders.prepare(folder)
        with self.read() as db:
            db.execute(sa.text("VACUUM INTO :copy"), {"copy": str(folder / FILE_NAME)})

    def _for_reading(self, folder: Path) -> sa.Engine:
        """SQLite must write to replay a log or to upgrade, so a store that needs either is read from a copy."""
        log = folder / folders.LOG_NAME
        if not log.exists():
            query = {"uri": "true", "immutable": "1"}
            engine = sa.create_engine(sa.URL.create("sqlite", database=(folder / FILE_NAME).as_uri(), query=query))
            with engine.connect() as db:
                if _revision(db) == schema.REVISION:
                    return engine
            engine.dispose()
        self._copy = TemporaryDirectory()
        for path in filter(Path.exists, (folder / FILE_NAME, log)):
            shutil.copyfile(path, Path(self._copy.name, path.name))
        return _sqlite(Path(self._copy.name))

    def _require_writable(self) -> None:
        if self.read_only:
            message = f"The store{self._place} is read-only. Make it writable, or set BAKEOFF_STORE to another folder."
            raise StoreError(Reason.STORE_READ_ONLY, message)

    def _require_claims(self, db: sa.Connection) -> None:
        if not all(claim.is_current(db) for claim in self._claims.copy()):
            message = "The connection to the store was lost, and another process has taken over this work."
            raise StoreError(Reason.CLAIM_LOST, message)

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._explained(), self._writer, self.engine.begin() as db:
            if self.folder:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    def _upgrade(self) -> None:
        if self._upgraded:
            return
        with self.read() as db:
            is_current = _revision(db) == schema.REVISION
        if not is_current:
            self._change_format()
        self._upgraded = True

    def _change_format(self) -> None:
        with self._transaction() as db:
            if not self.folder:
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(0)))
            if _revision(db) is None:
                # A new store skips Alembic, whose import alone would double the time of a first run.
                schema.metadata.create_all(db, checkfirst=False)
                _version.create(db)
                db.execute(_version.insert().values(version_num=schema.REVISION))
            else:
                migrate(db)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.TimeoutError:
            raise StoreError(Reason.STORE_UNAVAILABLE, "All connections to the store are busy.") from None
        except sa.exc.DBAPIError as error:
            # SQLAlchemy's own message quotes the statement's parameters, which are case text.
            cause = str(error.orig).strip().partition("\n")[0]
            if "disk is full" in cause or "No space left" in cause:
                message = f"The store's disk is full ({cause}). Enlarge it, or free room with `bakeoff prune`."
                raise StoreError(Reason.STORE_FULL, message) from None
            raise StoreError(Reason.STORE_UNAVAILABLE, f"The store{self._place} cannot be used: {cause}") from None

    @property
    def _place(self) -> str:
        return f" in {self.folder}" if self.folder else ""


def _sqlite(folder: Path) -> sa.Engine:
    folders.prepare(folder)
    url = sa.URL.create("sqlite", database=str(folder / FILE_NAME))
    engine = sa.create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(location: str) -> sa.Engine:
    scheme, _, rest = location.partition("://")
    if scheme not in ("postgres", "postgresql"):
        raise InvalidInput(f"A store is a folder or a postgresql:// URL, not {scheme}://.")
    try:
        # With UTF-8 here, a database in another encoding says itself which text it cannot hold.
        options = {"client_encoding": "utf8", **_TIMEOUTS}
        return sa.create_engine(f"postgresql+psycopg://{rest}", pool_pre_ping=True, connect_args=options)
    except ImportError:
        raise InvalidInput("PostgreSQL needs the extra `postgres`. In a checkout: pip install '.[postgres]'") from None


def _revision(db: sa.Connection) -> str | None:
    return db.scalar(sa.select(_version.c.version_num)) if sa.inspect(db).has_table(_version.name) else None


def migrate(db: sa.Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", "bakeoff_core.store:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        message = f"The store has format {_revision(db)}, from a later bakeoff. Upgrade bakeoff to open it."
        raise StoreError(Reason.STORE_TOO_NEW, message) from None
