"""Whether two versions hold the same model, data and spec."""

from whyserve.formats.own_code.contents import content_digest
from whyserve.formats.pickling import CODE_SUFFIX, VARIABLES, load_object
from whyserve.registry.version import ModelVersion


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
    if not name.endswith(VARIABLES if f"{CODE_SUFFIX}/" in name else ".pkl"):
        return False
    try:
        return len({content_digest(load_object(v.folder / name)) for v in (first, second)}) == 1
    except Exception:  # the older one may need libraries that have gone
        return False
