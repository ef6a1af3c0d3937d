"""How a modality shows instances to a network, for the methods that walk one backwards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.gradients.backend import Backend
from whyserve.model.method import Attribution, Context, Options, Scope
from whyserve.model.profile import CapabilityName


@dataclass(frozen=True, eq=False)
class Differentiable:
    """Some consecutive instances as a network's inputs, with their baselines."""

    backend: Backend
    predictions: Floats  # (rows, outputs), from the model itself, so that the residual is a check
    # From attributions to the inputs' elements, to attributions to the request's players.
    pool: Callable[[Attribution], Attribution]
    baseline: Batch | None = None  # as an instance, if the result should show it


class GradientView(ABC):
    """A modality's inputs and baselines, for one request. Only `split` needs the model."""

    options: ClassVar[type[Options]] = Options  # `reference`, where the baseline is a choice
    default_steps: ClassVar[int] = 48  # of integrated gradients
    needs: ClassVar[CapabilityName | None] = None
    has_reveal_cancel: ClassVar[bool] = False
    has_grid: ClassVar[bool] = False  # whether an input is (channels, height, width)

    def __init__(self, scope: Scope, baseline: str | None) -> None:
        """`baseline` is a name from `options`, `row`, or None for the background."""
        self.scope, self.baseline = scope, baseline

    @abstractmethod
    def split(
        self, context: Context, rows: Floats, k: int, given: Batch | None
    ) -> Iterator[Differentiable]:
        """The rows of a batch that `context` has unpacked, in parts that are small enough to
        explain `k` outputs of each. `given` is the baseline, if that is a `row`.
        """

    @abstractmethod
    def reference(self) -> str | None:
        """The baseline in words, if it is not the background."""

    @abstractmethod
    def values_per_output(self) -> int:
        """The most numbers in one explanation, by which replies are bounded."""

    def deeplift_cost(self) -> float:
        """The work of DeepLIFT on one row, counted in predictions."""
        return 6.0

    def unsupported_reason(self) -> str | None:
        media = self.scope.profile.media
        return media.no_gradients if media else "it is not a torch network"
