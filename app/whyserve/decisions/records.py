"""What goes into the log, and what is asked of it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import RowId

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Record:
    record_id: str
    created_at: int  # microseconds since 1970
    owner: str
    model_id: str
    version: int
    subject: RowId | None
    decision: str | None
    request_digest: str  # empty unless a retry may bring the same `record_id` again
    row_tag: bytes  # finds the row's cached results
    job_id: str | None  # with `instance`, finds its line in a job's result
    instance: int
    result: bytes  # a whole result for this one row, as JSON


@dataclass(frozen=True)
class Earlier:
    """A record that a retry found in place."""

    created_at: int
    version: int
    request_digest: str


@dataclass(frozen=True)
class Selection:
    """A field that is None selects everything."""

    owner: str | None = None
    model_id: str | None = None
    version: int | None = None
    subject: str | None = None
    decision: str | None = None
    since: int | None = None
    until: int | None = None  # not included


def moment_of(microseconds: int) -> str:
    return (_EPOCH + microseconds * _MICROSECOND).isoformat(timespec="microseconds")


def microseconds_of(text: str | None, field: str) -> int | None:
    """An ISO 8601 date or time, which is in UTC unless it says otherwise."""
    if text is None:
        return None
    day, mark, time = text.partition("T")
    try:  # in an address, a + that wasn't escaped arrives as a space
        moment = datetime.fromisoformat(day + mark + time.replace(" ", "+"))
    except ValueError:
        message = "expected an ISO 8601 date or time, such as 2026-03-31 or 2026-03-31T09:00:00Z"
        raise InvalidInput.at([field], message) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
