"""A tensor's attribution, as one for each of its elements."""

from typing import Any

import numpy as np

from whyserve.core.axes import Axes, cell_names
from whyserve.core.wording import Json


def as_cells(entry: Json, axes: Axes | None) -> list[Any]:
    """They are named by the axes, or else by position, as in `input[2, 0]`."""
    shape = np.shape(entry["elements"])
    names = cell_names(axes) if axes else [f"{entry['feature']}{[*at]}" for at in np.ndindex(shape)]
    errors = entry.get("elements_stderr") or np.full(shape, None)
    columns = (
        np.array(each, dtype=object).flat for each in (entry["value"], entry["elements"], errors)
    )
    return [
        {"feature": name, "value": value, "attribution": attribution, "stderr": error}
        for name, value, attribution, error in zip(names, *columns, strict=True)
    ]


def with_named_cells(entries: list[Any], axes: Axes | None) -> list[Any]:
    """An explanation's attributions, with a tensor that has axes taken apart."""
    return as_cells(entries[0], axes) if axes and "elements" in entries[0] else entries


def numbers_in(value: Any) -> list[float] | None:
    """The numbers of a feature that lies along an axis; None for any other value."""
    cells = list(value.values()) if isinstance(value, dict) else value
    is_numeric = isinstance(cells, list) and all(type(cell) in (int, float) for cell in cells)
    return cells if is_numeric else None
