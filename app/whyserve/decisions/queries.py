"""The statements that read the log."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.decisions import backgrounds
from whyserve.decisions.records import Selection
from whyserve.decisions.tables import identity, records

_LISTED = (
    "number",
    "record_id",
    "created_at",
    "decided_at",
    "model_id",
    "version",
    "decision",
    "subject",
)


def newest(
    connection: sa.Connection, selection: Selection, before: tuple[int, ...] | None, limit: int
) -> Sequence[Any]:
    """`before` is the time and number of the last record of an earlier page."""
    time, number = records.c.decided_at, records.c.number
    query = sa.select(*records.c[(*_LISTED, "subject_is_number")])
    query = query.where(*_where(connection, selection))
    if before:
        query = query.where(time <= before[0], (time < before[0]) | (number < before[1]))
    return connection.execute(query.order_by(time.desc(), number.desc()).limit(limit)).all()


def result(connection: sa.Connection, record_id: str, selection: Selection) -> bytes | None:
    query = sa.select(records.c.result, records.c.background_id).filter_by(record_id=record_id)
    if not (found := connection.execute(query.where(*_where(connection, selection))).first()):
        return None
    text, background_id = found
    return backgrounds.restore(connection, text, background_id) if background_id else text.encode()


def log_id(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(identity.c.id)))


def _where(connection: sa.Connection, selection: Selection) -> list[sa.ColumnElement[bool]]:
    names = ("subject", "decision", "model_id")  # in the order of how few records they select
    given = {name: value for name in names if (value := getattr(selection, name)) is not None}
    if any("\0" in value for value in given.values()):
        return [sa.false()]  # no record holds one, and PostgreSQL refuses it
    where = [records.c[name] == value for name, value in given.items()]
    if selection.owners is not None:
        where.append(records.c.owner.in_(selection.owners))
    if connection.dialect.name == "sqlite":  # which has no statistics to choose an index by
        where[1:] = map(sa.func.likely, where[1:])
    if selection.version is not None:
        where.append(records.c.version == selection.version)
    if selection.since is not None:
        where.append(records.c.decided_at >= selection.since)
    if selection.until is not None:
        where.append(records.c.decided_at < selection.until)
    return where
