"""One picture, sent as its file's bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.batch import Batch, text_code
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame
from whyserve.core.schema import PICTURE_NAME, Players, Schema
from whyserve.modalities.base import Groups, Instance, Modality
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.image.gradients import PixelView
from whyserve.modalities.image.mask import SuperpixelMasker
from whyserve.modalities.image.parse import checked, opened


class Image(Modality):
    name = "image"
    masker = SuperpixelMasker
    gradient_view = PixelView
    preferred_methods = ("deep_shap",)

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.is_picture

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
        if is_frame(data):
            data = data.to_dict("records")
        values, texts = np.zeros((len(data), 1)), dict[int, str]()
        for index, instance in enumerate(data):
            try:
                text = checked(instance)
            except ValueError as error:
                faults.add(index, str(error), PICTURE_NAME)
                continue
            values[index] = code = text_code(text)
            texts[code] = text
        return Batch(values, texts)

    def show(self, batch: Batch) -> list[Instance]:
        files = self.schema.columns[0].display_all(batch.values[:, 0], batch.texts)
        return [{PICTURE_NAME: file} for file in files]

    def players(self, groups: Groups) -> Players:
        if groups:
            raise InvalidInput.at(["groups"], "a picture has no columns to group")
        return Players((PICTURE_NAME,), np.zeros(1, dtype=np.intp))

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """Only its size, since the request holds its bytes."""
        width, height = opened(instance[PICTURE_NAME]["b64"]).size
        return {PICTURE_NAME: {"width": width, "height": height}}
