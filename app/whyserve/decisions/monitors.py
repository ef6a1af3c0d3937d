"""Each model's monitor, and its periods. Any replica may measure a period that is due.

A report is derived from its period's records and outcomes. So whatever changes those also deletes
the report, in the same transaction, and makes the period due again.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.core.periods import SECOND, Period, now
from whyserve.decisions.tables import monitors, periods, records

# A period is planned only when any record still to come for it would count as late.
LATE_AFTER = SECOND
_PLANNED_AFTER = 2 * LATE_AFTER
_LEASE = 60 * SECOND
_PLANNED_AT_ONCE = 100
_BEGINNING = -(2**62)


def put(connection: sa.Connection, model_id: str, every: str | None) -> None:
    """Set a model's monitor or, with None, delete it. Another length starts its periods anew."""
    if every != every_of(connection, model_id):
        for table in monitors, periods:
            connection.execute(table.delete().filter_by(model_id=model_id))
        if every:
            values = {"model_id": model_id, "every": every, "planned_until": _BEGINNING}
            connection.execute(monitors.insert().values(values))


def every_of(connection: sa.Connection, model_id: str) -> str | None:
    return connection.scalar(sa.select(monitors.c.every).filter_by(model_id=model_id))


def note_changes(connection: sa.Connection, changes: Iterable[tuple[str, int]]) -> None:
    """Each change is a model's id, and when a row of it was decided."""
    times = defaultdict[str, set[int]](set)
    for model_id, decided_at in changes:
        times[model_id].add(decided_at)
    for model_id in sorted(times):  # in one order, so that two transactions can't deadlock
        if not (every := every_of(connection, model_id)):
            continue
        first, planned = min(times[model_id]), monitors.c.planned_until
        behind = monitors.update().where(monitors.c.model_id == model_id, planned > first)
        connection.execute(behind.values(planned_until=first))
        starts = sorted(set(map(Period(every).start_of, times[model_id])))
        due = periods.update().filter_by(model_id=model_id, since=sa.bindparam("start"))
        connection.execute(due.values(_due_now()), [{"start": start} for start in starts])


def has_work(connection: sa.Connection) -> bool:
    """Only reads, since most of the time there is none."""
    unplanned = (
        _next_period(connection, *each) for each in connection.execute(monitors.select()).all()
    )
    return any(unplanned) or connection.execute(_due().limit(1)).first() is not None


def claim(connection: sa.Connection) -> Any:
    """The newest period that is due, or None. No other replica gets it until its lease ends."""
    for model_id, every, planned_until in connection.execute(monitors.select()).all():
        for _ in range(_PLANNED_AT_ONCE):
            if not (found := _next_period(connection, model_id, every, planned_until)):
                break
            key, planned_until = {"model_id": model_id, "since": found[0]}, found[1]
            if not connection.execute(periods.select().filter_by(**key)).first():
                connection.execute(periods.insert().values(key | _due_now() | {"until": found[1]}))
        own = monitors.update().filter_by(model_id=model_id)
        connection.execute(own.values(planned_until=planned_until))
    if due := connection.execute(_due().order_by(periods.c.since.desc()).limit(1)).first():
        connection.execute(periods.update().where(_is(due)).values(due_at=now() + _LEASE))
    return due


def keep(connection: sa.Connection, claimed: Any, report: str | None, has_outcomes: bool) -> None:
    """Unless its records have changed since it was claimed. None says that it has none left."""
    measured = periods.update().values(report=report, has_outcomes=has_outcomes, due_at=None)
    change = measured if report else periods.delete()
    connection.execute(change.where(_is(claimed)))


def reports(
    connection: sa.Connection, model_id: str, before: int | None, limit: int
) -> Sequence[Any]:
    """The newest that start before a time."""
    query = _reported(model_id).limit(limit)
    return connection.execute(
        query if before is None else query.where(periods.c.since < before)
    ).all()


def count_due(connection: sa.Connection, model_id: str) -> int:
    query = sa.select(sa.func.count()).where(periods.c.due_at.is_not(None))
    return connection.scalar(query.where(periods.c.model_id == model_id)) or 0


def newest_reports(connection: sa.Connection) -> list[tuple[Any, Any]]:
    """For each monitor, its newest period and its newest with outcomes. Either may be None."""
    found = []
    for model_id in connection.scalars(sa.select(monitors.c.model_id)).all():
        query = _reported(model_id).limit(1)
        either = query, query.where(periods.c.has_outcomes)
        newest, with_outcomes = (connection.execute(each).first() for each in either)
        found.append((newest, with_outcomes))
    return found


def _reported(model_id: str) -> sa.Select[Any]:
    query = periods.select().filter_by(model_id=model_id).where(periods.c.report.is_not(None))
    return query.order_by(periods.c.since.desc())


def _next_period(
    connection: sa.Connection, model_id: str, every: str, planned_until: int
) -> tuple[int, int] | None:
    later = (records.c.model_id == model_id) & (records.c.decided_at >= planned_until)
    first, period = (
        connection.scalar(sa.select(sa.func.min(records.c.decided_at)).where(later)),
        Period(every),
    )
    if first is None or period.end_of(first) + _PLANNED_AFTER > now():
        return None
    return period.start_of(first), period.end_of(first)


def _due() -> sa.Select[Any]:
    return periods.select().where(periods.c.due_at <= now())


def _due_now() -> dict[str, Any]:
    return {"report": None, "due_at": 0, "token": os.urandom(8).hex()}


def _is(period: Any) -> sa.ColumnElement[bool]:
    return sa.and_(
        *(periods.c[name] == getattr(period, name) for name in ("model_id", "since", "token"))
    )
