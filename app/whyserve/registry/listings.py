"""Which versions and aliases each model has, read with few calls to the storage."""

from __future__ import annotations

import logging
import re
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress

from whyserve.core.errors import InvalidInput, NotFound, Unavailable
from whyserve.registry.version import MANIFEST
from whyserve.storage import Storage, StoreDown

log = logging.getLogger(__name__)

MODEL_ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
NEWEST = "latest"
DEFAULT_ALIAS = "default"

_CHANGES = ".changed"  # a line for each recent change: a random token and the model's id
_CHANGES_KEPT = 50
_TRUSTED_SECONDS = 50  # after which files that were copied in by hand are found too


class Listing:
    """One model's versions and aliases. Each is read once, when it is first asked for."""

    def __init__(self, storage: Storage, model_id: str) -> None:
        self._storage, self.model_id = storage, model_id
        # Before Python 3.12, `cached_property` would let one hung call block every listing.
        self._versions: dict[int, float | None] | None = None
        self._aliases: dict[str, int] | None = None

    @property
    def versions(self) -> dict[int, float | None]:
        """When each was stored, by number, in order."""
        if self._versions is None:
            try:
                stored = self._storage.whole_folders(key_of(self.model_id, "versions"), MANIFEST)
            except PermissionError:
                raise Unavailable(
                    f"This user may not read {self.model_id!r}. A registry is open only to its "
                    "owner and its group.",
                    code="storage_failed",
                ) from None
            live = numbers_in(stored) - self.retired() if stored else set()
            self._versions = {number: stored.get(str(number)) for number in sorted(live)}
        return self._versions

    @property
    def aliases(self) -> dict[str, int]:
        if self._aliases is None:
            found, prefix = {}, key_of(self.model_id, "aliases")
            for alias in sorted(name for name in self._storage.list(prefix) if name[0] != "."):
                with suppress(FileNotFoundError, ValueError):  # just deleted, or damaged
                    found[alias] = int(self._storage.get(f"{prefix}/{alias}"))
            self._aliases = found
        return self._aliases

    def retired(self) -> set[int]:
        return numbers_in(self._storage.list(key_of(self.model_id, "retired")))

    def number(self, version: int | str | None) -> int:
        """The number that a number or an alias stands for.

        None is the alias `default` if there is one, and else the newest version.
        """
        if not self.versions:
            raise NotFound(
                f"There is no model {self.model_id!r}. "
                "GET /models or `whyserve models` lists them.",
                code="model_not_found",
            )
        if version is None:
            version = DEFAULT_ALIAS if DEFAULT_ALIAS in self.aliases else NEWEST
        if version == NEWEST:
            return max(self.versions)
        known = {str(number): number for number in self.versions}
        if str(version) not in known:
            known |= self.aliases
        if known.get(str(version)) not in self.versions:
            raise NotFound(
                f"{self.model_id!r} has no version {str(version)[:100]!r}. "
                f"It has: {', '.join(known)}.",
                code="version_not_found",
            )
        return known[str(version)]


class Listings:
    """Every model's listing. From a bucket, only those that have changed are read again."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # The changes that had been made, the listings read after them, and when those expire.
        self._kept: tuple[set[bytes], dict[str, Listing], float] = set(), {}, 0

    def current(self) -> dict[str, Listing]:
        """By model id, in order, for each model that has a version."""
        seen, listings, expiry = self._kept
        changes = set(self.changes().splitlines()) if self._storage.is_remote else set()
        if (changes & seen or changes == seen) and time.monotonic() < expiry:
            names = [line.partition(b" ")[2].decode(errors="replace") for line in changes - seen]
        else:
            names, listings = [*self._storage.list()], {}
            expiry = time.monotonic() + _TRUSTED_SECONDS * self._storage.is_remote
        ids = (name for name in names if re.fullmatch(MODEL_ID_PATTERN, name))
        listings = listings | {model_id: Listing(self._storage, model_id) for model_id in ids}
        listings = {name: listings[name] for name in sorted(listings) if _has_any(listings[name])}
        self._kept = changes, listings, expiry
        return listings

    def changes(self) -> bytes:
        """Bytes that differ after each `note_change`, in any process."""
        try:
            return self._storage.get(_CHANGES)
        except FileNotFoundError:
            return b""

    def note_change(self, model_id: str) -> None:
        line = f"{uuid.uuid4().hex} {model_id}".encode()

        def append(changes: bytes) -> bytes:
            return b"\n".join([*changes.splitlines(), line][-_CHANGES_KEPT:])

        try:
            while not self._storage.update(_CHANGES, append):
                self._storage.put_if_absent(_CHANGES, b"")
        except (OSError, StoreDown):  # the change itself is made
            self._kept = set(), {}, 0


def _has_any(listing: Listing) -> bool:
    try:
        return bool(listing.versions)
    except StoreDown:
        raise
    except Unavailable as error:  # one unreadable model hides no other
        log.warning("%s", error.detail)
        return False


def key_of(model_id: str, *parts: int | str) -> str:
    check_model_id(model_id)
    return "/".join([model_id, *map(str, parts)])


def numbers_in(names: Iterable[str]) -> set[int]:
    return {int(name) for name in names if name.isascii() and name.isdecimal()}


def check_model_id(model_id: str) -> None:
    """An id is a folder name, so it must not be able to leave the registry."""
    if not isinstance(model_id, str) or not re.fullmatch(MODEL_ID_PATTERN, model_id):
        raise InvalidInput.at(
            ["model_id"],
            "a model id has up to 100 letters, digits, '.', '_' and '-', and starts with a "
            "letter or digit",
        )
