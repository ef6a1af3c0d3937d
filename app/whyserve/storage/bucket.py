"""Storage in S3, Google Cloud Storage or Azure."""

from __future__ import annotations

import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from whyserve.config.settings import WorkerSettings
from whyserve.core.arrays import digest
from whyserve.storage import providers
from whyserve.storage.base import STORE_DOWN, StoreDown
from whyserve.storage.copies import Copies
from whyserve.storage.files import filling
from whyserve.storage.objects import ObjectStorage

_PATIENCE_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 125_000
_PART_BYTES = 5 * 2**20  # the least that S3 takes
_PARTS_AT_ONCE = 4
_MOST_TRIES = 40
_REFUSED = AlreadyExistsError, PreconditionError
_WRITER = "writer"  # metadata, by which a conditional put knows its own write


class BucketStorage(ObjectStorage):
    is_remote = True

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix
        self.location = f"{bucket}/{prefix}".rstrip("/")
        settings = WorkerSettings()
        self.home = settings.local_dir.expanduser().absolute()
        self._copies = Copies(self.home / "copies", settings.local_mb * 2**20)
        self._variables = providers.variables()

    def get(self, key: str) -> bytes:
        with self._client() as store:
            return bytes(store.get(self._path(key)).bytes())

    def put(self, key: str, content: bytes) -> None:
        self._upload(key, content, len(content))

    def put_file(self, key: str, path: Path) -> None:
        self._upload(key, path, path.stat().st_size)

    def put_if_absent(self, key: str, content: bytes) -> bool:
        # S3 also refuses a put that meets a rival's, which may then fail.
        outcomes = (self._put_if(key, content, "create") for _ in self._tries())
        return next(is_ours for is_ours in outcomes if is_ours is not None)

    def update(self, key: str, change: Callable[[bytes], bytes | None]) -> bool:
        for _ in self._tries():
            try:
                with self._client() as store:
                    reply = store.get(self._path(key))
                    # Google compares the version, and the others the ETag.
                    unchanged = {name: reply.meta[name] or "" for name in ("e_tag", "version")}
                    old = bytes(reply.bytes())
            except FileNotFoundError:
                return False
            if (new := change(old)) is None or self._put_if(key, new, unchanged):
                break
        return True

    def list(self, prefix: str = "") -> Sequence[str]:
        with self._client() as store:
            found = store.list_with_delimiter(self._path(prefix) or None)
        paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        return [*{path.rpartition("/")[2] for path in paths}]

    def delete(self, key: str) -> None:
        while paths := [entry["path"] for entry in self._below(key).values()]:
            # Some stores stop at a key that another process has just deleted.
            with suppress(FileNotFoundError), self._client() as store:
                store.delete(paths)
                break
        for name in self.list(key):  # Azure's directories outlive their files
            self.delete(f"{key}/{name}")
        with suppress(FileNotFoundError), self._client() as store:
            store.delete(self._path(key))

    def modified(self, key: str) -> float | None:
        with suppress(FileNotFoundError), self._client() as store:
            return float(store.head(self._path(key))["last_modified"].timestamp())
        return None

    def head(self, key: str) -> tuple[int, str]:
        """An object's size, and a tag that changes with its content."""
        with self._client() as store:
            found = store.head(self._path(key))
        return found["size"], f"{found['e_tag'] or found['last_modified']}"

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        with self._client() as store:
            return bytes(store.get_range(self._path(key), start=start, end=stop))

    def sizes(self) -> Mapping[str, int]:
        """Of every object, by key."""
        return {key: entry["size"] for key, entry in self._below("").items()}

    def whole_folders(self, prefix: str, last: str) -> Mapping[str, float | None]:
        return {
            name.partition("/")[0]: entry["last_modified"].timestamp()
            for name, entry in self._below(prefix).items()
            if name.partition("/")[2] == last
        }

    def folder_for(self, prefix: str, stored_at: float | None) -> Path:
        return self._copy(prefix, stored_at)

    def download(self, key: str, path: Path) -> None:
        with self._client() as store:
            reply = store.get(self._path(key))
            self._copies.make_room(reply.meta["size"], path)
            with filling(path) as file:
                file.writelines(reply.stream())

    def _upload(self, key: str, content: bytes | Path, size: int) -> None:
        parts = {"chunk_size": _PART_BYTES, "max_concurrency": _PARTS_AT_ONCE}
        with self._client(sending=min(size, _PART_BYTES * _PARTS_AT_ONCE)) as store:
            store.put(self._path(key), content, **parts)

    def _put_if(self, key: str, content: bytes, condition: object) -> bool | None:
        """A conditional put. Returns whether the key holds this write, or None if it is absent."""
        token = uuid.uuid4().hex
        with self._client(sending=len(content)) as store:
            try:
                store.put(self._path(key), content, mode=condition, attributes={_WRITER: token})
            except BaseError as error:
                # It may have landed: its reply was lost, and obstore's second try was refused.
                writer = self._writer_of(key)
                if writer != token and not isinstance(error, _REFUSED):
                    raise
                return None if writer is None else writer == token
        return True

    def _tries(self) -> Iterator[None]:
        """Paces the tries of a conditional put, so that rivals don't keep meeting."""
        for failures in range(_MOST_TRIES):
            yield
            time.sleep(random.uniform(0, 0.02 * failures))
        detail = f"The object store at {self._bucket} keeps refusing a conditional put."
        raise StoreDown(detail, code=STORE_DOWN, retry_after=1)

    def _writer_of(self, key: str) -> str | None:
        with suppress(FileNotFoundError), self._client() as store:
            return store.get(self._path(key), options={"head": True}).attributes.get(_WRITER, "")
        return None

    def _copy(self, prefix: str, state: object) -> Path:
        name = digest(repr([self._variables, self.location, prefix, state]).encode()).hex()[:32]
        return self._copies.folder(name)

    def _below(self, prefix: str) -> dict[str, Any]:
        with self._client() as store:
            entries = store.list(start := self._path(prefix)).collect()
        return {entry["path"].removeprefix(f"{start}/"): entry for entry in entries}

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{key}".strip("/")

    @contextmanager
    def _client(self, sending: int = 0) -> Iterator[Any]:
        """obstore's wait for a reply includes the upload, so it grows with the bytes in flight."""
        patience = _PATIENCE_SECONDS
        while patience * _SLOWEST_BYTES_PER_SECOND < sending:
            patience *= 2  # few sizes, since each has a client of its own
        try:
            yield providers.connect(self._bucket, self._variables, patience)
        except (BaseError, FileNotFoundError) as error:
            if isinstance(error, BaseError) or re.search(providers.NO_BUCKET, str(error)):
                raise providers.store_down(self._bucket, error) from None
            raise
