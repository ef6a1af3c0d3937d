"""What goes into the log, and what is asked of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import RowId

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Record(NamedTuple):
    """One row's decision."""

    record_id: str
    instance: int  # its place in its request or job
    subject: RowId | None
    decision: str | None
    result: str  # a whole result for this one row, as JSON, without an inline background


class Background(NamedTuple):
    """The background rows that a request gave, as results show them, and a hash of each id."""

    instances: Sequence[dict[str, Any]]
    subjects: Sequence[str | None]


class Stamp(NamedTuple):
    """What a reply says of a row's record."""

    record_id: str
    created_at: str  # ISO 8601


Stamps = dict[int, Stamp | None]  # by instance number; None for a row that was erased


@dataclass(frozen=True)
class Append:
    """The records of one request, or of one chunk of a job. All are written, or none."""

    records: Callable[[], Iterable[Record]]  # called again if the transaction is
    created_at: int  # microseconds since 1970
    owner: str
    model_id: str
    version: int
    request_digest: str = ""  # empty unless a retry may bring the same record ids again
    job_id: str | None = None
    background: Background | None = None
    # Given the version and digest of a record that is there already. It raises to refuse.
    check_retry: Callable[[int, str], None] = lambda version, digest: None
    # The ids that an instance's record would have had before its key was named.
    former_ids: Callable[[int], Sequence[str]] = lambda instance: ()


@dataclass(frozen=True)
class Erasure:
    """An erasure that has begun, and must still reach the jobs."""

    id: str
    subject: str
    created_at: int


@dataclass(frozen=True)
class Selection:
    """Which records. A field that is None selects everything."""

    owners: Collection[str] | None = None
    model_id: str | None = None
    version: int | None = None
    subject: str | None = None
    decision: str | None = None
    since: int | None = None
    until: int | None = None  # not included


def background_erased() -> InvalidInput:
    detail = "A row of the job's background was erased. Post it again without that row."
    return InvalidInput(detail, code="background_erased")


def now() -> int:
    """Microseconds since 1970, which is how the log keeps time."""
    return time.time_ns() // 1000


def moment_of(microseconds: int) -> str:
    return (_EPOCH + microseconds * _MICROSECOND).isoformat(timespec="microseconds")


def microseconds_of(text: str | None, field: str) -> int | None:
    """An ISO 8601 date or time, which is in UTC unless it says otherwise."""
    if text is None:
        return None
    day, mark, clock = text.partition("T")
    try:  # in an address, a + that wasn't escaped arrives as a space
        moment = datetime.fromisoformat(day + mark + clock.replace(" ", "+"))
    except ValueError:
        message = "expected an ISO 8601 date or time, such as 2026-03-31 or 2026-03-31T09:00:00Z"
        raise InvalidInput.at([field], message) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
