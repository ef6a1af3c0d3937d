"""Read the figures of one version's records, in the order in which the rows were decided."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from whyserve.decisions import outcomes
from whyserve.decisions.database import in_pieces
from whyserve.decisions.records import Figures, Selection
from whyserve.decisions.tables import figures, records

_ORDER = figures.c["decided_at", "record_id"]


def block(
    connection: sa.Connection, selection: Selection, after: tuple[int, str] | None, limit: int
) -> list[tuple[Any, ...]]:
    """Columns: each row's time, record id, query and label, and then the fields of `Figures`.

    Each block is a query of its own, so that no long read holds up an erasure's scrub.
    """
    own = figures.c.query, outcomes.label_of(figures)
    query = sa.select(*_ORDER, *own, *figures.c[Figures._fields])
    query = query.where(*_where(selection, after)).order_by(*_ORDER).limit(limit)
    return list(zip(*connection.execute(query).cursor.fetchall(), strict=True))


def results(connection: sa.Connection, record_ids: Sequence[str]) -> dict[str, str]:
    """Without their inline backgrounds. One that has been erased is absent."""
    query = sa.select(*records.c["record_id", "result"]).where(records.c.record_id.in_(record_ids))
    return dict(connection.execute(query).all())


def bases(connection: sa.Connection, selection: Selection) -> Sequence[Any]:
    """For each basis, commonest first: `basis`, `rows`, and the id of an `example` record."""
    example, rows = sa.func.min(figures.c.record_id).label("example"), sa.func.count().label("rows")
    query = sa.select(figures.c.basis, rows, example).where(*_where(selection))
    return connection.execute(query.group_by(figures.c.basis).order_by(rows.desc(), example)).all()


def first_times(connection: sa.Connection, selection: Selection, most: int) -> Sequence[int]:
    query = sa.select(figures.c.decided_at).where(*_where(selection))
    return connection.scalars(query.order_by(figures.c.decided_at).limit(most)).all()


def sample(
    connection: sa.Connection, selection: Selection, most: int
) -> tuple[list[tuple[str, str | None]], int]:
    """The results and labels of at most so many records, and how many records there are.

    Those with a label are taken first. A ranker's are taken by whole queries. Record ids and
    queries are hashes, so their order is a random one.
    """
    where, label = _where(selection), outcomes.label_of(figures).label("label")
    count = connection.scalar(sa.select(sa.func.count()).select_from(figures).where(*where)) or 0
    order = label.is_(None), figures.c.query.nulls_last(), figures.c.record_id
    query = sa.select(*_ORDER, label, figures.c.query).where(*where).order_by(*order)
    rows = connection.execute(query.limit(most + 1)).all()
    if len(rows) > most and (cut := rows[most]).query and cut.label and cut.query != rows[0].query:
        rows = [row for row in rows if row.query != cut.query]
    chosen: list[Any] = sorted(row[:3] for row in rows[:most])
    found: dict[str, str] = {}
    for some in in_pieces(record_id for _, record_id, _ in chosen):
        found |= results(connection, some)
    return [(found[at], own) for _, at, own in chosen if at in found], count


def versions(connection: sa.Connection, selection: Selection) -> list[int]:
    """Those of the model that have records in the selection, whose own version is ignored."""
    found, number = [], 0
    later = sa.select(sa.func.min(figures.c.version)).filter_by(model_id=selection.model_id)
    while number := connection.scalar(later.where(figures.c.version > number)) or 0:
        if first_times(connection, selection.of_version(number), 1):
            found.append(number)
    return found


def _where(
    selection: Selection, after: tuple[int, str] | None = None
) -> list[sa.ColumnElement[bool]]:
    where = [figures.c.model_id == selection.model_id]
    if selection.version is not None:
        where.append(figures.c.version == selection.version)
    if selection.owners is not None:
        where.append(figures.c.owner.in_(selection.owners))
    if after:
        where.append(sa.tuple_(*_ORDER) > sa.tuple_(*map(sa.literal, after)))
    elif selection.since is not None:
        where.append(figures.c.decided_at >= selection.since)
    if selection.until is not None:
        where.append(figures.c.decided_at < selection.until)
    return where
