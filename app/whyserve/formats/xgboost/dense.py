"""XGBoost's C function for dense rows. Its Python wrapper costs more than predicting one row."""

import ctypes
import json
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats

_ARRAY = b'{"data": [%d, true], "shape": [%d, %d], "typestr": "<f4", "version": 3}'


class DensePredictor:
    def __init__(self, booster: Any, rounds: int) -> None:
        from xgboost import core

        self._booster, self._check = booster, core._check_call
        self._predict = core._LIB.XGBoosterPredictFromDense
        options = {"training": False, "missing": np.nan, "strict_shape": True, "cache_id": 0}
        options |= {"iteration_begin": 0, "iteration_end": rounds}
        self._options = [json.dumps(options | {"type": raw}).encode() for raw in (0, 1)]

    def __call__(self, table: np.ndarray, raw: bool) -> Floats:
        """`table` is a C-ordered float32 matrix, with NaN for gaps."""
        array = _ARRAY % (table.ctypes.data, *table.shape)
        shape, axes = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_uint64()
        scores = ctypes.c_void_p()
        results = map(ctypes.byref, (shape, axes, scores))
        self._check(self._predict(self._booster.handle, array, self._options[raw], None, *results))
        stored = ctypes.string_at(scores, 4 * shape[0] * shape[1])
        return np.frombuffer(stored, np.float32).reshape(shape[0], shape[1]).astype(np.float64)
