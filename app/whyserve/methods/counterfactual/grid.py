"""The values that a changed column may take: multiples of a step, or a list of levels."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.model.column_values import DIGITS, on_the_clock


@dataclass(frozen=True, eq=False)
class Levels:
    values: Floats  # ascending

    def rounded(self, values: Any, *, up: Any) -> Floats:
        """The next level at or above each value, or at or below it; infinite if there is none."""
        padded = np.concatenate([[-np.inf], self.values, [np.inf]])
        above, below = (np.searchsorted(self.values, values, side) for side in ("left", "right"))
        found: Floats = padded[np.where(up, above + 1, below)]
        return found


@dataclass(frozen=True, eq=False)
class Steps:
    """Each value is the float that its decimal text is read as, so it can be typed in again."""

    step: Fraction
    is_continuous: bool  # then a value also has at most `DIGITS` significant digits
    is_float32: bool

    def rounded(self, values: Any, *, up: Any) -> Floats:
        """The next value of the grid at or above each value, or at or below it."""
        sign = np.where(up, 1.0, -1.0)
        values = np.asarray(values, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_float32:
                near = values.astype(np.float32)
                beyond = np.nextafter(near, (sign * np.inf).astype(np.float32))
                values = np.where(sign * (near - values) < 0, beyond, near).astype(float)
            top, bottom = self._fractions(values)
            count = np.rint(values * bottom / top)
            found = values  # where floats are too far apart for another step to show
            for steps in (count + sign, count):
                each = steps * top / bottom
                each = each.astype(np.float32).astype(float) if self.is_float32 else each
                found = np.where((sign * (each - values) >= 0) & np.isfinite(each), each, found)
        return found + 0.0

    def step_within(self, low: float, high: float) -> float | None:
        """The distance between neighbours in this range, if it is the same throughout."""
        top, bottom = self._fractions(np.array([low, high, np.clip(0, low, high)]))
        return float(np.max(top / bottom)) if not np.ptp(top / bottom) else None

    def _fractions(self, values: Floats) -> tuple[Any, Any]:
        """The step at each value, as two whole numbers, whose quotient is rounded only once."""
        top, bottom = float(self.step.numerator), float(self.step.denominator)
        if not self.is_continuous:
            return top, bottom
        sizes = np.clip(abs(values), 10.0 ** (DIGITS - 1) / bottom, 1e300)
        exponents = np.floor(np.log10(sizes))
        exponents -= DIGITS - 1 + (abs(values) < 10.0**exponents)
        exponents = np.maximum(exponents, -np.rint(np.log10(bottom)))
        return 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)


@dataclass(frozen=True, eq=False)
class LocalSteps(Steps):
    """Moments that are multiples of a step on a time zone's clock, such as its midnights."""

    timezone: str

    def rounded(self, values: Any, *, up: Any) -> Floats:
        values, up = np.broadcast_arrays(np.asarray(values, dtype=float), up)
        whole = np.where(up, np.ceil(values), np.floor(values))
        found = super().rounded(whole + self._offsets(whole), up=up)
        return found - self._offsets(found - self._offsets(whole))

    def step_within(self, low: float, high: float) -> float | None:
        return None

    def _offsets(self, moments: Floats) -> Floats:
        known = np.where(np.isfinite(moments), moments, 0.0)
        return on_the_clock(known.ravel(), self.timezone).reshape(known.shape) - known


Grid = Levels | Steps
