"""LightGBM's C function for dense rows. Its Python wrapper costs more than predicting one row."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats

_FLOAT64, _ROW_MAJOR, _FIRST_ROUND, _ALL_ROUNDS = 1, 1, 0, -1


def dense_predictor(booster: Any, score_count: int) -> Callable[[Floats, bool], Floats]:
    """A quick predict for dense matrices. The way to the C function is private, so where it has
    moved, LightGBM's own wrapper does the work.
    """
    try:
        return _DirectPredictor(booster, score_count)
    except (AttributeError, ImportError):
        return partial(_through_wrapper, booster)


def _through_wrapper(booster: Any, rows: Floats, raw: bool) -> Floats:
    return booster.predict(rows, raw_score=raw, num_threads=1).reshape(len(rows), -1)


class _DirectPredictor:
    def __init__(self, booster: Any, score_count: int) -> None:
        from lightgbm import basic

        self._predict = basic._LIB.LGBM_BoosterPredictForMat  # type: ignore[attr-defined]
        self._check = basic._safe_call
        self._booster, self._handle = booster, booster._handle  # it lives as long as the booster
        self._score_count = score_count

    def __call__(self, rows: Floats, raw: bool) -> Floats:
        table = np.ascontiguousarray(rows, np.float64)
        scores = np.empty((len(rows), self._score_count))
        status = self._predict(
            self._handle,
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
        self._check(status)
        return scores
