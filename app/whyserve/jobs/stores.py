"""Where the schedules of unfinished jobs are kept. Calls block, so make them in a thread."""

from __future__ import annotations

import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from whyserve.core.errors import Unavailable
from whyserve.jobs.schedule import Schedule
from whyserve.storage import open_storage
from whyserve.storage.files import storing

T = TypeVar("T")
Change = Callable[[Schedule, float], T]  # also gets the store's time, which all machines share

REDIS_SECONDS = 2.0
_SLOT_SECONDS = 5
_NAMESPACE = "namespace"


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


class RedisStore:
    """No key expires, so a `volatile-*` eviction policy takes none."""

    def __init__(self, url: str, jobs_folder: Path) -> None:
        self._redis: Any = redis.Redis.from_url(
            url,
            decode_responses=True,
            socket_timeout=REDIS_SECONDS,
            socket_connect_timeout=REDIS_SECONDS,
            retry=Retry(NoBackoff(), 1),
        )
        self._storage = open_storage(jobs_folder)

    @cached_property
    def namespace(self) -> str:
        """Named by the registry, so that a worker never takes a job whose files it can't see."""
        with storing("Jobs"):
            if self._storage.modified(_NAMESPACE) is None:
                self._storage.put_if_absent(_NAMESPACE, uuid.uuid4().hex.encode())
            return f"whyserve:jobs:{self._storage.get(_NAMESPACE).decode()}"

    def ids(self) -> list[str]:
        with _reaching():
            return list(self._redis.smembers(self._key("active")))

    def add(self, job_id: str, schedule: Schedule) -> None:
        with _reaching(), self._redis.pipeline() as both:
            both.set(self._key(job_id), schedule.model_dump_json(), nx=True)
            both.sadd(self._key("active"), job_id).execute()

    def update(self, job_id: str, change: Change[T]) -> T | None:
        key = self._key(job_id)

        def attempt(watching: Any) -> T | None:
            if (found := watching.get(key)) is None:
                return None
            outcome = change(schedule := Schedule.model_validate_json(found), self._now())
            if (changed := schedule.model_dump_json()) != found:
                watching.multi()
                watching.set(key, changed)
            return outcome

        with _reaching():
            return self._redis.transaction(attempt, key, value_from_callable=True)

    def remove(self, job_id: str) -> None:
        with _reaching(), self._redis.pipeline() as both:
            both.delete(self._key(job_id)).srem(self._key("active"), job_id).execute()

    def announce(self, slots: list[str]) -> None:
        """Say that these worker processes are taking chunks."""
        with _reaching():
            self._redis.zadd(self._key("slots"), dict.fromkeys(slots, self._now()))

    def live_slots(self) -> int:
        with _reaching():
            self._redis.zremrangebyscore(self._key("slots"), 0, self._now() - _SLOT_SECONDS)
            return self._redis.zcard(self._key("slots"))

    def _now(self) -> float:
        seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6

    def _key(self, name: str) -> str:
        return f"{self.namespace}:{name}"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Unavailable(
            f"Jobs can't be recorded, since Redis failed ({type(error).__name__}). Try again.",
            code="jobs_unavailable",
        ) from error
