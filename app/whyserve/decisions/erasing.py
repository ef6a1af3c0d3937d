"""The steps of an erasure in the log. Each runs in a transaction that overlaps no other write."""

import os
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

import orjson
import sqlalchemy as sa

from whyserve.core.ids import instance_digest, query_in
from whyserve.core.periods import DAY, now
from whyserve.decisions import backgrounds, monitors, outcomes
from whyserve.decisions.database import VALUES_PER_STATEMENT, in_pieces
from whyserve.decisions.records import Erasure
from whyserve.decisions.tables import erasures, events, figures, records, tombstones

# Every expired record leaves a tombstone, so these can't stay for ever, as an erasure's do.
_EXPIRED_TOMBSTONE_MICROSECONDS = 30 * DAY
_DIGEST_BYTES = 32

Predicate = sa.ColumnElement[bool]


def begin(connection: sa.Connection, subject: str) -> int:
    """Delete all that the log has of a subject, and note the erasure. Gives the records' count."""
    theirs = _of_subject(records, subject)
    digests = _digests(connection, theirs) | backgrounds.digests_of(connection, subject)
    bars = outcomes.erase(connection, subject)  # a query's are found through its records
    deleted = _delete(connection, theirs)
    backgrounds.erase(connection, subject, digests)
    _delete_events(connection, _of_subject(events, subject))
    for some in in_pieces(bars):
        _bar(connection, some, None)
    _note(connection, subject=subject, digests=b"".join(digests))
    return deleted


def erase_records(
    connection: sa.Connection,
    erasure: Erasure,
    by_job: Mapping[str, list[str]],
    digests: set[bytes],
) -> tuple[int, set[bytes]]:
    """Delete what these jobs have recorded of the subject, and bar the ids of those jobs' rows.

    Gives the count, and the digests of all the subject's rows that the erasure has met.
    """
    deleted, digests = 0, digests | _noted_digests(connection, erasure)
    for some in in_pieces(by_job):
        theirs = _of_subject(records, erasure.subject) & records.c.job_id.in_(some)
        digests |= _digests(connection, theirs)
        deleted += _delete(connection, theirs)
    for some in in_pieces(chain.from_iterable(by_job.values())):
        _bar(connection, some, None)
    unfinished = erasures.update().filter_by(id=erasure.id, subject=erasure.subject)
    connection.execute(unfinished.values(digests=b"".join(digests)))
    return deleted, digests


def end(connection: sa.Connection, erasure: Erasure, job_ids: Collection[str]) -> None:
    """Erase from backgrounds again, since running jobs may have stored theirs in the meantime.

    Those jobs can store them no more. The erasure's own note of the subject goes too.
    """
    unfinished = erasures.update().filter_by(id=erasure.id, subject=erasure.subject)
    digests = _noted_digests(connection, erasure)
    if connection.execute(unfinished.values(subject=None, digests=None)).rowcount:
        backgrounds.erase(connection, erasure.subject, digests)
        for some in in_pieces(job_ids):
            _bar(connection, list(map(backgrounds.tombstone_of, some)), None)


def expire(connection: sa.Connection, before: int) -> int:
    """Delete a bounded number of old records, outcomes, events and tombstones. Gives the count."""

    def oldest(table: sa.Table) -> Predicate:
        query = sa.select(table.c.record_id).where(table.c.created_at < before)
        ids = connection.scalars(query.order_by(table.c.created_at).limit(VALUES_PER_STATEMENT))
        return table.c.record_id.in_(ids.all())

    deleted = _delete(connection, oldest(records), expired_at=now())
    deleted += _delete_events(connection, oldest(events), expired_at=now())
    if deleted := deleted + outcomes.expire(connection, before):
        _note(connection)
    stale = tombstones.c.expired_at < now() - _EXPIRED_TOMBSTONE_MICROSECONDS
    some = sa.select(tombstones.c.record_id).where(stale).limit(VALUES_PER_STATEMENT)
    dropping = tombstones.delete().where(tombstones.c.record_id.in_(some))
    return deleted + connection.execute(dropping).rowcount


def pending(connection: sa.Connection) -> list[Erasure]:
    query = sa.select(*erasures.c["id", "subject", "created_at"]).order_by(erasures.c.created_at)
    return [Erasure(*row) for row in connection.execute(query) if row.subject is not None]


def awaiting_scrub(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(erasures.c.id).filter_by(subject=None)))


def finish(connection: sa.Connection, ids: Iterable[str]) -> None:
    for some in in_pieces(ids):
        connection.execute(erasures.delete().where(erasures.c.id.in_(some)))


def _of_subject(table: sa.Table, subject: str) -> Predicate:
    query = query_in(subject)
    return table.c.subject == subject if query is None else table.c.query == query


def _note(connection: sa.Connection, **fields: str | bytes) -> None:
    connection.execute(
        erasures.insert().values(id=os.urandom(16).hex(), created_at=now(), **fields)
    )


def _noted_digests(connection: sa.Connection, erasure: Erasure) -> set[bytes]:
    held = connection.scalar(sa.select(erasures.c.digests).filter_by(id=erasure.id)) or b""
    return {held[at : at + _DIGEST_BYTES] for at in range(0, len(held), _DIGEST_BYTES)}


def _digests(connection: sa.Connection, which: Predicate) -> set[bytes]:
    query = sa.select(records.c.result).where(which).execution_options(yield_per=4)
    rows = (orjson.loads(text)["request"]["instances"][0] for text in connection.scalars(query))
    return set(map(instance_digest, rows))


def _delete(connection: sa.Connection, which: Predicate, expired_at: int | None = None) -> int:
    key = [column.name for column in figures.primary_key]
    query = sa.select(*records.c[(*key, "request_digest", "background_id")]).where(which)
    if not (found := connection.execute(query).all()):
        return 0
    for some in in_pieces(row.record_id for row in found if row.request_digest):
        _bar(connection, some, expired_at)
    connection.execute(records.delete().where(which))
    its_own = figures.delete().filter_by(**{name: sa.bindparam(name) for name in key})
    connection.execute(its_own, [dict(zip(key, row, strict=False)) for row in found])
    backgrounds.drop_unused(connection, {row.background_id for row in found} - {None})
    monitors.note_changes(connection, [(row.model_id, row.decided_at) for row in found])
    return len(found)


def _delete_events(
    connection: sa.Connection, which: Predicate, expired_at: int | None = None
) -> int:
    ids = connection.scalars(sa.select(events.c.record_id).where(which)).all()
    for some in in_pieces(ids):
        _bar(connection, some, expired_at)
    connection.execute(events.delete().where(which))
    return len(ids)


def _bar(connection: sa.Connection, record_ids: list[str], expired_at: int | None) -> None:
    connection.execute(tombstones.delete().where(tombstones.c.record_id.in_(record_ids)))
    values = [{"record_id": each, "expired_at": expired_at} for each in record_ids]
    connection.execute(tombstones.insert(), values)
