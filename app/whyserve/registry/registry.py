"""The registry: numbered versions and aliases for each model.

<model id>/versions/<number>/   manifest.json, rows.npz, model/
<model id>/aliases/<alias>      a version number
<model id>/retired/<number>     keeps a retired number from being used again
<model id>/changing/<number>    in a bucket: it has a new policy, so later uploads wait for it
<model id>/recorded/<number>    the decision log may hold records of this version
.changed                        the latest changes, so that servers need watch only this
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from cachetools import Cache, LRUCache, TTLCache

from whyserve.core.errors import Conflict, InvalidInput, NotFound, WhyserveError
from whyserve.formats.pickling import storing_code
from whyserve.formats.sources import open_source
from whyserve.registry.building import build_version, parse_spec
from whyserve.registry.equality import are_same
from whyserve.registry.inheriting import Policy, again_if_overtaken, naming_inherited
from whyserve.registry.listings import NEWEST, Listing, Listings, check_model_id, key_of
from whyserve.registry.numbering import remove_version, store_version
from whyserve.registry.trial import trial
from whyserve.registry.version import ModelVersion
from whyserve.storage import StoreDown, open_storage
from whyserve.storage.files import flush_to_disk, storing
from whyserve.storage.scratch import scratch_folder, sweep_scratch

ALIAS_PATTERN = r"[A-Za-z][A-Za-z0-9._-]{0,99}"

_RESOLUTION_SECONDS = 0.25


class Registry:
    """Models in a folder or an object store, which processes and machines may share.

    `path` is a folder, or `s3://BUCKET/PREFIX`, `gs://…` or `az://…`.

    Example:
        >>> registry = Registry("models")
        >>> stored = registry.register("credit", pipeline, training_rows)
        >>> registry.set_alias("credit", "champion", stored.version)
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.storage = open_storage(path)
        self.path = self.storage.home
        self.shared_folder = None if self.storage.is_remote else self.path
        self._resolved: Cache[Any, ModelVersion] = TTLCache(1024, _RESOLUTION_SECONDS)
        self._is_watched = False
        self._read: MutableMapping[Any, ModelVersion] = LRUCache(64)
        self._listings = Listings(self.storage)
        self._refresh_lock = threading.Lock()
        self._caches_lock = threading.Lock()

    @again_if_overtaken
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

        `labels` are the true outcomes of `data`, for the methods that score a model. `trust` allows
        model files that run code when loaded. `dialect` says how to read an ambiguous data file.
        With `if_changed`, the newest version is returned if it holds the same model, data and
        spec. The fields of `spec` are in docs/models.md. Those of the policy, such as `decision`
        and `reasons`, come from the newest version unless they are given. None drops one.
        """
        check_model_id(model_id)
        options = {"labels": labels, "trust": trust, "dialect": dialect, **spec}
        with self.building(self.policy(model_id), model, data, **options) as built:
            return self.publish(model_id, built.folder, if_changed=if_changed)

    @contextmanager
    def building(
        self,
        policy: Policy,
        model: Any,
        data: Any,
        /,
        *,
        labels: Any,
        trust: bool,
        dialect: Any,
        **spec: Any,
    ) -> Iterator[ModelVersion]:
        """A version that inherits `policy`, built and checked in `staging`, with no number yet."""
        fields, lineage = policy.passed_to(spec)
        parsed = parse_spec(fields)
        with trial() as fresh_process, storing_code(parsed.code, fresh_process.start):
            source = open_source(model, parsed, trust=trust)
            with storing("The model"), self.staging() as staging:
                folder = staging / "version"
                with naming_inherited(lineage, source.model, parsed.id_column):
                    built = build_version(folder, source, data, labels, parsed, dialect, lineage)
                fresh_process.check(folder)
                yield built.version

    def policy(self, model_id: str) -> Policy:
        """What the next version of a model would inherit."""
        listing = self._listing(model_id)
        return self._policy(listing, listing.versions)

    def publish(self, model_id: str, built: Path, *, if_changed: bool) -> ModelVersion:
        """Give a folder that was built in `staging` the next number."""
        flush_to_disk(*built.rglob("*"), built)
        version = ModelVersion.read(model_id, 0, built)
        with self.changing(model_id, is_upload=True):
            with suppress(WhyserveError):  # there is no version yet, or the newest is damaged
                newest = self._open(self._listing(model_id), NEWEST) if if_changed else None
                if newest and are_same(newest, version):
                    return newest
            number = store_version(self.storage, version, self._policy)
        return self._open(self._listing(model_id), number)

    def model_ids(self) -> list[str]:
        """The ids of the models that have a version, sorted."""
        return list(self.listings())

    def versions(self, model_id: str) -> list[int]:
        """The numbers of a model's versions that aren't retired, oldest first."""
        return list(self._listing(model_id).versions)

    def aliases(self, model_id: str) -> dict[str, int]:
        """The version number that each of a model's aliases points to."""
        return self._listing(model_id).aliases

    def listings(self) -> dict[str, Listing]:
        """Every model's versions and aliases. While nothing changes, it is one call to a bucket."""
        return self._listings.current()

    def get(self, model_id: str, version: int | str | None = None) -> ModelVersion:
        """A version by number or alias; by default the alias "default", or else the newest."""
        return self.at_hand(model_id, version) or self._resolve(self._listing(model_id), version)

    def at_hand(self, model_id: str, version: int | str | None) -> ModelVersion | None:
        """What `get` would give without a call to the storage, if anything."""
        with self._caches_lock:
            return self._resolved.get((model_id, _version_name(version)))

    def watch(self) -> None:
        """Keep what `get` finds in a bucket until `forget`, which the caller runs on a change."""
        if self.storage.is_remote:
            self._resolved, self._is_watched = LRUCache(4096), True
            self._read = WeakValueDictionary()

    def set_alias(self, model_id: str, alias: str, version: int) -> None:
        """Point an alias to a version's number. Requests that name no version get "default"."""
        if not re.fullmatch(ALIAS_PATTERN, alias) or alias == NEWEST:
            raise InvalidInput.at(
                ["alias"],
                f"an alias starts with a letter, holds letters, digits, '.', '_' and '-', and is "
                f"not {NEWEST!r}, which always means the newest version",
            )
        with storing("The alias"), self._changing_version(model_id, version) as number:
            self.storage.put(key_of(model_id, "aliases", alias), b"%d\n" % number)

    def delete_alias(self, model_id: str, alias: str) -> None:
        """Delete an alias. Its version stays."""
        if alias not in self.aliases(model_id):
            raise NotFound(f"{model_id!r} has no alias {alias[:100]!r}.", code="version_not_found")
        with storing("The change"), self.changing(model_id):
            self.storage.delete(key_of(model_id, "aliases", alias))

    def retire(self, model_id: str, version: int, *, unrecorded: bool = False) -> None:
        """Delete a version. Its number is never used again.

        `unrecorded` is for a server that has found no record of it in the decision log.
        """
        with storing("The change"), self._changing_version(model_id, version) as number:
            if used := [alias for alias, at in self.aliases(model_id).items() if at == number]:
                raise Conflict(
                    f"The alias {used[0]!r} points to version {number}. Move or delete it first.",
                    code="version_in_use",
                )
            if not unrecorded and self.storage.modified(key_of(model_id, "recorded", number)):
                raise Conflict(
                    f"Decisions of version {number} were recorded, and a replay needs it. Retire "
                    "it through a server, which can see whether any are left.",
                    code="version_in_use",
                )
            remove_version(self.storage, model_id, number)

    def mark_recorded(self, version: ModelVersion) -> None:
        """Note that the decision log holds records of a version, which `retire` then guards."""
        with suppress(OSError):  # no one retires from a registry that can't be written
            self.storage.put_if_absent(key_of(version.model_id, "recorded", version.version), b"")

    def forget(self) -> None:
        """Drop or refresh the versions that `get` has kept, to see other processes' changes."""
        if not self._is_watched:
            with self._caches_lock:
                self._resolved.clear()
            return
        with self._refresh_lock:
            listings = self.listings()
            with self._caches_lock:
                asked = list(self._resolved)
            for model_id, version in asked:  # each stays until it is replaced, in case of an outage
                try:
                    self._resolve(listings.get(model_id) or self._listing(model_id), version)
                except StoreDown:
                    raise
                except WhyserveError:
                    with self._caches_lock:
                        self._resolved.pop((model_id, version), None)

    def change_mark(self) -> bytes:
        """Bytes that differ after each change that a `Registry` makes, in any process."""
        return self._listings.changes()

    def staging(self) -> AbstractContextManager[Path]:
        """A scratch folder on the registry's own disk. A killed process's is swept by the next."""
        return scratch_folder(self.path)

    def sweep(self) -> None:
        """Delete the scratch folders that killed processes left."""
        sweep_scratch(self.path)

    @contextmanager
    def changing(self, model_id: str, *, is_upload: bool = False) -> Iterator[None]:
        """Keep other writers out of the block, and then tell the servers of the change.

        An upload to a bucket is too long for its lock. It claims a version's number instead.
        """
        with nullcontext() if is_upload and self.storage.is_remote else self.storage.exclusive():
            try:
                yield
            except StoreDown:  # the change may have landed all the same
                self._listings.note_change(model_id)
                raise
            self._listings.note_change(model_id)
        with suppress(StoreDown):
            self.forget()

    @contextmanager
    def _changing_version(self, model_id: str, version: int) -> Iterator[int]:
        if not self.storage.is_remote:  # or the lock would make the folder of a mistyped registry
            self._listing(model_id).number(version)
        with self.changing(model_id):
            yield self._listing(model_id).number(version)

    def _listing(self, model_id: str) -> Listing:
        return Listing(self.storage, model_id)

    def _resolve(self, listing: Listing, version: int | str | None) -> ModelVersion:
        found = self._open(listing, version)
        if self._is_watched:
            found.rows  # noqa: B018
        with self._caches_lock:
            self._resolved[found.model_id, _version_name(version)] = found
            if self._is_watched:
                self._resolved[found.model_id, str(found.version)] = found
        return found

    def _policy(self, listing: Listing, numbers: Iterable[int]) -> Policy:
        return Policy.of_newest(numbers, lambda number: self._open(listing, number))

    def _open(self, listing: Listing, version: int | str | None) -> ModelVersion:
        model_id, number = listing.model_id, listing.number(version)
        prefix = key_of(model_id, "versions", number)
        key = (prefix, listing.versions[number])
        with self._caches_lock:
            found = self._read.get(key)
        if found is None:
            source = f"{self.storage.location}/{prefix}" if self.storage.is_remote else ""
            found = ModelVersion.read(model_id, number, self.storage.folder_for(*key), source)
        with self._caches_lock:
            return self._read.setdefault(key, found)


def _version_name(version: int | str | None) -> str | None:
    return None if version is None else str(version)
