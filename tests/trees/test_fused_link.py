"""A fused link gives what the link gives in numpy."""

import numpy as np
import pytest

from whyserve.structure.links import (
    BOTH_PROBABILITIES,
    Affine,
    Curve,
    chain,
    log_odds,
    side_by_side,
    sigmoid,
    softmax,
    weighted_mean,
)
from whyserve.trees import FusedLink

RNG = np.random.default_rng(0)


def folds(*calibrators):
    each = [
        chain(Affine.taking([at], 3), sigmoid, calibrator, BOTH_PROBABILITIES)
        for at, calibrator in enumerate(calibrators)
    ]
    return chain(side_by_side(each), weighted_mean([1, 2, 3], 2))


def curve(points):
    return Curve(*np.sort(RNG.random((2, points)).astype(np.float32)))


def platt():
    return chain(Affine.of(RNG.normal(size=(1, 1)), -2), sigmoid)


@pytest.mark.parametrize(
    "link",
    [
        folds(platt(), platt(), platt()),
        folds(curve(1), curve(2), curve(37)),
        chain(folds(platt(), curve(64), platt()), log_odds),
        folds(platt(), np.sqrt, platt()),
        softmax,
        Affine.of(np.zeros((3, 2)), 4.0),
    ],
    ids=["sigmoid", "isotonic", "log-odds", "an unknown step", "softmax", "constant"],
)
@pytest.mark.parametrize("outputs", [[1], [1, 0]])
def test_it_agrees_with_the_link(link, outputs):
    margins = RNG.normal(scale=3, size=(3, 700))
    found = FusedLink(link, 3, np.array(outputs))(margins)
    np.testing.assert_allclose(found, link(margins.T).T[outputs], rtol=1e-12, atol=1e-14)


def test_a_sigmoid_keeps_its_digits_in_the_tails_and_hides_no_missing_margin():
    margins = np.array([[*np.linspace(-700, 700, 999), -1e300, np.inf, np.nan]])
    found = FusedLink(sigmoid, 1, np.array([0]))(margins)
    np.testing.assert_allclose(found, sigmoid(margins), rtol=1e-15, atol=1e-300)
    assert np.isnan(FusedLink(curve(5), 1, np.array([0]))(margins)[0, -1])
