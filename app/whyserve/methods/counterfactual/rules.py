"""What ties one row's columns together: computed columns, and relations."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.schema import Schema
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.constraints import Cells, FeatureConstraint
from whyserve.model.actions import Comparison
from whyserve.model.formulas import Formula


class Order(NamedTuple):
    """The column at `lower` stays at or below the one at `upper`."""

    lower: int
    upper: int
    is_strict: bool


class Rules:
    """A rule applies once a plan changes a column that it reads, and none of those is missing."""

    def __init__(
        self,
        schema: Schema,
        row: Floats,
        features: Sequence[FeatureConstraint],
        computed: Sequence[tuple[Formula, FeatureConstraint]],
        relations: Sequence[tuple[int, Comparison, int]],
    ) -> None:
        self._schema, self._row = schema, row
        # For each column that can change, the features that change it.
        self.movers = {at: {index} for index, each in enumerate(features) for at in each.positions}
        self.computed = []
        ties = []
        for formula, allowed in computed:
            if movers := self._movers_of(*formula.parts):
                self.movers[formula.position] = movers
                self.computed.append((formula, allowed))
                ties.append(movers)
        self.orders = []
        for left, comparison, right in relations:
            if movers := self._movers_of(left, right):
                is_strict = "=" not in comparison
                self.orders += [Order(left, right, is_strict)] * (comparison[0] != ">")
                self.orders += [Order(right, left, is_strict)] * (comparison[0] != "<")
                ties.append(movers)
        # For each feature that some rule reads, all those that rules tie it to, itself included.
        self.tied: dict[int, frozenset[int]] = {}
        for tie in ties:
            joined = frozenset(tie).union(*(self.tied.get(index, ()) for index in tie))
            self.tied |= dict.fromkeys(joined, joined)

    def _movers_of(self, *positions: int) -> set[int]:
        return {index for at in positions for index in self.movers.get(at, ())}

    def complete(self, cells: Cells, count: int) -> Bools:
        """Add the computed columns to so many rows' changed cells. Gives which are allowed."""
        return self.bound(cells, cells, count)

    def bound(self, low: Cells, high: Cells, count: int) -> Bools:
        """`complete` for boxes of rows, each with every cell from its `low` to its `high`.

        A box holds no allowed row if it gives False, and none outside the bounds that are added.
        """
        row, possible = self._row, np.ones(count, bool)
        changed: dict[int, Any] = {at: unequal(values, row[at]) for at, values in low.items()}

        def ends(at: int) -> Sequence[Any]:
            return [side.get(at, row[at]) for side in ([low] if low is high else [low, high])]

        for formula, allowed in self.computed:
            at, parts = formula.position, [*map(ends, formula.parts)]
            moves = reduce(np.logical_or, (changed.get(part, False) for part in formula.parts))
            if not np.ndim(moves):
                continue
            moves = moves & ~np.isnan(sum(part[0] for part in parts))
            corners = formula.corners(parts)
            least, most = reduce(np.minimum, corners), reduce(np.maximum, corners)
            if formula.operator == "/":
                right, divisor_moves = parts[1], changed.get(formula.right, np.False_)
                is_zero = (right[0] == 0) & (right[-1] == 0)
                possible &= ~(is_zero & divisor_moves)
                moves &= ~is_zero  # it has no value, as before
                spans_zero = (right[0] <= 0) & (right[-1] >= 0)
                least, most = (
                    np.where(spans_zero, -np.inf, least),
                    np.where(spans_zero, np.inf, most),
                )
            with np.errstate(over="ignore"):
                least, most = map(self._schema.columns[at].canonical, (least, most))
            low[at], high[at] = np.where(moves, least, row[at]), np.where(moves, most, row[at])
            changed[at] = moves
            possible &= ~moves | allowed.takes_any(least, most)
        for lower, upper, is_strict in self.orders:
            least, most = ends(lower)[0], ends(upper)[-1]
            is_broken = least >= most if is_strict else least > most
            possible &= ~(is_broken & (changed.get(lower, False) | changed.get(upper, False)))
        return possible
