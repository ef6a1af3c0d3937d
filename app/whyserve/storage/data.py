"""The user's own files, local or in a bucket: the source and the destination of a batch."""

from __future__ import annotations

import io
import os
import re
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO

from whyserve.core.errors import Forbidden, InvalidInput
from whyserve.core.parquet_folders import is_hidden, real_path, refuse_part_of_table, walk
from whyserve.storage import BUCKET_URL, URL, StoreDown, open_storage
from whyserve.storage.files import flush_to_disk

if TYPE_CHECKING:
    from whyserve.storage.bucket import BucketStorage

Roots = Sequence[str] | None  # the places that may be used; None for anywhere

_TAIL_BYTES = 2**16
_READ_AHEAD_BYTES = 2**20


def open_data(location: str, roots: Roots = None) -> DataFiles:
    """Refuses a location outside the roots before it looks there, so nothing shows what exists."""
    place = real_location(location)
    if roots is not None and not any(lies_in(place, root) for root in roots):
        raise _outside(location, roots)
    return BucketFiles(place) if is_in_bucket(place) else LocalFiles(place, roots)


def is_in_bucket(location: str) -> bool:
    return re.fullmatch(BUCKET_URL, location) is not None


def real_location(location: str) -> str:
    """One spelling for each place: with no link, no dots and no last slash."""
    if location.strip() and location.isprintable():
        if not re.match(URL, location):
            return str(real_path(Path(location)))
        bucket = re.fullmatch(BUCKET_URL, location)
        if bucket and not {".", ".."}.intersection(bucket[3].split("/")):
            return f"{bucket[1].lower()}://{bucket[2]}{bucket[3]}"
    raise InvalidInput(
        f"{location[:200]!r} is not a path, or s3://BUCKET/PREFIX, gs://… or az://… "
        "with no . or .. in it."
    )


def lies_in(place: str, outer: str) -> bool:
    """Whether a real location is another one, or below it."""
    return f"{place}/".startswith(f"{real_location(outer).rstrip('/')}/")


class DataFiles(ABC):
    """Files by their path below `location`. The name "" is the location itself, if it is a file.

    Calls block. A failure is an OSError or StoreDown.
    """

    location: str

    @abstractmethod
    def walk(self) -> list[str]:
        """Every file that may hold rows, at any depth."""

    @abstractmethod
    def names(self) -> Sequence[str]:
        """All that is at the top; nothing, if there is no such folder yet."""

    @abstractmethod
    def stamp(self, name: str) -> str:
        """A text that changes when the file does."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """The file has its name only once it is whole."""

    @abstractmethod
    def delete(self, name: str) -> None: ...


class LocalFiles(DataFiles):
    """Links are followed at each use, and only within the roots."""

    def __init__(self, location: str, roots: Roots) -> None:
        self.location, self._roots = location, roots

    def walk(self) -> list[str]:
        top = self._path("")
        return list(walk(top, self._confined)) if top.is_dir() else [""]

    def names(self) -> Sequence[str]:
        with suppress(FileNotFoundError):
            return os.listdir(self._path(""))
        return []

    def stamp(self, name: str) -> str:
        """A copy can keep a file's size and time, so Parquet's footer counts too."""
        with self.open(name) as file:
            facts = os.fstat(file.fileno())
            file.seek(max(0, facts.st_size - _TAIL_BYTES))
            return f"{facts.st_size} {facts.st_mtime_ns} {zlib.crc32(file.read())}"

    def open(self, name: str) -> BinaryIO:
        if (path := self._path(name)).exists() and not path.is_file():  # a pipe would never end
            raise InvalidInput(f"{name or path.name} is not a plain file.")
        return path.open("rb")

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        (folder := self._path("")).mkdir(parents=True, exist_ok=True)
        partial = folder / f".{name}.{uuid.uuid4().hex}.partial"
        try:
            with partial.open("xb") as file:
                yield file
            flush_to_disk(partial)
            partial.replace(self._path("") / name)
            flush_to_disk(folder)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        (self._path("") / name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._confined(Path(self.location, name))

    def _confined(self, path: Path) -> Path:
        real = real_path(path)
        if self._roots is not None and not any(lies_in(str(real), root) for root in self._roots):
            raise _outside(str(path), self._roots)
        return real


class BucketFiles(DataFiles):
    def __init__(self, location: str) -> None:
        self.location = location
        self._bucket: BucketStorage = open_storage(location)  # type: ignore[assignment]

    def walk(self) -> list[str]:
        names = [
            name
            for name, size in self._bucket.sizes().items()
            # Some tools leave an empty object for each folder.
            if not any(map(is_hidden, name.split("/"))) and (size or name.endswith(".parquet"))
        ]
        if names:
            scheme, _, bucket, *folders = self.location.split("/")
            whole = open_storage(f"{scheme}//{bucket}")

            def names_in(folder: PurePath) -> Sequence[str]:
                with suppress(StoreDown):  # the credentials may reach only the source itself
                    return whole.list(str(folder).strip("/"))
                return []

            refuse_part_of_table(PurePosixPath("/", *folders), names_in)
        return names or [""]

    def names(self) -> Sequence[str]:
        return self._bucket.list()

    def stamp(self, name: str) -> str:
        return "{} {}".format(*self._bucket.head(name))

    def open(self, name: str) -> BinaryIO:
        return io.BufferedReader(_Ranges(self._bucket, name), _READ_AHEAD_BYTES)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        yield (file := io.BytesIO())
        self._bucket.put(name, file.getvalue())

    def delete(self, name: str) -> None:
        self._bucket.delete(name)


class _Ranges(io.RawIOBase):
    """An object as a file, of which only what is read is fetched."""

    def __init__(self, bucket: BucketStorage, key: str) -> None:
        self._bucket, self._key = bucket, key
        self._size, self._at = bucket.head(key)[0], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (stop := min(self._at + len(buffer), self._size)) <= self._at:
            return 0
        content = self._bucket.get_range(self._key, self._at, stop)
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)


def _outside(location: str, roots: Sequence[str]) -> Forbidden:
    why = "leads outside the server's --data-roots" if roots else "needs a server with --data-roots"
    return Forbidden(f"{location[:200]!r} {why}.", code="outside_data_roots")
