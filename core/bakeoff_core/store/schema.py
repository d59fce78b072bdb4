"""The tables. A change here needs a migration; a test compares the two."""

from typing import Any

import msgspec
import sqlalchemy as sa

from bakeoff_core.records.evidence import Calibration, Case, Output, Snapshot
from bakeoff_core.records.stored import Definition, Lease, Provenance, RunStatus
from bakeoff_core.records.wire import Amount

REVISION = "0002"

metadata = sa.MetaData()


class Encoded(sa.TypeDecorator[Any]):
    """A value as JSON text. All text from users and models is kept so, as PostgreSQL's own text cannot hold a NUL."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, shape: Any = Any) -> None:
        super().__init__()
        self.shape = shape
        self._decode = msgspec.json.Decoder(shape).decode

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        return lambda value: None if value is None else msgspec.json.encode(value).decode()

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Any:
        return lambda text: None if text is None else self._decode(text)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True)


def _part_of(table: str, *, primary_key: bool = False, index: bool = False) -> sa.Column[int]:
    parent = sa.ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return sa.Column(f"{table}_id", sa.Integer, parent, nullable=False, primary_key=primary_key, index=index)


experiments = sa.Table(
    "experiments",
    metadata,
    _id(),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("last_run", sa.Integer, nullable=False),  # A pruned run's number is never given out again.
    sa.UniqueConstraint("namespace", "name"),
)

runs = sa.Table(
    "runs",
    metadata,
    _id(),
    _part_of("experiment"),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("tags", Encoded(list[str]), nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("triggers", Encoded(dict[str, str]), nullable=False),
    sa.Column("epoch", sa.Integer, nullable=False),
    sa.Column("repeats", sa.Integer, nullable=False),
    sa.Column("status", Encoded(RunStatus), nullable=False),
    sa.UniqueConstraint("experiment_id", "number"),
    sqlite_autoincrement=True,
)

# Apart from `runs`, so that noting a second of running time does not rewrite a megabyte.
documents = sa.Table(
    "documents",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("definition", Encoded(Definition), nullable=False),
    sa.Column("snapshot", Encoded(Snapshot)),
    sa.Column("scorecard", sa.Text),
)

cases = sa.Table(
    "cases",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("id", Encoded(str), nullable=False),
    sa.Column("strata", Encoded(tuple[str | None, dict[str, str]])),  # Its group and slices, if it has any.
    sa.Column("body", Encoded(Case), nullable=False),
    sa.Index("cases_by_key", "run_id", "key"),
)

trials = sa.Table(
    "trials",
    metadata,
    _id(),
    _part_of("run"),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("name", Encoded(str), nullable=False),
    sa.Column("variant", sa.Text, nullable=False),
    sa.Column("params", Encoded(), nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("point", sa.Text, nullable=False),
    sa.Column("key", sa.Text, index=True),
    sa.Column("source", sa.Integer),
    sa.Column("target", sa.Integer, nullable=False),
    sa.Column("stop", sa.Boolean, nullable=False),
    sa.Column("failure", Encoded(str)),
    sa.Column("parent", Encoded(str)),
    sa.Column("reason", Encoded(str), nullable=False),
    sa.Column("provenance", Encoded(Provenance), nullable=False, server_default="{}"),
    sa.UniqueConstraint("run_id", "point"),
    sqlite_autoincrement=True,
)

results = sa.Table(
    "results",
    metadata,
    _part_of("trial", primary_key=True),
    sa.Column("slot", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("reused", sa.Boolean, nullable=False),
    sa.Column("truncated", sa.Boolean, nullable=False),
    sa.Column("measures", Encoded(dict[str, float | None])),  # By metric; null until it is scored.
    sa.Column("missing", Encoded(str)),
    sa.Column("reasons", Encoded(dict[str, str])),
    sa.Column("output", Encoded(Output)),
    sa.Column("made_in", sa.Integer),  # The output's own, here so that the numbers can be read without the text.
    sa.Column("notes", Encoded(dict[str, str])),
)

# The numbers of `results` again, as they were when the run ended. See `scorecard/arrays.py`.
arrays = sa.Table(
    "arrays",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("owner", sa.Integer, primary_key=True, autoincrement=False),  # A Trial's id, or as in `results.py`.
    sa.Column("name", Encoded(str), primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),  # NumPy's name for the type.
    sa.Column("labels", Encoded(tuple[str, ...]), nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

leases = sa.Table(
    "leases",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("worker", sa.Text, primary_key=True),
    sa.Column("body", Encoded(Lease), nullable=False),
)

call_cache = sa.Table(
    "memos",  # Its name in stores that exist.
    metadata,
    _part_of("experiment", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    _part_of("run", index=True),
    sa.Column("value", Encoded()),
)

captures = sa.Table(
    "captures",
    metadata,
    _id(),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("share", sa.Double, nullable=False),  # A run takes it if its `sample` is above this.
    sa.Column("captured_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
    sa.Column("body", Encoded(Case), nullable=False),
    sa.UniqueConstraint("namespace", "source", "key"),
    sa.Index("captures_by_source", "namespace", "source", "id"),
    sqlite_autoincrement=True,
)

# Its columns are those of captures.Subscription.
subscriptions = sa.Table(
    "subscriptions",
    metadata,
    _part_of("run", primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("namespace", "source")),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("sample", "keep", "since", "until")),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("wanted", "cursor", "erased", "settled")),
    sa.Column("hidden", Encoded(tuple[str, ...]), nullable=False),
    sa.Index("subscriptions_by_source", "namespace", "source"),
)

# What each process that feeds a run had skipped when it first delivered to that run, and when it last did.
skips = sa.Table(
    "skips",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("sender", sa.Text, primary_key=True),
    *(sa.Column(name, Encoded(dict[str, int]), nullable=False) for name in ("first", "latest")),
)

# When each case of a traffic run was captured. A row goes when its case's text does.
arrivals = sa.Table(
    "arrivals",
    metadata,
    _part_of("run", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("captured_at", sa.Double, nullable=False),
    sa.Index("arrivals_by_time", "run_id", "captured_at"),
)

calibrations = sa.Table(
    "calibrations",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("body", Encoded(Calibration), nullable=False),
)

# What has been seen of an Experiment's evidence: its gate's tries, and the cases that searches used. It outlasts
# pruning, as a look cannot be taken back.
looks = sa.Table(
    "looks",
    metadata,
    _part_of("experiment", primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("body", Encoded(), nullable=False),
)

# The namespace that the evidence under each name belongs to.
namespaces = sa.Table(
    "namespaces",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("uid", sa.Text, nullable=False),
)

# Each new holder of a claim raises its term, so that a write from the one before can be refused.
claims = sa.Table(
    "claims",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("term", sa.Integer, nullable=False),
)

# What each namespace has spent. It goes by the name, so deleting a namespace resets no quota.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),  # Since 1970, in UTC.
    sa.Column("model", Encoded(str), primary_key=True),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("usd", "calls", "tokens")),
)

# For each runner process: how much of its spend is in `spending`, and what it has reserved of a quota.
spenders = sa.Table(
    "spenders",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("counted", Encoded(dict[str, Amount]), nullable=False),
    sa.Column("reserved", Encoded(Amount)),
    sa.Column("reserved_until", sa.Double),
    sa.Index("spenders_by_reservation", "namespace", "reserved_until"),
)

# The SpendQuotas of each namespace, and under "" the ClusterModels, as the operator last read them.
policies = sa.Table(
    "policies",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("body", Encoded(), nullable=False),
)
