"""Storage in a folder, on a local disk or one that machines share."""

from __future__ import annotations

import errno
import os
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from whyserve.storage.base import Storage
from whyserve.storage.files import (
    file_lock,
    flush_to_disk,
    keep_others_out,
    make_folder,
    remove_partials,
    write_once,
    write_whole,
)

_LOCK_SECONDS = 30
_KEY_LOCKS = ".locks"
_KEY_LOCK_COUNT = 32
_WRITE_RETRIES = 20
_OUT_OF_SIGHT = (FileNotFoundError, NotADirectoryError, PermissionError)

_Result = TypeVar("_Result")


class FolderStorage(Storage):
    def __init__(self, path: Path) -> None:
        self.home, self.location = path, str(path)

    def get(self, key: str) -> bytes:
        return (self.home / key).read_bytes()

    def put(self, key: str, content: bytes) -> None:
        self._write(write_whole, key, content)

    def put_if_absent(self, key: str, content: bytes) -> bool:
        return self._write(write_once, key, content)

    def update(self, key: str, change: Callable[[bytes], bytes | None]) -> bool:
        path = self.home / key
        if not path.parent.is_dir():
            return False
        with self._lock_of(key):
            remove_partials(path)  # they hold what the change may be meant to remove
            if not path.exists():
                return False
            if (content := change(path.read_bytes())) is not None:
                write_whole(path, content)
                flush_to_disk(path.parent)
        return True

    def list(self, prefix: str = "") -> Sequence[str]:
        try:
            return [name for name in os.listdir(self.home / prefix) if name != _KEY_LOCKS]
        except _OUT_OF_SIGHT:
            return []

    def delete(self, key: str) -> None:
        path = self.home / key
        if not path.exists():
            return
        with self._lock_of(key):
            shutil.rmtree(path, ignore_errors=True)  # another process may be writing in it
            if path.is_dir():
                shutil.rmtree(path)  # which says what is in the way
            else:
                path.unlink(missing_ok=True)

    def modified(self, key: str) -> float | None:
        try:
            return (self.home / key).stat().st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return None

    def folder_for(self, prefix: str, stored_at: float | None) -> Path:
        return self.home / prefix

    def put_folder(self, prefix: str, built: Path, last: str) -> bool:
        """One rename both claims and fills it."""
        folder = self._with_parents(prefix)
        keep_others_out(built)
        try:
            built.rename(folder)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            raise
        try:
            flush_to_disk(folder, folder.parent)
        except OSError:
            self.delete(prefix)
            raise
        return True

    def whole_folders(self, prefix: str, last: str) -> Mapping[str, float | None]:
        """Every folder, so that one that has lost a file is reported as damaged."""
        try:
            names = os.listdir(self.home / prefix)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        times: dict[str, float | None] = dict.fromkeys(names)
        for name in names:
            with suppress(OSError):
                times[name] = os.stat(f"{self.location}/{prefix}/{name}/{last}").st_mtime
        return times

    def exclusive(self) -> AbstractContextManager[object]:
        return file_lock(self._with_parents(".lock"), _LOCK_SECONDS)

    def _lock_of(self, key: str) -> AbstractContextManager[object]:
        """The lock of a key's top folder. It lies outside, so it outlives the folder's deletion."""
        number = zlib.crc32(key.partition("/")[0].encode()) % _KEY_LOCK_COUNT
        return file_lock(self._with_parents(f"{_KEY_LOCKS}/{number}"), _LOCK_SECONDS)

    def _write(self, write: Callable[[Path, bytes], _Result], key: str, content: bytes) -> _Result:
        for _ in range(_WRITE_RETRIES):
            with suppress(FileNotFoundError):  # an update or a delete took the partial file
                return write(self._with_parents(key), content)
        return write(self._with_parents(key), content)

    def _with_parents(self, key: str) -> Path:
        path = self.home / key
        make_folder(path.parent)
        return path
