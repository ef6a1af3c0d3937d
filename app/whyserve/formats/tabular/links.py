"""The link from a model's raw scores to its responses, told by how its own scores relate."""

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.units import Units
from whyserve.formats.tabular.outputs import EstimatorOutputs
from whyserve.model.checks import mismatch
from whyserve.structure.links import (
    BOTH_MARGINS,
    BOTH_PROBABILITIES,
    Affine,
    Link,
    chain,
    shares,
    sigmoid,
    softmax,
)

_TOLERANCE = 1e-5  # libraries may apply a link in float32
_SLOPE_DIGITS = 4


def links_of(scales: EstimatorOutputs, raw: Floats, response: Floats) -> dict[Units, Link]:
    """The links from raw scores to the outputs in the other units."""
    responding: Units = "probability" if "probability" in scales.units else "value"
    is_binary = raw.shape[1] < len(scales.outputs)
    own = response[:, 1:] if response.shape[1] > raw.shape[1] else response
    if own.shape != raw.shape:
        return {}
    for slope, link in _candidates(raw, own):
        line = Affine.of(slope * np.eye(raw.shape[1]))
        with np.errstate(all="ignore"):
            if mismatch(link(line(raw)), own, _TOLERANCE) is not None:
                continue
        if not is_binary:
            return {responding: chain(line, link)}
        links: dict[Units, Link] = {responding: chain(line, link, BOTH_PROBABILITIES)}
        return links | {"log_odds": chain(line, BOTH_MARGINS)} if link is sigmoid else links
    return {}


def _candidates(raw: Floats, response: Floats) -> Iterator[tuple[float, Link]]:
    """Each link, with the factor that raw scores get before it."""
    several = raw.shape[1] > 1
    for slope in (1.0, 2.0, _fitted_slope(raw, response)):
        yield slope, sigmoid
    yield 1.0, np.exp
    yield 1.0, _huber
    yield 1.0, lambda margins: np.logaddexp(0, margins)
    yield 1.0, lambda margins: margins * np.abs(margins)  # LightGBM's reg_sqrt
    if several:
        yield 1.0, softmax
        yield 1 / (raw.shape[1] - 1), softmax  # AdaBoost
        yield 1.0, chain(sigmoid, shares)  # one class against the rest
        yield 1.0, chain(_huber, shares)


def _fitted_slope(raw: Floats, response: Floats) -> float:
    """LightGBM's `sigmoid` is a setting, so it is a short decimal."""
    clear = (response > 0.001) & (response < 0.999) & (raw != 0)
    if not clear.any():
        return 1.0
    slope = np.log(response[clear] / (1 - response[clear])) @ raw[clear] / (raw[clear] ** 2).sum()
    return float(f"{slope:.{_SLOPE_DIGITS}g}")


def _huber(margins: Floats) -> Floats:
    return (margins.clip(-1, 1) + 1) / 2
