"""A column's `Constraint` in canonical numbers: checked, and narrowed by another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.model.actions import Constraint
from whyserve.model.column_values import SECOND


@dataclass(frozen=True, eq=False)
class Limits:
    low: float = math.nan  # NaN leaves it to the data
    high: float = math.nan
    direction: str | None = None
    values: Floats | None = None  # ascending
    step: Fraction | None = None

    @classmethod
    def parse(cls, column: Column, given: Constraint, texts: dict[int, str]) -> Limits:
        """A ValueError says what is wrong. New categories are added to `texts`."""
        low, high = (column.parse(end, texts) for end in (given.min, given.max))
        is_unordered = column.kind == "text" and not column.ordered
        if is_unordered and (given.direction or not np.isnan([low, high]).all()):
            raise ValueError("its categories have no order; list the values that it may take")
        if column.kind == "text" and (low < 0 or high < 0):
            raise ValueError("min and max must be among its categories")
        if low > high:
            raise ValueError("min is above max")
        values = None
        if given.values is not None:
            values = np.unique([column.parse(value, texts) for value in given.values])
            if np.isnan(values).any():
                raise ValueError("a plan never makes a value missing")
        step = None if given.step is None else Fraction(repr(given.step))
        if step and column.discrete:
            raise ValueError("a category has no step; list the values that it may take")
        if step and column.kind in ("integer", "datetime") and step.denominator > 1:
            raise ValueError("its step must be a whole number")
        if step and column.kind == "datetime":
            step *= int(SECOND)
        return cls(low, high, given.direction, values, step)

    def narrowed(self, other: Limits) -> Limits:
        """What both allow. A ValueError says why that is nothing."""
        if self.direction and other.direction not in (None, self.direction):
            raise ValueError(f"the model's actions only let it {self.direction}")
        if self.step and other.step and other.step % self.step:
            raise ValueError("its step must be a multiple of the one in the model's actions")
        low, high = float(np.fmax(self.low, other.low)), float(np.fmin(self.high, other.high))
        values = other.values if self.values is None else self.values
        if values is not None and other.values is not None:
            values = np.intersect1d(values, other.values)
        if low > high:
            raise ValueError("this lies outside the range in the model's actions")
        return Limits(low, high, self.direction or other.direction, values, other.step or self.step)
