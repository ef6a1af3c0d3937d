"""The linear surrogate: weighted least squares, from moments gathered block by block."""

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.methods.intervals import widened_stderr
from whyserve.methods.lime.neighborhood import (
    Fit,
    Neighborhood,
    centred_scores,
    largest,
    replicates,
)
from whyserve.methods.lime.options import REPLICATES

# Relative to each feature's own variance, so that a rare bin is shrunk no more than a quartile.
# On quartiles, 0.002 is what the lime package's penalty of 1 for 5,000 samples comes to.
INDICATOR_RIDGE = 0.002
SLOPE_RIDGE = 1e-10  # only keeps the equations solvable
BLOCK_CELLS = 2**16  # stays in the processor's cache


def fit_linear(around: Neighborhood, max_features: int | None) -> Fit:
    from scipy.linalg import cho_factor, cho_solve

    weights = around.weights / around.weights.sum()
    mean_score, targets = centred_scores(around)
    gram, products, means = _moments(around, weights, targets)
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
    pulls = np.zeros((REPLICATES, *slopes.shape))
    for replicate, place, block in _blocks(around):
        misfit = (targets[place] - block.T @ slopes + means @ slopes) * weights[place, None]
        pulls[replicate] += block @ misfit - np.outer(means, misfit.sum(axis=0))
    for pull in pulls:
        pull[:] = cho_solve(factor, pull * ~flat[:, None])
    # Residuals of a fit are smaller than its errors, by the share of the sample that it uses up.
    used = min((1 + np.count_nonzero(~flat)) * float(weights @ weights), 0.99)
    stderr = widened_stderr(REPLICATES * pulls.var(axis=0, ddof=1).T / (1 - used), REPLICATES - 1)

    # Players are drawn and weighted independently, so dropping some needs no second fit.
    kept = largest(slopes.T + around.contrasts, max_features)
    slopes *= kept.T
    explained = (slopes * (2 * products - gram @ slopes)).sum(axis=0)
    totals = weights @ targets**2
    r2 = np.divide(explained, totals, out=np.ones_like(totals), where=totals > 0)
    return Fit(
        values=slopes.T + around.contrasts * kept,
        stderr=stderr * kept,
        intercept=mean_score - means @ slopes,
        diagnostics=[{"r2": min(value, 1.0)} for value in r2.tolist()],
    )


def _moments(
    around: Neighborhood, weights: Floats, targets: Floats
) -> tuple[Floats, Floats, Floats]:
    """The features' weighted covariance, their covariance with the targets, and their means."""
    from scipy.linalg.blas import dsyrk

    count = len(around.features)
    roots = np.sqrt(weights)
    sides = np.column_stack([targets, np.ones(len(weights))]) * roots[:, None]
    gram, products = np.zeros((count, count), order="F"), np.zeros((count, sides.shape[1]))
    for _, place, block in _blocks(around):
        block *= roots[place]
        gram = dsyrk(1.0, block.T, beta=1.0, c=gram, trans=1, overwrite_c=True)
        products += block @ sides[place]
    means = products[:, -1]
    gram += np.triu(gram, 1).T
    gram -= np.outer(means, means)
    return gram, products[:, :-1], means


def _blocks(around: Neighborhood) -> Iterator[tuple[int, slice, Floats]]:
    """The features as floats, with each block's replicate and place."""
    step = max(256, BLOCK_CELLS // len(around.features))
    for replicate, part in enumerate(replicates(len(around.weights))):
        for start in range(part.start, part.stop, step):
            place = slice(start, min(start + step, part.stop))
            yield replicate, place, around.features[:, place].astype(np.float64)
