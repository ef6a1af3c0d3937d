"""The linear surrogate: weighted least squares, from moments gathered block by block."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Floats
from whyserve.core.pacing import checkpoint
from whyserve.methods.intervals import widened_stderr
from whyserve.methods.lime.neighborhood import (
    Fit,
    Neighborhood,
    centred_scores,
    effective_samples,
    replicates,
    reported,
)
from whyserve.methods.lime.options import REPLICATES

# Relative to each feature's own variance, so that a rare bin is shrunk no more than a quartile.
# On quartiles, 0.002 is what the lime package's penalty of 1 for 5,000 samples comes to.
INDICATOR_RIDGE = 0.002
SLOPE_RIDGE = 1e-10  # only keeps the equations solvable
BLOCK_CELLS = 2**16  # stays in the processor's cache


def fit_linear(around: Neighborhood, max_features: int | None, sums: Floats | None) -> Fit:
    from scipy.linalg import cho_factor, cho_solve

    design = _Design(around)
    mean_score, targets = centred_scores(around)
    gram, products, means = design.moments(targets)
    variances = gram.diagonal().copy()
    flat = variances <= 1e-12 * (variances + means**2)
    gram[flat], gram[:, flat], products[flat] = 0, 0, 0
    ridge = variances * (INDICATOR_RIDGE if around.features.dtype == bool else SLOPE_RIDGE)
    penalised = gram.copy(order="F")
    penalised[np.diag_indices_from(gram)] += np.where(flat, 1, ridge + 1e-14 * means**2)
    factor = cho_factor(penalised, overwrite_a=True)
    slopes = cho_solve(factor, products)  # (players, outputs)

    # How far each replicate pulls the solution. Unlike a fit of its own, this needs no
    # more samples than players in a replicate.
    misfits = design.misfits(targets + means @ slopes, slopes, means)
    pulls = np.array([cho_solve(factor, misfit * ~flat[:, None]) for misfit in misfits])
    # Residuals of a fit are smaller than its errors, by the share of the sample that it uses up.
    used = min((1 + np.count_nonzero(~flat)) / effective_samples(around.weights), 0.99)

    def spread(strays: Floats) -> Floats:
        return widened_stderr(REPLICATES * strays.var(axis=0, ddof=1) / (1 - used), REPLICATES - 1)

    # Players are drawn and weighted independently, so dropping some needs no second fit.
    values, stderr, of_sums = reported(
        around, slopes.T, pulls.swapaxes(1, 2), spread, max_features, sums
    )
    slopes = values.T
    explained = (slopes * (2 * products - gram @ slopes)).sum(axis=0)
    totals = design.weights @ targets**2
    r2 = np.divide(explained, totals, out=np.ones_like(totals), where=totals > 0)
    return Fit(
        values,
        stderr,
        of_sums,
        intercept=mean_score - (means + design.shift[:, 0]) @ slopes,
        diagnostics=[{"r2": value} for value in r2.clip(0, 1).tolist()],
    )


class _Design:
    """The features less `shift`, as floats."""

    def __init__(self, around: Neighborhood) -> None:
        self._features = features = around.features
        self.weights = around.weights / around.weights.sum()
        self.shift: NDArray[Any] = np.zeros((len(features), 1))
        if features.dtype == bool and effective_samples(self.weights) > len(self.weights) / 4:
            # Indicators that are mostly 0, under even weights, lose nothing in single precision.
            self.shift = features[:, :64].mean(axis=1, keepdims=True, dtype=np.float32).round()

    def moments(self, targets: Floats) -> tuple[Floats, Floats, Floats]:
        """The weighted covariance, the covariance with the targets, and the means."""
        count, roots = len(self._features), np.sqrt(self.weights)
        size = np.abs(targets).max(axis=0).clip(1e-300)
        sides = np.column_stack([targets / size * roots[:, None], roots]).astype(self.shift.dtype)
        gram, products = np.zeros((count, count)), np.zeros((count, sides.shape[1]))
        for _, place, block in self._blocks():
            block *= sides[place, -1].copy()  # contiguous, to be read once for each player
            gram += block @ block.T
            products += block @ sides[place]
        means = products[:, -1]
        gram -= np.outer(means, means)
        return gram, products[:, :-1] * size, means

    def misfits(self, targets: Floats, slopes: Floats, means: Floats) -> Floats:
        """Each replicate's part of the covariance of the features with the residuals."""
        size = np.abs(targets).max(axis=0).clip(1e-300)
        targets, slopes = targets / size, (slopes / size).astype(self.shift.dtype)
        parts = np.zeros((REPLICATES, *slopes.shape))
        for replicate, place, block in self._blocks():
            misfit = (targets[place] - block.T @ slopes) * self.weights[place, None]
            parts[replicate] += block @ misfit.astype(block.dtype) - np.outer(means, misfit.sum(0))
        return parts * size

    def _blocks(self) -> Iterator[tuple[int, slice, NDArray[Any]]]:
        """With each block's replicate and place."""
        step = max(1024, BLOCK_CELLS // len(self._features))
        for replicate, part in enumerate(replicates(len(self.weights))):
            for start in range(part.start, part.stop, step):
                checkpoint()
                place = slice(start, min(start + step, part.stop))
                block = self._features[:, place].astype(self.shift.dtype)
                block -= self.shift
                yield replicate, place, block
