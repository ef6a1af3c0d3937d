"""Models whose one column is an image."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, chunks
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.function import scores_in
from whyserve.formats.images.preprocessing import Preprocessing
from whyserve.formats.scores import ScoreMeaning
from whyserve.modalities.image.parse import image_of
from whyserve.model.media import MediaProfile, Pixels
from whyserve.model.predictor import Predictor

MAX_UNSCALED_PIXELS = 2**21
_AT_ONCE = 8


class ImagePredictor(Predictor):
    """A predictor of image files, which is also the `ImageModel` that scores masked pixels."""

    def __init__(self, schema: Schema, like: Predictor | ScoreMeaning, media: MediaProfile) -> None:
        super().__init__(schema, like.task, like.outputs, like.units, like.classes)
        self.media, self.images = media, self

    def predict(self, batch: Batch, units: Units) -> Floats:
        texts = self.schema.with_texts(batch.texts).texts
        parts = (batch.values[part, 0] for part in chunks(len(batch), _AT_ONCE))
        seen = ([self.seen(image_of(code, texts)) for code in codes] for codes in parts)
        return np.concatenate([self.score_pixels(pixels, units) for pixels in seen])

    @abstractmethod
    def seen(self, image: Any) -> Pixels: ...

    @abstractmethod
    def score_pixels(self, pixels: Sequence[Pixels], units: Units) -> Floats: ...

    def as_tensor(self, pixels: Pixels) -> Any:
        raise NotImplementedError(self.media.no_gradients)

    def forward(self, batch: Any, units: Units) -> Any:
        raise NotImplementedError(self.media.no_gradients)


class PreprocessedModel(ImagePredictor):
    """A model of one tensor, behind the steps that make the tensor from an image."""

    def __init__(self, schema: Schema, steps: Preprocessing, inner: Any) -> None:
        media = MediaProfile(True, None) if hasattr(inner, "forward") else MediaProfile(True)
        super().__init__(schema, inner, media)
        self._steps, self._inner = steps, inner

    def seen(self, image: Any) -> Pixels:
        return self._steps.seen(image)

    def score_pixels(self, pixels: Sequence[Pixels], units: Units) -> Floats:
        return np.asarray(self._inner.predict(Batch(self._steps.rows(pixels)), units))

    def as_tensor(self, pixels: Pixels) -> Any:
        import torch

        run = self._inner.placed
        return torch.from_numpy(self._steps.normalized(pixels).astype(run.feed[0].dtype)).to(
            run.device
        )

    def forward(self, batch: Any, units: Units) -> Any:
        return self._inner.forward(
            batch.permute(0, 2, 3, 1) if self._steps.spec.channels_last else batch, units
        )


class ImageFunction(ImagePredictor):
    """A function that does its own preprocessing, so it is explained in the image's pixels."""

    def __init__(self, schema: Schema, function: Callable[[Any], Any], scale: ScoreMeaning) -> None:
        super().__init__(schema, scale, MediaProfile(slow=True))
        self._function, self._scale = function, scale

    def seen(self, image: Any) -> Pixels:
        if image.width * image.height > MAX_UNSCALED_PIXELS:
            raise InvalidInput(
                f"A function of whole images takes up to {MAX_UNSCALED_PIXELS:,} pixels. "
                "Send a smaller one.",
                code="model_refused_input",
            )
        return np.asarray(image, dtype=np.float32)

    def score_pixels(self, pixels: Sequence[Pixels], units: Units) -> Floats:
        from PIL import Image

        images = [Image.fromarray(each.round().astype(np.uint8)) for each in pixels]
        answer = self._function(in_form(images, self.schema.columns[0].dtype))
        return self._scale.convert(scores_in(answer, len(pixels)), units)


def in_form(images: list[Any], form: str) -> list[Any]:
    """Pillow images as the function takes them: as arrays, if the registration's were."""
    return [np.array(image) for image in images] if form == "array" else images
