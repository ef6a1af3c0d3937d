"""The registry folder: numbered versions and aliases for each model.

<model id>/versions/<number>/   manifest.json, rows.npz, model/
<model id>/aliases/<alias>      a version number
<model id>/retired/<number>     keeps a retired number from being used again
.changed                        differs after each change, so that servers need watch only this
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache, TTLCache
from filelock import FileLock
from pydantic import ValidationError

from whyserve.core.errors import Conflict, InvalidInput, NotFound, WhyserveError
from whyserve.core.spec import Spec
from whyserve.formats.pickling import storing_code
from whyserve.formats.sources import open_source
from whyserve.registry.building import build_version
from whyserve.registry.files import flush_to_disk, storing, write_whole
from whyserve.registry.sameness import are_same
from whyserve.registry.trial import trial
from whyserve.registry.version import MANIFEST, ModelVersion

MODEL_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
ALIAS_PATTERN = r"[A-Za-z][A-Za-z0-9._-]{0,99}"
NEWEST = "latest"

_URL = r"[A-Za-z][A-Za-z0-9+.-]+:/"  # a Path keeps only one of the two slashes
_STAGING = ".staging-"
_CHANGED = ".changed"
_RESOLUTION_SECONDS = 0.25
_LOCK_SECONDS = 30


class Registry:
    """Models in a folder, which processes and machines may share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if scheme := re.match(_URL, os.fspath(path)):
            raise InvalidInput.at(
                ["registry"],
                f"a registry is a folder, and not a URL such as {scheme[0]}/… "
                "To reach a server, use Client or --url",
            )
        self.path = Path(path).absolute()
        self._resolved: TTLCache[Any, ModelVersion] = TTLCache(1024, _RESOLUTION_SECONDS)
        self._read: LRUCache[Any, ModelVersion] = LRUCache(64)
        self._caches_lock = threading.Lock()

    def register(
        self,
        model_id: str,
        model: Any,
        data: Any = None,
        *,
        labels: Any = None,
        trust: bool = False,
        dialect: Any = None,
        if_changed: bool = False,
        **spec: Any,
    ) -> ModelVersion:
        """Store a model as the next version of `model_id`, with typical inputs in `data`.

        `trust` allows model files that run code when loaded. `dialect` says how to read an
        ambiguous data file. With `if_changed`, the newest version is returned if it holds the same
        model, data and spec. The fields of `spec` are in docs/models.md.
        """
        check_model_id(model_id)
        try:
            parsed = Spec.model_validate(spec)
        except ValidationError as error:
            raise InvalidInput.from_pydantic(error.errors(), "spec") from None
        with trial() as fresh_process, storing_code(parsed.code, fresh_process.start):
            source = open_source(model, parsed, trust=trust)
            with storing("The model"), self.staging() as staging:
                built = staging / "version"
                build_version(built, source, data, labels, parsed, dialect)
                fresh_process.check(built)
                return self.publish(model_id, built, if_changed=if_changed)

    def publish(self, model_id: str, built: Path, *, if_changed: bool) -> ModelVersion:
        """Give a folder that was built in `staging` the next number."""
        flush_to_disk(*built.rglob("*"), built)
        with self._changing():
            with suppress(WhyserveError):  # there is no version yet, or the newest is damaged
                newest = self._open(model_id, self._number(model_id, None)) if if_changed else None
                if newest and are_same(newest, ModelVersion.read(model_id, 0, built)):
                    return newest
            taken = [*self._numbers(model_id, "versions"), *self._numbers(model_id, "retired")]
            number = max(taken, default=0) + 1
            folder = self._entry(model_id, "versions", number, create=True)
            built.rename(folder)
            flush_to_disk(folder.parent)
        return ModelVersion.read(model_id, number, folder)

    def model_ids(self) -> list[str]:
        names = (path.name for path in self.path.glob("*"))
        return sorted(n for n in names if re.fullmatch(MODEL_ID_PATTERN, n) and self.versions(n))

    def versions(self, model_id: str) -> list[int]:
        return sorted(self._numbers(model_id, "versions") - self._numbers(model_id, "retired"))

    def aliases(self, model_id: str) -> dict[str, int]:
        check_model_id(model_id)
        paths = sorted((self.path / model_id / "aliases").glob("[!.]*"))
        texts = {path.name: path.read_bytes().strip() for path in paths}
        return {alias: int(text) for alias, text in texts.items() if text.isdigit()}

    def get(self, model_id: str, version: int | str | None = None) -> ModelVersion:
        """A version by number or alias; by default the newest."""
        with self._caches_lock:
            found = self._resolved.get((model_id, version))
        if found is None:
            found = self._open(model_id, self._number(model_id, version))
            with self._caches_lock:
                self._resolved[model_id, version] = found
        return found

    def set_alias(self, model_id: str, alias: str, version: int) -> None:
        if not re.fullmatch(ALIAS_PATTERN, alias) or alias == NEWEST:
            raise InvalidInput.at(
                ["alias"],
                f"an alias starts with a letter, holds letters, digits, '.', '_' and '-', and is "
                f"not {NEWEST!r}, which always means the newest version",
            )
        self._number(model_id, version)
        with storing("The alias"), self._changing():
            number = self._number(model_id, version)
            write_whole(self._entry(model_id, "aliases", alias, create=True), b"%d\n" % number)

    def delete_alias(self, model_id: str, alias: str) -> None:
        if alias not in self.aliases(model_id):
            raise NotFound(f"{model_id!r} has no alias {alias[:100]!r}.", code="version_not_found")
        with storing("The change"), self._changing():
            self._entry(model_id, "aliases", alias).unlink(missing_ok=True)

    def retire(self, model_id: str, version: int) -> None:
        """Delete a version. Its number is never used again."""
        self._number(model_id, version)
        with storing("The change"), self._changing():
            number = self._number(model_id, version)
            if used := [alias for alias, at in self.aliases(model_id).items() if at == number]:
                raise Conflict(
                    f"The alias {used[0]!r} points to version {number}. Move or delete it first.",
                    code="version_in_use",
                )
            write_whole(self._entry(model_id, "retired", number, create=True), b"")
            shutil.rmtree(self._entry(model_id, "versions", number))

    def forget(self) -> None:
        """See at once what another process has just changed."""
        with self._caches_lock:
            self._resolved.clear()

    def change_mark(self) -> bytes:
        """Differs after each change that a `Registry` makes, in any process."""
        try:
            return (self.path / _CHANGED).read_bytes()
        except FileNotFoundError:
            return b""

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A scratch folder on the registry's own disk. A killed process's is swept by the next."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.sweep()
        with (
            tempfile.TemporaryDirectory(prefix=_STAGING, dir=self.path) as folder,
            FileLock(Path(folder, ".lock")),
        ):
            yield Path(folder)

    def sweep(self) -> None:
        for folder in self.path.glob(f"{_STAGING}*"):
            with suppress(OSError):  # its lock is held, or it has just gone
                # The pause covers the moment between making a folder and locking it.
                if time.time() - folder.stat().st_mtime > 1:
                    with FileLock(folder / ".lock", timeout=0):
                        shutil.rmtree(folder)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with FileLock(self.path / ".lock", timeout=_LOCK_SECONDS):
            yield
            with suppress(OSError):  # the change itself is made
                write_whole(self.path / _CHANGED, uuid.uuid4().bytes)
        self.forget()

    def _entry(self, model_id: str, kind: str, name: int | str, create: bool = False) -> Path:
        folder = self.path / model_id / kind
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        return folder / str(name)

    def _numbers(self, model_id: str, kind: str) -> set[int]:
        check_model_id(model_id)
        paths = (self.path / model_id / kind).glob("[0-9]*")
        return {int(path.name) for path in paths if path.name.isdecimal()}

    def _number(self, model_id: str, version: int | str | None) -> int:
        numbers = self.versions(model_id)
        if not numbers:
            raise NotFound(
                f"There is no model {model_id!r}. GET /models or `whyserve models` lists them.",
                code="model_not_found",
            )
        if version is None or version == NEWEST:
            return numbers[-1]
        known = {str(number): number for number in numbers} | self.aliases(model_id)
        if known.get(str(version)) not in numbers:
            raise NotFound(
                f"{model_id!r} has no version {str(version)[:100]!r}. It has: {', '.join(known)}.",
                code="version_not_found",
            )
        return known[str(version)]

    def _open(self, model_id: str, number: int) -> ModelVersion:
        folder = self._entry(model_id, "versions", number)
        manifest = folder / MANIFEST
        key = (folder, manifest.exists() and manifest.stat().st_mtime_ns)
        with self._caches_lock:
            if key not in self._read:
                self._read[key] = ModelVersion.read(model_id, number, folder)
            return self._read[key]


def check_model_id(model_id: str) -> None:
    """An id is a folder name, so it must not be able to leave the registry."""
    if not isinstance(model_id, str) or not re.fullmatch(MODEL_ID_PATTERN, model_id):
        raise InvalidInput.at(
            ["model_id"],
            "a model id has up to 100 letters, digits, '.', '_' and '-', and starts with a "
            "letter or digit",
        )
