"""Whether two versions hold the same model, data and spec."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from whyserve.formats import portable
from whyserve.formats.as_data import REWRITES
from whyserve.formats.own_code.contents import content_digest
from whyserve.formats.pickling import CODE_SUFFIX, VARIABLES, load_object
from whyserve.registry.reference import REFERENCE
from whyserve.registry.version import MODEL_FOLDER, ModelVersion, identity_of

_DERIVED = (portable.FILE, REFERENCE)  # they follow from the other files; older formats lack them


def are_same(first: ModelVersion, second: ModelVersion) -> bool:
    """Fingerprints can't tell: they differ between formats, and with the bytes of a pickle."""
    ours, theirs = (_defining_files(version) for version in (first, second))
    if ours.keys() != theirs.keys() or _identity(first) != _identity(second):
        return False
    ranges = [version.profile.seen for version in (first, second)]
    if all(each and each.values for each in ranges) and ranges[0] != ranges[1]:
        return False
    first.check_files(*first.manifest.files)
    return all(_hold_the_same(first, second, name) for name in ours if ours[name] != theirs[name])


def _defining_files(version: ModelVersion) -> dict[str, str]:
    return {name: sha for name, sha in version.manifest.files.items() if name not in _DERIVED}


def _identity(version: ModelVersion) -> list[Any]:
    fields = version.manifest.model_dump(mode="json") | {"files": None}
    return [*identity_of(fields), *version.profile.schema.axes]  # equal dicts may differ in order


def _hold_the_same(first: ModelVersion, second: ModelVersion, name: str) -> bool:
    read: Callable[[Path], Any] | None = REWRITES.get(name.removeprefix(f"{MODEL_FOLDER}/"))
    if name.endswith(VARIABLES if f"{CODE_SUFFIX}/" in name else ".pkl"):
        read = load_object
    if read is None:
        return False
    try:
        return len({content_digest(read(v.folder / name)) for v in (first, second)}) == 1
    except Exception:  # the older one may need libraries that have gone
        return False
