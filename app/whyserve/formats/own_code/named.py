"""The modules, files and folders that a spec names in `code`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.formats.own_code.ownership import find_module, place_of, root_of

MAX_CODE_BYTES = 256 * 2**20

Files = dict[Path, Path]  # where each goes among the stored code, and where it is now


@contextmanager
def importable(code: Sequence[str]) -> Iterator[Files]:
    """The named files. Within the block, a model file's pickle can import them."""
    files: Files = {}
    roots: list[str] = []
    for entry in code:
        root, place = _locate(entry)
        roots.append(str(root))
        size = 0
        for file in _files_under(place):
            files[file.relative_to(root)] = file
            if (size := size + file.stat().st_size) > MAX_CODE_BYTES:
                raise TooLarge(
                    f"code: {entry!r} holds more than {MAX_CODE_BYTES // 2**20} MB. "
                    "Name only the modules and files that the model reads."
                )
    sys.path[:0] = roots
    try:
        yield files
    finally:
        for added in roots:
            sys.path.remove(added)


def _locate(entry: str) -> tuple[Path, Path]:
    """The folder that an entry is imported from, and the entry's own file or folder."""
    if (spec := find_module(entry, [Path.cwd()])) and spec.origin and (place := place_of(spec)):
        return root_of(entry, place), place
    place = Path(os.path.abspath(entry))
    if not entry or not place.exists():
        raise InvalidInput.at(["code"], f"there is no module, file or folder {entry[:200]!r}")
    is_package = (place / "__init__.py").exists() or _is_imported(place)
    if place.is_dir() and not is_package and any(place.rglob("*.py")):
        return place, place
    root = place.parent
    while (root / "__init__.py").exists() or _is_imported(root):
        root = root.parent
    return root, place


def _is_imported(folder: Path) -> bool:
    return str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())


def _files_under(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if not _is_clutter(Path(folder, name))]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _is_clutter(folder: Path) -> bool:
    """A hidden folder, a cache, a virtual environment or a registry."""
    return (
        folder.name.startswith((".", "__pycache__"))
        or (folder / "pyvenv.cfg").exists()
        or any(folder.glob("*/versions/*/manifest.json"))
    )
