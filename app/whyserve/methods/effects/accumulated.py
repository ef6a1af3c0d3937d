"""Accumulated local effects (Apley and Zhu, 2020). A row moves only across its own interval."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.methods.effects.axis import Axis
from whyserve.methods.effects.base import Effect, EffectMethod, EffectOptions
from whyserve.methods.effects.curves import Curves
from whyserve.model.method import Context, Scope

_FAR = 1e6  # in steps, from any grid


class AccumulatedEffects(EffectMethod[EffectOptions]):
    name = "ale"
    summary = "A column's effect from small moves alone, so that no row becomes unlike the data."
    options = EffectOptions

    def cost(self, scope: Scope, options: EffectOptions) -> float:
        return 4.0 * len(options.features or scope.profile.schema.names)

    def effects(
        self, context: Context, options: EffectOptions, rows: Floats, asked: list[list[Axis]]
    ) -> list[Effect]:
        scores = context.model.score_rows(rows, context.units)[:, -1]
        distinct = {axis for axes in asked for axis in axes}
        steps = {axis: _Steps(_in_order(axis, rows, scores), rows) for axis in distinct}
        single = list(dict.fromkeys(axes[0] for axes in asked if len(axes) == 1))
        curves = _curves(context, rows, [steps[axis] for axis in single])
        found = dict(zip(single, curves, strict=True))
        return [
            found[axes[0]] if len(axes) == 1 else _surface(context, rows, *(steps[a] for a in axes))
            for axes in asked
        ]


def _in_order(axis: Axis, rows: Floats, scores: Floats) -> Axis:
    """Categories with no order of their own go by their rows' mean prediction, so that alike ones
    are neighbours. A missing value has no neighbour, and is left out unless it is all there is.
    """
    points = np.unique(axis.points[~np.isnan(axis.points)])
    if not len(points):
        return replace(axis, points=axis.points[:1])
    if not (axis.is_ordered or axis.column.ordered) and len(points) > 2:
        places = replace(axis, points=points).places(rows) + 1
        totals, counts = (np.bincount(places, w, len(points) + 1)[1:] for w in (scores, None))
        points = points[np.argsort(totals / np.maximum(counts, 1), kind="stable")]
    return replace(axis, points=points)


class _Steps:
    """Where each row lies on an axis, counted in steps from its first point."""

    def __init__(self, axis: Axis, rows: Floats) -> None:
        self.axis, points, values = axis, axis.points, rows[:, axis.position]
        self.count = len(points) - 1
        if axis.is_ordered and self.count:
            beyond = (values - values.clip(points[0], points[-1])) / np.ptp(points) * self.count
            place = np.interp(values, points, np.arange(len(points))) + beyond
            self.inside: Bools = beyond == 0
        else:
            place = axis.places(rows).astype(float)
            self.inside = place >= 0
            place[~self.inside] = np.nan
        self.place: Floats = np.nan_to_num(place.clip(-_FAR, _FAR), nan=-_FAR)
        self.upper: Ints = np.ceil(self.place).clip(1, None).clip(0, self.count).astype(np.intp)
        self.lower: Ints = (self.upper - 1).clip(0)
        self.share: Floats = (self.place - self.lower).clip(0, 1)[:, None]

    def crossed(self) -> list[tuple[Ints, Bools]]:
        """The upper points of the steps that the rows cross, each with which rows do.

        A number crosses its own interval. A category crosses the step on each side of it.
        """
        if self.axis.is_ordered:
            return [(self.upper, self.inside & (self.upper > 0))]
        own = self.place.astype(np.intp)
        return [(own, own > 0), (own + 1, self.inside & (own < self.count))]


class _Moves(NamedTuple):
    """Rows that are moved across the cells of one axis or two. A cell goes by its upper points."""

    rows: Ints  # (moves,)
    cells: Ints  # (axes, moves)
    shape: tuple[int, ...]  # of the grid

    @classmethod
    def of(cls, steps: list[_Steps], among: Bools | bool = True) -> "_Moves":
        """Each row crosses its own cells, and the nearest rows cross an empty one."""
        shape, rows, cells = tuple(each.count + 1 for each in steps), [], []
        for crossing in itertools.product(*(each.crossed() for each in steps)):
            uppers, crosses = zip(*crossing, strict=True)
            rows.append(np.flatnonzero(np.all(crosses, axis=0) & among))
            cells.append(np.array(uppers)[:, rows[-1]])
        is_empty = np.ones(shape, dtype=bool)
        is_empty[tuple(np.hstack(cells))] = False
        empty = np.argwhere(is_empty[(slice(1, None),) * len(steps)]) + 1
        if len(empty):
            from scipy.spatial import KDTree

            places = np.column_stack([each.place for each in steps])
            count = math.ceil(len(places) / math.prod(each.count for each in steps))
            rows.append(KDTree(places).query(empty - 0.5, count)[1].ravel())
            cells.append(empty.repeat(count, axis=0).T)
        return cls(np.concatenate(rows), np.hstack(cells), shape)

    def accumulated(self, differences: Floats) -> Floats:
        """From each move's difference (moves, outputs), the effect on the grid, not centred."""
        cells, size = np.ravel_multi_index(tuple(self.cells), self.shape), math.prod(self.shape)
        totals = np.column_stack([np.bincount(cells, own, size) for own in differences.T])
        means = totals / np.bincount(cells, minlength=size).clip(1)[:, None]
        values = means.reshape(*self.shape, -1)
        for axis in range(len(self.shape)):
            values = values.cumsum(axis=axis)
        return values


def _curves(context: Context, rows: Floats, steps: list[_Steps]) -> list[Effect]:
    moves = [_Moves.of([each]) for each in steps]
    if steps and (curves := Curves(context)).structure:
        found = [np.empty((len(own.rows), len(context.model.outputs))) for own in moves]
        for batch, parts in curves.each(rows, [each.axis for each in steps]):
            for own, differences, part in zip(moves, found, parts, strict=True):
                here = np.flatnonzero((own.rows >= batch.start) & (own.rows < batch.stop))
                at, upper = own.rows[here] - batch.start, own.cells[0, here]
                differences[here] = part[at, upper] - part[at, upper - 1]
    else:
        found = [_differences(context, rows, [s], m) for s, m in zip(steps, moves, strict=True)]
    effects = []
    for each, own, differences in zip(steps, moves, found, strict=True):
        values = own.accumulated(differences)
        at_rows = values[each.lower] + each.share * (values[each.upper] - values[each.lower])
        effects.append(Effect([each.axis], values - _mean(at_rows[each.inside])))
    return effects


def _differences(context: Context, rows: Floats, steps: list[_Steps], moves: _Moves) -> Floats:
    """The change in the outputs across each move's interval, shape (moves, outputs). With two
    axes, it is the difference of such differences.
    """
    total = np.zeros((len(moves.rows), len(context.model.outputs)))
    for batch in batches(len(moves.rows), rows.shape[1]):
        for backs in itertools.product((0, 1), repeat=len(steps)):
            moved = rows[moves.rows[batch]]
            for each, upper, back in zip(steps, moves.cells[:, batch], backs, strict=True):
                moved[:, each.axis.position] = each.axis.points[upper - back]
            total[batch] += (-1) ** sum(backs) * context.model.score_rows(moved, context.units)
    return total


def _surface(context: Context, rows: Floats, first: _Steps, second: _Steps) -> Effect:
    """What the pair adds to its two columns' own effects."""
    moves, inside = _Moves.of([first, second]), first.inside & second.inside
    values = moves.accumulated(_differences(context, rows, [first, second], moves))

    def along(table: Floats, points: Ints, other: _Steps, at: Ints) -> Floats:
        """The table at these points of its first axis, and where rows `at` lie on the other.

        As in the paper, a number lies in the middle of its interval.
        """
        share = 0.5 if other.axis.is_ordered else other.share[at]
        return (1 - share) * table[points, other.lower[at]] + share * table[points, other.upper[at]]

    def own_effect(table: Floats, own: _Steps, other: _Steps) -> Floats:
        across = _Moves.of([own], inside)
        rises = np.diff(table, axis=0, prepend=table[:1])
        return across.accumulated(along(rises, across.cells[0], other, across.rows))

    across = own_effect(values.swapaxes(0, 1), second, first)
    values = values - own_effect(values, first, second)[:, None] - across
    at = np.flatnonzero(inside)
    low, high = (along(values, points[at], second, at) for points in (first.lower, first.upper))
    share = 0.5 if first.axis.is_ordered else first.share[at]
    return Effect([first.axis, second.axis], values - _mean(low + share * (high - low)))


def _mean(values: Floats) -> Floats:
    return values.sum(axis=0) / max(len(values), 1)
