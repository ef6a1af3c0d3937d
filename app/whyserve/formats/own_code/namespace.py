"""Import stored code under a package of its own, so that two versions may each have a `util`."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from pathlib import Path
from types import ModuleType
from typing import Any

from whyserve.formats.own_code.ownership import top_of

PREFIX = "_stored_code_"

_NAMESPACES: dict[str, Namespace] = {}


class Namespace:
    """The stored code sees its modules by their own names, through its own `__import__`."""

    def __init__(self, folder: Path, key: str) -> None:
        self.name = PREFIX + key
        modules = (path for path in folder.rglob("*") if path.name.endswith((*all_suffixes(),)))
        self.tops = {top_of(path.relative_to(folder).parts[0]) for path in modules}
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            import_module=self.import_module, __getattr__=lambda name: getattr(importlib, name)
        )
        spec = ModuleSpec(self.name, None, is_package=True)
        spec.submodule_search_locations = [str(folder.absolute())]
        sys.modules.setdefault(self.name, importlib.util.module_from_spec(spec))
        _NAMESPACES[self.name] = self
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)

    def private(self, name: str) -> str:
        return f"{self.name}.{name}" if top_of(name) in self.tops else name

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = importlib.util.resolve_name(name, package)
        return (
            self._importlib if name == "importlib" else importlib.import_module(self.private(name))
        )

    def _import(
        self,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level:
            name = importlib.util.resolve_name(
                "." * level + name, (globals or {}).get("__package__")
            )
        module = builtins.__import__(self.private(name), fromlist=fromlist or ())
        if not fromlist:
            return self.import_module(top_of(name))
        return self._importlib if module is importlib else module


def public(name: str) -> str:
    """A module's name as its author wrote it."""
    return name.partition(".")[2] if name.startswith(PREFIX) else name


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _NAMESPACES[top_of(self.name)].builtins
        super().exec_module(module)

    def set_data(self, *arguments: Any, **options: Any) -> None:
        """A version's folder never changes, so it gets no cache of bytecode."""


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if top_of(name) in _NAMESPACES else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()
