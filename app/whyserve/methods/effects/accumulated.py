"""Accumulated local effects (Apley and Zhu, 2020). A row moves only across its own interval."""

import itertools
from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.methods.effects.base import Axis, Effect, EffectMethod, EffectOptions
from whyserve.methods.effects.curves import Curves
from whyserve.model.method import Context, Scope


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
        single = [
            steps[axis] for axis in dict.fromkeys(axes[0] for axes in asked if len(axes) == 1)
        ]
        local = dict(zip(single, _first_differences(context, rows, single), strict=True))
        return [
            _curve(steps[axes[0]], local[steps[axes[0]]])
            if len(axes) == 1
            else _surface(context, rows, *(steps[axis] for axis in axes))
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
    """Each row's interval of an axis, by its upper point, and how far along it the row lies."""

    def __init__(self, axis: Axis, rows: Floats) -> None:
        self.axis, points, values = axis, axis.points, rows[:, axis.position]
        if axis.is_ordered:
            self.inside = (values >= points[0]) & (values <= points[-1])
            place = np.interp(
                np.where(self.inside, values, 0), np.nan_to_num(points), np.arange(len(points))
            )
        else:
            place = axis.places(rows).astype(float)
            self.inside = place >= 0
        self.upper: Ints = np.ceil(place).clip(1, None).clip(None, len(points) - 1).astype(np.intp)
        self.lower: Ints = (self.upper - 1).clip(0)
        self.share: Floats = (place - self.lower)[:, None]


def _first_differences(context: Context, rows: Floats, steps: list[_Steps]) -> list[Floats]:
    """For each axis, the change in each row's outputs across its interval, (rows, outputs)."""
    if not steps or not (curves := Curves(context)).structure:
        return [_differences(context, rows, [each]) for each in steps]
    found = [np.empty((len(rows), len(context.model.outputs))) for _ in steps]
    for batch, parts in curves.each(rows, [each.axis for each in steps]):
        for each, own, part in zip(steps, found, parts, strict=True):
            at = np.arange(len(part))
            own[batch] = part[at, each.upper[batch]] - part[at, each.lower[batch]]
    return found


def _differences(context: Context, rows: Floats, steps: list[_Steps]) -> Floats:
    """The change in the outputs across each row's own interval, shape (rows, outputs). With two
    axes, it is the difference of such differences.
    """
    total = np.zeros((len(rows), len(context.model.outputs)))
    for batch in batches(*rows.shape):
        for ends in itertools.product((False, True), repeat=len(steps)):
            moved = rows[batch].copy()
            for each, is_upper in zip(steps, ends, strict=True):
                moved[:, each.axis.position] = each.axis.points[
                    (each.upper if is_upper else each.lower)[batch]
                ]
            total[batch] += (-1) ** ends.count(False) * context.model.score_rows(
                moved, context.units
            )
    return total


def _cell_means(steps: list[_Steps], differences: Floats) -> tuple[Floats, Floats]:
    """Each cell's mean difference and count of rows, indexed by its upper point. An empty cell adds
    nothing.
    """
    inside = np.all([each.inside for each in steps], axis=0)
    shape, cells = (
        [len(each.axis.points) for each in steps],
        tuple(each.upper[inside] for each in steps),
    )
    totals, counts = np.zeros((*shape, differences.shape[1])), np.zeros((*shape, 1))
    np.add.at(totals, cells, differences[inside])
    np.add.at(counts, cells, 1)
    return totals / np.maximum(counts, 1), counts


def _curve(steps: _Steps, differences: Floats) -> Effect:
    values = _cell_means([steps], differences)[0].cumsum(axis=0)
    at_rows = values[steps.lower] + steps.share * (values[steps.upper] - values[steps.lower])
    centre = at_rows[steps.inside].sum(axis=0) / max(steps.inside.sum(), 1)
    return Effect([steps.axis], values - centre)


def _surface(context: Context, rows: Floats, first: _Steps, second: _Steps) -> Effect:
    """What the pair adds to its two columns' own effects."""
    means, counts = _cell_means([first, second], _differences(context, rows, [first, second]))
    values, counts = means.cumsum(axis=0).cumsum(axis=1), counts[1:, 1:]

    def own_effect(table: Floats, weights: Floats) -> Floats:
        rises = np.diff(table[:, :-1] + table[:, 1:], axis=0) / 2
        mean = (weights * rises).sum(axis=1) / np.maximum(weights.sum(axis=1), 1)
        return np.vstack([np.zeros((1, table.shape[2])), mean.cumsum(axis=0)])

    across = own_effect(values.swapaxes(0, 1), counts.swapaxes(0, 1))
    values = values - own_effect(values, counts)[:, None] - across
    middles = (values[:-1, :-1] + values[1:, :-1] + values[:-1, 1:] + values[1:, 1:]) / 4
    return Effect(
        [first.axis, second.axis],
        values - (counts * middles).sum(axis=(0, 1)) / max(counts.sum(), 1),
    )
