"""What the registry and the jobs ask of a place that keeps bytes."""

from __future__ import annotations

import asyncio
import contextvars
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from whyserve.core.errors import Unavailable

STORE_DOWN = "store_unavailable"

_CLAIM = ".claimed"
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="storage")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class StoreDown(Unavailable):
    """It says nothing of what is stored, so it must never be taken for damage."""


class Storage(ABC):
    """Bytes under keys such as `credit/aliases/champion`, which many machines may share.

    Calls block. A failure is an OSError or StoreDown, and an absent key a FileNotFoundError.
    """

    location: str  # that opens it again
    home: Path  # a folder of this machine, for scratch files
    is_remote = False

    @staticmethod
    async def call(
        function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        """`asyncio.to_thread` for a function that uses a storage.

        It has threads of its own, so that a store that hangs holds up no other work.
        """
        run = partial(contextvars.copy_context().run, function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(_THREADS, run)

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def put(self, key: str, content: bytes) -> None:
        """A reader sees the old content or the new, and never a part."""

    @abstractmethod
    def put_if_absent(self, key: str, content: bytes) -> bool:
        """Whether this call made the key. Of calls at once, one does."""

    @abstractmethod
    def update(self, key: str, change: Callable[[bytes], bytes | None]) -> bool:
        """Replace a key's content by `change(content)`, or leave it if that is None.

        No update or delete of another process comes between the read and the write. Returns False
        if the key is absent. `change` may be called again, even on its own result, and must not
        update or delete anything itself.
        """

    @abstractmethod
    def list(self, prefix: str = "") -> Sequence[str]:
        """The names one level below a prefix. Some stores keep emptied ones a while."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete a key and all that is below it. It need not exist."""

    @abstractmethod
    def modified(self, key: str) -> float | None:
        """When a key was last put, in seconds since 1970; None if it is absent."""

    @abstractmethod
    def local(self, prefix: str) -> Path:
        """A folder of this machine with the files below a prefix, which must never change."""

    def folder_for(self, prefix: str, stamp: float | None) -> Path:
        """As `local`, but a remote storage leaves it to `download` to fill."""
        return self.local(prefix)

    def download(self, key: str, path: Path) -> None:
        path.write_bytes(self.get(key))

    def drop_idle_copies(self) -> None:  # noqa: B027
        """Delete what `local` has fetched, and nothing has asked for lately."""

    def put_file(self, key: str, path: Path) -> None:
        self.put(key, path.read_bytes())

    def open(self, key: str) -> BinaryIO:
        """For a reader that may want only the start."""
        return io.BytesIO(self.get(key))

    def put_folder(self, prefix: str, built: Path, last: str) -> bool:
        """Store a flushed scratch folder, unless the prefix is taken. `built` may be used up.

        The file named `last` goes last, so a folder that has it is whole.
        """
        if not self.put_if_absent(f"{prefix}/{_CLAIM}", b""):
            return False
        files = [path.relative_to(built).as_posix() for path in built.rglob("*") if path.is_file()]
        for name in sorted(files, key=lambda name: name == last):
            self.put_file(f"{prefix}/{name}", built / name)
        return True

    def claimed_at(self, prefix: str) -> float:
        """When `put_folder` began a folder that it may still be filling; or else 0."""
        return self.modified(f"{prefix}/{_CLAIM}") or 0

    def whole_folders(self, prefix: str, last: str) -> Sequence[str]:
        """The names below a prefix that `put_folder` has finished."""
        return [name for name in self.list(prefix) if self.modified(f"{prefix}/{name}/{last}")]

    def exclusive(self) -> AbstractContextManager[object]:
        """Keeps other writers out, in a storage that has locks."""
        return nullcontext()
