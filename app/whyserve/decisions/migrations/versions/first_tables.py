"""The records, and the log's identity."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        table := "whyserve_decisions",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("record_id", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("subject", sa.Text),
        sa.Column("subject_is_number", sa.Boolean, nullable=False),
        sa.Column("decision", sa.Text),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("row_tag", sa.LargeBinary, nullable=False),
        sa.Column("job_id", sa.Text),
        sa.Column("instance", sa.Integer, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
    )
    op.create_index(f"{table}_by_time", table, ["created_at"])
    op.create_index(f"{table}_by_subject", table, ["subject", "created_at"])
    op.create_index(f"{table}_by_version", table, ["model_id", "version", "created_at"])
    identity = op.create_table("whyserve_log", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])
