"""Keeps what produced each output, the looks at an Experiment's evidence, and who owns and leads a store."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("results", sa.Column("made_in", sa.Integer()))
    op.add_column("results", sa.Column("notes", sa.Text()))
    op.add_column("trials", sa.Column("provenance", sa.Text()))
    op.create_table(
        "looks",
        sa.Column("experiment_id", sa.Integer(), sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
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
