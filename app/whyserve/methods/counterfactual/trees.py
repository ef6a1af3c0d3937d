"""A proof for trees: try every cell of every small set of features, cheapest region first.

Splits cut each column into cells, and only a cell's value nearest to the row's own matters. A set
of features gives a grid of cells, all of which are scored at once.
"""

import math
from collections.abc import Iterator

import numpy as np
from cachetools import LRUCache

from whyserve import trees as kernels
from whyserve.core.arrays import Ints, chunks
from whyserve.core.pacing import checkpoint
from whyserve.methods.counterfactual.axes import (
    Axis,
    Spans,
    cuts_within,
    single_axis,
    spans_of,
    tied_axis,
)
from whyserve.methods.counterfactual.constraints import Cells
from whyserve.methods.counterfactual.task import Task
from whyserve.structure.additive import Structure

MOST_WORK = 4e8  # in cells: a few seconds
_WORK_PER_TREE = 50  # for one grid
_WORK_PER_GRID = 10_000
_CELLS_AT_ONCE = 2**20
_BOXES_AT_ONCE, _MOST_TIED_POINTS, _WALKERS_KEPT = 2**18, 2**15, 4
# The first radius, and its growth. A grid of few columns costs less than another round of them.
_FEW_COLUMNS, _BOLD, _CAUTIOUS = 3, (1.0, 2.0), (0.25, 1.6)
_CONFIRMED_AT_ONCE = 8


class _TooMuchWork(Exception):
    pass


def prove_by_trees(task: Task, structure: Structure) -> bool | None:
    """Whether the task's plans are proved the cheapest. None where no proof can be tried."""
    spans = []
    for free in task.mutable:
        if (found := spans_of(task, structure, free)) is None:
            return None
        spans.append(found)
    grids = _Grids(task, structure, spans)
    dearest = sum(sorted(grids.most.values())[-task.max_changes :])
    radius, widening = _BOLD if task.max_changes <= _FEW_COLUMNS else _CAUTIOUS
    searched = 0.0
    try:
        while searched <= dearest and task.to_beat() > searched:
            grids.forget_tied()
            for size in range(1, min(task.max_changes, len(grids.most)) + 1):
                for chosen in grids.sets(size, radius):
                    grids.search(chosen, searched, radius)
            searched, radius = radius, radius * widening
    except _TooMuchWork:
        return False
    return True


class _Grids:
    def __init__(self, task: Task, structure: Structure, spans: list[Spans]) -> None:
        assert structure.trees is not None
        self._task, self._structure, self._trees = task, structure, structure.trees
        self._link, self._spans = structure.links[task.goal.units], spans
        self._single: dict[int, Axis] = {}
        least, self.most = {}, dict[int, float]()  # what a useful change of each feature costs
        for at, (free, own) in enumerate(zip(task.mutable, spans, strict=True)):
            if at in task.rules.tied:
                near = np.clip(free.centre, own.starts, own.ends)
                costs = free.cost(np.concatenate([near, own.starts, own.ends]))
            elif len(costs := (axis := single_axis(task, at, own)).costs):
                self._single[at] = axis
            if len(costs):
                least[at], self.most[at] = float(costs.min()), float(costs.max())
        self._features = sorted(least, key=least.__getitem__)
        self._least = [least[at] for at in self._features]
        self._cuts = {
            formula.position: cuts_within(task, structure, allowed) if allowed.can_change else None
            for formula, allowed in task.rules.computed
        }
        self._tied: dict[tuple[int, ...], Axis] = {}
        self._walkers: LRUCache[tuple[Axis, ...], kernels.GridWalker] = LRUCache(_WALKERS_KEPT)
        self._work = 0.0
        # The library may add in float32, so a cell this near is put to the model too.
        self._slack = structure.tolerance * max(np.abs(task.scores(task.row[None])).max(), 1e-2)

    def forget_tied(self) -> None:
        """Their axes reach only as far as the radius for which they were made."""
        self._tied.clear()

    def sets(
        self, size: int, radius: float, first: int = 0, spent: float = 0.0
    ) -> Iterator[list[int]]:
        """The sets of `size` features whose cheapest changes together cost less than `radius`."""
        if not size:
            yield []
            return
        for at in range(first, len(self._features) - size + 1):
            if spent + sum(self._least[at : at + size]) >= min(radius, self._task.to_beat()):
                return
            for rest in self.sets(size - 1, radius, at + 1, spent + self._least[at]):
                yield [self._features[at], *rest]

    def search(self, chosen: list[int], searched: float, radius: float) -> None:
        """Try these features' cells that cost from `searched` up to `radius`."""
        task, features = self._task, frozenset(chosen)
        limit = min(radius, task.to_beat(features))
        self._spend(_WORK_PER_GRID / 10)
        if limit <= searched or sum(self.most[at] for at in chosen) < searched:
            return
        ties = {task.rules.tied[at] & features for at in chosen if at not in self._single}
        tied = tuple(self._tied_axis(tie, radius) for tie in sorted(map(sorted, ties)))
        axes = [*(self._single[at] for at in chosen if at in self._single), *tied]
        least = [float(axis.costs.min(initial=np.inf)) for axis in axes]
        if limit <= sum(least):
            return
        spans = np.array(
            [a.within(limit - sum(least) + own + 1e-12) for a, own in zip(axes, least, strict=True)]
        )
        slab = math.prod((spans[1:, 1] - spans[1:, 0] + 1).tolist()) * len(self._trees.base)
        if slab > 4 * _CELLS_AT_ONCE:
            raise _TooMuchWork
        (first, stop), rest = spans[0], spans[1:]
        for part in chunks(stop - first, max(1, _CELLS_AT_ONCE // slab)):
            box = np.vstack([[first + part.start, first + part.stop], rest])
            self._search_box(axes, tied, box, searched, min(limit, task.to_beat(features)))

    def _spend(self, work: float, boxes: int = 0) -> None:
        checkpoint()
        self._work += work
        if self._work > MOST_WORK or boxes > _BOXES_AT_ONCE:
            raise _TooMuchWork

    def _tied_axis(self, tie: list[int], radius: float) -> Axis:
        if (features := tuple(tie)) not in self._tied:
            spans, limit = {at: self._spans[at] for at in tie}, min(radius, self._task.to_beat())
            self._tied[features] = tied_axis(self._task, spans, self._cuts, limit, self._spend)
        return self._tied[features]

    def _cells(self, axis: Axis) -> Cells:
        cells = self._task.cells(axis.features, axis.values)
        self._task.rules.complete(cells, len(axis.values))
        return cells

    def _walker(self, tied: tuple[Axis, ...]) -> "kernels.GridWalker":
        """Two tied axes may share a computed column, so a walker has only those of one grid."""
        if tied not in self._walkers:
            task, points = self._task, max((len(axis.costs) for axis in tied), default=0)
            if points > _MOST_TIED_POINTS or points * len(task.row) > 8 * _CELLS_AT_ONCE:
                raise _TooMuchWork
            self._spend(10 * _WORK_PER_GRID + points * len(task.row))
            axes = {axis: self._cells(axis) for axis in (*self._single.values(), *tied)}
            self._walkers[tied] = kernels.GridWalker(
                self._structure, task.row, axes, task.context.texts
            )
        return self._walkers[tied]

    def _search_box(
        self, axes: list[Axis], tied: tuple[Axis, ...], box: Ints, searched: float, limit: float
    ) -> None:
        task, costs = self._task, np.zeros(())
        for axis, (first, stop) in zip(axes, box.tolist(), strict=True):
            costs = np.add.outer(costs, axis.costs[first:stop])
        wanted = np.flatnonzero((costs < limit) & (costs >= searched))
        # The splits break a tied axis into many short runs.
        runs = _WORK_PER_TREE + sum(len(axis.costs) for axis in tied) / 4
        self._spend(
            _WORK_PER_GRID + runs * len(self._trees.roots) + costs.size * len(self._trees.base)
        )
        if not len(wanted):
            return
        margins = self._walker(tied).margins(axes, box, wanted)
        with np.errstate(all="ignore"):
            meeting = wanted[task.goal.distance(self._link(margins)) <= self._slack]
        meeting = meeting[np.argsort(costs.ravel()[meeting], kind="stable")]
        features = frozenset(at for axis in axes for at in axis.features)
        for part in chunks(len(meeting), _CONFIRMED_AT_ONCE):
            points = np.tile(task.own, (part.stop - part.start, 1))
            places = np.unravel_index(meeting[part], costs.shape)
            for axis, first, place in zip(axes, box[:, 0], places, strict=True):
                points[:, axis.features] = axis.values[first + place]
            task.try_points(points)
            if task.to_beat(features) <= costs.ravel()[meeting[part]].max() + 1e-12:
                return
            self._spend(10 * _WORK_PER_GRID)
