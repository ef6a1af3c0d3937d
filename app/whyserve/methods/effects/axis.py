"""The points at which a column's effect is measured."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.columns import Column


@dataclass(frozen=True, eq=False)
class Axis:
    position: int
    column: Column
    points: Floats  # canonical
    omitted: int = 0  # the rows' categories that have no point

    @property
    def is_ordered(self) -> bool:
        return not self.column.discrete

    def places(self, rows: Floats) -> Ints:
        """The point that stands for each row: the nearest, or its own category; -1 for none."""
        values, order = rows[:, self.position], np.argsort(self.points)
        points = self.points[order]
        present = points[~np.isnan(points)]
        at = np.searchsorted(present[:-1] / 2 + present[1:] / 2, values)
        at[np.isnan(values)] = len(points) - 1
        same_kind = np.isnan(points[at]) == np.isnan(values)
        fits = same_kind & (self.is_ordered | np.isnan(values) | (points[at] == values))
        return np.where(fits, order[at], -1)
