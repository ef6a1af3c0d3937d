"""What a format implements for one stored model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.cached import cached_property
from whyserve.core.errors import Unsupported
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.gradients.graph.network import Network
from whyserve.model.images import ImageModel
from whyserve.model.media import Counted, MediaProfile, Words
from whyserve.model.spec import Task
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding
from whyserve.structure.gates import Gates


class Predictor(ABC):
    """A model of any library. `predict` is enough for the model-agnostic methods.

    The `parse_` methods unlock the others. Each raises `Unsupported` with the reason where it
    doesn't apply, and its result is used only once it has reproduced `predict`; see `verify`.
    """

    media = MediaProfile()
    words: Words | None = None
    images: ImageModel | None = None
    notices: tuple[str, ...] = ()  # warnings for every answer
    rounding = 0.0  # how far a prediction may move between calls, if more than float32 would

    def __init__(
        self,
        schema: Schema,
        task: Task,
        outputs: tuple[str, ...],
        units: tuple[Units, ...],
        classes: tuple[str, ...] = (),
    ) -> None:
        self.schema = schema
        self.task = task
        self.outputs = outputs  # a classifier has one per class, also when it is binary
        self.units = units  # the default, and most additive, first
        self.classes = classes  # the model's own labels, which `outputs` may have renamed

    @abstractmethod
    def predict(self, batch: Batch, units: Units) -> Floats:
        """The library's own predictions, shape (rows, outputs).

        The texts of the stored rows are in `schema`, so a batch need not bring those.
        """

    @cached_property
    def raw_encoding(self) -> Encoding:
        """The encoding that leaves canonical rows as they are, which is right for any model."""
        return Encoding(lambda batch: batch.values, np.arange(self.schema.width), self.predict)

    def column_routes(self) -> Sequence[Hashable]:
        """A label for each position. Those with equal labels refuse the same values."""
        return range(self.schema.width)

    def parse_encoding(self) -> Encoding | None:
        """The model split after its preprocessing. None if it takes canonical rows as they are."""
        return None

    def parse_structure(self, encoding: Callable[[], Encoding]) -> Structure:
        """`encoding()` gives the verified encoding, or raises `Unsupported` if there is none."""
        raise Unsupported("the model is neither a tree ensemble nor linear")

    def parse_network(self) -> Network:
        """The network over the encoded columns."""
        raise Unsupported("the model is not a neural network")

    def parse_gates(self) -> Gates:
        raise Unsupported("the model has no SENet gates")

    def counted(self, pieces: Any) -> Counted | None:
        """A quicker way to score a text's masks, where one is known to hold.

        `pieces` is as `CutText.pieces`.
        """
        return None
