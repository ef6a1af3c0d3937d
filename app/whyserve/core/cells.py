"""Cells that JSON has no type for: decimals, durations and intervals."""

from __future__ import annotations

import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.heavy import pd

_INTERVAL = re.compile(r"\s*([\[(])(.+),(.+)([\])])\s*")
_LONGEST_INTERVAL = 200
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}


def to_decimals(values: Floats) -> pd.Series[Any]:
    cells = [np.nan if np.isnan(value) else Decimal(repr(value)) for value in values.tolist()]
    return pd.Series(cells, dtype=object)


def seconds_in(duration: str | timedelta) -> float:
    """The seconds in a duration such as "P2DT3H" or "2 days 03:00:00", to the microsecond."""
    # pandas would take bare digits for nanoseconds.
    has_unit = not isinstance(duration, str) or re.search(r"[A-Za-z:]", duration)
    parsed = pd.to_timedelta(duration, errors="coerce") if has_unit else None
    if parsed is None or pd.isna(parsed):
        raise ValueError("expected seconds, an ISO 8601 duration such as P2DT3H, or null")
    return int(parsed.as_unit("us").asm8.astype(np.int64)) / 1e6


def to_durations(seconds: Floats, dtype: str) -> pd.Series[Any]:
    durations = pd.Series(pd.to_timedelta(np.round(seconds * 1e6), unit="us"))
    return durations.astype(pd.api.types.pandas_dtype(dtype))


def interval_of(text: str, dtype: str) -> pd.Interval[Any]:
    """Read an interval as pandas prints it."""
    kind = _interval_dtype(dtype)
    opening, closing = list(_BRACKETS[kind.closed])
    found = _INTERVAL.fullmatch(text[:_LONGEST_INTERVAL])
    if not found or (found[1], found[4]) != (opening, closing):
        raise ValueError(f"expected an interval such as {opening}1, 2{closing}, or null")
    ends = [found[2].strip(), found[3].strip()]
    if kind.subtype.kind in "iu":  # pandas prints 1 as 1.0 in a column with a missing value
        ends = [end.removesuffix(".0") for end in ends]
    left, right = pd.Series(ends, dtype=object).astype(kind.subtype).tolist()
    return pd.Interval(left, right, kind.closed)


def to_intervals(texts: pd.Series[Any], dtype: str) -> pd.Series[Any]:
    """A categorical series of printed intervals, as intervals of this pandas type."""
    kind = _interval_dtype(dtype)
    intervals = [interval_of(text, dtype) for text in texts.cat.categories]
    categories: Any = pd.IntervalIndex(intervals, dtype=kind)
    labelled = texts.cat.rename_categories(categories)
    if dtype.startswith("category"):
        return labelled
    return pd.Series(labelled.cat.categories.array.take(texts.cat.codes, allow_fill=True))


def _interval_dtype(dtype: str) -> Any:
    """The `IntervalDtype` of a column of intervals, or of a categorical column's categories."""
    inner = dtype.removeprefix("category[")[:-1] if dtype.startswith("category") else dtype
    return pd.api.types.pandas_dtype(inner)
