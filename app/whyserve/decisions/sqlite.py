"""The log in a SQLite file, which the processes of one machine may share."""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from whyserve.core.errors import Conflict
from whyserve.decisions.database import Database, migrate
from whyserve.decisions.wiping import wipe_unused_space

_WAIT_SECONDS = 15
_SCRUB_WAIT_MS = 20  # enough for a look-up to end, and recording hardly notices
_WIPED_BYTES = 2**22
_WIPE_TRIES = 100
_POLL_SECONDS = 0.001
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Sqlite(Database):
    """Before SQLite 3.51.3, a checkpoint that meets another connection's write can lose commits.

    So each process has one connection that writes and checkpoints, and they take turns by a file
    lock. SQLite's own lock won't do, since it is released before a commit's checkpoint.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._path, self._threads = path, threading.Lock()
        with ExitStack() as held:
            self._lock_file = held.enter_context(_private_file(f"{path}.lock"))
            with self._turn():
                _claim_for_this_machine(held.enter_context(_private_file(f"{path}.machine")))
                if not path.exists():  # closing a file that is in use would drop SQLite's locks
                    _private_file(str(path)).close()
                _hide_from_others(path)
                self.engine = _engine(path, "query_only = ON")
                held.callback(self.engine.dispose)
                writer = _engine(
                    path, "synchronous = FULL", "secure_delete = ON", "temp_store = MEMORY"
                )
                held.callback(writer.dispose)
                self._writer = held.enter_context(writer.connect())
                with self._writer.begin():
                    self._writer.exec_driver_sql("PRAGMA journal_mode = WAL")
                    self._writer.exec_driver_sql("BEGIN IMMEDIATE")
                    migrate(self._writer)
            self._held = held.pop_all()

    @contextmanager
    def writing(self, *, alone: bool) -> Iterator[sa.Connection]:
        with self._turn(), self._writer.begin():
            yield self._writer

    def scrub(self) -> bool:
        """Deleted rows are overwritten, but one that was once moved may have left a copy.

        A rebuild would hold up recording, so those are wiped in place, a few pages at a time.
        """
        start = 0
        while start < self._path.stat().st_size:
            # Once begun, it outwaits short reads, or on a large and busy log it might never end.
            if not any(self._wipe(start) for _ in range(_WIPE_TRIES if start else 1)):
                return False
            start += _WIPED_BYTES
        return True

    def close(self) -> None:
        with self._threads:
            self._held.close()

    def _wipe(self, start: int) -> bool:
        time.sleep(2 * _POLL_SECONDS)  # so that a waiting writer gets its turn
        with self.writing(alone=True) as connection:
            if not self._empty_journal():
                return False
            # With this lock and an empty journal, no program can change the file.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            if Path(f"{self._path}-wal").stat().st_size:
                return False
            wipe_unused_space(self._path, start, start + _WIPED_BYTES)
            connection.exec_driver_sql("PRAGMA shrink_memory")  # its cache has the old pages
            return True

    def _empty_journal(self) -> bool:
        """False if a reader is in the way."""
        run = self._writer.exec_driver_sql
        run(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}")
        try:
            return not run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        finally:
            run(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        deadline = time.monotonic() + _WAIT_SECONDS
        if not self._threads.acquire(timeout=_WAIT_SECONDS):
            raise TimeoutError
        try:
            while not _try_lock(self._lock_file):
                if time.monotonic() > deadline:
                    raise TimeoutError
                time.sleep(_POLL_SECONDS)
            try:
                yield
            finally:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)
        finally:
            self._threads.release()


def this_machine() -> bytes:
    """The same in every container of a host, since they share its kernel."""
    return _BOOT_ID.read_bytes() if _BOOT_ID.exists() else socket.gethostname().encode()


def _claim_for_this_machine(claim: IO[bytes]) -> None:
    """Processes share a lock on the claim while the log is open, so a dead one claims nothing."""
    if _try_lock(claim):
        claim.truncate(0)
        claim.write(this_machine())
    fcntl.flock(claim, fcntl.LOCK_SH)
    claim.seek(0)
    if claim.read() != this_machine():
        raise Conflict(
            "Another machine is using this decision log, and SQLite would lose records if two "
            "did. Give every server and worker the same --database-url postgresql://….",
            code="log_on_other_machine",
        )


def _try_lock(file: IO[bytes]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _private_file(path: str) -> IO[bytes]:
    return open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))


def _hide_from_others(path: Path) -> None:
    """A group that was given write access keeps it. New side files get the log's own mode."""
    for file in (Path(f"{path}{end}") for end in ("", "-wal", "-shm", ".lock", ".machine")):
        with suppress(FileNotFoundError, PermissionError):
            if (mode := file.stat().st_mode) & 0o007:
                file.chmod(mode & (0o770 if mode & 0o020 else 0o700))


def _engine(path: Path, *pragmas: str) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    return engine
