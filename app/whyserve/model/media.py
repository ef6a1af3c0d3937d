"""What a model of words or images offers beyond its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats
from whyserve.core.units import Units

Pixels = NDArray[np.float32]  # (height, width, channels), from 0 to 255
Span = tuple[int, int]  # in code points
Forward = Callable[..., Any]  # from a batch of torch tensors, and `units`, to their outputs


@dataclass(frozen=True)
class MediaProfile:
    slow: bool = False  # a network or a server, for which default budgets are small
    no_gradients: str | None = "it is not a torch network"
    can_mask: bool = False


@dataclass(frozen=True, eq=False)
class Embedded:
    """One text as a transformer's embeddings, each of shape (tokens, width)."""

    input: Any
    baseline: Any  # the mask token's embedding in every place, or else zeros
    spans: Sequence[Span]  # empty for a special token
    forward: Forward


class Words(Protocol):
    mask_token: str | None

    def window(self, text: str) -> int:
        """Where the model stops reading."""

    def embed(self, text: str) -> Embedded: ...


# For a text cut into words and the pieces around them: a quicker way to score masks, if any.
Counting = Callable[[Sequence[str], str, Units], Callable[[Bools], Floats]]


class ImageModel(Protocol):
    def seen(self, image: Any) -> Pixels:
        """A decoded image, scaled and cut as the model's own preprocessing does."""

    def score_pixels(self, pixels: Sequence[Pixels], units: Units) -> Floats: ...

    def as_tensor(self, pixels: Pixels) -> Any:
        """The network's input, with channels first, as `forward` takes a batch of them."""

    def forward(self, batch: Any, units: Units) -> Any: ...
