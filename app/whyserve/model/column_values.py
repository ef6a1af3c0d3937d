"""The values that one column takes in the registered data: its levels, or its resolution."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.heavy import pd

FEW_LEVELS = 12
DIGITS = 6  # significant ones, for a column that no number of decimals holds
SECOND = 1e6  # in a date's canonical form

_ROWS_PER_LEVEL, _LEAST_ROWS = 5, 20  # with fewer rows, few values are no sign of levels
_PERIODS = (86_400, 3_600, 60, 1)  # in seconds
_MOST_DECIMALS = 300
# The most steps up to a column's largest value. Any float would fit a finer grid by chance.
_MOST_STEPS = {np.float32: 2**22, np.float64: 1e12}
_FIRST_VALUES = 32


@dataclass(frozen=True)
class ColumnValues:
    """All numbers are in the column's canonical form."""

    median: float | None = None
    # Every value, if there are few, or if the column's type lists some that the data lacks.
    levels: tuple[float, ...] | None = None
    decimals: int = 0  # the fewest that hold every value, or `DIGITS` digits of the smallest
    is_continuous: bool = False  # whether no number of decimals holds them
    period: float | None = None  # for dates and durations: the day, hour, minute or second

    @property
    def step(self) -> float:
        return self.period or float(f"1e-{self.decimals}")

    @classmethod
    def of(cls, column: Column, cells: Floats) -> ColumnValues:
        if column.open_ended or column.unread or column.kind in ("tensor", "image"):
            return cls()
        if not len(cells := np.sort(cells[~np.isnan(cells)])):
            return cls()
        median = float(cells[(len(cells) - 1) // 2] / 2 + cells[len(cells) // 2] / 2)
        distinct = cells[np.append(True, cells[1:] != cells[:-1])]
        if column.discrete:
            is_listed = column.kind == "boolean" or column.dtype.startswith("category")
            return cls(median, tuple(distinct.tolist()) if is_listed else None)
        are_few = len(distinct) <= min(FEW_LEVELS, len(cells) // _ROWS_PER_LEVEL)
        levels = tuple(distinct.tolist()) if are_few and len(cells) >= _LEAST_ROWS else None
        if column.kind == "datetime" or column.is_duration:
            periods = (each * (1.0 if column.is_duration else SECOND) for each in _PERIODS)
            clock = on_the_clock(distinct, column.timezone) if column.timezone else distinct
            period = next((each for each in periods if not (clock % each).any()), None)
            if period or not column.is_duration:
                return cls(median, levels, period=period or SECOND)
        if (decimals := _decimals(distinct)) is not None:
            return cls(median, levels, decimals)
        decimals = DIGITS - 1 - math.floor(math.log10(np.abs(distinct[distinct != 0]).min()))
        return cls(median, levels, min(max(decimals, 0), _MOST_DECIMALS), is_continuous=True)


def on_the_clock(moments: Floats, timezone: str) -> Floats:
    """Canonical dates, as those without a zone that the clocks there show."""
    local = pd.to_datetime(moments.astype(np.int64), unit="us", utc=True).tz_convert(timezone)
    return np.asarray(local.tz_localize(None).as_unit("us").astype(np.int64), dtype=float)


def _decimals(values: Floats) -> int | None:
    """The fewest decimals that hold these ascending values, but for the rounding of floats."""
    if (values == np.trunc(values)).all():
        return 0
    largest = max(-values[0], values[-1])
    with np.errstate(over="ignore"):
        kind = np.float32 if (values.astype(np.float32) == values).all() else np.float64
    # Float32 holds 0.125 exactly and 0.1 only nearly, so it may do either.
    for each in dict.fromkeys([kind, np.float64]):
        most = math.floor(math.log10(_MOST_STEPS[each]) - math.log10(largest))
        powers = 10.0 ** np.arange(min(most, _MOST_DECIMALS) + 1)
        first = values[:: max(1, len(values) // _FIRST_VALUES)]
        for decimals in np.flatnonzero(_fits(first, powers[:, None], each).all(axis=1)):
            if _fits(values, powers[decimals], each).all():
                return int(decimals)
    return None


def _fits(values: Floats, power: np.ndarray, kind: type[np.floating]) -> np.ndarray:
    near = np.rint(values * power) / power
    if kind is np.float32:
        return np.asarray(near.astype(kind) == values)
    # A difference of two decimals is off by the rounding of the larger one.
    return np.asarray(np.abs(near - values) <= 1e-15 * np.abs(values) + 1e-7 / power * (near != 0))
