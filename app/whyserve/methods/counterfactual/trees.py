"""A proof for trees: try every cell of every small set of columns, cheapest region first.

Splits cut each column into cells, and only a cell's value nearest to the row's own matters. A set
of columns gives a grid of cells, all of which are scored at once.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.methods.counterfactual.constraints import FeatureConstraint
from whyserve.methods.counterfactual.cuts import cuts_of
from whyserve.methods.counterfactual.task import Task
from whyserve.structure.additive import Structure

MOST_WORK = 4e8  # in cells: a few seconds
_WORK_PER_TREE = 50  # for one grid
_WORK_PER_GRID = 10_000
_CELLS_AT_ONCE = 2**20
# The first radius, and its growth. A grid of few columns costs less than another round of them.
_FEW_COLUMNS, _BOLD, _CAUTIOUS = 3, (1.0, 2.0), (0.25, 1.6)
_MOST_WHOLE_VALUES = 4_096  # tried one by one, where the steps aren't known to keep their order
_CONFIRMED_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class _Cells:
    position: int
    values: Floats
    costs: Floats

    def within(self, cost: float) -> tuple[int, int]:
        """The span of the values that cost less than this. Costs fall towards the row's own value,
        and then rise.
        """
        cheap = np.flatnonzero(self.costs < cost)
        return (int(cheap[0]), int(cheap[-1]) + 1) if len(cheap) else (0, 0)


class _TooMuchWork(Exception):
    pass


def prove_by_trees(task: Task, structure: Structure) -> bool | None:
    """Whether the task's plans are proved the cheapest. None where no proof can be tried."""
    columns = []
    for free in task.mutable:
        own = float(task.row[free.position])
        if (values := _values(task, structure, free, own)) is None:
            return None
        if len(values):
            columns.append(_Cells(free.position, values, free.cost(own, values)))
    if not columns:
        return True
    grids = _Grids(task, structure, columns)
    dearest = sum(sorted(column.costs.max() for column in columns)[-task.max_changes :])
    radius, widening = _BOLD if task.max_changes <= _FEW_COLUMNS else _CAUTIOUS
    searched = 0.0
    try:
        while searched <= dearest and task.to_beat(frozenset()) > searched:
            for size in range(1, min(task.max_changes, len(columns)) + 1):
                for chosen in grids.sets(size, radius):
                    grids.search(chosen, searched, radius)
            searched, radius = radius, radius * widening
    except _TooMuchWork:
        return False
    return True


def _values(task: Task, structure: Structure, free: FeatureConstraint, own: float) -> Floats | None:
    """In each other cell, the allowed value that is nearest to the row's own; ascending."""
    if free.choices is not None:
        return free.choices_from(own)
    low, high = free.range_from(own)
    if low > high:
        return np.zeros(0)
    key = ("cuts", free.position, free.low, free.high)
    cuts = task.context.model.prepared(
        key, lambda: _Cuts(cuts_of(structure, free.position, free.low, free.high))
    ).found
    if cuts is None:
        if not free.step or (high - low) / free.step > _MOST_WHOLE_VALUES:
            return None
        values = np.arange(low, high + free.step / 2, free.step)
        return values[values != own]
    starts = np.maximum(np.append(-np.inf, np.nextafter(cuts, np.inf)), low)
    ends = np.minimum(np.append(cuts, np.inf), high)
    centre = own if own == own else float(np.median(free.typical if len(free.typical) else low))
    nearest = np.clip(centre, starts, ends)
    values = free.rounded(nearest, up=starts > centre)
    if not (free.step or free.column.is_float32):  # a cell may be narrower than our rounding
        values = np.where((values < starts) | (values > ends), nearest, values)
    values = np.where(values < starts, free.rounded(starts, up=True), values)
    return np.unique(
        values[(starts <= values) & (values <= ends) & ~((starts <= own) & (own <= ends))]
    )


@dataclass(frozen=True)
class _Cuts:
    found: Floats | None

    @property
    def nbytes(self) -> int:
        return 0 if self.found is None else self.found.nbytes


class _Grids:
    def __init__(self, task: Task, structure: Structure, columns: list[_Cells]) -> None:
        assert structure.trees is not None
        self._task, self._trees = task, structure.trees
        self._link = structure.links[task.goal.units]
        self._columns = sorted(columns, key=lambda column: column.costs.min())
        self._least = [float(column.costs.min()) for column in self._columns]
        axes = [(column.position, column.values) for column in columns]
        self._walker = kernels.GridWalker(structure, task.row, axes, task.context.texts)
        self._work = 0.0
        # The library may add in float32, so a cell this near is put to the model too.
        self._slack = structure.tolerance * max(np.abs(task.scores(task.row[None])).max(), 1e-2)

    def sets(
        self, size: int, radius: float, first: int = 0, spent: float = 0.0
    ) -> Iterator[list[int]]:
        """The sets of `size` columns whose cheapest changes together cost less than `radius`."""
        if not size:
            yield []
            return
        for at in range(first, len(self._columns) - size + 1):
            if spent + sum(self._least[at : at + size]) >= min(
                radius, self._task.to_beat(frozenset())
            ):
                return
            for rest in self.sets(size - 1, radius, at + 1, spent + self._least[at]):
                yield [at, *rest]

    def search(self, chosen: list[int], searched: float, radius: float) -> None:
        """Try these columns' cells that cost from `searched` up to `radius`."""
        columns, least = [self._columns[at] for at in chosen], [self._least[at] for at in chosen]
        positions = frozenset(column.position for column in columns)
        limit = min(radius, self._task.to_beat(positions))
        if (
            limit <= max(searched, sum(least))
            or sum(column.costs.max() for column in columns) < searched
        ):
            return
        spans = np.array(
            [
                c.within(limit - sum(least) + own + 1e-12)
                for c, own in zip(columns, least, strict=True)
            ]
        )
        slab = math.prod((spans[1:, 1] - spans[1:, 0] + 1).tolist()) * len(self._trees.base)
        if slab > 4 * _CELLS_AT_ONCE:
            raise _TooMuchWork
        (first, stop), rest = spans[0], spans[1:]
        for part in chunks(stop - first, max(1, _CELLS_AT_ONCE // slab)):
            box = np.vstack([[first + part.start, first + part.stop], rest])
            self._search_box(columns, box, searched, min(limit, self._task.to_beat(positions)))

    def _search_box(self, columns: list[_Cells], box: Ints, searched: float, limit: float) -> None:
        task, goal = self._task, self._task.goal
        costs = np.zeros(())
        for column, (first, stop) in zip(columns, box.tolist(), strict=True):
            costs = np.add.outer(costs, column.costs[first:stop])
        wanted = np.flatnonzero((costs < limit) & (costs >= searched))
        self._work += (
            _WORK_PER_GRID
            + _WORK_PER_TREE * len(self._trees.roots)
            + costs.size * len(self._trees.base)
        )
        if self._work > MOST_WORK:
            raise _TooMuchWork
        if not len(wanted):
            return
        margins = self._walker.margins([column.position for column in columns], box, wanted)
        with np.errstate(all="ignore"):
            meeting = wanted[goal.distance(self._link(margins)) <= self._slack]
        meeting = meeting[np.argsort(costs.ravel()[meeting], kind="stable")]
        for part in chunks(len(meeting), _CONFIRMED_AT_ONCE):
            rows = np.tile(task.row, (part.stop - part.start, 1))
            places = np.unravel_index(meeting[part], costs.shape)
            for column, first, place in zip(columns, box[:, 0], places, strict=True):
                rows[:, column.position] = column.values[first + place]
            task.try_rows(rows)
            if (
                task.to_beat(frozenset(column.position for column in columns))
                <= costs.ravel()[meeting[part]].max() + 1e-12
            ):
                return
            if (work := self._work + 10 * _WORK_PER_GRID) > MOST_WORK:
                raise _TooMuchWork
            self._work = work
