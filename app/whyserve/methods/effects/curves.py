"""Rows' predictions while one column at a time runs over its grid."""

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Floats, batches
from whyserve.core.method import Context, Scope
from whyserve.core.model import Model, require_finite
from whyserve.methods.effects.base import Axis
from whyserve.methods.parsed_trees import column_wise_form, is_column_wise, kernels
from whyserve.structure.links import Affine


def has_plain_trees(scope: Scope) -> bool:
    bent = scope.profile.bent
    return bool(
        is_column_wise(scope, scope.units) and bent and bent.tree_size and not bent.has_weights
    )


class Curves:
    """From the parsed trees where there are some, and else from the model."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.parsed: Model | None = None
        if has_plain_trees(context):
            self.parsed = column_wise_form(context, context.units)

    def means(self, rows: Floats, axes: list[Axis]) -> list[Floats]:
        """For each axis, shape (points, outputs)."""
        if self.parsed and self.parsed.bent:
            bend = self.parsed.bent.bends[self._context.units]
            if isinstance(bend, Affine):
                margins = (
                    kernels("methods.effects.trees").Walker(self.parsed, rows[0], axes).mean(rows)
                )
                return [bend(own) for own in margins]
        totals = [np.zeros(1)] * len(axes)
        for _, curves in self.each(rows, axes):
            totals = [total + own.sum(axis=0) for total, own in zip(totals, curves, strict=True)]
        return [total / len(rows) for total in totals]

    def each(self, rows: Floats, axes: list[Axis]) -> Iterator[tuple[slice, list[Floats]]]:
        """Some rows at a time: for each axis, shape (rows, points, outputs)."""
        model, units = self._context.model, self._context.units
        longest, outputs = max(len(axis.points) for axis in axes), len(model.outputs)
        if not (self.parsed and self.parsed.bent):
            for batch in batches(len(rows), longest * max(rows.shape[1], len(axes) * outputs)):
                yield batch, [self._by_model(rows[batch], axis) for axis in axes]
            return
        walker, bend = (
            kernels("methods.effects.trees").Walker(self.parsed, rows[0], axes),
            self.parsed.bent.bends[units],
        )
        for batch in batches(
            len(rows), longest * len(axes) * max(outputs, len(self.parsed.bent.base))
        ):
            curves = [
                bend(own.reshape(-1, own.shape[2])).reshape(*own.shape[:2], outputs)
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
