"""Take a column's grid from the rows."""

from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.methods.effects.axis import Axis
from whyserve.methods.effects.curves import Curves
from whyserve.methods.marginals import Bins
from whyserve.model.method import Context

_MOST_SCREENED = 2_000  # categories
_SCREENING_PREDICTIONS = 100_000


def axis_from(context: Context, rows: Floats, position: int, count: int) -> Axis:
    """At most `count` values that the rows hold, so that whole numbers stay whole; and last a
    missing one.
    """
    column, values = context.profile.schema.columns[position], rows[:, position]
    missing = np.isnan(values)
    if column.discrete:
        levels, counts = np.unique(values[~missing], return_counts=True)
        axis = Axis(position, column, levels)
        if len(levels) > count:
            axis = _strongest(context, rows, axis, counts.astype(float), count)
    else:
        axis = Axis(position, column, Bins.of(values, max(count - 1, 1)).points)
    return replace(axis, points=np.append(axis.points, [np.nan] * missing.any().item()))


def _strongest(context: Context, rows: Floats, axis: Axis, counts: Floats, kept: int) -> Axis:
    """The categories that add most to the variance of the effect, as measured on some rows."""
    tried = np.argsort(-counts, kind="stable")[:_MOST_SCREENED]
    levels, counts = axis.points[tried], counts[tried]
    some = rows[:: -(-len(rows) * len(levels) // _SCREENING_PREDICTIONS)]
    (means,) = Curves(context).means(some, [replace(axis, points=levels)])
    strengths = counts * ((means - counts @ means / counts.sum()) ** 2).sum(axis=1)
    strongest = np.sort(levels[np.argsort(-strengths, kind="stable")[:kept]])
    return replace(axis, points=strongest, omitted=len(axis.points) - kept)
