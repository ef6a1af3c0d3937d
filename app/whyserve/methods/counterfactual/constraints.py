"""What one feature of one row may become, and what that costs."""

import math
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.cached import cached_property
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.grid import Grid, Levels

Cells = dict[int, Floats]  # by position: a column's values in several rows

# What a move across its whole range adds to a change that costs 1 at any size. It breaks ties.
TIE = 1e-8


@dataclass(frozen=True, eq=False)
class FeatureConstraint:
    """A feature is a column, or one-hot columns. Their value is the place of the one that is on."""

    positions: tuple[int, ...]
    cells: Floats  # the row's, at those positions
    own: float
    grid: Grid | None  # None for a computed column that may take any number
    reach: tuple[float, float]  # the least and the most that it may be
    direction: str | None = None
    scale: float | None = None  # None for categories
    median: float = math.nan  # NaN where the values have no order
    is_filled: bool = False  # whether the row's value is missing, or an unknown category
    is_stretched: bool = False  # whether `reach` ends at the row's own value, past the data's

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and the most that it may become. It is empty if the first is greater."""
        low, high = self.reach
        if not self.is_filled:
            low = max(low, self.own) if self.direction == "increase" else low
            high = min(high, self.own) if self.direction == "decrease" else high
        if self.grid is not None and low <= high:
            low, high = self.grid.rounded([low, high], up=[True, False]).tolist()
        return low, high

    @property
    def can_change(self) -> bool:
        low, high = self.range
        return low <= high and not low == self.own == high

    @cached_property
    def levels(self) -> Floats | None:
        """All that it may become, ascending; None if it moves by steps."""
        if not isinstance(self.grid, Levels):
            return None
        (low, high), values = self.range, self.grid.values
        return values[(low <= values) & (values <= high) & (values != self.own)]

    @cached_property
    def centre(self) -> float:
        """The value from which a move is measured."""
        if not self.is_filled:
            return self.own
        if self.grid is None or math.isnan(self.median):
            return 0.0
        ends = np.clip(self.grid.rounded([self.median] * 2, up=[False, True]), *self.range)
        return float(ends[abs(ends - self.median).argmin()])

    @property
    def fee(self) -> float:
        """What any change costs, whatever its size."""
        return float(self.scale is None or self.is_filled)

    @property
    def slope(self) -> float:
        """What a change costs for each unit that it goes from the centre."""
        if self.scale is not None and not self.fee:
            return 1 / self.scale
        return 0.0 if math.isnan(self.median) else TIE / (self.reach[1] - self.reach[0] or 1.0)

    def cost(self, values: Floats) -> Floats:
        """Of each of these new values."""
        return self.fee + self.slope * abs(values - self.centre)

    def rounded(self, values: Floats, *, up: bool | Bools) -> Floats:
        return values if self.grid is None else self.grid.rounded(values, up=up)

    def allowed(self, values: Floats) -> Floats:
        """Each value moved on to one that the feature may take, or left as the row's own."""
        moved = np.clip(self.rounded(values, up=values > self.centre), *self.range)
        if math.isnan(self.median):
            moved = np.where(moved == values, moved, self.own)
        return np.where(np.isnan(values) | (values == self.own), self.own, moved)

    def takes_any(self, low: Floats, high: Floats) -> Bools:
        """Whether it may stay or become something from each `low` to its `high`."""
        first = self.rounded(np.maximum(low, self.range[0]), up=True)
        return (first <= np.minimum(high, self.range[1])) | ((low <= self.own) & (self.own <= high))

    def as_cells(self, values: Floats) -> Cells:
        if len(self.positions) == 1:
            return {self.positions[0]: values}
        changed = unequal(values, np.array(self.own))
        return {
            at: np.where(changed, values == place, self.cells[place])
            for place, at in enumerate(self.positions)
        }


def values_in(rows: Floats, positions: tuple[int, ...]) -> Floats:
    """A feature's value in each row. For one-hot columns, -1 is none, and NaN is no one level."""
    if len(positions) == 1:
        return rows[:, positions[0]]
    cells = rows[:, positions]
    on = (cells == 1).sum(axis=1)
    is_level = (on <= 1) & (on + (cells == 0).sum(axis=1) == len(positions))
    return np.where(is_level, np.where(on, cells.argmax(axis=1), -1), np.nan)
