"""What goes into the log, and what is asked of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import RowId
from whyserve.core.periods import parse_time


class Figures(NamedTuple):
    """What monitoring needs of a record, in a form that is quick to add up."""

    basis: int | None  # equal for records whose attributions can be averaged together
    score: float | None  # these two are as `Target.judge` gives them
    answer: float | None
    served_differs: bool | None  # None if no served score is known
    attributes: str | None  # a JSON object
    reasons: str | None  # a JSON list, of each reason's code and feature
    numbers: bytes  # float64: the canonical row, then each output's attributions and prediction


class Background(NamedTuple):
    """The background rows that a request gave, as results show them, and a hash of each id."""

    instances: Sequence[dict[str, Any]]
    subjects: Sequence[str | None]


class Record(NamedTuple):
    """One row's decision."""

    record_id: str
    instance: int  # its place in its request or job
    subject: RowId | None
    decision: str | None
    result: str  # a whole result for this one row, as JSON, without an inline background
    decided_at: int | None = None  # None for the time of writing
    row_digest: str = ""  # if its id comes from the row itself, so that any request may repeat it
    figures: Figures | None = None  # of a record with attributions
    aliases: Sequence[str] = ()  # other ids under which it may have been written or barred
    rival: Background | None = None  # its row in `against`, which may be another person's
    query: int | None = None  # a ranker's `query_key`


class Stamp(NamedTuple):
    """What a reply says of a row's record."""

    record_id: str
    created_at: str  # ISO 8601
    is_of_other_row: bool = False  # whether a row with the same id and time came first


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


@dataclass(frozen=True)
class Erasure:
    """An erasure that has begun, and must still reach the jobs."""

    id: str
    subject: str  # a row's id, or a `query_subject`
    created_at: int


@dataclass(frozen=True)
class Selection:
    """Which records. A field that is None selects everything."""

    owners: Collection[str] | None = None
    model_id: str | None = None
    version: int | None = None
    subject: str | None = None
    decision: str | None = None
    since: int | None = None  # these two go by when a row was decided
    until: int | None = None  # not included

    def of_version(self, version: int) -> Selection:
        return replace(self, version=version)


def background_erased() -> InvalidInput:
    detail = "A row of the job's background was erased. Post it again without that row."
    return InvalidInput(detail, code="background_erased")


def microseconds_of(text: str | None, field: str) -> int | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise InvalidInput.at([field], str(error)) from None
