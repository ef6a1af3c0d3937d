"""What the registry and the jobs ask of a place that keeps bytes."""

from __future__ import annotations

import asyncio
import contextvars
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from whyserve.core.errors import Unavailable

STORE_DOWN = "store_unavailable"

_THREADS = ThreadPoolExecutor(32, thread_name_prefix="storage")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class StoreDown(Unavailable):
    """An object store can't be used. This says nothing of what it holds, so it is never damage."""


class Storage(ABC):
    """Bytes under keys such as `credit/aliases/champion`, which many machines may share.

    Calls block. A failure is an OSError or StoreDown, and an absent key a FileNotFoundError.
    """

    location: str  # for `open_storage`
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
        """Store a key. A reader sees the old content or the new, and never a part."""

    @abstractmethod
    def put_if_absent(self, key: str, content: bytes) -> bool:
        """Store a key unless it exists. Of several calls at once, exactly one returns True."""

    @abstractmethod
    def update(self, key: str, change: Callable[[bytes], bytes | None]) -> bool:
        """Replace a key's content by `change(content)`, or leave it if that is None.

        No update or delete of another process comes between the read and the write. Returns False
        if the key is absent. `change` may be called again, even on its own result, and must not
        update or delete anything itself.
        """

    @abstractmethod
    def list(self, prefix: str = "") -> Sequence[str]:
        """The names one level below a prefix. Some stores list an emptied folder too."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete a key and all that is below it. It need not exist."""

    @abstractmethod
    def modified(self, key: str) -> float | None:
        """When a key was last put, in seconds since 1970; None if it is absent."""

    @abstractmethod
    def put_folder(self, prefix: str, built: Path, last: str) -> bool:
        """Store a flushed scratch folder, unless the prefix is taken. `built` may be used up.

        The file named `last` goes last, so a folder that has it is whole.
        """

    @abstractmethod
    def whole_folders(self, prefix: str, last: str) -> Mapping[str, float | None]:
        """The folders below a prefix that `put_folder` has finished, with the time of `last`."""

    def claimed_at(self, prefix: str) -> float:
        """When `put_folder` was last at work on a folder, to the minute; or else 0."""
        return 0

    @abstractmethod
    def exclusive(self) -> AbstractContextManager[object]:
        """One lock for all processes that use this storage. Hold it for a few calls at most."""

    @abstractmethod
    def folder_for(self, prefix: str, stored_at: float | None) -> Path:
        """A folder of this machine for the files below a prefix, which must never change.

        A remote storage leaves it to `download` to fill.
        """

    def download(self, key: str, path: Path) -> None:
        path.write_bytes(self.get(key))
