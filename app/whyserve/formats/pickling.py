"""Store a live Python object so that a process without the user's own modules can load it.

Their classes and functions are written into the pickle. Where that isn't enough, since one
imports another of their modules or reads a file beside itself, the modules' files are stored in a
folder next to the pickle, with the values that their variables were given after import.
"""

import functools
import inspect
import operator
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import IO, Any

import cloudpickle

from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.formats.own_code.contents import content_digest
from whyserve.formats.own_code.gathering import OwnModules, looks_beside_itself
from whyserve.formats.own_code.named import Files, importable
from whyserve.formats.own_code.namespace import Namespace
from whyserve.formats.own_code.ownership import KNOWN_LIBRARIES, top_of
from whyserve.formats.own_code.unpickling import PrivateUnpickler

CODE_SUFFIX = ".code"
VARIABLES = ".variables.pkl"

OnForeignCode = Callable[[set[str]], None]
Variables = dict[str, dict[str, Any]]  # by module

_STORING: ContextVar[tuple[Files, OnForeignCode] | None] = ContextVar("storing", default=None)
_TURN = threading.RLock()  # cloudpickle has one list of inlined modules for all threads
_CACHED_FUNCTION = type(functools.cache(print))


@contextmanager
def storing_code(code: Sequence[str], on_foreign_code: OnForeignCode) -> Iterator[None]:
    """Store `code` with the objects that are dumped in this block.

    `on_foreign_code` hears of each object that holds code from outside the libraries that the
    formats are written for, and is given the library modules that it needs.
    """
    with importable(code) as files:
        token = _STORING.set((files, on_foreign_code))
        try:
            yield
        finally:
            _STORING.reset(token)


class _Pickler(cloudpickle.Pickler):
    """Notes whose code an object holds. With `inlines`, it writes out the user's own."""

    def __init__(self, file: IO[bytes], own: OwnModules, inlines: bool) -> None:
        super().__init__(file)
        self.own, self._inlines = own, inlines
        self.libraries: set[str] = set()
        self.is_foreign = self.needs_files = False
        self._inlined: list[ModuleType] = []

    def dump(self, obj: Any) -> None:
        with _TURN:
            try:
                super().dump(obj)
            finally:
                while self._inlined:
                    cloudpickle.unregister_pickle_by_value(self._inlined.pop())

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            self.needs_files |= self._note(obj.__name__)
        elif isinstance(obj, _CACHED_FUNCTION) and (self._inlines or obj.__module__ == "__main__"):
            return operator.call, (_Cache(**obj.cache_parameters()), obj.__wrapped__)
        elif inspect.isclass(obj) or inspect.isfunction(obj) or isinstance(obj, _CACHED_FUNCTION):
            return self._reduce_code(obj)
        return super().reducer_override(obj)

    def _reduce_code(self, obj: Any) -> Any:
        is_own = self._note(name := obj.__module__ or "")
        listed = name in cloudpickle.list_registry_pickle_by_value()
        if is_own and self._inlines and name in sys.modules and not listed:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self._inlined.append(sys.modules[name])
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and inspect.isfunction(obj):
            self.needs_files |= self.own.add_imports(
                obj.__code__, obj.__globals__.get("__package__")
            )
        if reduced is not NotImplemented and is_own:
            self.needs_files |= looks_beside_itself(obj)
        return reduced

    def _note(self, name: str) -> bool:
        is_own = self.own.add(name)
        is_known = top_of(name) in KNOWN_LIBRARIES or top_of(name) in sys.stdlib_module_names
        self.is_foreign |= is_own or not is_known
        if not is_own and name in sys.modules and name != "__main__":
            self.libraries.add(name)
        return is_own


class _Cache:
    """Unpickles as the decorator. A cached function would be stored as its name alone."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._arguments = maxsize, typed

    def __reduce__(self) -> Any:
        return functools.lru_cache, self._arguments


def dump_object(model: Any, path: Path) -> None:
    named, on_foreign_code = _STORING.get() or ({}, lambda libraries: None)
    try:
        with path.open("wb") as file:
            inlined = _Pickler(file, OwnModules(named), inlines=True)
            try:
                inlined.dump(model)
            except (TypeError, AttributeError, RecursionError, PicklingError):
                if not inlined.own.found:
                    raise
                inlined.needs_files = True  # such as a lock among a module's variables
        if inlined.is_foreign:
            on_foreign_code(inlined.libraries)
        if inlined.needs_files or (named and inlined.is_foreign):
            _dump_with_files(model, path, OwnModules(named))
    except OSError:
        raise
    except Exception as error:
        raise InvalidInput(f"The model can't be saved. {describe_exception(error)}") from error


def _dump_with_files(model: Any, path: Path, own: OwnModules) -> None:
    folder = path.with_suffix(CODE_SUFFIX)
    with path.open("wb") as file:
        _Pickler(file, own, inlines=False).dump(model)
    own.copy_to(folder)
    variables = _changed_variables(own, Namespace(folder, uuid.uuid4().hex), folder.name)
    with (folder / VARIABLES).open("wb") as file:
        _Pickler(file, own, inlines=False).dump(variables)


def _changed_variables(own: OwnModules, stored: Namespace, folder_name: str) -> Variables:
    """What a training script has set or filled in, which importing the files again would lose."""
    changed: Variables = {}
    for name in sorted(own.found.keys() & sys.modules.keys()):
        try:
            fresh = vars(stored.import_module(name))
        except Exception:  # loading the model will say so, if it needs this module
            continue
        for key, value in list(vars(sys.modules[name]).items()):
            if key.startswith("__") or inspect.isroutine(value) or inspect.isclass(value):
                continue
            with suppress(Exception):  # what can't be pickled is made again by the import
                if inspect.ismodule(value) or content_digest(value) == content_digest(
                    fresh.get(key)
                ):
                    continue
                if folder_name.encode() not in cloudpickle.dumps(fresh.get(key)):  # from __file__
                    changed.setdefault(name, {})[key] = value
    return changed


def load_object(path: Path) -> Any:
    folder, namespace = path.with_suffix(CODE_SUFFIX), None
    scope = str(path.parent.absolute())
    if (variables := folder / VARIABLES).exists():
        key = digest(bytes(folder.absolute()), b"%d" % variables.stat().st_mtime_ns)
        namespace = Namespace(folder, key.hex())
        with variables.open("rb") as file:
            set_variables(PrivateUnpickler(file, scope, namespace).load(), namespace.import_module)
    with path.open("rb") as file:
        return PrivateUnpickler(file, scope, namespace).load()


def holds_bytecode(path: Path) -> bool:
    return b"CodeType" in path.read_bytes()


def set_variables(variables: Variables, import_module: Callable[[str], ModuleType]) -> None:
    for name, values in variables.items():
        vars(import_module(name)).update(values)
