"""A forecaster of electricity demand. Its data is simulated: heat and workdays raise the load."""

from operator import methodcaller
from typing import Any

import numpy as np

_DAYS, _LAGS, _HORIZONS = 400, 7, 3


def demand() -> dict[str, Any]:
    """From a week's load and temperature to the next three days' load, and their total."""
    from scipy.signal import lfilter
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    rng, day = np.random.default_rng(0), np.arange(_DAYS)
    temp = 24 + lfilter([1], [1, -0.8], rng.normal(0, 3, _DAYS))
    load = 190 + 25 * (day % 7 < 5) + 5 * (temp - 25).clip(0) + rng.normal(0, 8, _DAYS)
    days = np.column_stack([load, temp]).round()
    spans = np.stack([days[at : at + _LAGS + _HORIZONS] for at in day[: -_LAGS - _HORIZONS]])
    windows, ahead = spans[:, :_LAGS], spans[:, _LAGS:, 0]
    labels = np.column_stack([ahead, ahead.sum(axis=1)])
    flatten = FunctionTransformer(methodcaller("reshape", -1, windows[0].size))
    return {
        "model": make_pipeline(flatten, Ridge()).fit(windows, labels),
        "data": windows,
        "labels": labels,
        "axes": {"lag": range(-_LAGS, 0), "series": ["load", "temp"]},
        "outputs": [*(f"day {at + 1}" for at in range(_HORIZONS)), "total"],
    }
