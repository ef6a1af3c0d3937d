"""A search for any model: grow plans a change at a time, borrow from stored rows, then shrink."""

from functools import partial

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.constraints import FeatureConstraint
from whyserve.methods.counterfactual.task import Task

SEARCH_EVALUATIONS = 12_000  # about

_VALUES = 16  # tried for each column
_CATEGORIES = 64
_BEAM = 6
_PROMISING_COLUMNS = 12
_NEIGHBOURS, _BORROWINGS = 30, 600
_SHRUNK_PLANS, _ROUNDS, _PROPOSALS = 4, 8, 96


def search(task: Task) -> None:
    """Look for cheap plans by scoring the model alone, and leave them in the task."""
    rng = task.context.rng(task.row)
    values = {free: found for free in task.mutable if len(found := _values(task, free, rng))}
    if not values:
        return
    _grow(task, values)
    _borrow(task, list(values), rng)
    for round_ in range(_ROUNDS):
        plans = task.cheapest(task.count + _SHRUNK_PLANS - 1)
        proposals = [_near(task, plan.row, plan.cost, 0.6**round_, rng) for plan in plans]
        if proposals and len(rows := np.concatenate(proposals)):
            task.try_rows(rows)


def _values(task: Task, free: FeatureConstraint, rng: np.random.Generator) -> Floats:
    own = float(task.row[free.position])
    if free.choices is not None:
        return rng.permutation(free.choices_from(own))[:_CATEGORIES]
    low, high = free.range_from(own)
    typical: Floats = (
        np.quantile(free.typical, np.linspace(0, 1, _VALUES // 2))
        if len(free.typical)
        else free.typical
    )
    near = own + free.scale * np.outer([-1, 1], 2.0 ** np.arange(-2, 2)).ravel()
    values = np.unique(_allowed(free, own, np.array([low, high, *typical, *near[near == near]])))
    return values[values != own] if low <= high else values[:0]


def _allowed(free: FeatureConstraint, own: float, values: Floats) -> Floats:
    """Each value moved to one that the column may take, or else the row's own."""
    if free.choices is not None:
        return np.where(np.isin(values, free.choices_from(own)), values, own)
    low, high = free.range_from(own)
    moved = np.clip(free.rounded(values, up=values > own), low, high)
    return np.where(np.isnan(values) | (values == own) | (low > high), own, moved)


def _grow(task: Task, values: dict[FeatureConstraint, Floats]) -> None:
    """Keeps the states that are nearest to the goal, and those that gain most for their cost."""
    beam, start = task.row[None], task.goal.distance(task.scores(task.row[None]))[0]
    for depth in range(task.max_changes):
        steps = [
            (at, free.position, value)
            for at, state in enumerate(beam)
            for free, own in values.items()
            if not unequal(state[free.position], task.row[free.position])
            for value in own
        ]
        if not steps:
            return
        origins, positions, taken = map(np.array, zip(*steps, strict=True))

        states = partial(_stepped, beam, origins, positions, taken)
        parts = map(states, batches(len(steps), len(task.row)))
        distances, costs = np.hstack([[task.try_rows(rows), task.costs(rows)] for rows in parts])
        open_ = np.flatnonzero(distances > 0)
        nearest = open_[np.argsort(distances[open_], kind="stable")]
        thrifty = open_[
            np.argsort((distances - start)[open_] / np.maximum(costs[open_], 1e-12), kind="stable")
        ]
        if not depth:
            ranked = dict.fromkeys(positions[np.argsort(distances, kind="stable")].tolist())
            promising = list(ranked)[: max(_PROMISING_COLUMNS, task.max_changes)]
            values = {free: own for free, own in values.items() if free.position in promising}
        # One state for each column that was changed last, so that the beam holds several ideas.
        kept = [
            order[np.sort(np.unique(positions[order], return_index=True)[1])[:_BEAM]]
            for order in (nearest, thrifty)
        ]
        beam = states(np.unique(np.concatenate(kept)))


def _stepped(
    beam: Floats, origins: Ints, positions: Ints, taken: Floats, which: slice | Ints
) -> Floats:
    rows = beam[origins[which]]
    rows[np.arange(len(rows)), positions[which]] = taken[which]
    return rows


def _borrow(task: Task, mutable: list[FeatureConstraint], rng: np.random.Generator) -> None:
    """Try columns of the nearest stored rows that meet the goal, since some changes help only
    together.
    """
    context = task.context
    scores = context.model.prepared(
        ("sample scores", task.goal.units), lambda: task.scores(context.sample)
    )
    donors = context.sample[task.goal.is_met(scores)]
    if not len(donors):
        return
    donors = donors[
        np.argsort(np.nan_to_num(task.costs(donors), nan=np.inf), kind="stable")[:_NEIGHBOURS]
    ]
    lent = donors[rng.integers(len(donors), size=_BORROWINGS)]
    chosen = (
        rng.random((_BORROWINGS, len(mutable))).argsort(axis=1).argsort(axis=1) < task.max_changes
    )
    rows = np.tile(task.row, (_BORROWINGS, 1))
    for free, takes in zip(mutable, chosen.T, strict=True):
        rows[takes, free.position] = _allowed(
            free, task.row[free.position], lent[takes, free.position]
        )
    task.try_rows(rows)


def _near(
    task: Task, changed: Floats, cost: float, spread: float, rng: np.random.Generator
) -> Floats:
    """Cheaper rows near a plan: each change scaled or dropped."""
    rows = np.tile(changed, (_PROPOSALS, 1))
    together = 1 - spread * rng.random(_PROPOSALS)
    for free in task.mutable:
        own, value = task.row[free.position], changed[free.position]
        if not unequal(own, value):
            continue
        moved = np.full(_PROPOSALS, value)
        if free.choices is None and own == own:
            apart = 1 + spread * rng.normal(size=_PROPOSALS) * (rng.random(_PROPOSALS) < 0.6)
            moved = _allowed(free, own, own + (value - own) * np.maximum(together * apart, 0))
        rows[:, free.position] = np.where(rng.random(_PROPOSALS) < 0.1, own, moved)
    return rows[task.costs(rows) < cost]
