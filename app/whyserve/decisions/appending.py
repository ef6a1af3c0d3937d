"""Write the records of a group of requests, in the caller's transaction."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.core.errors import Conflict
from whyserve.core.periods import moment_of, now
from whyserve.decisions import backgrounds, monitors
from whyserve.decisions.database import VALUES_PER_STATEMENT, in_pieces
from whyserve.decisions.records import Append, Record, Stamp, Stamps
from whyserve.decisions.tables import figures, records, tombstones

_CHARACTERS_AT_ONCE = 2**21

_IDS = sa.bindparam("ids", expanding=True, type_=sa.Text)
_FIELDS = records.c["record_id", "created_at", "version", "request_digest"]
_EARLIER: sa.Executable = sa.union_all(
    sa.select(*_FIELDS).where(records.c.record_id.in_(_IDS)),
    sa.select(tombstones.c.record_id, sa.null(), sa.null(), sa.null()).where(
        tombstones.c.record_id.in_(_IDS)
    ),
)
_INSERT, _INSERT_FIGURES = records.insert(), figures.insert()
_SHARED = ("model_id", "version", "decided_at", "record_id", "owner", "subject", "query")


def append(
    connection: sa.Connection, group: Sequence[Append], progress: Callable[[], None]
) -> list[Stamps]:
    """Each request's stamps. A record that a retry finds in place keeps its first stamp."""
    stamps: list[Stamps] = [{} for _ in group]
    moments = [moment_of(each.created_at) for each in group]
    background_ids: dict[int, str] = {}
    late, on_time = list[tuple[str, int]](), now() - monitors.LATE_AFTER
    for piece in _pieces(group):
        known, fresh, measured = _earlier(connection, group, piece), [], []
        for at, record in piece:
            each, record_id = group[at], record.record_id
            ids = (record_id, *record.aliases) if known else ()
            if earlier := next((known[one] for one in ids if one in known), None):
                stamps[at][record.instance] = _stamp_of_retry(each, record, *earlier)
                continue
            if record.rival:
                background_ids[at] = backgrounds.store(connection, record.rival, each.job_id)
            elif each.background and at not in background_ids:
                background_ids[at] = backgrounds.store(connection, each.background, each.job_id)
            fresh.append(row := _as_row(each, record, background_ids.get(at)))
            if row["request_digest"]:  # its twin may be in this group
                known[record_id] = (record_id, each.created_at, each.version, row["request_digest"])
            if record.figures:
                measured.append({name: row[name] for name in _SHARED} | record.figures._asdict())
            if row["decided_at"] < on_time:
                late.append((each.model_id, row["decided_at"]))
            stamps[at][record.instance] = Stamp(record_id, moments[at])
        for statement, rows in (_INSERT, fresh), (_INSERT_FIGURES, measured):
            if rows:
                connection.execute(statement, rows)
        progress()
    monitors.note_changes(connection, late)
    return stamps


def _pieces(group: Sequence[Append]) -> Iterator[list[tuple[int, Record]]]:
    """The records, each with its request's place in the group, in lists of bounded size."""
    piece, size = [], 0
    for at, each in enumerate(group):
        for record in each.records():
            piece.append((at, record))
            size += len(record.result)
            if size > _CHARACTERS_AT_ONCE or len(piece) == VALUES_PER_STATEMENT:
                yield piece
                piece, size = [], 0
    yield piece


def _earlier(
    connection: sa.Connection, group: Sequence[Append], piece: list[tuple[int, Record]]
) -> dict[str, Sequence[Any]]:
    ids = [
        one
        for at, record in piece
        if record.row_digest or group[at].request_digest
        for one in (record.record_id, *record.aliases)
    ]
    found = (connection.execute(_EARLIER, {"ids": some}) for some in in_pieces(ids))
    return {row[0]: row for rows in found for row in rows}


def _stamp_of_retry(
    retry: Append, record: Record, record_id: str, created_at: int | None, version: int, digest: str
) -> Stamp | None:
    if created_at is not None and record.row_digest:
        return Stamp(record_id, moment_of(created_at), digest != record.row_digest)
    if created_at is not None:
        retry.check_retry(version, digest)
        return Stamp(record_id, moment_of(created_at))
    if retry.job_id or record.row_digest:
        return None
    raise Conflict(
        "A decision that was recorded under this Idempotency-Key has been erased or has expired, "
        "so it isn't given again. Send a new key for a new decision.",
        code="record_erased",
    )


def _as_row(each: Append, record: Record, background_id: str | None) -> dict[str, Any]:
    return {
        "record_id": record.record_id,
        "created_at": each.created_at,
        "decided_at": each.created_at if record.decided_at is None else record.decided_at,
        "owner": each.owner,
        "model_id": each.model_id,
        "version": each.version,
        "subject": None if record.subject is None else str(record.subject),
        "subject_is_number": isinstance(record.subject, int),
        "query": record.query,
        "decision": record.decision,
        "request_digest": record.row_digest or each.request_digest,
        "job_id": each.job_id,
        "instance": record.instance,
        "result": record.result,
        "background_id": background_id,
    }
