"""Writes that survive a crash whole or not at all."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from whyserve.core.errors import Unavailable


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
    """For a file that is too large to hold. It has its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _written_beside(path, b"") as partial:
        with partial.open("wb") as file:
            yield file
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def _written_beside(path: Path, content: bytes) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        flush_to_disk(partial)
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Delete the unfinished writes of a file, which a killed process may have left."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        partial.unlink(missing_ok=True)


def flush_to_disk(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def storing(what: str) -> Iterator[None]:
    """Report a full or read-only disk as that."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"{what} can't be stored: {error.strerror or error}. "
            "Check the space and permissions of the registry folder.",
            code="storage_failed",
        ) from error
