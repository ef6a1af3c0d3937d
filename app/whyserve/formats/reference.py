"""What the caller's own object answers on the caller's own data. The served model must agree."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.units import Units
from whyserve.formats.layout import Layout
from whyserve.model.predictor import Predictor

Answers = dict[bool, Floats]  # raw scores under True; probabilities or values under False

_OF_SPREAD, _OF_SIZE = 1e-5, 2e-6  # float32 sums round differently from one call to the next


@dataclass(frozen=True, eq=False)
class Reference:
    layout: Layout  # how the rows were given to the model
    rows: Floats  # the same rows, canonical
    answers: Answers


def units_of(model: Predictor, *, raw: bool) -> Units:
    responses = [units for units in model.units if units in ("probability", "value")]
    return responses[0] if responses and not raw else model.units[0]


def rows_apart(served: Floats, own: Floats) -> Bools:
    """A binary classifier may give only the score of its second class, on either side."""
    width = min(served.shape[1], own.shape[1])
    served, own = served[:, -width:], own[:, -width:]
    finite = np.ma.masked_invalid(own)
    allowed = _OF_SPREAD * finite.ptp(axis=0).filled(0).max() + 1e-12
    close = np.isclose(served, own, rtol=_OF_SIZE, atol=allowed, equal_nan=True)
    return np.asarray(~close.all(axis=1))
