"""LightGBM's C function for dense rows. Its Python wrapper costs more than predicting one row."""

import ctypes
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats

_FLOAT64, _ROW_MAJOR, _FIRST_ROUND, _ALL_ROUNDS = 1, 1, 0, -1


def predict_dense(booster: Any, rows: Floats, score_count: int, raw: bool) -> Floats:
    from lightgbm import basic

    table, scores = np.ascontiguousarray(rows, np.float64), np.empty((len(rows), score_count))
    status = basic._LIB.LGBM_BoosterPredictForMat(  # type: ignore[attr-defined]
        booster._handle,
        ctypes.c_void_p(table.ctypes.data),
        _FLOAT64,
        *table.shape,
        _ROW_MAJOR,
        int(raw),
        _FIRST_ROUND,
        _ALL_ROUNDS,
        b"num_threads=1 verbosity=-1",
        ctypes.byref(ctypes.c_int64()),
        ctypes.c_void_p(scores.ctypes.data),
    )
    basic._safe_call(status)
    return scores
