"""The registry: numbered versions and aliases for each model.

<model id>/versions/<number>/   manifest.json, rows.npz, model/
<model id>/aliases/<alias>      a version number
<model id>/retired/<number>     keeps a retired number from being used again
<model id>/recorded/<number>    the decision log may hold records of this version
.changed                        differs after each change, so that servers need watch only this
"""

from __future__ import annotations

import os
import re
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from cachetools import Cache, LRUCache, TTLCache

from whyserve.core.errors import Conflict, InvalidInput, NotFound, WhyserveError
from whyserve.formats.pickling import storing_code
from whyserve.formats.sources import open_source
from whyserve.registry.building import build_version, parse_spec
from whyserve.registry.equality import are_same
from whyserve.registry.trial import trial
from whyserve.registry.version import MANIFEST, ModelVersion
from whyserve.storage import StoreDown, open_storage
from whyserve.storage.files import flush_to_disk, storing
from whyserve.storage.scratch import scratch_folder, sweep_scratch

MODEL_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
ALIAS_PATTERN = r"[A-Za-z][A-Za-z0-9._-]{0,99}"
NEWEST = "latest"

_CHANGED = ".changed"
_RESOLUTION_SECONDS = 0.25
_ABANDONED_SECONDS = 86_400  # since a killed registration began to upload


class Registry:
    """Models in a folder or an object store, which processes and machines may share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.storage = open_storage(path)
        self.path = self.storage.home
        self.shared_folder = None if self.storage.is_remote else self.path
        self._resolved: Cache[Any, ModelVersion] = TTLCache(1024, _RESOLUTION_SECONDS)
        self._is_watched = False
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
        parsed = parse_spec(spec)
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
        with self.changing():
            with suppress(WhyserveError):  # there is no version yet, or the newest is damaged
                newest = self._open(model_id, self._number(model_id, None)) if if_changed else None
                if newest and are_same(newest, ModelVersion.read(model_id, 0, built)):
                    return newest
            number = self._store(model_id, built)
        return self._open(model_id, number)

    def model_ids(self) -> list[str]:
        names = self.storage.list()
        return sorted(n for n in names if re.fullmatch(MODEL_ID_PATTERN, n) and self.versions(n))

    def versions(self, model_id: str) -> list[int]:
        whole = self.storage.whole_folders(_key(model_id, "versions"), MANIFEST)
        return sorted(_numbers(whole) - self._retired(model_id))

    def aliases(self, model_id: str) -> dict[str, int]:
        names = sorted(n for n in self.storage.list(_key(model_id, "aliases")) if n[0] != ".")
        texts = {name: self.storage.get(_key(model_id, "aliases", name)).strip() for name in names}
        return {alias: int(text) for alias, text in texts.items() if text.isdigit()}

    def get(self, model_id: str, version: int | str | None = None) -> ModelVersion:
        """A version by number or alias; by default the newest."""
        return self.at_hand(model_id, version) or self._resolve(model_id, version)

    def at_hand(self, model_id: str, version: int | str | None) -> ModelVersion | None:
        """What `get` would give without a call to the storage, if anything."""
        with self._caches_lock:
            return self._resolved.get((model_id, _spelled_once(version)))

    def watch(self) -> None:
        """The caller will `forget` at each change, so requests need never wait for a store."""
        if self.storage.is_remote:
            self._resolved, self._is_watched = LRUCache(4096), True

    def set_alias(self, model_id: str, alias: str, version: int) -> None:
        if not re.fullmatch(ALIAS_PATTERN, alias) or alias == NEWEST:
            raise InvalidInput.at(
                ["alias"],
                f"an alias starts with a letter, holds letters, digits, '.', '_' and '-', and is "
                f"not {NEWEST!r}, which always means the newest version",
            )
        self._number(model_id, version)
        with storing("The alias"), self.changing():
            number = self._number(model_id, version)
            self.storage.put(_key(model_id, "aliases", alias), b"%d\n" % number)

    def delete_alias(self, model_id: str, alias: str) -> None:
        if alias not in self.aliases(model_id):
            raise NotFound(f"{model_id!r} has no alias {alias[:100]!r}.", code="version_not_found")
        with storing("The change"), self.changing():
            self.storage.delete(_key(model_id, "aliases", alias))

    def retire(self, model_id: str, version: int, *, unrecorded: bool = False) -> None:
        """Delete a version. Its number is never used again.

        `unrecorded` is for a server that has found no record of it in the decision log.
        """
        self._number(model_id, version)
        with storing("The change"), self.changing():
            number = self._number(model_id, version)
            if used := [alias for alias, at in self.aliases(model_id).items() if at == number]:
                raise Conflict(
                    f"The alias {used[0]!r} points to version {number}. Move or delete it first.",
                    code="version_in_use",
                )
            if not unrecorded and self.storage.modified(_key(model_id, "recorded", number)):
                raise Conflict(
                    f"Decisions of version {number} were recorded, and a replay needs it. Retire "
                    "it through a server, which can see whether any are left.",
                    code="version_in_use",
                )
            self._remove(model_id, number)

    def mark_recorded(self, version: ModelVersion) -> None:
        with suppress(OSError):  # no one retires from a registry that can't be written
            self.storage.put_if_absent(_key(version.model_id, "recorded", version.version), b"")

    def forget(self) -> None:
        """See at once what another process has just changed."""
        with self._caches_lock:
            if not self._is_watched:
                self._resolved.clear()
            asked = list(self._resolved)
        for key in asked:  # each stays until it is replaced, in case the store goes down
            try:
                self._resolve(*key)
            except StoreDown:
                raise
            except WhyserveError:
                with self._caches_lock:
                    self._resolved.pop(key, None)

    def change_mark(self) -> bytes:
        """Differs after each change that a `Registry` makes, in any process."""
        try:
            return self.storage.get(_CHANGED)
        except FileNotFoundError:
            return b""

    def staging(self) -> AbstractContextManager[Path]:
        """A scratch folder on the registry's own disk. A killed process's is swept by the next."""
        return scratch_folder(self.path)

    def sweep(self) -> None:
        sweep_scratch(self.path)

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.storage.exclusive():
            yield
            with suppress(OSError, StoreDown):  # the change itself is made
                self.storage.put(_CHANGED, uuid.uuid4().bytes)
        with suppress(StoreDown):
            self.forget()

    def _resolve(self, model_id: str, version: int | str | None) -> ModelVersion:
        found = self._open(model_id, self._number(model_id, version))
        if self._is_watched:
            found.rows  # noqa: B018
        with self._caches_lock:
            self._resolved[model_id, _spelled_once(version)] = found
            if self._is_watched:
                self._resolved[model_id, str(found.version)] = found
        return found

    def _store(self, model_id: str, built: Path) -> int:
        """Returns the number that it has claimed, past any that was ever claimed."""
        taken = _numbers(self.storage.list(_key(model_id, "versions"))) | self._retired(model_id)
        for number in taken - {*self.versions(model_id)} - self._retired(model_id):
            prefix = _key(model_id, "versions", number)
            if 0 < self.storage.claimed_at(prefix) < time.time() - _ABANDONED_SECONDS:
                self._remove(model_id, number)
        number = max(taken, default=0) + 1
        while not self.storage.put_folder(_key(model_id, "versions", number), built, MANIFEST):
            number += 1
        return number

    def _remove(self, model_id: str, number: int) -> None:
        self.storage.put(_key(model_id, "retired", number), b"")
        self.storage.delete(_key(model_id, "versions", number))

    def _retired(self, model_id: str) -> set[int]:
        return _numbers(self.storage.list(_key(model_id, "retired")))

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
        prefix = _key(model_id, "versions", number)
        key = (prefix, self.storage.modified(f"{prefix}/{MANIFEST}"))
        with self._caches_lock:
            found = self._read.get(key)
        if found is None:
            source = f"{self.storage.location}/{prefix}" if self.storage.is_remote else ""
            found = ModelVersion.read(model_id, number, self.storage.folder_for(*key), source)
        with self._caches_lock:
            return self._read.setdefault(key, found)


def _spelled_once(version: int | str | None) -> str:
    return NEWEST if version is None else str(version)


def _key(model_id: str, *parts: int | str) -> str:
    check_model_id(model_id)
    return "/".join([model_id, *map(str, parts)])


def _numbers(names: Iterable[str]) -> set[int]:
    return {int(name) for name in names if name.isascii() and name.isdecimal()}


def check_model_id(model_id: str) -> None:
    """An id is a folder name, so it must not be able to leave the registry."""
    if not isinstance(model_id, str) or not re.fullmatch(MODEL_ID_PATTERN, model_id):
        raise InvalidInput.at(
            ["model_id"],
            "a model id has up to 100 letters, digits, '.', '_' and '-', and starts with a "
            "letter or digit",
        )
