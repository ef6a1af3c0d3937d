"""The values that are worth trying in trees: the cheapest in each cell that the splits make."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.counterfactual.constraints import FeatureConstraint
from whyserve.methods.counterfactual.cuts import cuts_of
from whyserve.methods.counterfactual.grid import Steps
from whyserve.methods.counterfactual.task import Task
from whyserve.structure.additive import Structure

_MOST_SINGLE_VALUES = 4_096  # tried one by one, where the steps aren't known to keep their order
_WORK_PER_BOX = 100


@dataclass(frozen=True, eq=False)
class Axis:
    """Points that differ from the row in each of these features."""

    features: tuple[int, ...]
    values: Floats  # (points, features)
    costs: Floats

    def within(self, cost: float) -> tuple[int, int]:
        """The span of the points that cost less than this."""
        cheap = np.flatnonzero(self.costs < cost)
        return (int(cheap[0]), int(cheap[-1]) + 1) if len(cheap) else (0, 0)


@dataclass(frozen=True, eq=False)
class Spans:
    """A feature's new values, in ascending runs that hold no split, nor the row's own value."""

    starts: Floats
    ends: Floats
    is_idle: np.ndarray  # whether the splits can't tell a run from the row's own value


@dataclass(frozen=True)
class _Cuts:
    found: Floats | None

    @property
    def nbytes(self) -> int:
        return 0 if self.found is None else self.found.nbytes


def cuts_within(task: Task, structure: Structure, free: FeatureConstraint) -> Floats | None:
    def build() -> _Cuts:
        return _Cuts(cuts_of(structure, free.positions[0], *free.reach))

    if free.is_stretched:  # the key would hold the row's own value
        return build().found
    return task.context.model.prepared(("cuts", free.positions, free.reach), build).found


def spans_of(task: Task, structure: Structure, free: FeatureConstraint) -> Spans | None:
    """None if the splits' places are unknown, and the values too many to try them all."""
    (low, high), own, values = free.range, free.own, free.levels
    if values is None and (cuts := cuts_within(task, structure, free)) is not None:
        starts = np.maximum(np.append(-np.inf, np.nextafter(cuts, np.inf)), low)
        ends = np.minimum(np.append(cuts, np.inf), high)
        is_idle = (starts <= own) & (own <= ends)
        for at in np.flatnonzero(is_idle):
            starts = np.insert(starts, at + 1, math.nextafter(own, math.inf))
            ends = np.insert(ends, at, math.nextafter(own, -math.inf))
            is_idle = np.insert(is_idle, at, True)
        starts, ends = free.rounded(np.array([starts, ends]), up=np.array([[True], [False]]))
        return Spans(*(each[starts <= ends] for each in (starts, ends, is_idle)))
    if values is None:
        assert isinstance(free.grid, Steps)
        step = free.grid.step_within(low, high)
        if not step or (high - low) / step > _MOST_SINGLE_VALUES:
            return None
        values = free.rounded(np.arange(low - step / 2, high, step), up=True)
        values = values[values != own]
    return Spans(values, values, np.zeros(len(values), bool))


def single_axis(task: Task, feature: int, spans: Spans) -> Axis:
    """For a feature that no rule reads."""
    free = task.mutable[feature]
    values = np.clip(free.centre, spans.starts, spans.ends)[~spans.is_idle]
    return Axis((feature,), values[:, None], free.cost(values))


def tied_axis(
    task: Task,
    spans: dict[int, Spans],
    cuts: dict[int, Floats | None],
    limit: float,
    spend: Callable[[float, int], None],
) -> Axis:
    """For features that rules tie: the cheapest allowed point, if it costs less than `limit`, in
    each cell of theirs and of the columns that are computed from them, which have these `cuts`.

    Boxes of points are halved, until the rules forbid a box, or it can improve on no cell's best.
    `spend` is told of the work to come, and of how many boxes that holds at once.
    """
    features = tuple(spans)
    free = [task.mutable[at] for at in features]
    centres, scales = np.array([[each.centre, each.scale or 1.0] for each in free]).T
    low, high = _boxes(free, list(spans.values()), limit, spend)
    origins = np.arange(len(low))
    keys, costs, points = np.zeros(0, np.int64), np.zeros(0), low[:0]  # each cell's best, by key

    def best_of(wanted: Ints) -> Floats:
        at = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, 0)[at] == wanted, np.append(costs, np.inf)[at], np.inf)

    while len(low):
        spend(_WORK_PER_BOX * len(low), len(low))
        near = np.clip(centres, low, high)
        least = np.sum([each.cost(own) for each, own in zip(free, near.T, strict=True)], axis=0)
        cells = task.cells(features, near)
        new = task.rules.complete(cells, len(low)) & (least < limit)
        keys = np.append(keys, _keys(origins, _places(cells, cuts))[new])
        costs, points = np.append(costs, least[new]), np.vstack([points, near[new]])
        order = np.lexsort((costs, keys))
        order = order[np.unique(keys[order], return_index=True)[1]]
        keys, costs, points = keys[order], costs[order], points[order]

        lows, highs = task.cells(features, low), task.cells(features, high)
        is_open = (
            task.rules.bound(lows, highs, len(low)) & (least < limit) & (low < high).any(axis=1)
        )
        first, last = _places(lows, cuts), _places(highs, cuts)
        in_two_cells = sum(np.minimum(abs(a - b), 2) for a, b in zip(first, last, strict=True)) <= 1
        dearest = np.maximum(best_of(_keys(origins, first)), best_of(_keys(origins, last)))
        is_open &= ~(in_two_cells & (dearest <= least))
        low, high = _halves(free, low[is_open], high[is_open], scales)
        origins = np.tile(origins[is_open], 2)
    order = np.lexsort(points.T[::-1])
    return Axis(features, points[order], costs[order])


def _boxes(
    free: list[FeatureConstraint],
    spans: list[Spans],
    limit: float,
    spend: Callable[[float, int], None],
) -> tuple[Floats, Floats]:
    """The corners of each choice of one run for every feature that may cost less than `limit`."""
    chosen, costs = np.zeros((1, 0), np.intp), np.zeros(1)
    for each, own in zip(free, spans, strict=True):
        spend(len(costs) * len(own.starts), len(costs) * len(own.starts) // 16)
        costs = np.add.outer(costs, each.cost(np.clip(each.centre, own.starts, own.ends)))
        before, run = np.nonzero(costs < limit)
        chosen, costs = np.column_stack([chosen[before], run]), costs[before, run]
    ends = [(own.starts[runs], own.ends[runs]) for own, runs in zip(spans, chosen.T, strict=True)]
    low, high = np.transpose(ends, (1, 2, 0))
    return low, high


def _halves(
    free: list[FeatureConstraint], low: Floats, high: Floats, scales: Floats
) -> tuple[Floats, Floats]:
    """The lower halves of the boxes, then the upper ones, across the widest side of each."""
    sides, upper_low, lower_high = ((high - low) / scales).argmax(axis=1), low.copy(), high.copy()
    for at, each in enumerate(free):
        own = sides == at
        middle = np.minimum(
            low[own, at] / 2 + high[own, at] / 2, np.nextafter(high[own, at], -np.inf)
        )
        lower_high[own, at] = each.rounded(middle, up=False)
        upper_low[own, at] = each.rounded(np.nextafter(middle, np.inf), up=True)
    return np.vstack([low, upper_low]), np.vstack([lower_high, high])


def _places(cells: dict[int, Floats], cuts: dict[int, Floats | None]) -> list[Ints]:
    """Each computed column's cell. Where its cuts are unknown, every value is a cell."""
    return [
        cells[at].view(np.int64) if own is None else np.searchsorted(own, cells[at])
        for at, own in cuts.items()
        if at in cells
    ]


def _keys(origins: Ints, places: list[Ints]) -> Ints:
    """A 64-bit hash of each cell."""
    keys = origins
    for place in places:
        keys = keys * 0x5851F42D4C957F2D
        keys = (keys ^ (keys >> 29)) * 0x2545F4914F6CDD1D + place
    return keys
