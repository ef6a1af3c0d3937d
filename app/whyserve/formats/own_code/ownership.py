"""Tell the user's own modules from installed libraries, without importing either."""

import importlib.metadata
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# What the formats are written for. These are libraries however they were installed.
KNOWN_LIBRARIES = frozenset(
    {"whyserve", "cloudpickle", "numpy", "scipy", "pandas", "sklearn", "joblib"}
    | {"xgboost", "lightgbm", "catboost", "torch"}
)

_INSTALLED = {"site-packages", "dist-packages"}


def top_of(name: str) -> str:
    return name.partition(".")[0]


def find_module(name: str, roots: Sequence[Path] = ()) -> ModuleSpec | None:
    """Where a module is, or would be imported from. `roots` are tried after `sys.path`."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    parent, _, last = name.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name) or PathFinder.find_spec(name, [*map(str, roots)])
    package = find_module(parent, roots)
    if package is None or not package.submodule_search_locations:
        return None
    # By its last name, since a folder with no __init__.py would look for its imported parent.
    folders = list(package.submodule_search_locations)
    if (found := PathFinder.find_spec(last, folders)) is None:
        return None
    spec = ModuleSpec(name, found.loader, origin=found.origin)
    spec.has_location = found.has_location
    if found.submodule_search_locations is not None:
        spec.submodule_search_locations = [str(Path(folder, last)) for folder in folders]
    return spec


def place_of(spec: ModuleSpec) -> Path | None:
    """A module's file, or a package's folder."""
    if spec.origin and spec.has_location:
        file = Path(spec.origin).absolute()
        return file.parent if file.stem == "__init__" else file
    return next((Path(folder).absolute() for folder in spec.submodule_search_locations or ()), None)


def root_of(name: str, place: Path) -> Path:
    """The folder that a module's first name is imported from."""
    return place.parents[min(name.count("."), len(place.parents) - 1)]


def is_own(spec: ModuleSpec | None) -> bool:
    if spec is None or top_of(spec.name) in KNOWN_LIBRARIES or (place := place_of(spec)) is None:
        return False
    return not _is_installed(spec.name, place)


@cache
def _is_installed(name: str, place: Path) -> bool:
    real = place.resolve()
    return (
        not _INSTALLED.isdisjoint([*place.parts, *real.parts])
        or real.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        or top_of(name) in _installed_in(root_of(name, real))
    )


@cache
def _installed_in(root: Path) -> set[str]:
    """What an installer put into a folder, as `pip install --target` does for PYTHONPATH."""
    records = (
        d.read_text("RECORD") or "" for d in importlib.metadata.distributions(path=[str(root)])
    )
    return {name for record in records for name in re.findall(r"^\w+", record, re.MULTILINE)}
