"""Cells as the JSON values that a tensor of some type takes."""

from typing import Any

import numpy as np
import orjson

from whyserve.core.errors import InvalidInput

_RANGES = {"BOOL": (0, 1)} | {
    name.upper(): (np.iinfo(name).min, np.iinfo(name).max)
    for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
}


def typed(name: str, datatype: str, cells: list[Any], strict: bool) -> tuple[str, list[Any]]:
    """The type to send, and the cells in it.

    A server would cut a fraction short, wrap a large number around, or make up a missing value.
    So those go as FP64, unless the server is strict and takes only the type that it declared.
    """
    if misfits := _misfits(datatype, cells):
        if strict:
            raise _refusal(name, datatype, misfits[0])
        datatype = datatype if datatype == "BYTES" else "FP64"
    if datatype == "BYTES":
        return datatype, cells
    cast = bool if datatype == "BOOL" else int if datatype in _RANGES else float
    return datatype, [cast(cell) if isinstance(cell, int | float) else cell for cell in cells]


def _misfits(datatype: str, cells: list[Any]) -> list[Any]:
    if datatype == "BYTES":
        return [cell for cell in cells if not isinstance(cell, str)]
    if datatype not in _RANGES:
        return []
    low, high = _RANGES[datatype]
    return [
        cell
        for cell in cells
        if not (isinstance(cell, int | float) and cell % 1 == 0 and low <= cell <= high)
    ]


def _refusal(name: str, datatype: str, cell: Any) -> InvalidInput:
    is_missing = cell is None or isinstance(cell, orjson.Fragment)
    detail = (
        f"The model server's input {name!r} is {datatype}, which can't hold "
        f"{'a missing value' if is_missing else repr(cell)[:40]}."
    )
    if datatype == "BYTES" and not is_missing:
        detail += " Register its columns as text."
    elif isinstance(cell, float) and cell % 1:
        detail += (
            " Rows must have whole numbers there. LIME's `gaussian` neighborhood steps by "
            "fractions, so it can't explain this model; `bins` can."
        )
    return InvalidInput(detail, code="model_refused_input")
