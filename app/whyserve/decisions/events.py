"""The rows of accepted events, from their arrival until their records hold them.

Every step may be repeated, and a request and its response may come in either order.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.core.periods import SECOND, now
from whyserve.decisions import monitors
from whyserve.decisions.database import VALUES_PER_STATEMENT, in_pieces, inserting
from whyserve.decisions.tables import events, figures, records, tombstones

_LEASE = 15 * SECOND
_OF_A_REQUEST = ("version", "subject", "query", "decided_at", "instance", "error")
_FAILURES_SHOWN = 20


def accept(connection: sa.Connection, rows: Sequence[dict[str, Any]]) -> None:
    """The rows of one event. Each has the fields of `events` that the event gives."""
    insert = inserting(connection, events).values(created_at=now(), due_at=0)
    given = _OF_A_REQUEST if "instance" in rows[0] else ("served",)
    newer = {name: insert.excluded[name] for name in (*given, "due_at")}
    for some in in_pieces(rows):
        barred = _barred(connection, [row["record_id"] for row in some])
        if fresh := [row for row in some if row["record_id"] not in barred]:
            connection.execute(insert.on_conflict_do_update(events.primary_key, set_=newer), fresh)


def has_work(connection: sa.Connection) -> bool:
    return connection.execute(_due().limit(1)).first() is not None


def claim(connection: sa.Connection) -> Sequence[Any]:
    """Some rows that are due. No other replica gets them until their lease ends."""
    rows = connection.execute(_due().order_by(events.c.due_at).limit(VALUES_PER_STATEMENT)).all()
    theirs = events.update().where(events.c.record_id.in_([row.record_id for row in rows]))
    connection.execute(theirs.values(due_at=now() + _LEASE))
    return rows


def settle(
    connection: sa.Connection,
    record_ids: Collection[str],
    errors: Mapping[str, str],
    with_served: Callable[[str, str], tuple[str, bool | None]],
) -> None:
    """End the work on claimed rows, of which those in `errors` couldn't be explained.

    `with_served` adds a served score to a record's result, and says whether ours differs.
    """
    barred, changes = _barred(connection, record_ids), []
    found = connection.execute(records.select().where(records.c.record_id.in_(record_ids)))
    recorded = {record.record_id: record for record in found}
    for row in connection.execute(events.select().where(events.c.record_id.in_(record_ids))).all():
        own, record = {"record_id": row.record_id}, recorded.get(row.record_id)
        if record and row.served:
            result, differs = with_served(record.result, row.served)
            connection.execute(records.update().filter_by(**own).values(result=result))
            key = {column.name: getattr(record, column.name) for column in figures.primary_key}
            connection.execute(figures.update().filter_by(**key).values(served_differs=differs))
            changes.append((record.model_id, record.decided_at))
        if record or row.record_id in barred:
            connection.execute(events.delete().filter_by(**own))
        elif row.instance is None or row.record_id in errors:
            rest = {"due_at": None, "error": errors.get(row.record_id)}
            connection.execute(events.update().filter_by(**own).values(rest))
    monitors.note_changes(connection, changes)


def backlog(
    connection: sa.Connection, model_id: str, owners: Collection[str] | None
) -> dict[str, Any]:
    """How many of a model's rows aren't recorded yet, and why."""
    theirs = [events.c.model_id == model_id]
    theirs += [] if owners is None else [events.c.owner.in_(owners)]
    due, failed, rows = connection.execute(sa.select(*_COUNTS).where(*theirs)).one()
    failures = sa.select(events.c.subject.label("id"), events.c.error.label("message"))
    failures = failures.where(*theirs, events.c.error.is_not(None)).limit(_FAILURES_SHOWN)
    return {
        "pending": due,
        "failed": failed,
        "without_request": max(0, rows - due - failed),
        "failures": [row._asdict() for row in connection.execute(failures)],
    }


def counts(connection: sa.Connection) -> Sequence[Any]:
    """For each model: its id, and how many rows are pending, have failed, and are there in all."""
    return connection.execute(sa.select(events.c.model_id, *_COUNTS).group_by("model_id")).all()


_COUNTS = sa.func.count(events.c.due_at), sa.func.count(events.c.error), sa.func.count()


def _due() -> sa.Select[Any]:
    return events.select().where(events.c.due_at <= now())


def _barred(connection: sa.Connection, record_ids: Collection[str]) -> set[str]:
    query = sa.select(tombstones.c.record_id).where(tombstones.c.record_id.in_(record_ids))
    return set(connection.scalars(query))
