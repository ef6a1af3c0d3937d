"""Models whose one column is an image."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, chunks
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.images.preprocessing import Preprocessing
from whyserve.formats.scores import ScoreMeaning
from whyserve.modalities.image.conversion import Conversion
from whyserve.modalities.image.parse import file_at
from whyserve.model.images import ModelImage, Pixels
from whyserve.model.media import MediaProfile
from whyserve.model.predictor import Predictor
from whyserve.structure.encoding import blaming_input

_AT_ONCE = 8


class ImagePredictor(Predictor):
    """A predictor of image files, which is also the `ImageModel` that scores masked pixels."""

    def __init__(
        self,
        schema: Schema,
        like: Predictor | ScoreMeaning,
        media: MediaProfile,
        settings: FormatState,
    ) -> None:
        super().__init__(schema, like.task, like.outputs, like.units, like.classes)
        self.media, self.images = media, self
        self._conversion = Conversion.from_json(settings["conversion"])

    def predict(self, batch: Batch, units: Units) -> Floats:
        texts = self.schema.with_texts(batch.texts).texts
        scores = []
        for part in chunks(len(batch), _AT_ONCE):
            seen = (self.seen(file_at(code, texts)) for code in batch.values[part, 0])
            for _, alike in groupby(seen, lambda image: (image.mode, image.pixels.shape)):
                scores.append(self.score_images(list(alike), units))
        return np.concatenate(scores)

    def seen(self, file: str) -> ModelImage:
        image, warnings = self._conversion.open(file)
        preprocess: Any = self.preprocess
        seen: Any = blaming_input(preprocess, image)  # it may be the owner's code
        return replace(seen, warnings=warnings)

    @abstractmethod
    def preprocess(self, image: Any) -> ModelImage:
        """A Pillow image in one of the model's modes, scaled and cut."""

    @abstractmethod
    def score_images(self, images: Sequence[ModelImage], units: Units) -> Floats: ...

    def as_tensor(self, pixels: Pixels) -> Any:
        raise NotImplementedError(self.media.no_gradients)

    def forward(self, batch: Any, units: Units) -> Any:
        raise NotImplementedError(self.media.no_gradients)


class PreprocessedModel(ImagePredictor):
    """A model of one tensor, behind the steps that make the tensor from an image."""

    def __init__(
        self, schema: Schema, steps: Preprocessing, inner: Any, settings: FormatState
    ) -> None:
        media = MediaProfile(True, None) if hasattr(inner, "forward") else MediaProfile(True)
        super().__init__(schema, inner, media, settings)
        self._steps, self._inner = steps, inner

    def preprocess(self, image: Any) -> ModelImage:
        seen, (column,) = self._steps.seen(image), self._inner.schema.columns
        if (shape := self._steps.tensor(seen).shape) != column.shape:
            raise InvalidInput(
                f"The model's transform gives this image the shape {list(shape)}, and the model "
                f"takes {list(column.shape)}.",
                code="model_refused_input",
            )
        return seen

    def score_images(self, images: Sequence[ModelImage], units: Units) -> Floats:
        return np.asarray(self._inner.predict(Batch(self._steps.rows(images)), units))

    def as_tensor(self, pixels: Pixels) -> Any:
        import torch

        run = self._inner.placed
        return torch.from_numpy(self._steps.normalized(pixels).astype(run.feed[0].dtype)).to(
            run.device
        )

    def forward(self, batch: Any, units: Units) -> Any:
        return self._inner.forward(
            batch.permute(0, 2, 3, 1) if self._steps.channels_last else batch, units
        )
