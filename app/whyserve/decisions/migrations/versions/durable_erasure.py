"""Tombstones, pending erasures, and backgrounds stored once."""

import os
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from whyserve.core.arrays import digest
from whyserve.core.ids import instance_digest

revision = "2"
down_revision = "1"

RECORDS = "whyserve_decisions"
PERSONAL = {
    RECORDS: ["subject", "result", "request_digest"],
    "whyserve_backgrounds": ["digest"],
    "whyserve_background_rows": ["subject", "digest", "instance"],
    "whyserve_erasures": ["subject", "digests"],
}


def upgrade() -> None:
    with op.batch_alter_table(RECORDS) as records:
        records.drop_column("row_tag")
        records.add_column(sa.Column("background_id", sa.Text))
    used = sa.text("background_id IS NOT NULL")
    partial: dict[str, Any] = {"sqlite_where": used, "postgresql_where": used}
    op.create_index(f"{RECORDS}_by_background", RECORDS, ["background_id"], **partial)
    backgrounds = op.create_table(
        "whyserve_backgrounds",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("digest", sa.LargeBinary, unique=True),
    )
    rows = op.create_table(
        "whyserve_background_rows",
        sa.Column("background_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("subject", sa.Text),
        sa.Column("digest", sa.LargeBinary),
        sa.Column("instance", sa.Text),
        sa.Index("whyserve_background_rows_by_subject", "subject"),
        sa.Index("whyserve_background_rows_by_digest", "digest"),
    )
    op.create_table(
        "whyserve_tombstones",
        sa.Column("record_id", sa.Text, primary_key=True),
        sa.Column("expired_at", sa.BigInteger),
        sa.Index("whyserve_tombstones_by_time", "expired_at"),
    )
    op.create_table(
        "whyserve_erasures",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("subject", sa.Text),
        sa.Column("digests", sa.LargeBinary),
    )
    _move_backgrounds(backgrounds, rows)
    if op.get_bind().dialect.name == "postgresql":
        _keep_no_statistics()


def _move_backgrounds(backgrounds: sa.Table, rows: sa.Table) -> None:
    connection, known = op.get_bind(), dict[bytes, str]()
    records = sa.table(RECORDS, *map(sa.column, ("number", "result", "background_id")))
    inline = sa.select(records.c.number).where(records.c.result.like('%"background":[%'))
    for number in connection.scalars(inline).all():
        own = records.c.number == number
        result = orjson.loads(connection.execute(sa.select(records.c.result).where(own)).one()[0])
        if not isinstance(instances := result["request"]["background"], list):
            continue
        texts = list(map(orjson.dumps, instances))
        if (content := digest(orjson.dumps([None] * len(texts)), *texts)) not in known:
            known[content] = new = os.urandom(16).hex()
            op.bulk_insert(backgrounds, [{"id": new, "digest": content}])
            values = [
                {"position": at, "digest": instance_digest(row), "instance": texts[at].decode()}
                for at, row in enumerate(instances)
            ]
            op.bulk_insert(rows, [each | {"background_id": new} for each in values])
        result["request"]["background"] = None
        result["details"].pop("reference", None)  # it is made of the background's values
        result["warnings"] = list(map(_without_values, result["warnings"]))
        moved = {"result": orjson.dumps(result).decode(), "background_id": known[content]}
        connection.execute(records.update().where(own).values(moved))


def _without_values(warning: str) -> str:
    """One about the background lists other people's values after its second colon."""
    if not warning.startswith("Background: "):
        return warning
    return ": ".join(warning.split(": ")[:2]).removesuffix(".") + "."


def _keep_no_statistics() -> None:
    """ANALYZE copies sampled values into the catalogue, where a DELETE doesn't reach them."""
    for table, columns in PERSONAL.items():
        op.execute(
            f"ALTER TABLE {table} " + ", ".join(f"ALTER {c} SET STATISTICS 0" for c in columns)
        )
    # Setting a column's type drops its statistics, and those of expressions over it. The table
    # isn't rewritten, since the type is the same.
    op.execute(
        f"ALTER TABLE {RECORDS} " + ", ".join(f"ALTER {c} TYPE text" for c in PERSONAL[RECORDS])
    )
