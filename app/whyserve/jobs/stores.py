"""Where the schedules of unfinished jobs are kept. Calls block, so make them in a thread."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from whyserve.core.cached import cached_property
from whyserve.core.errors import Unavailable
from whyserve.jobs.schedule import Schedule
from whyserve.storage.files import FILE_MODE, make_folder

T = TypeVar("T")
Change = Callable[[Schedule, float], T]  # also gets the store's time, which all machines share


class Store(Protocol):
    def ids(self) -> list[str]: ...

    def add(self, job_id: str, schedule: Schedule) -> None:
        """Does nothing if the job has one."""

    def update(self, job_id: str, change: Change[T]) -> T | None:
        """Apply the change as one transaction. None if the job has no schedule."""

    def remove(self, job_id: str) -> None: ...


class SqliteStore:
    def __init__(self, jobs_folder: Path) -> None:
        self._path = jobs_folder / "schedules.sqlite"
        self._lock = threading.Lock()

    def ids(self) -> list[str]:
        if not self._path.exists():  # a server that is sent no job writes nothing
            return []
        with self._transaction() as database:
            return [job_id for (job_id,) in database.execute("SELECT id FROM schedules")]

    def add(self, job_id: str, schedule: Schedule) -> None:
        with self._transaction() as database:
            row = (job_id, schedule.model_dump_json())
            database.execute("INSERT OR IGNORE INTO schedules VALUES (?, ?)", row)

    def update(self, job_id: str, change: Change[T]) -> T | None:
        with self._transaction() as database:
            query = "SELECT schedule FROM schedules WHERE id = ?"
            if (found := database.execute(query, [job_id]).fetchone()) is None:
                return None
            outcome = change(schedule := Schedule.model_validate_json(found[0]), time.time())
            if (changed := schedule.model_dump_json()) != found[0]:
                database.execute("REPLACE INTO schedules VALUES (?, ?)", (job_id, changed))
            return outcome

    def remove(self, job_id: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM schedules WHERE id = ?", [job_id])

    @cached_property
    def _database(self) -> sqlite3.Connection:
        make_folder(self._path.parent)
        if not self._path.exists():  # SQLite gives its other files the same mode
            self._path.touch(FILE_MODE)
        database = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS schedules (id TEXT PRIMARY KEY, schedule TEXT)"
        )
        return database

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise Unavailable(
                f"Jobs can't be recorded in {self._path.name}: {error}. Check the registry "
                "folder's space and permissions.",
                code="storage_failed",
            ) from error
