"""The log's statements. Each runs in its caller's transaction."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.decisions.records import Earlier, Record, Selection
from whyserve.decisions.tables import identity, records

_IDS_PER_STATEMENT = 500
_INSERT = records.insert()
_EARLIER = sa.select(*records.c["record_id", "created_at", "version", "request_digest"]).where(
    records.c.record_id.in_(sa.bindparam("ids", expanding=True))
)
_LISTED = ("number", "record_id", "created_at", "model_id", "version", "decision", "subject")


def append(
    connection: sa.Connection, batches: Sequence[Sequence[Record]]
) -> list[dict[str, Earlier]]:
    """For each batch, those of its records that were there already.

    A batch is written whole, or not at all if one of those came from another request or version.
    """
    repeatable = [r.record_id for batch in batches for r in batch if r.request_digest]
    known: dict[str, Earlier] = {}
    for start in range(0, len(repeatable), _IDS_PER_STATEMENT):
        found = connection.execute(
            _EARLIER, {"ids": repeatable[start : start + _IDS_PER_STATEMENT]}
        )
        known |= {record_id: Earlier(*fields) for record_id, *fields in found}
    outcomes, fresh = [], []
    for batch in batches:
        outcomes.append(
            met := {r.record_id: known[r.record_id] for r in batch if r.record_id in known}
        )
        if not batch:  # a probe, which must reach the database too
            log_id(connection)
            continue
        own = (batch[0].version, batch[0].request_digest)
        if all((each.version, each.request_digest) == own for each in met.values()):
            for record in (r for r in batch if r.record_id not in met):
                known[record.record_id] = Earlier(record.created_at, *own)
                fresh.append(_as_row(record))
    if fresh:
        connection.execute(_INSERT, fresh)
    return outcomes


def _as_row(record: Record) -> dict[str, Any]:
    return vars(record) | {
        "subject": None if record.subject is None else str(record.subject),
        "subject_is_number": isinstance(record.subject, int),
        "result": record.result.decode(),
    }


def newest(
    connection: sa.Connection, selection: Selection, before: tuple[int, int] | None, limit: int
) -> Sequence[Any]:
    """`before` is the time and number of the last record of an earlier page."""
    time, number = records.c.created_at, records.c.number
    query = sa.select(*records.c[(*_LISTED, "subject_is_number")]).where(*_where(selection))
    if before:
        query = query.where(time <= before[0], (time < before[0]) | (number < before[1]))
    return connection.execute(query.order_by(time.desc(), number.desc()).limit(limit)).all()


def result(connection: sa.Connection, record_id: str, selection: Selection) -> str | None:
    query = sa.select(records.c.result).where(records.c.record_id == record_id)
    return connection.scalar(query.where(*_where(selection)))


def sampled_results(
    connection: sa.Connection, selection: Selection, most: int
) -> tuple[Sequence[str], int]:
    """At most so many results, and how many there are. Record ids are random, so any will do."""
    where = _where(selection)
    count = connection.scalar(sa.select(sa.func.count()).select_from(records).where(*where)) or 0
    chosen = sa.select(records.c.number).where(*where).order_by(records.c.record_id).limit(most)
    query = sa.select(records.c.result).where(records.c.number.in_(chosen))
    return connection.scalars(query.order_by(records.c.number)).all(), count


def traces(connection: sa.Connection, selection: Selection, limit: int) -> Sequence[Any]:
    query = sa.select(*records.c["number", "row_tag", "job_id", "instance"])
    return connection.execute(query.where(*_where(selection)).limit(limit)).all()


def delete(connection: sa.Connection, numbers: Sequence[int]) -> int:
    return connection.execute(records.delete().where(records.c.number.in_(numbers))).rowcount


def log_id(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(identity.c.id)))


def _where(selection: Selection) -> list[sa.ColumnElement[bool]]:
    given = {name: value for name, value in vars(selection).items() if value is not None}
    if any("\0" in value for value in given.values() if isinstance(value, str)):
        return [sa.false()]  # no record holds one, and PostgreSQL refuses it
    since, until = given.pop("since", None), given.pop("until", None)
    where = [records.c[name] == value for name, value in given.items()]
    where += [] if since is None else [records.c.created_at >= since]
    return where + ([] if until is None else [records.c.created_at < until])
