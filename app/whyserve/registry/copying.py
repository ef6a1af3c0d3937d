"""Copy a registry, with its numbers, aliases and fingerprints. It can be run again."""

import re
import shutil
from collections.abc import Iterator

from whyserve.core.errors import Conflict, InvalidInput
from whyserve.registry.listings import MODEL_ID_PATTERN
from whyserve.registry.registry import Registry
from whyserve.registry.version import MANIFEST, ModelVersion
from whyserve.storage.files import flush_to_disk, storing


def copy_registry(source: Registry, target: Registry) -> Iterator[tuple[str, int, bool]]:
    """Yields each model id and number, and whether the target lacked that version."""
    models = {model_id: source.versions(model_id) for model_id in source.model_ids()}
    if not models:
        raise InvalidInput(f"There are no models in {source.storage.location}.")
    lacking = {
        (model_id, number)
        for model_id, numbers in models.items()
        for number in numbers
        if _lacks(target, source.get(model_id, number))
    }
    for model_id in source.storage.list():  # one that has only retired numbers too
        with storing("The copy"):
            for number in models.get(model_id, ()):
                if is_new := (model_id, number) in lacking:
                    _copy_version(source, target, source.get(model_id, number))
                yield model_id, number, is_new
            if re.fullmatch(MODEL_ID_PATTERN, model_id):
                _copy_marks(source, target, model_id)


def _lacks(target: Registry, version: ModelVersion) -> bool:
    model_id, number = version.model_id, version.version
    if number in target.versions(model_id):
        if target.get(model_id, number).fingerprint == version.fingerprint:
            return False
    elif str(number) not in target.storage.list(f"{model_id}/retired"):
        return True
    raise Conflict(
        f"Number {number} of {model_id!r} belongs to another version in "
        f"{target.storage.location}, so nothing was copied.",
        code="version_exists",
    )


def _copy_version(source: Registry, target: Registry, version: ModelVersion) -> None:
    prefix = f"{version.model_id}/versions/{version.version}"
    version.check_files(*version.manifest.files)
    with target.staging() as staging:
        for name in version.manifest.files:
            (path := staging / "version" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(version.folder / name, path)
        built = staging / "version"
        (built / MANIFEST).write_bytes(source.storage.get(f"{prefix}/{MANIFEST}"))
        flush_to_disk(*built.rglob("*"), built)
        with target.changing(version.model_id, is_upload=True):
            if not target.storage.modified(f"{prefix}/{MANIFEST}"):
                target.storage.delete(prefix)  # what an interrupted copy has left
            if not target.storage.put_folder(prefix, built, MANIFEST):
                raise Conflict(f"{prefix} was registered during the copy.", code="version_exists")


def _copy_marks(source: Registry, target: Registry, model_id: str) -> None:
    kept = {f"{model_id}/retired/{name}" for name in target.storage.list(f"{model_id}/versions")}
    keys = {
        f"{model_id}/{kind}/{name}"
        for kind in ("aliases", "recorded", "retired")
        for name in source.storage.list(f"{model_id}/{kind}")
        if not name.startswith(".")
    }
    with target.changing(model_id):
        for key in keys - kept:  # nothing of the target's is retired
            target.storage.put(key, source.storage.get(key))
