"""This machine's copies of what is in an object store. The least recently used go first."""

import os
import shutil
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from whyserve.storage.files import file_lock, make_folder

_BRIEF = "brief-"  # a job's rows, which are people's data
_BRIEF_SECONDS = 30
_FRESH_SECONDS = 10  # from a folder's download to its use
_HELD = ".held-"


class Copies:
    """Folders under `root`, which processes share, of about `most_bytes` in all."""

    def __init__(self, root: Path, most_bytes: int) -> None:
        self._root, self._most_bytes = root, most_bytes

    def folder(self, name: str, brief: bool) -> Path:
        """Where a copy goes. A brief one is deleted as soon as it is idle."""
        folder = self._root / (_BRIEF * brief + name)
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
            if over > 0 and not path.is_relative_to(folder) and _remove(folder, _FRESH_SECONDS):
                over -= used[folder][1]

    def drop_idle(self) -> None:
        for folder in self._root.glob(f"{_BRIEF}*"):
            _remove(folder, _BRIEF_SECONDS)


class Hold:
    """Keeps a copy from being deleted, for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        path = folder / f"{_HELD}{uuid.uuid4().hex}"
        (lock := file_lock(path, 0)).acquire()
        weakref.finalize(self, path.unlink, missing_ok=True)
        weakref.finalize(self, lock.release)


def _remove(folder: Path, idle_seconds: float) -> bool:
    try:
        if time.time() - folder.stat().st_mtime < idle_seconds:
            return False
        for path in folder.glob(f"{_HELD}*"):
            with file_lock(path, 0):  # which is free if its process was killed
                pass
        shutil.rmtree(folder)
    except OSError:  # it is held, or has just gone
        return False
    return True
