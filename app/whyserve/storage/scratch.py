"""Folders in which a version, a job or an upload is put together."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".staging-"


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    home.mkdir(parents=True, exist_ok=True)
    sweep_scratch(home)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=home) as folder,
        FileLock(Path(folder, ".lock")),
    ):
        yield Path(folder)


def sweep_scratch(home: Path) -> None:
    """Delete the folders that killed processes left."""
    for folder in home.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # its lock is held, or it has just gone
            # The pause covers the moment between making a folder and locking it.
            if time.time() - folder.stat().st_mtime > 1:
                with FileLock(folder / ".lock", timeout=0):
                    shutil.rmtree(folder)
