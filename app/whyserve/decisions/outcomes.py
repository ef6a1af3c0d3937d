"""What happened to each subject. It is joined to their records when those are read."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from whyserve.core.arrays import digest
from whyserve.core.ids import query_in
from whyserve.core.periods import now
from whyserve.decisions import monitors
from whyserve.decisions.database import VALUES_PER_STATEMENT, inserting
from whyserve.decisions.tables import outcomes, records, tombstones

Key = tuple[str, int]  # a subject, and the `query_key` in which its outcome holds

ANY_QUERY = 0
_EVERYONE = ""


def add(
    connection: sa.Connection,
    model_id: str,
    owners: Collection[str] | None,
    labels: Mapping[Key, str],
) -> set[Key]:
    """Keep some labels, as JSON, and give the keys of those that have a record.

    `owners` are the keys whose records they are for; None for an admin, whose word is for all.
    """
    subjects = {subject for subject, _ in labels}
    theirs = sa.select(*records.c["subject", "query", "model_id", "owner", "decided_at"])
    found = [  # filtered here, so that the database takes the subjects' index
        (key, row.decided_at)
        for row in connection.execute(theirs.where(records.c.subject.in_(subjects)))
        if row.model_id == model_id and (owners is None or row.owner in owners)
        for key in labels.keys() & {(row.subject, row.query), (row.subject, ANY_QUERY)}
    ]
    matched = {key for key, _ in found}
    bars = {part: _tombstone(model_id, part) for key in labels.keys() - matched for part in key}
    erased = sa.select(tombstones.c.record_id).where(tombstones.c.record_id.in_(bars.values()))
    barred = set(connection.scalars(erased))
    kept = sorted(
        key for key in labels if key in matched or barred.isdisjoint(bars[p] for p in key)
    )
    if owners is None:
        earlier = outcomes.c.subject.in_(subjects) & (outcomes.c.model_id == model_id)
        same = sa.tuple_(*outcomes.c["subject", "query"]).in_(kept)
        connection.execute(outcomes.delete().where(earlier, same))
    rows = [
        {"subject": subject, "query": query, "owner": owner, "label": labels[subject, query]}
        for subject, query in kept
        for owner in owners or [_EVERYONE]
    ]
    if rows:
        insert = inserting(connection, outcomes).values(model_id=model_id, created_at=now())
        newer = {name: insert.excluded[name] for name in ("label", "created_at")}
        connection.execute(insert.on_conflict_do_update(outcomes.primary_key, set_=newer), rows)
    monitors.note_changes(connection, [(model_id, time) for _, time in found])
    return matched


def label_of(record: sa.Table) -> sa.ColumnElement[Any]:
    """The label for a row of this table. One for its own query goes first."""

    def label_in(query: Any) -> sa.ScalarSelect[Any]:
        """Its own key's is newer than an admin's, or is gone."""
        labels = sa.select(outcomes.c.label).where(
            outcomes.c.subject == record.c.subject,
            outcomes.c.model_id == record.c.model_id,
            outcomes.c.query == query,
            (outcomes.c.owner + "").in_([record.c.owner, _EVERYONE]),  # one look-up, and not two
        )
        return labels.order_by(outcomes.c.owner.desc()).limit(1).scalar_subquery()

    return sa.func.coalesce(label_in(record.c.query), label_in(ANY_QUERY))


def erase(connection: sa.Connection, subject: str) -> list[str]:
    """Gives the tombstones that keep a repeated upload from bringing them back.

    A query takes with it the outcomes of the ids that are recorded nowhere else.
    """
    if (query := query_in(subject)) is None:
        return _erase(connection, outcomes.c.subject, outcomes.c.subject == subject)
    others = records.alias()
    elsewhere = sa.exists().where(
        others.c.subject == records.c.subject, others.c.query.is_distinct_from(query)
    )
    ids = sa.select(records.c.subject).where(records.c.query == query, ~elsewhere)
    of_ids = outcomes.c.subject.in_(ids) & (outcomes.c.query == ANY_QUERY)
    bars = _erase(connection, outcomes.c.query, outcomes.c.query == query)
    return bars + _erase(connection, outcomes.c.subject, of_ids)


def _erase(connection: sa.Connection, barred: sa.Column[Any], which: Any) -> list[str]:
    found = connection.execute(sa.select(outcomes.c.model_id, barred).where(which).distinct()).all()
    connection.execute(outcomes.delete().where(which))
    return [_tombstone(*each) for each in found]


def expire(connection: sa.Connection, before: int) -> int:
    """Delete a bounded number of old ones. Gives the count."""
    query = sa.select(outcomes.c.subject).where(old := outcomes.c.created_at < before)
    if not (subjects := connection.scalars(query.limit(VALUES_PER_STATEMENT)).all()):
        return 0
    theirs = sa.select(*records.c["model_id", "decided_at"]).where(records.c.subject.in_(subjects))
    monitors.note_changes(connection, connection.execute(theirs))
    return connection.execute(
        outcomes.delete().where(old, outcomes.c.subject.in_(subjects))
    ).rowcount


def _tombstone(model_id: str, subject: str | int) -> str:
    return digest(orjson.dumps(["outcome", model_id, subject])).hex()[:32]
