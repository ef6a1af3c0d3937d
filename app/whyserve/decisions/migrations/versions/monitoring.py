"""When each row was decided, its query and figures, outcomes, events and monitors."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

RECORDS = "whyserve_decisions"
PERSONAL = {
    RECORDS: ["query"],
    "whyserve_figures": ["subject", "query", "score", "attributes", "reasons", "numbers"],
    "whyserve_outcomes": ["subject", "query", "label"],
    "whyserve_events": ["subject", "query", "instance", "served", "error"],
    "whyserve_periods": ["report"],
}


def upgrade() -> None:
    for name in ("subject", "version"):
        op.drop_index(f"{RECORDS}_by_{name}", RECORDS)
    op.add_column(RECORDS, _required("decided_at", sa.BigInteger, server_default="0"))
    op.execute(f"UPDATE {RECORDS} SET decided_at = created_at")
    op.create_index(f"{RECORDS}_by_decided_at", RECORDS, ["decided_at"])
    for column in ("subject", "model_id", "decision", "owner"):
        name = f"{RECORDS}_by_{column.removesuffix('_id')}"
        op.create_index(name, RECORDS, [column, "decided_at"])
    op.add_column(RECORDS, sa.Column("query", sa.BigInteger))
    some = sa.text("query IS NOT NULL")
    op.create_index(
        f"{RECORDS}_by_query", RECORDS, ["query"], sqlite_where=some, postgresql_where=some
    )
    _create_tables()
    shared = "model_id, version, decided_at, record_id, owner, subject"
    op.execute(f"INSERT INTO whyserve_figures ({shared}) SELECT {shared} FROM {RECORDS}")
    if op.get_bind().dialect.name == "postgresql":  # whose statistics would quote values
        for table, columns in PERSONAL.items():
            changes = ", ".join(f"ALTER {column} SET STATISTICS 0" for column in columns)
            op.execute(f"ALTER TABLE {table} {changes}")


def _create_tables() -> None:
    op.create_table(
        "whyserve_figures",
        _key("model_id", sa.Text),
        _key("version", sa.Integer),
        _key("decided_at", sa.BigInteger),
        _key("record_id", sa.Text),
        _required("owner", sa.Text),
        sa.Column("subject", sa.Text),
        sa.Column("query", sa.BigInteger),
        sa.Column("basis", sa.BigInteger),
        sa.Column("score", sa.Double),
        sa.Column("answer", sa.Double),
        sa.Column("served_differs", sa.Boolean),
        sa.Column("attributes", sa.Text),
        sa.Column("reasons", sa.Text),
        sa.Column("numbers", sa.LargeBinary),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "whyserve_outcomes",
        _key("subject", sa.Text),
        _key("model_id", sa.Text),
        _key("query", sa.BigInteger),
        _key("owner", sa.Text),
        _required("label", sa.Text),
        _required("created_at", sa.BigInteger),
        sa.Index("whyserve_outcomes_by_time", "created_at"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "whyserve_events",
        _key("record_id", sa.Text),
        _required("created_at", sa.BigInteger),
        _required("owner", sa.Text),
        _required("model_id", sa.Text),
        _required("version", sa.Integer),
        _required("subject", sa.Text),
        _required("decided_at", sa.BigInteger),
        sa.Column("query", sa.BigInteger),
        sa.Column("instance", sa.Text),
        sa.Column("served", sa.Text),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("error", sa.Text),
        sa.Index("whyserve_events_by_subject", "subject"),
        sa.Index("whyserve_events_by_due_at", "due_at"),
    )
    op.create_table(
        "whyserve_monitors",
        _key("model_id", sa.Text),
        _required("every", sa.Text),
        _required("planned_until", sa.BigInteger),
    )
    op.create_table(
        "whyserve_periods",
        _key("model_id", sa.Text),
        _key("since", sa.BigInteger),
        _required("until", sa.BigInteger),
        _required("token", sa.Text),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("report", sa.Text),
        sa.Column("has_outcomes", sa.Boolean),
        sa.Index("whyserve_periods_by_due_at", "due_at"),
    )


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)
