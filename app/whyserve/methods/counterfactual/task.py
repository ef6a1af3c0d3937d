"""One row's problem, and the plans that the model itself has confirmed.

A point has a value for each mutable feature, and stands for the row with those values.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.constraints import Cells
from whyserve.methods.counterfactual.features import Features
from whyserve.methods.counterfactual.goal import Goal
from whyserve.model.method import Context


@dataclass(frozen=True, eq=False)
class Candidate:
    point: Floats
    changed: frozenset[int]  # by their places in the point
    cost: float  # with what breaks ties


class Task:
    def __init__(
        self,
        context: Context,
        row: Floats,
        goal: Goal,
        features: Features,
        max_changes: int,
        count: int = 1,
    ) -> None:
        self.context, self.row, self.goal = context.with_texts(features.texts), row, goal
        self.mutable, self.rules = features.of_row(row)
        self.max_changes, self.count = max_changes, count
        self.plans: dict[frozenset[int], Candidate] = {}  # each set of features' cheapest
        self.own, self._centres, self._fees, self._slopes = (
            np.array([getattr(free, name) for free in self.mutable], dtype=float)
            for name in ("own", "centre", "fee", "slope")
        )
        self._columns = [at for at, free in enumerate(self.mutable) if len(free.positions) == 1]
        self._positions = [self.mutable[at].positions[0] for at in self._columns]
        self._others = [
            at
            for at, free in enumerate(self.mutable)
            if free.positions[1:] or at in self.rules.tied
        ]

    def scores(self, rows: Floats) -> Floats:
        return self.context.model.score_rows(rows, self.goal.units)

    def costs(self, points: Floats) -> Floats:
        each = self._fees + self._slopes * abs(points - self._centres)
        costs: Floats = np.where(unequal(points, self.own), each, 0.0).sum(axis=1)
        return costs

    def stated_cost(self, plan: Candidate) -> float:
        """Without what breaks ties."""
        changes = ((self.mutable[at], plan.point[at]) for at in sorted(plan.changed))
        return float(
            sum(free.fee or abs(to - free.own) / (free.scale or 1) for free, to in changes)
        )

    def cells(self, features: Iterable[int], values: Floats) -> Cells:
        """The columns of some features, from their values, shape (rows, those features)."""
        each = (self.mutable[at].as_cells(own) for at, own in zip(features, values.T, strict=True))
        return {position: column for cells in each for position, column in cells.items()}

    def rows(self, points: Floats) -> tuple[Floats, Bools]:
        """Each point's row, with its computed columns; and whether it obeys the rules."""
        rows = np.tile(self.row, (len(points), 1))
        rows[:, self._positions] = points[:, self._columns]
        cells = self.cells(self._others, points[:, self._others])
        allowed = self.rules.complete(cells, len(points))
        for position, column in cells.items():
            rows[:, position] = column
        return rows, allowed

    def varied(self, point: Floats, feature: int, values: Floats) -> Floats:
        """The point with each of these values for one feature."""
        points = np.tile(point, (len(values), 1))
        points[:, feature] = values
        return points

    def try_points(self, points: Floats) -> Floats:
        """Score points, and keep those that meet the goal. Gives each one's distance from it,
        which is infinite if it isn't allowed.
        """
        distances = np.full(len(points), np.inf)
        for part in batches(len(points), len(self.row)):
            rows, allowed = self.rows(points[part])
            allowed &= unequal(points[part], self.own).sum(axis=1) <= self.max_changes
            if allowed.any():
                scores = self.scores(rows[allowed])
                distances[part][allowed] = self.goal.distance(scores)
                self._keep(points[part][allowed][self.goal.is_met(scores)])
        return distances

    def _keep(self, met: Floats) -> None:
        costs, changed = self.costs(met), unequal(met, self.own)
        order, seen = np.argsort(costs, kind="stable"), set()
        for at, key in zip(order.tolist(), map(bytes, np.packbits(changed[order], 1)), strict=True):
            if key not in seen:
                seen.add(key)
                features = frozenset(np.flatnonzero(changed[at]).tolist())
                if features not in self.plans or costs[at] < self.plans[features].cost:
                    self.plans[features] = Candidate(met[at].copy(), features, float(costs[at]))

    def cheapest(self, count: int | None = None) -> list[Candidate]:
        """The cheapest plans, without any that only adds changes to a cheaper one."""
        kept: list[Candidate] = []
        for plan in sorted(self.plans.values(), key=lambda plan: (plan.cost, len(plan.changed))):
            if not any(other.changed < plan.changed for other in kept):
                kept.append(plan)
            if len(kept) == (count or self.count):
                break
        return kept

    def to_beat(self, features: frozenset[int] = frozenset()) -> float:
        """What a plan that changes these features must cost less than, to be worth having."""
        best = self.cheapest()
        within = (plan.cost for plan in best if plan.changed <= features)
        return min([*within, best[-1].cost if len(best) == self.count else math.inf])
