"""The gates of a SENet layer."""

from collections.abc import Callable
from dataclasses import dataclass

from whyserve.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Gates:
    """The weights by which a network scales each field's embedding."""

    module: str  # the path of the submodule that outputs them
    activation: str  # sigmoid, 2sigmoid, relu or other
    fields: tuple[str, ...]
    weights: Callable[[Floats], Floats]  # from (rows, columns) to (rows, fields)
