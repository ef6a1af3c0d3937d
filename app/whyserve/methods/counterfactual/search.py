"""A search for any model: grow plans a change at a time, borrow from stored rows, then shrink."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.constraints import FeatureConstraint, values_in
from whyserve.methods.counterfactual.task import Candidate, Task
from whyserve.methods.marginals import distinct_values

SEARCH_EVALUATIONS = 12_000  # about

_QUANTILES = np.linspace(0, 1, 8)  # of its stored values, tried for each column
_NEAR = np.outer([-1, 1], 2.0 ** np.arange(-2, 2)).ravel()  # in scales, from the row's own
_LEVELS_ALONE, _LEVELS = 1_024, 64  # tried as the only change, and with others
_BEAM = 6
_PROMISING_COLUMNS = 12
_NEIGHBOURS, _BORROWINGS = 30, 600
_SHRUNK_PLANS, _ROUNDS, _PROPOSALS = 4, 7, 96
_TIGHTENINGS, _SECTIONS = 8, 64
_ANY_SHARE = np.geomspace(1e-13, 1, _SECTIONS)  # of a move. One is sure to be a single step

Trials = dict[int, Floats]  # by feature: the values to try


def search(task: Task) -> None:
    """Look for cheap plans by scoring the model alone, and leave them in the task."""
    rng = task.context.rng(task.row)
    _grow(task, trial_values(task, rng))
    borrow(task, rng)
    for round_ in range(_ROUNDS):
        if plans := task.cheapest(task.count + _SHRUNK_PLANS - 1):
            task.try_points(np.concatenate([_near(task, p, 0.6**round_, rng) for p in plans]))


def trial_values(task: Task, rng: np.random.Generator) -> Trials:
    return {at: _values(task, free, rng) for at, free in enumerate(task.mutable)}


def _values(task: Task, free: FeatureConstraint, rng: np.random.Generator) -> Floats:
    if free.levels is not None:
        return rng.permutation(free.levels)[:_LEVELS_ALONE]
    (at,), context = free.positions, task.context

    def typical() -> Floats:
        stored = distinct_values(context.sample[:, at])
        return np.quantile(stored, _QUANTILES) if len(stored) else stored

    near = free.centre + (free.scale or 1) * _NEAR
    values = np.concatenate([free.range, context.model.prepared(("typical", at), typical), near])
    values = np.unique(free.allowed(values))
    return values[values != free.own]


def mended(task: Task, points: Floats) -> Floats:
    """The points, where a change that passes a related column takes it along, or stops at it."""
    feature_at = {free.positions: at for at, free in enumerate(task.mutable)}
    for lower, upper, is_strict in task.rules.orders * 2:
        rows = task.rows(points)[0]
        has_risen = rows[:, lower] > task.row[lower]
        for own, other, up, goes_first in (
            (upper, lower, True, has_risen),
            (lower, upper, False, ~has_risen),
        ):
            if (at := feature_at.get((own,))) is None:
                continue
            free, bound = task.mutable[at], rows[:, other]
            bound = np.nextafter(bound, np.inf if up else -np.inf) if is_strict else bound
            is_broken = rows[:, own] < bound if up else rows[:, own] > bound
            is_broken &= unequal(rows[:, [own, other]], task.row[[own, other]]).any(axis=1)
            is_broken &= goes_first | ((other,) not in feature_at)
            points[is_broken, at] = free.allowed(free.rounded(bound[is_broken], up=up))
    return points


@dataclass(frozen=True, eq=False)
class Changes:
    """Points that are each one change away from one of a few states."""

    task: Task
    states: Floats
    origins: Ints  # for each point: its state, the feature that changes, and the new value
    features: Ints
    values: Floats

    @classmethod
    def of(cls, task: Task, states: Floats, values: Trials, *, again: bool = False) -> Changes:
        """Without `again`, a feature that a state has changed stays as it is."""
        pairs = [
            (origin, at)
            for origin, changed in enumerate(unequal(states, task.own))
            for at in values
            if again or not changed[at]
        ]
        counts = [len(values[at]) for _, at in pairs]
        origins, features = np.array(pairs, np.intp).reshape(-1, 2).repeat(counts, axis=0).T
        taken = np.concatenate([[], *(values[at] for _, at in pairs)])
        return cls(task, states, origins, features, taken)

    def points(self, which: slice | Ints) -> Floats:
        points = self.states[self.origins[which]]
        points[np.arange(len(points)), self.features[which]] = self.values[which]
        return mended(self.task, points)

    def tried(self) -> Floats:
        """Each point's distance from the goal, and its cost: shape (2, points)."""
        found = np.empty((2, len(self.values)))
        for part in batches(len(self.values), len(self.task.row)):
            points = self.points(part)
            found[:, part] = self.task.try_points(points), self.task.costs(points)
        return found

    def first_of_each(self, order: Ints) -> Ints:
        """Of these points, the first that changes each feature."""
        return order[np.sort(np.unique(self.features[order], return_index=True)[1])]


def _grow(task: Task, values: Trials) -> None:
    """Keeps the states that are nearest to the goal, and those that gain most for their cost."""
    beam, start = task.own[None], task.goal.distance(task.scores(task.row[None]))[0]
    for depth in range(task.max_changes):
        steps = Changes.of(task, beam, values)
        distances, costs = steps.tried()
        open_ = np.flatnonzero((distances > 0) & np.isfinite(distances))
        nearest = open_[np.argsort(distances[open_], kind="stable")]
        thrifty = open_[
            np.argsort((distances - start)[open_] / np.maximum(costs[open_], 1e-12), kind="stable")
        ]
        if not depth:
            order = np.argsort(distances, kind="stable")
            ranked = list(dict.fromkeys(steps.features[order].tolist()))
            promising = sorted(ranked[: max(_PROMISING_COLUMNS, task.max_changes)])
            values = {
                at: steps.values[order[steps.features[order] == at]][:_LEVELS] for at in promising
            }
        # One state for each column that was changed last, so that the beam holds several ideas.
        kept = [steps.first_of_each(order)[:_BEAM] for order in (nearest, thrifty)]
        beam = steps.points(np.unique(np.concatenate(kept)))


def borrow(task: Task, rng: np.random.Generator) -> None:
    """Try columns of the nearest stored rows that meet the goal, since some changes help only
    together.
    """
    context, width = task.context, len(task.mutable)
    scores = context.model.prepared(
        ("sample scores", task.goal.units), lambda: task.scores(context.sample)
    )
    if not len(rows := context.sample[task.goal.is_met(scores)]):
        return
    donors = np.column_stack([values_in(rows, free.positions) for free in task.mutable])
    order = np.argsort(np.nan_to_num(task.costs(donors), nan=np.inf), kind="stable")
    donors = donors[order[:_NEIGHBOURS]]
    donors = np.column_stack(
        [free.allowed(own) for free, own in zip(task.mutable, donors.T, strict=True)]
    )
    if task.max_changes < width:
        chosen = rng.random((_BORROWINGS, width)).argsort(axis=1) < task.max_changes
        donors = np.where(chosen, donors[rng.integers(len(donors), size=_BORROWINGS)], task.own)
    task.try_points(mended(task, donors))


def _near(task: Task, plan: Candidate, spread: float, rng: np.random.Generator) -> Floats:
    """Cheaper points near a plan: each change scaled or dropped."""
    points = np.tile(plan.point, (_PROPOSALS, 1))
    together = 1 - spread * rng.random(_PROPOSALS)
    for at in sorted(plan.changed):
        free, moved = task.mutable[at], points[:, at]
        if not free.fee:
            apart = 1 + spread * rng.normal(size=_PROPOSALS) * (rng.random(_PROPOSALS) < 0.6)
            moved = free.allowed(free.own + (moved - free.own) * np.maximum(together * apart, 0))
        points[:, at] = np.where(rng.random(_PROPOSALS) < 0.1, free.own, moved)
    points = mended(task, points)
    return points[task.costs(points) < plan.cost]


def tighten(task: Task, *, only_ties: bool) -> None:
    """Take back as much of each change as the goal allows, in the plans that will be given.

    With `only_ties`, that is tried where a change costs the same at any size.
    """
    done: set[Candidate] = set()
    for round_ in range(_TIGHTENINGS):
        shares = np.append(_ANY_SHARE, np.arange(1, _SECTIONS) / _SECTIONS ** (round_ + 1.0))
        plans = [plan for plan in task.cheapest() if plan not in done]
        done.update(plans)
        points = [
            task.varied(plan.point, at, _way_back(task.mutable[at], plan.point[at], shares))
            for plan in plans
            for at in sorted(plan.changed)
            if not only_ties or (task.mutable[at].fee and task.mutable[at].slope)
        ]
        if not points:
            return
        task.try_points(np.concatenate(points))


def _way_back(free: FeatureConstraint, value: float, shares: Floats) -> Floats:
    """The move to this value less some shares of it, and no move at all."""
    values = free.levels
    if values is None or len(values) > len(shares):
        values = free.rounded(value + (free.centre - value) * shares, up=value > free.centre)
        values = np.unique(np.clip(values, *free.range))
    smaller = abs(values - free.centre) < abs(value - free.centre)
    return np.append(values[smaller & bool(free.slope)], free.own)
