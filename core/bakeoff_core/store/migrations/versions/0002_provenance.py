"""Keeps what produced each output, the looks at an Experiment's evidence, and who owns and leads a store."""

import json
from contextlib import suppress

import msgspec
import sqlalchemy as sa
from alembic import op

from bakeoff_core import reuse
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.resolve import resolve

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_tables()
    _add_spending()
    db = op.get_bind()
    query = "SELECT id, created_at FROM runs JOIN documents ON run_id = id WHERE snapshot IS NOT NULL"
    for run, created_at in db.execute(sa.text(query)).all():
        _describe_trials(db, run, created_at)


def _describe_trials(db: sa.Connection, run: int, created_at: float) -> None:
    """Says what format 0001 did not know of each Trial, and takes the price out of its key."""
    documents = sa.text("SELECT definition, snapshot FROM documents WHERE run_id = :run")
    definition, snapshot = db.execute(documents, {"run": run}).one()
    spec = ExperimentSpec.model_validate(json.loads(definition)["spec"])
    loaded = msgspec.json.decode(snapshot, type=Snapshot)
    update = sa.text("UPDATE trials SET key = :key, provenance = :provenance WHERE id = :id")
    trials = sa.text("SELECT id, variant, params, key FROM trials WHERE run_id = :run")
    for id_, name, params, key in db.execute(trials, {"run": run}).all():
        with suppress(ValueError):  # A Trial with invalid parameters has no outputs.
            variant = resolve(spec, name, json.loads(params))
            provenance = {
                "reads": {reuse.ANY_FILE: str(created_at)} if variant.facts.runs_user_code else {},
                "prices": reuse.price_key(spec, variant),
                "untraced": bool(variant.python or variant.http or variant.recorded),
            }
            key = key and reuse.output_key(spec, variant, loaded)
            db.execute(update, {"id": id_, "key": key, "provenance": json.dumps(provenance)})


def _add_spending() -> None:
    op.create_table(
        "spending",
        sa.Column("namespace", sa.Text(), primary_key=True),
        sa.Column("day", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("usd", "calls", "tokens")),
    )
    op.create_table(
        "spenders",
        sa.Column("namespace", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("counted", sa.Text(), nullable=False),
        sa.Column("reserved", sa.Text()),
        sa.Column("reserved_until", sa.Double()),
    )
    op.create_index("spenders_by_reservation", "spenders", ["namespace", "reserved_until"])
    op.create_table(
        "policies",
        sa.Column("scope", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )


def _add_tables() -> None:
    op.add_column("results", sa.Column("made_in", sa.Integer()))
    op.add_column("results", sa.Column("notes", sa.Text()))
    op.add_column("trials", sa.Column("provenance", sa.Text(), nullable=False, server_default="{}"))
    op.create_table(
        "arrays",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("owner", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("labels", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "looks",
        sa.Column("experiment_id", sa.Integer(), sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "skips",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("sender", sa.Text(), primary_key=True),
        sa.Column("first", sa.Text(), nullable=False),
        sa.Column("latest", sa.Text(), nullable=False),
    )
    op.create_table(
        "namespaces",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("uid", sa.Text(), nullable=False),
    )
    op.create_table(
        "claims",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("term", sa.Integer(), nullable=False),
    )
