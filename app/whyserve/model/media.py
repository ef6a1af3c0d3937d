"""What a model of words offers beyond its predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from whyserve.core.arrays import Bools, Floats
from whyserve.core.units import Units

Span = tuple[int, int]  # in code points
Forward = Callable[..., Any]  # from a batch of torch tensors, and `units`, to their outputs


@dataclass(frozen=True)
class MediaProfile:
    slow: bool = False  # a network or a server, for which default budgets are small
    no_gradients: str | None = "it is not a torch network"
    can_mask: bool = False


@dataclass(frozen=True, eq=False)
class Embedded:
    """One row's texts as a transformer's embeddings, each of shape (tokens, width)."""

    input: Any
    baseline: Any  # the mask token's embedding in every place, or else zeros
    spans: Sequence[Sequence[Span]]  # of each token in each text; empty where it is not of that
    forward: Forward


class Words(Protocol):
    """A model with a tokenizer. It reads all of a row's texts together: one, or a pair."""

    mask_token: str | None
    special_tokens: Sequence[str]

    def windows(self, texts: Sequence[str]) -> list[Span]:
        """How much of each text the model reads."""

    def embed(self, texts: Sequence[str]) -> Embedded: ...


@dataclass(frozen=True, eq=False)
class Counted:
    """A text whose parts add up to its word counts, so that no mask need be written out."""

    are_read: Bools  # (parts,): those that hold a word of the vocabulary
    score: Callable[[Bools, Units], Floats]  # from masks of those parts to predictions
