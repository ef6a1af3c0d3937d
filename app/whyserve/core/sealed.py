"""A pandas column that can be copied, reordered and dropped, but notices any look at its values.

This module imports pandas, so import it only where it is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.api.types import is_numeric_dtype, is_scalar
from pandas.arrays import NumpyExtensionArray


class SealedDtype(ExtensionDtype):
    """It passes for the column's real type, so code that picks columns by type picks the same."""

    name = "sealed"

    def __init__(self, real: Any) -> None:
        self._real = real

    def __eq__(self, other: object) -> bool:
        return type(other) is SealedDtype or bool(self._real == other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_real"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._real) if isinstance(self._real, ExtensionDtype) else SealedDtype

    @property
    def na_value(self) -> Any:
        return getattr(self._real, "na_value", np.nan)

    @property
    def type(self) -> Any:  # type: ignore[override]
        return self._real.type

    @property
    def _is_numeric(self) -> bool:
        return bool(is_numeric_dtype(self._real))

    def construct_array_type(self) -> Any:
        return SealedArray


class SealedArray(ExtensionArray):
    """Wraps a pandas array, and calls `on_read` before anything is learned of its cells."""

    def __init__(self, cells: Any, on_read: Callable[[], None]) -> None:
        self._cells, self._on_read = cells, on_read
        self._dtype = SealedDtype(
            cells.to_numpy().dtype if type(cells) is NumpyExtensionArray else cells.dtype
        )

    @property
    def dtype(self) -> ExtensionDtype:
        return self._dtype

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, key: Any) -> Any:
        return self._read()[key] if is_scalar(key) else self._sealed(self._cells[key])

    def take(self, indexer: Any, **options: Any) -> Any:
        return self._sealed(self._cells.take(indexer, **options))

    def copy(self) -> Any:
        return self._sealed(self._cells.copy())

    def isna(self) -> Any:
        return self._read().isna()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._read(), dtype)

    def __reduce__(self) -> Any:
        return self._read().__reduce__()  # another process could read it unnoticed

    def _sealed(self, cells: Any) -> SealedArray:
        return SealedArray(cells, self._on_read)

    def _read(self) -> Any:
        self._on_read()
        return self._cells


def _reading_operator(name: str) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        first, *rest = (x._read() if isinstance(x, SealedArray) else x for x in operands)
        return getattr(first, name)(*rest)

    return apply


# Any other use fails, which also counts as reading, but doesn't tell which column it was.
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg"):
    setattr(SealedArray, f"__{_name}__", _reading_operator(f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _side in (f"__{_name}__", f"__r{_name}__"):
        setattr(SealedArray, _side, _reading_operator(_side))
