"""Files that survive a crash whole or not at all, and that other users can't open.

The umask decides what the owner's group may do, so that a team can share a registry.
"""

import glob
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock

from whyserve.core.errors import Unavailable

FILE_MODE = 0o660
_FOLDER_MODE = 0o770


def make_folder(path: Path) -> None:
    """Make a folder and its missing parents. Those that exist stay as they are."""
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(_FOLDER_MODE, exist_ok=True)


def keep_others_out(folder: Path) -> None:
    """Take other users' access from a folder and all that is in it, as far as this user may."""
    for parent, _, files in os.walk(folder.resolve()):
        for path in (Path(parent, name) for name in ("", *files)):
            with suppress(OSError):
                if (mode := path.lstat().st_mode) & stat.S_IRWXO and not stat.S_ISLNK(mode):
                    path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)


def file_lock(path: Path, seconds: float) -> BaseFileLock:
    """A lock among processes, which raises TimeoutError after waiting for `seconds`."""
    return FileLock(path, timeout=seconds, mode=FILE_MODE, thread_local=False)


def write_whole(path: Path, content: bytes) -> None:
    with _written_beside(path, content) as partial:
        partial.replace(path)


def write_once(path: Path, content: bytes) -> bool:
    """Whether this call made the file. One that is already there stays as it is."""
    with _written_beside(path, content) as partial, suppress(FileExistsError):
        path.hardlink_to(partial)
        return True
    return False


@contextmanager
def filling(path: Path) -> Iterator[BinaryIO]:
    """Open a file to write in pieces. It has its name only once it is whole."""
    make_folder(path.parent)
    with _written_beside(path, b"") as partial:
        with partial.open("wb") as file:
            yield file
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def _written_beside(path: Path, content: bytes) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "xb", opener=_open_private) as file:
            file.write(content)
        flush_to_disk(partial)
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _open_private(name: str, flags: int) -> int:
    return os.open(name, flags, FILE_MODE)


def remove_partials(path: Path) -> None:
    """Delete the unfinished writes of a file, which a killed process may have left."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        partial.unlink(missing_ok=True)


def flush_to_disk(*paths: Path) -> None:
    is_windows = os.name == "nt"  # which flushes only files, and only those open for writing
    for path in filter(Path.is_file, paths) if is_windows else paths:
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def storing(what: str) -> Iterator[None]:
    """Turn an OSError in the block, such as a full disk, into an error that names `what`."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"{what} can't be stored: {error.strerror or error}. "
            "Check the space and permissions of the registry folder.",
            code="storage_failed",
        ) from error
