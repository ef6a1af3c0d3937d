"""One row's problem, and the plans that the model itself has confirmed."""

import math
from dataclasses import dataclass, field

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.constraints import FeatureConstraint
from whyserve.methods.counterfactual.goal import Goal
from whyserve.model.method import Context


@dataclass(frozen=True, eq=False)
class Candidate:
    row: Floats
    positions: frozenset[int]
    cost: float


@dataclass(eq=False)
class Task:
    context: Context
    row: Floats
    goal: Goal
    mutable: list[FeatureConstraint]
    max_changes: int
    count: int
    plans: dict[frozenset[int], Candidate] = field(default_factory=dict)  # each set's cheapest

    def scores(self, rows: Floats) -> Floats:
        return self.context.model.score_rows(rows, self.goal.units)

    def costs(self, rows: Floats) -> Floats:
        each = (free.cost(self.row[free.position], rows[:, free.position]) for free in self.mutable)
        return sum(each, np.zeros(len(rows)))

    def try_rows(self, rows: Floats) -> Floats:
        """Score changed rows, and keep those that meet the goal. Gives each one's distance."""
        scores = self.scores(rows)
        met = rows[self.goal.is_met(scores)]
        costs, changed = self.costs(met), unequal(met, self.row)
        order = np.argsort(costs, kind="stable")
        for at in order[np.sort(np.unique(changed[order], axis=0, return_index=True)[1])]:
            positions = frozenset(np.flatnonzero(changed[at]).tolist())
            if positions not in self.plans or costs[at] < self.plans[positions].cost:
                self.plans[positions] = Candidate(met[at], positions, float(costs[at]))
        return self.goal.distance(scores)

    def cheapest(self, count: int | None = None) -> list[Candidate]:
        """The cheapest plans, without any that only adds changes to a cheaper one."""
        kept: list[Candidate] = []
        for plan in sorted(self.plans.values(), key=lambda plan: (plan.cost, len(plan.positions))):
            if not any(other.positions < plan.positions for other in kept):
                kept.append(plan)
            if len(kept) == (count or self.count):
                break
        return kept

    def to_beat(self, positions: frozenset[int]) -> float:
        """What a plan that changes these columns must cost less than, to be worth having."""
        best = self.cheapest()
        within = (plan.cost for plan in best if plan.positions <= positions)
        return min([*within, best[-1].cost if len(best) == self.count else math.inf])
