"""This machine's copies of what is in an object store. The least recently used go first."""

import os
import shutil
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from whyserve.storage.files import file_lock, make_folder

_FRESH_SECONDS = 10  # from a folder's download to its use
_HELD = ".held-"


class Copies:
    """Folders under `root`, which processes share, of about `most_bytes` in all."""

    def __init__(self, root: Path, most_bytes: int) -> None:
        self._root, self._most_bytes = root, most_bytes

    def folder(self, name: str) -> Path:
        """Where a copy goes."""
        folder = self._root / name
        with suppress(FileNotFoundError):
            os.utime(folder)
        return folder

    def make_room(self, size: int, path: Path) -> None:
        """Delete idle copies until a download of `size` bytes to `path` fits."""
        used: dict[Path, tuple[float, int]] = {}
        for folder in self._root.glob("*"):
            with suppress(FileNotFoundError):  # another process is making room too
                sizes = (file.stat().st_size for file in folder.rglob("*") if file.is_file())
                used[folder] = folder.stat().st_mtime, sum(sizes)
        over = size + sum(own for _, own in used.values()) - self._most_bytes
        for folder in sorted(used, key=used.__getitem__):
            if over > 0 and not path.is_relative_to(folder) and _remove(folder):
                over -= used[folder][1]


class Hold:
    """Keeps a copy from being deleted, for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        path = folder / f"{_HELD}{uuid.uuid4().hex}"
        (lock := file_lock(path, 0)).acquire()
        weakref.finalize(self, path.unlink, missing_ok=True)
        weakref.finalize(self, lock.release)


def _remove(folder: Path) -> bool:
    try:
        if time.time() - folder.stat().st_mtime < _FRESH_SECONDS:
            return False
        for path in folder.glob(f"{_HELD}*"):
            with file_lock(path, 0):  # which is free if its process was killed
                pass
        shutil.rmtree(folder)
    except OSError:  # it is held, or has just gone
        return False
    return True
