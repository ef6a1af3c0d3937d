"""What the gradient methods ask of a network, whichever way it is differentiated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from whyserve.core.arrays import Floats, Ints, chunks

Rule = Literal["rescale", "reveal_cancel"]


class Contributions(NamedTuple):
    """Each input element's part in the change of k outputs, from the baseline to the input."""

    values: Floats  # (rows, k, *the shape of one input)
    base_value: Floats | None  # (rows, k): the outputs at the baseline, if there is one
    warnings: Sequence[str] = ()


class Backend(ABC):
    """A network with the inputs of some rows, and their baselines.

    `outputs` has shape (rows, k): the positions in the network's output to explain for each row.
    With several baselines, the result is the mean over them.
    """

    @abstractmethod
    def deeplift(self, outputs: Ints, rule: Rule = "rescale") -> Contributions:
        """Shrikumar, Greenside and Kundaje (2017)."""

    @abstractmethod
    def integrated_gradients(self, outputs: Ints, steps: int) -> Contributions:
        """Sundararajan, Taly and Yan (2017)."""

    def grad_cam(self, outputs: Ints) -> Contributions:
        """Selvaraju and others (2017), for inputs of shape (channels, height, width)."""
        raise NotImplementedError


def integrate(weighted_sum: Callable[[Floats, Floats], Any], steps: int, at_once: int) -> Any:
    """Integrate along the path from the baseline, at 0, to the input, at 1, by Gauss–Legendre.

    `weighted_sum(points, weights)` adds up the integrand at up to `at_once` points.
    """
    points, weights = _quadrature(steps)
    return sum(weighted_sum(points[part], weights[part]) for part in chunks(steps, at_once))


@cache
def _quadrature(steps: int) -> tuple[Floats, Floats]:
    from scipy.special import roots_legendre

    points, weights = roots_legendre(steps)
    return (points + 1) / 2, weights / 2
