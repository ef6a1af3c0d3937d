"""This machine's copies of what is in an object store. The least lately used go first."""

import fcntl
import os
import shutil
import time
import weakref
from contextlib import suppress
from pathlib import Path

_BRIEF = "brief-"  # a job's rows, which are people's data
_BRIEF_SECONDS = 30
_FRESH_SECONDS = 10  # from a folder's download to its use


class Copies:
    def __init__(self, root: Path, most_bytes: int) -> None:
        self._root, self._most_bytes = root, most_bytes

    def folder(self, name: str, brief: bool) -> Path:
        folder = self._root / (_BRIEF * brief + name)
        with suppress(FileNotFoundError):
            os.utime(folder)
        return folder

    def make_room(self, size: int, path: Path) -> None:
        """For a file that is on its way."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        used: dict[Path, tuple[float, int]] = {}
        for folder in self._root.iterdir():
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
    """Keeps a copy on the disk for as long as it lives."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(folder)


def _remove(folder: Path, idle_seconds: float) -> bool:
    try:
        if time.time() - folder.stat().st_mtime < idle_seconds:
            return False
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
        finally:
            os.close(descriptor)
    except OSError:  # it is held, or has just gone
        return False
    return True
