"""Storage in a folder, which any release may be using at the same time."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from whyserve.storage.base import Storage
from whyserve.storage.files import flush_to_disk, write_once, write_whole

_LOCK_SECONDS = 30
_OUT_OF_SIGHT = (FileNotFoundError, NotADirectoryError, PermissionError)


class FolderStorage(Storage):
    def __init__(self, path: Path) -> None:
        self.home, self.location = path, str(path)

    def get(self, key: str) -> bytes:
        return (self.home / key).read_bytes()

    def open(self, key: str) -> BinaryIO:
        return (self.home / key).open("rb")

    def put(self, key: str, content: bytes) -> None:
        write_whole(self._with_parents(key), content)

    def put_if_absent(self, key: str, content: bytes) -> bool:
        return write_once(self._with_parents(key), content)

    def list(self, prefix: str = "") -> Sequence[str]:
        try:
            return os.listdir(self.home / prefix)
        except _OUT_OF_SIGHT:
            return []

    def delete(self, key: str) -> None:
        path = self.home / key
        shutil.rmtree(path, ignore_errors=True)  # another process may be deleting it too
        if path.is_dir():
            shutil.rmtree(path)  # which says what is in the way
        else:
            path.unlink(missing_ok=True)

    def modified(self, key: str) -> float | None:
        try:
            return (self.home / key).stat().st_mtime
        except (FileNotFoundError, NotADirectoryError):
            return None

    def local(self, prefix: str) -> Path:
        return self.home / prefix

    def put_folder(self, prefix: str, built: Path, last: str) -> bool:
        """One rename both claims and fills it: release 0.1 takes any folder for a whole one."""
        folder = self._with_parents(prefix)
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

    def whole_folders(self, prefix: str, last: str) -> Sequence[str]:
        """All of them, so that one that has lost a file is reported as damaged."""
        return self.list(prefix)

    def exclusive(self) -> AbstractContextManager[object]:
        return FileLock(self.home / ".lock", timeout=_LOCK_SECONDS)

    def _with_parents(self, key: str) -> Path:
        path = self.home / key
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
