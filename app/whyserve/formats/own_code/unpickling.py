"""Read a pickle so that it shares no class or module with any other version."""

import importlib
import pickle
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import IO, Any

from whyserve.formats.own_code.namespace import Namespace

# The position of the id by which cloudpickle knows a class again, among each maker's arguments.
CLASS_ID_AT = {"_make_skeleton_class": 4, "_make_skeleton_enum": 5}


class PrivateUnpickler(pickle.Unpickler):
    """It stands in for a few of cloudpickle's makers, whose names every such pickle holds."""

    def __init__(self, file: IO[bytes], scope: str, namespace: Namespace | None) -> None:
        super().__init__(file)
        self._scope, self._namespace = scope, namespace

    def find_class(self, module: str, name: str) -> Any:
        namespace = self._namespace
        found = super().find_class(namespace.private(module) if namespace else module, name)
        is_maker = module.startswith("cloudpickle.")
        if is_maker and name in CLASS_ID_AT:
            return partial(self._make_class, found, CLASS_ID_AT[name])
        if namespace is None:
            return found
        if found is importlib.import_module or (is_maker and name == "subimport"):
            return namespace.import_module
        if is_maker and name == "_make_function":
            return partial(_make_function, namespace)
        if is_maker and name == "_function_setstate":
            return partial(_fill_function, namespace, found)
        return found

    def _make_class(self, make: Callable[..., type], id_at: int, *arguments: Any) -> type:
        """Left alone, cloudpickle rewrites the methods of the class that it already has."""
        return make(
            *arguments[:id_at], f"{self._scope}:{arguments[id_at]}", *arguments[id_at + 1 :]
        )


def _make_function(namespace: Namespace, code: Any, scope: dict[str, Any], *rest: Any) -> Any:
    scope["__builtins__"] = namespace.builtins
    return FunctionType(code, scope, *rest)


def _fill_function(namespace: Namespace, fill: Any, function: FunctionType, state: Any) -> None:
    fill(function, state)
    function.__globals__["__builtins__"] = namespace.builtins
