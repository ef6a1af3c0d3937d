"""Read a predict call's reply as named outputs, each of shape (rows, width)."""

import math
from typing import Any

import numpy as np

from whyserve.formats.scores import Unusable

Outputs = dict[str, np.ndarray]


def read_outputs(protocol: str, reply: Any, row_count: int, one_a_call: bool) -> Outputs:
    try:
        outputs = _tensors(reply) if protocol == "v2" else _predictions(reply)
    except (KeyError, TypeError, ValueError, OverflowError):
        expected = "outputs with name, shape and data" if protocol == "v2" else "predictions"
        raise Unusable(f"the wrong shape: expected {expected}, of one size for each row") from None
    if not outputs:
        raise Unusable("no outputs")
    for values in outputs.values():
        # A model that takes one row a call need not have an axis for rows.
        if (values.shape[:1] != (row_count,) and not one_a_call) or not values.size:
            raise Unusable(f"the wrong shape: {list(values.shape)} for {row_count} rows")
    return {name: values.reshape(row_count, -1) for name, values in outputs.items()}


def _tensors(reply: Any) -> Outputs:
    """Data is row-major, whether flat or nested."""
    return {str(o["name"]): _array(o["data"]).reshape(o["shape"]) for o in reply["outputs"]}


def _predictions(reply: Any) -> Outputs:
    """A list of rows, of objects with named outputs, or an object of such lists."""
    predictions = reply if isinstance(reply, list) else reply["predictions"]
    if isinstance(predictions, dict):
        return {name: _array(values) for name, values in predictions.items()}
    if predictions and isinstance(predictions[0], dict):
        return {name: _array([row[name] for row in predictions]) for name in predictions[0]}
    return {"predictions": _array(predictions)}


def _array(data: Any) -> np.ndarray:
    """Floats, if every cell is a number or stands for one that JSON can't hold. Else objects."""
    cells = np.array(data, dtype=object)
    flat = cells.ravel().tolist()
    kinds = set(map(type, flat))
    if list in kinds:
        raise ValueError("uneven lists")
    if kinds <= {int, float}:
        return cells.astype(np.float64)
    if any(cell in (None, "NaN", "Infinity", "-Infinity") for cell in flat):
        return np.full(cells.shape, math.nan)
    return cells
