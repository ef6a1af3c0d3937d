"""Which files of a folder make up one table, as Spark, Hive and Arrow lay them out."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from urllib.parse import unquote

from whyserve.core.errors import InvalidInput

Partition = dict[str, int | str | None]  # the columns that a file's folders give its rows

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")  # not 007, which is a code
_LOGGED_TABLES = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    ".hoodie_partition_metadata": "a Hudi",
    ".hoodie_partition_metadata.parquet": "a Hudi",
}


def is_hidden(name: str) -> bool:
    """Whether a file or folder holds no rows, such as `_SUCCESS`, `.crc` files and `_temporary`."""
    if name in _LOGGED_TABLES:
        raise _logged_table(_LOGGED_TABLES[name])
    return name[:1] == "." or (name[:1] == "_" and "=" not in name) or name.endswith("_$folder$")


def refuse_part_of_table(folder: PurePath, names: Callable[[PurePath], Iterable[str]]) -> None:
    """Refuse a folder of a table whose log, which says what was deleted, lies outside the folder.

    `folder` is absolute. `names` lists any folder, and gives nothing for one that it can't list.
    """
    while "=" in folder.name:
        folder = folder.parent
        for name in _LOGGED_TABLES.keys() & names(folder):
            raise _logged_table(_LOGGED_TABLES[name])
    table = folder.parent if folder.name == "data" else folder
    if any(".metadata.json" in name for name in names(table / "metadata")):
        raise _logged_table("an Iceberg")


def _logged_table(kind: str) -> InvalidInput:
    return InvalidInput(
        f"These files belong to {kind} table, so they also hold rows that were deleted or "
        "replaced. Export the table as plain Parquet."
    )


def _local_names(folder: PurePath) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` has its own error for a loop of links


def walk(folder: Path, resolve: Callable[[Path], Path] = real_path) -> Iterator[str]:
    """The files below a folder that aren't hidden. Each link is followed, by `resolve`."""
    seen, waiting = {resolve(folder): "."}, [folder]
    refuse_part_of_table(resolve(folder), _local_names)
    while waiting:
        parent = waiting.pop()
        for path in (parent / name for name in sorted(os.listdir(parent)) if not is_hidden(name)):
            real, name = resolve(path), path.relative_to(folder).as_posix()
            if (first := seen.setdefault(real, name)) != name:
                raise InvalidInput(f"{name} is the same as {first}, so its rows would come twice.")
            if real.is_dir():
                waiting.append(path)
            else:
                yield name


def partitions(names: Iterable[str]) -> Mapping[str, Partition]:
    """The files in order, each with the values of its folders, such as `year=2026`."""
    found = {name: _pairs(name) for name in sorted(names, key=_counting)}
    if not found:
        raise InvalidInput("the folder has no files", code="unreadable_data")
    pairs = [pair for own in found.values() for pair in own.items()]
    absent = dict.fromkeys(dict(pairs))
    texts = {key for key, text in pairs if text is not None and not _WHOLE.fullmatch(text)}
    return {
        name: {
            key: text if text is None or key in texts else int(text)
            for key, text in (absent | own).items()
        }
        for name, own in found.items()
    }


def _pairs(name: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if text == _NULL else unquote(text) for key, text in pairs}


def _counting(name: str) -> list[object]:
    """Sorts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", name)
    return [[int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name]
