"""Append, find and erase. SQLAlchemy loads on first use, since many servers never record."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from whyserve.core.errors import Conflict, InvalidInput, NotFound, Unavailable, require
from whyserve.core.periods import moment_of
from whyserve.decisions.records import Append, Erasure, Selection, Stamps
from whyserve.decisions.sql import appending, erasing, queries
from whyserve.decisions.writer import GroupWriter

if TYPE_CHECKING:
    from whyserve.decisions.database import Database

log = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_FILE = ".decisions/log.sqlite"
LOG_DOWN = "log_unavailable"
RECORD_ID = re.compile(r"[0-9a-f]{32}")

NEEDS_DATABASE = "With a registry in an object store, the decision log needs --database-url."


def down(cause: str) -> Unavailable:
    return Unavailable(f"The decision log can't be used ({cause}).", code=LOG_DOWN)


class DecisionLog:
    """All but `append` and `probe` block, so call them in a thread."""

    def __init__(self, url: str | None, folder: Path | None) -> None:
        """`url` is sqlite:///FILE or postgresql://…. Without one, it is a file in `folder`."""
        self.address = url, folder  # from which another process opens it
        self._location: str | Path | None = url or (folder and folder / DEFAULT_FILE)
        if url and url.startswith("sqlite:///"):
            self._location = Path(url.removeprefix("sqlite:///")).absolute()
        self._database: Database | None = None
        self._opening = threading.Lock()
        self._writer = GroupWriter(self._append_group)

    @property
    def is_in_use(self) -> bool:
        """False while it is a file that nothing has made."""
        return self._location.exists() if isinstance(self._location, Path) else bool(self._location)

    async def append(self, records: Append) -> Stamps:
        """Returns once all are durable. If it fails or is cancelled first, none is written."""
        try:
            return await self._writer.write(records)
        except TimeoutError:
            raise down("it didn't answer in time") from None

    async def probe(self) -> None:
        """Raises unless a record could be written now."""
        await self.append(Append(tuple, 0, "", "", 0))

    def identity(self) -> str:
        """A random text that tells this log from any other. Asking makes the log."""
        return self.read(queries.log_id)

    def page(
        self, selection: Selection, before: str | None, limit: int
    ) -> tuple[list[dict[str, Any]], str | None]:
        """The newest records, and what to give as `before` for those that follow."""
        if before is not None and not re.fullmatch(r"-?\d{1,18}-\d{1,18}", before, re.ASCII):
            raise InvalidInput.at(["before"], "take this from an earlier answer's page.next")
        cursor = before and tuple(map(int, before.rsplit("-", 1)))
        rows = self.read(queries.newest, selection, cursor, limit + 1) if self.is_in_use else []
        listed = [
            {
                "record_id": row.record_id,
                "id": int(row.subject) if row.subject_is_number else row.subject,
                "created_at": moment_of(row.created_at),
                "time": moment_of(row.decided_at),
                "model": {"id": row.model_id, "version": row.version},
                "decision": row.decision,
            }
            for row in rows[:limit]
        ]
        last = rows[limit - 1] if len(rows) > limit else None
        return listed, last and f"{last.decided_at}-{last.number}"

    def result(self, record_id: str, owners: Collection[str] | None) -> bytes:
        """A record's JSON. `owners` is None for an admin. Another's looks the same as none."""
        may_exist = RECORD_ID.fullmatch(record_id) and self.is_in_use
        if may_exist and (found := self.read(queries.result, record_id, Selection(owners))):
            return found
        raise NotFound("This key has no such record.", code="record_not_found")

    def begin_erasure(self, subject: str) -> int:
        """Delete a subject's records, and leave a pending erasure. Gives the count."""
        return self.write(erasing.begin, subject)

    def pending_erasures(self) -> list[Erasure]:
        return self.read(erasing.pending)

    def erase_records(
        self, erasure: Erasure, by_job: Mapping[str, list[str]], digests: set[bytes]
    ) -> tuple[int, set[bytes]]:
        """Written or not yet. Gives the count, and the digests of all the subject's rows."""
        return self.write(erasing.erase_records, erasure, by_job, digests)

    def end_erasure(self, erasure: Erasure, job_ids: Collection[str]) -> None:
        """Those jobs' backgrounds have lost a row. Only `scrub` is then left to do."""
        self.write(erasing.end, erasure, job_ids)

    def expire(self, before: int) -> bool:
        """Delete some of the records older than `before`. False once nothing was left to do."""
        return self.write(erasing.expire, before) > 0

    def scrub(self) -> bool:
        """Take what was deleted out of the database's files. False if that must wait."""
        if waiting := self.read(erasing.awaiting_scrub):
            if not self._guarded(lambda database: database.scrub()):
                return False
            self.write(erasing.finish, waiting)
        return True

    def close(self) -> None:
        self._writer.close()
        if self._database:
            self._database.close()

    def _append_group(self, group: list[Append], progress: Callable[[], None]) -> list[Stamps]:
        return self.write(appending.append, group, progress, alone=False)

    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        """Run a function of this package that takes a connection."""

        def read(database: Database) -> T:
            with database.engine.connect() as connection:
                return query(connection, *arguments)

        return self._guarded(read)

    def write(self, change: Callable[..., T], *arguments: Any, alone: bool = True) -> T:
        """`read`, in a transaction. One that is `alone` overlaps no other."""

        def write(database: Database) -> T:
            with database.writing(alone=alone) as connection:
                return change(connection, *arguments)

        return self._guarded(write)

    def _guarded(self, call: Callable[[Database], T]) -> T:
        from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, SQLAlchemyError

        try:
            try:
                return call(self._open())
            except DBAPIError as error:
                # A restart leaves dead connections, and a retry may race with its twin.
                if not (error.connection_invalidated or isinstance(error, IntegrityError)):
                    raise
                return call(self._open())
        except DataError:
            raise InvalidInput("The decision log's database can't store this value.") from None
        except (SQLAlchemyError, OSError) as error:
            # Only its type, since a message may hold values.
            cause = type(getattr(error, "orig", None) or error).__name__
            log.warning("The decision log failed: %s", cause)
            raise down(cause) from None

    def _open(self) -> Database:
        with self._opening:
            self._database = self._database or _open_database(self._location)
            return self._database


def _open_database(location: str | Path | None) -> Database:
    if location is None:
        raise Conflict(NEEDS_DATABASE, code="no_decision_log")
    if isinstance(location, Path):
        from whyserve.decisions.sqlite import Sqlite

        return Sqlite(location)
    require("psycopg", "postgres")
    from whyserve.decisions.postgres import Postgres

    return Postgres(location)
