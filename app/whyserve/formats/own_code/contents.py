"""A digest of what an object holds. Pickles of equal objects differ from run to run.

They hold random ids of classes, the paths of source files, sets in any order, the padding of
record arrays, and whichever equal values happened to be one object.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from whyserve.formats.own_code.namespace import public
from whyserve.formats.own_code.unpickling import CLASS_ID_AT

_PLAIN = (type(None), bool, int, float, complex, str)
_PLACES = ("__file__", "__path__", "__firstlineno__", "__slotnames__")
_CODE = ("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable")


def content_digest(value: Any) -> bytes:
    return _Digests().of(value)


class _Digests:
    def __init__(self) -> None:
        self._pickler = cloudpickle.Pickler(io.BytesIO())
        self._known: dict[int, tuple[Any, bytes]] = {}  # the object, so that its id stays its own
        self._depth = 0

    def of(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(b"b" + value).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"%32d" % self._depth  # for a part that holds its whole
            self._depth += 1
            parts = [type(value).__name__, *self._parts(value)]
            self._known[id(value)] = value, hashlib.sha256(b"".join(map(self.of, parts))).digest()
            self._depth -= 1
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple):
            return value
        if type(value) is dict:
            return [item for item in value.items() if not _is_place(item[0])]
        if type(value) in (set, frozenset):
            return sorted(map(self.of, value))
        if type(value) is np.ndarray:
            return _array_parts(value)
        if isinstance(value, CodeType):
            return [getattr(value, name) for name in _CODE]
        if isinstance(value, ModuleType):
            return [public(value.__name__)]
        return self._reduced(value)

    def _reduced(self, value: Any) -> Iterable[Any]:
        reduced = self._pickler.reducer_override(value)
        if reduced is NotImplemented and isinstance(value, type | FunctionType):
            reduced = value.__qualname__
        elif reduced is NotImplemented:
            reduce = self._pickler.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [public(getattr(value, "__module__", None) or ""), reduced]
        make, arguments, *state = reduced
        arguments = arguments[: CLASS_ID_AT.get(getattr(make, "__name__", ""))]
        return [make, arguments, *(list(s) if isinstance(s, Iterator) else s for s in state)]


def _is_place(key: Any) -> bool:
    return isinstance(key, str) and key in _PLACES


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    return [
        array.dtype.str,
        array.shape,
        array.tolist() if array.dtype.hasobject else array.tobytes(),
    ]
