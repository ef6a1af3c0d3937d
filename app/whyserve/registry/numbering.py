"""Give a built version its number, after a predecessor whose policy it has."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from whyserve.registry.inheriting import INHERITED, Policy
from whyserve.registry.listings import Listing, key_of, numbers_in
from whyserve.registry.version import MANIFEST, Lineage, ModelVersion
from whyserve.storage import Storage

ReadPolicy = Callable[[Listing, Iterable[int]], Policy]  # that of the newest of these versions

_ABANDONED_SECONDS = 86_400  # since a killed registration began to upload
_UPLOADING_SECONDS = 150  # since an upload last renewed its claim, which it does every minute
_PAUSE_SECONDS = 0.25


def store_version(storage: Storage, built: ModelVersion, read_policy: ReadPolicy) -> int:
    """Store it under a number past any that was ever claimed, and return the number.

    In a folder the caller holds the lock. In a bucket, uploads race for a number, and each waits
    for any earlier one that brings a new policy.
    """
    model_id, own = built.model_id, Policy.of_newest([0], lambda _: built)
    # A client of release 0.1 doesn't say what it left out.
    lineage = built.manifest.lineage or Lineage(None, [*INHERITED.keys() - own.fields], [])
    while True:
        claimed = numbers_in(storage.list(key_of(model_id, "versions")))
        listing = Listing(storage, model_id)  # read after the claims, so that no upload is missed
        retired = listing.retired()
        if _is_policy_on_its_way(storage, model_id, claimed - retired - {*listing.versions}):
            time.sleep(_PAUSE_SECONDS)
            continue
        policy = read_policy(listing, listing.versions)
        if lineage.predecessor != policy.version:
            earlier = [number for number in listing.versions if number == lineage.predecessor]
            policy.check_same(read_policy(listing, earlier), lineage.unset)
        number = max(claimed | retired, default=0) + 1
        if storage.is_remote and own.fields != policy.fields:
            storage.put(key_of(model_id, "changing", number), b"")
        if storage.put_folder(key_of(model_id, "versions", number), built.folder, MANIFEST):
            return number


def remove_version(storage: Storage, model_id: str, number: int) -> None:
    """Delete it, and keep its number from being used again."""
    storage.put(key_of(model_id, "retired", number), b"")
    storage.delete(key_of(model_id, "versions", number))


def _is_policy_on_its_way(storage: Storage, model_id: str, unfinished: set[int]) -> bool:
    """Whether one of these uploads is alive, and changes the policy. Abandoned ones are removed."""
    for number in unfinished:
        claimed_at, now = storage.claimed_at(key_of(model_id, "versions", number)), time.time()
        if 0 < claimed_at < now - _ABANDONED_SECONDS:
            remove_version(storage, model_id, number)
        is_alive = claimed_at > now - _UPLOADING_SECONDS
        if is_alive and storage.modified(key_of(model_id, "changing", number)):
            return True
    return False
