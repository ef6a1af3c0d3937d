"""XGBoost's C function for dense rows. Its Python wrapper costs more than predicting one row."""

import ctypes
import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats

_ARRAY = b'{"data": [%d, true], "shape": [%d, %d], "typestr": "<f4", "version": 3}'


def dense_predictor(booster: Any, rounds: int) -> Callable[[np.ndarray, bool], Floats]:
    """A quick predict for float32 matrices. The way to the C function is private, so where it has
    moved, XGBoost's own wrapper does the work.
    """
    try:
        return _DirectPredictor(booster, rounds)
    except (AttributeError, ImportError, TypeError):
        return partial(_through_wrapper, booster, rounds)


def _through_wrapper(booster: Any, rounds: int, table: np.ndarray, raw: bool) -> Floats:
    scores = booster.inplace_predict(
        table,
        iteration_range=(0, rounds),
        predict_type="margin" if raw else "value",
        validate_features=False,
        strict_shape=True,
    )
    return scores.astype(np.float64)


class _DirectPredictor:
    def __init__(self, booster: Any, rounds: int) -> None:
        from xgboost import core

        self._booster, self._check = booster, core._check_call
        self._predict = core._LIB.XGBoosterPredictFromDense
        # Given none, each call makes a proxy, which reads the cgroup's files and doubles a row's
        # time. A call points the proxy at its own rows, so callers take turns.
        self._proxy, self._turn = core._ProxyDMatrix(), threading.Lock()
        self._handles = booster.handle, self._proxy.handle
        options = {"training": False, "missing": np.nan, "strict_shape": True, "cache_id": 0}
        options |= {"iteration_begin": 0, "iteration_end": rounds}
        self._options = [json.dumps(options | {"type": raw}).encode() for raw in (0, 1)]

    def __call__(self, table: np.ndarray, raw: bool) -> Floats:
        """`table` is a C-ordered float32 matrix, with NaN for missing values."""
        array = _ARRAY % (table.ctypes.data, *table.shape)
        shape, axes = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_uint64()
        scores = ctypes.c_void_p()
        results = map(ctypes.byref, (shape, axes, scores))
        booster, proxy = self._handles
        with self._turn:
            self._check(self._predict(booster, array, self._options[raw], proxy, *results))
        stored = ctypes.string_at(scores, 4 * shape[0] * shape[1])
        return np.frombuffer(stored, np.float32).reshape(shape[0], shape[1]).astype(np.float64)
