"""Whether two versions hold the same model, data and spec."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from whyserve.formats.as_data import REWRITES
from whyserve.formats.own_code.contents import content_digest
from whyserve.formats.pickling import CODE_SUFFIX, VARIABLES, load_object
from whyserve.registry.version import MODEL_FOLDER, ModelVersion


def are_same(first: ModelVersion, second: ModelVersion) -> bool:
    """Fingerprints cover the bytes of pickles, which a second run of one script changes."""
    ours, theirs = first.manifest, second.manifest
    if ours.files.keys() != theirs.files.keys():
        return False
    if ours.model_copy(update={"files": theirs.files}).identity() != theirs.identity():
        return False
    first.check_files(*ours.files)
    differing = {name for name in ours.files if ours.files[name] != theirs.files[name]}
    return all(_hold_the_same(first, second, name) for name in differing)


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
