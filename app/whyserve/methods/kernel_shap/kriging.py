"""The weights that turn a few coalitions' predictions into the best guess of Shapley values.

Code a coalition as signs s in {±1}^d. Shapley values depend only on the game's odd part,
(v(s) − v(−s)) / 2, so coalitions are scored in complementary pairs. KernelSHAP fits a linear
function to that part. Here it is a linear function plus a Gaussian process of interactions, in
which each one of order k has variance θ^k. The prior only steers the weights: they are
unbiased for every game.
"""

import math
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Floats


class Prior(NamedTuple):
    """Random games, as far as a design's error depends on them."""

    covariance: Floats  # (pairs, pairs), of the odd part
    with_values: Floats  # (pairs, n_players): its covariance with the Shapley values
    variance: float  # the total of the Shapley values' own


def covariance(signs: Floats, others: Floats) -> Floats:
    """The covariance (signs, others) of the interactions: Π(1 + θst), at odd orders from 3."""
    n_players = signs.shape[1]
    theta, agreeing = _theta(n_players), np.arange(n_players + 1)
    product = (1 + theta) ** agreeing * (1 - theta) ** (n_players - agreeing)
    table = (product - product[::-1]) / 2 - theta * (2 * agreeing - n_players)
    return table[(signs @ others.T + n_players).astype(np.intp) >> 1]


def shapley_covariance(signs: Floats) -> Floats:
    """The covariance (coalitions, players) of the interactions and their Shapley values.

    For player i it is θ·sᵢ·∫ (Π over j≠i of (1 + θ·sⱼ·u), less 1) du, from −1 to 1.
    """
    n_players = signs.shape[1]
    theta, others_in = _theta(n_players), np.arange(n_players)[:, None]
    nodes, weights = _QUADRATURE
    product = (1 + theta * nodes) ** others_in * (1 - theta * nodes) ** (n_players - 1 - others_in)
    inside = signs > 0
    return signs * (theta * (product - 1) @ weights)[inside.sum(axis=1, keepdims=True) - inside]


def unbiased_weights(signs: Floats) -> tuple[Floats, Floats]:
    """Weights (pairs, n_players) on the odd part, of least expected error under the prior; and the
    precision matrix (pairs, pairs) of what is left once any linear function is taken out.

    `signs` holds the full coalition, and the smaller side of some pair of each size. The values
    then add up, and are exact for games with no more than pairwise interactions.
    """
    count, n_players = signs.shape
    system = np.block(
        [[covariance(signs, signs), signs], [signs.T, np.zeros((n_players, n_players))]]
    )
    inverse = np.linalg.inv(system)[:count]
    weights = inverse @ np.vstack([shapley_covariance(signs), 2 * np.eye(n_players)])
    precision = inverse[:, :count]
    return weights + _bias_correction(signs, weights, precision), precision


def of_all(signs: Floats) -> Prior:
    """The prior that steers the weights."""
    n_players = signs.shape[1]
    # An interaction of order k gives each of its k players 2/k of its coefficient.
    orders, theta = range(3, n_players + 1, 2), _theta(n_players)
    variance = sum(math.comb(n_players, k) * theta**k * 4 / k for k in orders)
    return Prior(covariance(signs, signs), shapley_covariance(signs), variance)


def of_triples(signs: Floats) -> Prior:
    """Interactions of three players only: the smoothest games that a design can get wrong."""
    n_players, products = signs.shape[1], signs @ signs.T
    others = signs.sum(axis=1, keepdims=True) - signs
    return Prior(
        products * (products**2 - 3 * n_players + 2) / 6,
        signs * (others**2 - n_players + 1) / 3,
        math.comb(n_players, 3) * 4 / 3,
    )


def _bias_correction(signs: Floats, weights: Floats, freedom: Floats) -> Floats:
    """The cheapest change of weights that leaves no bias, found by Lagrange multipliers.

    Averaged over player orders, any weights come down to one number for each coalition size. In
    Shapley's formula that number is 2, or 1 for the middle size, which is its own complement.
    """
    n_players, inside = signs.shape[1], signs > 0
    sizes = np.arange(1, n_players // 2 + 1)
    of_size = (inside.sum(axis=1, keepdims=True) == sizes).astype(np.float64)
    centred = inside - inside.mean(axis=1, keepdims=True)
    bias = np.where(2 * sizes == n_players, 1, 2) - (weights * centred).sum(axis=1) @ of_size
    effect = of_size.T @ (freedom * (centred @ centred.T)) @ of_size
    # Being exact for linear games implies one of the conditions, so the last is left out.
    multipliers = np.linalg.solve(effect[:-1, :-1], bias[:-1])
    return freedom @ (centred * (of_size[:, :-1] @ multipliers)[:, None])


def _theta(n_players: int) -> float:
    return min(1.5 / n_players, 0.3)


# With θ·n_players at most 1.5, the integrand is so smooth that 12 nodes reach float precision.
_QUADRATURE = np.polynomial.legendre.leggauss(12)
