"""Folders in which a version, a job or an upload is put together."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whyserve.storage.files import file_lock, make_folder

_PREFIX = ".staging-"


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """A folder that only this user can open, which is deleted when the block ends."""
    make_folder(home)
    sweep_scratch(home)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=home) as folder,
        file_lock(Path(folder, ".lock"), -1),
    ):
        yield Path(folder)


def sweep_scratch(home: Path) -> None:
    """Delete the folders that killed processes left."""
    for folder in home.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # its lock is held, or it has just gone
            # The pause covers the moment between making a folder and locking it.
            if time.time() - folder.stat().st_mtime > 1:
                with file_lock(folder / ".lock", 0):
                    shutil.rmtree(folder)
