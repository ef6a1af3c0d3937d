"""Append, find and erase. SQLAlchemy loads on first use, since many servers never record."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from whyserve.core.errors import Conflict, InvalidInput, NotFound, Unavailable
from whyserve.decisions.records import Earlier, Record, Selection, moment_of
from whyserve.decisions.writer import GroupWriter

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FILE = ".decisions/log.sqlite"
LOG_DOWN = "log_unavailable"
RECORD_ID = re.compile(r"[0-9a-f]{32}")

NEEDS_DATABASE = "With a registry in an object store, the decision log needs --database-url."

_TRACES_AT_ONCE = 5_000


class Trace(NamedTuple):
    """Where a record's values may also be."""

    number: int
    row_tag: bytes
    job_id: str | None
    instance: int


def down(cause: str) -> Unavailable:
    return Unavailable(f"The decision log can't be used ({cause}).", code=LOG_DOWN)


class DecisionLog:
    """All but `append` block, so call them in a thread."""

    def __init__(self, url: str | None, folder: Path | None) -> None:
        """`url` is sqlite:///FILE or postgresql://…. Without one, it is a file in `folder`."""
        self._location: str | Path | None = url or (folder and folder / DEFAULT_FILE)
        if url and url.startswith("sqlite:///"):
            self._location = Path(url.removeprefix("sqlite:///")).absolute()
        self._engine: Any = None
        self._opening = threading.Lock()
        self._writer = GroupWriter(self._append_batches)

    @property
    def is_in_use(self) -> bool:
        """False while it is a file that nothing has made."""
        return self._location.exists() if isinstance(self._location, Path) else bool(self._location)

    async def append(self, records: Sequence[Record]) -> dict[str, Earlier]:
        """Returns once they are durable, with those that a retry found there already."""
        try:
            return await self._writer.write(records)
        except TimeoutError:
            raise down("it didn't answer in time") from None

    def identity(self) -> str:
        return self._run(lambda q, connection: q.log_id(connection))

    def page(
        self, selection: Selection, before: str | None, limit: int
    ) -> tuple[list[dict[str, Any]], str | None]:
        """The newest records, and what to give as `before` for those that follow."""
        if before is not None and not re.fullmatch(r"\d{1,18}-\d{1,18}", before, re.ASCII):
            raise InvalidInput.at(["before"], "take this from an earlier answer's page.next")
        cursor = before and tuple(map(int, before.split("-")))
        rows = self._read(lambda q, c: q.newest(c, selection, cursor, limit + 1)) or []
        listed = [
            {
                "record_id": row.record_id,
                "id": int(row.subject) if row.subject_is_number else row.subject,
                "created_at": moment_of(row.created_at),
                "model": {"id": row.model_id, "version": row.version},
                "decision": row.decision,
            }
            for row in rows[:limit]
        ]
        last = rows[limit - 1] if len(rows) > limit else None
        return listed, last and f"{last.created_at}-{last.number}"

    def result(self, record_id: str, owner: str | None) -> bytes:
        """`owner` is None for an admin. Another's record looks the same as none."""
        if RECORD_ID.fullmatch(record_id) and (
            text := self._read(lambda q, c: q.result(c, record_id, Selection(owner)))
        ):
            return str(text).encode()
        raise NotFound("This key has no such record.", code="record_not_found")

    def sample(self, selection: Selection, most: int) -> tuple[Sequence[str], int]:
        """The results of a random choice of the records, and how many records there are."""
        return self._read(lambda q, c: q.sampled_results(c, selection, most)) or ([], 0)

    def traces(self, selection: Selection) -> list[Trace]:
        """Of a bounded number of the records."""
        rows = self._read(lambda q, c: q.traces(c, selection, _TRACES_AT_ONCE))
        return [Trace(*row) for row in rows or ()]

    def delete(self, traces: Sequence[Trace]) -> int:
        numbers = [trace.number for trace in traces]
        return self._run(lambda q, connection: q.delete(connection, numbers))

    def scrub(self) -> None:
        """After `delete`, leave no copy of the rows in the database's files."""
        from whyserve.decisions import database, tables

        if self.is_in_use and not self._guarded(
            lambda: database.scrub(self._open(), tables.records)
        ):
            raise down("a long read keeps the deleted rows in its journal; try again")

    def close(self) -> None:
        self._writer.close()
        if self._engine:
            self._engine.dispose()

    def _append_batches(self, batches: list[Sequence[Record]]) -> list[dict[str, Earlier]]:
        return self._run(lambda q, connection: q.append(connection, batches))

    def _read(self, query: Callable[[Any, Any], Any]) -> Any:
        return self._run(query) if self.is_in_use else None

    def _run(self, query: Callable[[Any, Any], T]) -> T:
        from whyserve.decisions import queries

        def transaction() -> T:
            with self._open().begin() as connection:
                return query(queries, connection)

        return self._guarded(transaction)

    def _guarded(self, call: Callable[[], T]) -> T:
        from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

        try:
            try:
                return call()
            except DBAPIError as error:
                # A restart leaves dead connections, and a retry may race with its twin.
                if not (error.connection_invalidated or isinstance(error, IntegrityError)):
                    raise
                return call()
        except (SQLAlchemyError, OSError) as error:
            cause = type(
                getattr(error, "orig", None) or error
            ).__name__  # a message may hold values
            log.warning("The decision log failed: %s", cause)
            raise down(cause) from None

    def _open(self) -> Any:
        if self._location is None:
            raise Conflict(NEEDS_DATABASE, code="no_decision_log")
        with self._opening:
            if self._engine is None:
                from whyserve.decisions.database import open_engine

                self._engine = open_engine(self._location)
            return self._engine
