"""Rows' predictions while one column at a time runs over its grid."""

from collections.abc import Iterator

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, batches
from whyserve.core.batch import Texts
from whyserve.methods.effects.axis import Axis
from whyserve.model.method import Context, Scope
from whyserve.model.verified import require_finite
from whyserve.structure.additive import Structure


def has_plain_trees(scope: Scope) -> bool:
    return scope.profile.is_column_wise(scope.units) and not scope.profile.structure.has_weights


class Curves:
    """Predictions along each axis: from the parsed trees if there are any, else by the model."""

    def __init__(self, context: Context) -> None:
        self._context = context
        structure = context.column_wise_structure(context.units)
        self.structure = structure if structure and not structure.linear else None

    def means(self, rows: Floats, axes: list[Axis]) -> list[Floats]:
        """For each axis, the rows' mean prediction at each point, shape (points, outputs)."""
        structure, units = self.structure, self._context.units
        if structure and units in structure.affine_units:
            return list(
                map(
                    structure.links[units],
                    _walker(structure, rows, axes, self._context.texts).mean(rows),
                )
            )
        totals = [np.zeros(1)] * len(axes)
        for _, curves in self.each(rows, axes):
            totals = [total + own.sum(axis=0) for total, own in zip(totals, curves, strict=True)]
        return [total / len(rows) for total in totals]

    def each(self, rows: Floats, axes: list[Axis]) -> Iterator[tuple[slice, list[Floats]]]:
        """For each batch of rows, each axis's predictions, shape (rows, points, outputs)."""
        model, units = self._context.model, self._context.units
        longest, outputs = max(len(axis.points) for axis in axes), len(model.outputs)
        if self.structure is None:
            for batch in batches(len(rows), longest * max(rows.shape[1], len(axes) * outputs)):
                yield batch, [self._by_model(rows[batch], axis) for axis in axes]
            return
        walker, link = (
            _walker(self.structure, rows, axes, self._context.texts),
            self.structure.links[units],
        )
        widest = max(outputs, len(self.structure.base))
        for batch in batches(len(rows), longest * len(axes) * widest):
            curves = [
                link(own.reshape(-1, own.shape[2])).reshape(*own.shape[:2], outputs)
                for own in walker.each(rows[batch])
            ]
            for own in curves:
                require_finite(own)
            yield batch, curves

    def _by_model(self, rows: Floats, axis: Axis) -> Floats:
        moved = rows.repeat(len(axis.points), axis=0)
        moved[:, axis.position] = np.tile(axis.points, len(rows))
        scores = self._context.model.score_rows(moved, self._context.units)
        return scores.reshape(len(rows), len(axis.points), -1)


def _walker(
    structure: Structure, rows: Floats, axes: list[Axis], texts: Texts
) -> "kernels.CurveWalker":
    return kernels.CurveWalker(
        structure, rows[0], [(axis.position, axis.points) for axis in axes], texts
    )
