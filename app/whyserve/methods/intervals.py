"""Standard errors in the form that results promise."""

import numpy as np

from whyserve.core.arrays import Floats


def widened_stderr(variance: Floats, freedom: Floats | int) -> Floats:
    """For a variance that is itself estimated: ±1.96 of this is a 95% interval by Student's t."""
    from scipy.special import stdtrit

    return np.sqrt(variance) * stdtrit(freedom, 0.975) / 1.96
