"""Inline backgrounds and rivals. Each is stored once, however many records use it."""

import os
from collections.abc import Collection

import orjson
import sqlalchemy as sa

from whyserve.core.arrays import digest
from whyserve.core.ids import instance_digest, subject_hash
from whyserve.core.wording import counted
from whyserve.decisions.database import in_pieces
from whyserve.decisions.records import Background, background_erased
from whyserve.decisions.tables import background_rows as rows
from whyserve.decisions.tables import backgrounds, records, tombstones


def store(connection: sa.Connection, background: Background, job_id: str | None) -> str:
    """Its id, whether it is new or was there."""
    if job_id and connection.scalar(
        sa.select(tombstones).filter_by(record_id=tombstone_of(job_id))
    ):
        raise background_erased()  # while this chunk was computed
    texts = [orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY) for row in background.instances]
    content = digest(orjson.dumps(background.subjects), *texts)
    if known := connection.scalar(sa.select(backgrounds.c.id).filter_by(digest=content)):
        return str(known)
    new = os.urandom(16).hex()
    connection.execute(backgrounds.insert(), {"id": new, "digest": content})
    values = [
        {
            "background_id": new,
            "position": position,
            "subject": subject,
            "digest": instance_digest(instance),
            "instance": text.decode(),
        }
        for position, (instance, subject, text) in enumerate(zip(*background, texts, strict=True))
    ]
    connection.execute(rows.insert(), values)
    return new


def tombstone_of(job_id: str) -> str:
    return f"background of {job_id}"


def restore(connection: sa.Connection, result: str, background_id: str) -> bytes | None:
    """A record's result with its background, where null stands for an erased row."""
    query = sa.select(rows.c.instance).filter_by(background_id=background_id)
    if not (instances := connection.scalars(query.order_by(rows.c.position)).all()):
        return None  # it has just gone, with the record
    whole = orjson.loads(result)
    field = "against" if "against" in whole["request"] else "background"
    whole["request"][field] = [text and orjson.Fragment(text) for text in instances]
    if erased := instances.count(None):
        whole["warnings"].append(
            f"Its background has lost {counted(erased, 'row')} to erasure, so it can't be replayed."
        )
    return orjson.dumps(whole)


def digests_of(connection: sa.Connection, subject: str) -> set[bytes]:
    """Of the background rows that carry this id."""
    theirs = rows.c.subject == subject_hash(subject).hex()
    return set(connection.scalars(sa.select(rows.c.digest).where(theirs)))


def erase(connection: sa.Connection, subject: str, digests: Collection[bytes]) -> None:
    """Blank the rows with this id, and the rows with no id that have one of these digests."""
    chosen = [rows.c.digest.in_(some) & rows.c.subject.is_(None) for some in in_pieces(digests)]
    for which in [*chosen, rows.c.subject == subject_hash(subject).hex()]:
        touched = backgrounds.c.id.in_(sa.select(rows.c.background_id).where(which))
        connection.execute(backgrounds.update().where(touched).values(digest=None))
        blank = {"subject": None, "digest": None, "instance": None}
        connection.execute(rows.update().where(which).values(blank))


def drop_unused(connection: sa.Connection, ids: Collection[str]) -> None:
    for background_id in ids:
        if not connection.scalar(
            sa.exists().where(records.c.background_id == background_id).select()
        ):
            connection.execute(rows.delete().filter_by(background_id=background_id))
            connection.execute(backgrounds.delete().filter_by(id=background_id))
