"""Storage in S3, Google Cloud Storage or Azure, with the providers' usual variables."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from whyserve.config.settings import WorkerSettings
from whyserve.core.arrays import digest
from whyserve.storage.base import STORE_DOWN, Storage, StoreDown
from whyserve.storage.copies import Copies
from whyserve.storage.files import filling

# An outage shows within seconds, and a large file still has its time.
_CLIENT: Any = {"allow_http": True, "connect_timeout": "3s", "read_timeout": "20s", "timeout": "1h"}
_RETRIES: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AZURE_STORAGE_ACCOUNT_NAME")


class BucketStorage(Storage):
    is_remote = True

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix
        self.location = f"{bucket}/{prefix}".rstrip("/")
        settings = WorkerSettings()
        self.home = settings.local_dir.expanduser().absolute()
        self._copies = Copies(self.home / "copies", settings.local_mb * 2**20)
        self._endpoint = repr([*map(os.environ.get, _ENDPOINTS)])

    def get(self, key: str) -> bytes:
        with self._client() as store:
            return bytes(store.get(self._path(key)).bytes())

    def put(self, key: str, content: bytes) -> None:
        with self._client() as store:
            store.put(self._path(key), content)

    def put_file(self, key: str, path: Path) -> None:
        with self._client() as store:
            store.put(self._path(key), path)

    def put_if_absent(self, key: str, content: bytes) -> bool:
        with self._client() as store:
            try:
                store.put(self._path(key), content, mode="create")
            except AlreadyExistsError:
                return False
            return True

    def update(self, key: str, change: Callable[[bytes], bytes | None]) -> bool:
        mark = _new_mark()
        with self._client() as store:
            while True:
                try:
                    reply = store.get(self._path(key))
                except FileNotFoundError:
                    return False
                unchanged = {name: reply.meta[name] or "" for name in ("e_tag", "version")}
                if _bears(reply, mark) or (content := change(bytes(reply.bytes()))) is None:
                    return True
                with suppress(PreconditionError, AlreadyExistsError, FileNotFoundError):
                    store.put(self._path(key), content, mode=unchanged, attributes=mark)
                    return True

    def list(self, prefix: str = "") -> Sequence[str]:
        with self._client() as store:
            found = store.list_with_delimiter(self._path(prefix) or None)
        paths = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        return [*{path.rpartition("/")[2] for path in paths}]

    def delete(self, key: str) -> None:
        paths = [self._path(key), *(entry["path"] for entry in self._below(key).values())]
        with self._client() as store:
            # A bulk delete stops at the first absent key in some stores.
            store.delete(paths[self.modified(key) is None :])

    def modified(self, key: str) -> float | None:
        try:
            with self._client() as store:
                return float(store.head(self._path(key))["last_modified"].timestamp())
        except FileNotFoundError:
            return None

    def whole_folders(self, prefix: str, last: str) -> Sequence[str]:
        names = (name.partition("/") for name in self._below(prefix))
        return [folder for folder, _, rest in names if rest == last]

    def local(self, prefix: str) -> Path:
        entries = self._below(prefix)
        folder = self._copy(prefix, [entry["e_tag"] for entry in entries.values()], brief=True)
        for name in entries:
            if not (folder / name).exists():
                self.download(f"{prefix}/{name}", folder / name)
        return folder

    def folder_for(self, prefix: str, stamp: float | None) -> Path:
        return self._copy(prefix, stamp, brief=False)

    def download(self, key: str, path: Path) -> None:
        with self._client() as store:
            reply = store.get(self._path(key))
            self._copies.make_room(reply.meta["size"], path)
            with filling(path) as file:
                file.writelines(reply.stream())

    def drop_idle_copies(self) -> None:
        self._copies.drop_idle()

    def _copy(self, prefix: str, state: object, brief: bool) -> Path:
        name = digest(repr([self._endpoint, self.location, prefix, state]).encode()).hex()[:32]
        return self._copies.folder(name, brief)

    def _below(self, prefix: str) -> dict[str, Any]:
        with self._client() as store:
            entries = store.list(start := self._path(prefix)).collect()
        return {entry["path"].removeprefix(f"{start}/"): entry for entry in entries}

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{key}".strip("/")

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            yield _connect(self._bucket, self._endpoint)
        except BaseError as error:
            # Its message may hold a signed address.
            cause = re.search(r"(?<=<Code>)\w+|(?<=status code: )\d+ [A-Za-z ]+", str(error))
            why = cause[0] if cause else type(error).__name__.replace("GenericError", "no answer")
            raise StoreDown(
                f"The object store at {self._bucket} can't be used ({why}). If this lasts, check "
                "the bucket's name, the endpoint and the credentials.",
                code=STORE_DOWN,
                retry_after=1,
            ) from None


def _new_mark() -> dict[str, str]:
    """Metadata by which a conditional put knows its own write.

    A put whose reply is lost is sent again, and is then refused although it has landed.
    """
    return {"writer": uuid.uuid4().hex}


def _bears(reply: Any, mark: dict[str, str]) -> bool:
    return mark.items() <= reply.attributes.items()


@cache
def _connect(bucket: str, endpoint: str) -> Any:
    return obstore.store.from_url(bucket, client_options=_CLIENT, retry_config=_RETRIES)
