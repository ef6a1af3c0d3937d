"""What happened to each subject. It is joined to their records when those are read."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from whyserve.core.arrays import digest
from whyserve.core.periods import now
from whyserve.decisions import monitors
from whyserve.decisions.database import VALUES_PER_STATEMENT, inserting
from whyserve.decisions.tables import outcomes, records, tombstones

_EVERYONE = ""


def add(
    connection: sa.Connection,
    model_id: str,
    owners: Collection[str] | None,
    labels: Mapping[str, str],
) -> set[str]:
    """Keep some subjects' labels, as JSON, and give those of them that have a record.

    `owners` are the keys whose records they are for; None for an admin, whose word is for all.
    """
    theirs = sa.select(*records.c["subject", "model_id", "owner", "decided_at"])
    found = [  # filtered here, so that the database takes the subjects' index
        row
        for row in connection.execute(theirs.where(records.c.subject.in_(labels)))
        if row.model_id == model_id and (owners is None or row.owner in owners)
    ]
    matched = {row.subject for row in found}
    bars = {_tombstone(model_id, subject): subject for subject in labels.keys() - matched}
    erased = sa.select(tombstones.c.record_id).where(tombstones.c.record_id.in_(bars))
    subjects = labels.keys() - {bars[each] for each in connection.scalars(erased)}
    if owners is None:
        earlier = outcomes.c.subject.in_(subjects) & (outcomes.c.model_id == model_id)
        connection.execute(outcomes.delete().where(earlier))
    rows = [
        {"subject": each, "model_id": model_id, "owner": owner, "label": labels[each]}
        for each in sorted(subjects)
        for owner in owners or [_EVERYONE]
    ]
    if rows:
        insert = inserting(connection, outcomes).values(created_at=now())
        newer = {name: insert.excluded[name] for name in ("label", "created_at")}
        connection.execute(insert.on_conflict_do_update(outcomes.primary_key, set_=newer), rows)
    monitors.note_changes(connection, [(model_id, row.decided_at) for row in found])
    return matched


def label_of(record: sa.Table) -> sa.ScalarSelect[Any]:
    """The label for a row of this table. Its own key's is newer than an admin's, or is gone."""
    query = sa.select(outcomes.c.label).where(
        outcomes.c.subject == record.c.subject,
        outcomes.c.model_id == record.c.model_id,
        (outcomes.c.owner + "").in_([record.c.owner, _EVERYONE]),  # one look-up, and not two
    )
    return query.order_by(outcomes.c.owner.desc()).limit(1).scalar_subquery()


def erase(connection: sa.Connection, subject: str) -> list[str]:
    """Gives the tombstones that keep a repeated upload from bringing them back."""
    models = set(connection.scalars(sa.select(outcomes.c.model_id).filter_by(subject=subject)))
    connection.execute(outcomes.delete().filter_by(subject=subject))
    return [_tombstone(model_id, subject) for model_id in models]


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


def _tombstone(model_id: str, subject: str) -> str:
    return digest(orjson.dumps(["outcome", model_id, subject])).hex()[:32]
