"""Whole folders and a lock, made of conditional puts, for stores that have neither."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whyserve.storage.base import Storage, StoreDown

_CLAIM = ".claimed"
_RENEWAL_SECONDS = 60
_LEASE = ".lease"
_LEASE_SECONDS = 60
_POLL_SECONDS = 0.1
_CLEANUP_TRIES = 600  # a second apart


class ObjectStorage(Storage):
    def put_file(self, key: str, path: Path) -> None:
        self.put(key, path.read_bytes())

    def put_folder(self, prefix: str, built: Path, last: str) -> bool:
        claim, token = f"{prefix}/{_CLAIM}", uuid.uuid4().bytes

        def give_up() -> None:
            with suppress(FileNotFoundError):
                if self.get(claim) == token and not self.modified(f"{prefix}/{last}"):
                    self.delete(prefix)

        try:
            if not self.put_if_absent(claim, token):
                return False
            with self._renewing(claim):
                for path in built.rglob("*"):
                    if path.is_file() and path != built / last:
                        self.put_file(f"{prefix}/{path.relative_to(built).as_posix()}", path)
            return self.put_if_absent(f"{prefix}/{last}", (built / last).read_bytes())
        except (StoreDown, OSError):
            _when_store_is_back(give_up)  # or the claim would refuse the caller's next try
            raise

    def claimed_at(self, prefix: str) -> float:
        return self.modified(f"{prefix}/{_CLAIM}") or 0

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """A lease: a key that holds its owner's token, and is empty while it is free."""
        token = uuid.uuid4().bytes

        def release() -> None:
            self.update(_LEASE, lambda holder: b"" if holder == token else None)

        try:
            self._take_lease(token)
            yield
        finally:
            try:
                release()
            except StoreDown:
                _when_store_is_back(release)

    @contextmanager
    def _renewing(self, claim: str) -> Iterator[None]:
        """Keep a claim's time recent, so that a slow upload isn't taken for an abandoned one."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(_RENEWAL_SECONDS):
                with suppress(StoreDown):
                    self.update(claim, lambda token: token)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _take_lease(self, token: bytes) -> None:
        """A waiter times the holder by its own clock, since machines' clocks may differ."""
        first_seen: dict[bytes, float] = {}
        is_ours = False

        def take(holder: bytes) -> bytes | None:
            nonlocal is_ours
            waited = time.monotonic() - first_seen.setdefault(holder, time.monotonic())
            is_ours = holder in (b"", token) or waited > _LEASE_SECONDS
            return token if is_ours else None

        while True:
            if not self.update(_LEASE, take):
                is_ours = self.put_if_absent(_LEASE, token)
            if is_ours:
                return
            time.sleep(_POLL_SECONDS)


def _when_store_is_back(cleanup: Callable[[], None]) -> None:
    """Try a cleanup in the background until the store answers."""

    def keep_trying() -> None:
        for _ in range(_CLEANUP_TRIES):
            with suppress(StoreDown):
                cleanup()
                return
            time.sleep(1)

    threading.Thread(target=keep_trying, daemon=True).start()
