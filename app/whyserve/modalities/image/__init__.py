"""One image, sent as its file's bytes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.batch import Batch, text_code
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.heavy import is_frame
from whyserve.core.image_files import as_b64
from whyserve.core.schema import IMAGE_NAME, Players, Schema
from whyserve.modalities.base import Groups, Instance, Modality, RegistrationData
from whyserve.modalities.faults import Loc, RowFaults
from whyserve.modalities.image.gradients import PixelView
from whyserve.modalities.image.mask import SuperpixelMasker
from whyserve.modalities.image.parse import checked, opened
from whyserve.modalities.image.stored import images_in, kept_images, scaled_down
from whyserve.model.spec import Spec


class Image(Modality):
    name = "image"
    masker = SuperpixelMasker
    gradient_view = PixelView
    preferred_methods = ("deep_shap",)
    background_rows, most_stored_rows = 8, 64

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.is_image

    @classmethod
    def read_data(cls, data: Any, labels: Any, spec: Spec) -> RegistrationData | None:
        if not (images := images_in(data, stacked=bool(spec.image or spec.transform))):
            return None
        kept = kept_images(len(images), labels, spec)
        schema = Schema((Column(IMAGE_NAME, "image", "picture", open_ended=True),))
        chosen = [images[at] for at in kept]
        labels = None if labels is None else np.asarray(labels, object)[kept]
        return RegistrationData(schema, cls(schema)._stored(chosen, ["data"]), labels, chosen)

    def read_background(self, given: Any, loc: Loc) -> Batch | None:
        if not (images := images_in(given, stacked=True)):
            return None
        if len(images) > self.most_stored_rows:
            raise TooLarge(
                f"A background of this model is limited to {self.most_stored_rows} rows."
            )
        return self._stored(images, loc)

    def _stored(self, images: list[Any], loc: Loc) -> Batch:
        files = []
        for image in images:
            try:
                files.append(scaled_down(checked({"b64": as_b64(image)})))
            except (ValueError, InvalidInput) as error:
                name = [Path(image).name] if isinstance(image, str | Path) else []
                raise InvalidInput.at([*loc, *name], str(error)) from error
        return self.parse([{"b64": file} for file in files], RowFaults(loc))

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
                faults.add(index, str(error), IMAGE_NAME)
                continue
            values[index] = code = text_code(text)
            texts[code] = text
        return Batch(values, texts)

    def show(self, batch: Batch) -> list[Instance]:
        files = self.schema.columns[0].display_all(batch.values[:, 0], batch.texts)
        return [{IMAGE_NAME: file} for file in files]

    def players(self, groups: Groups) -> Players:
        if groups:
            raise InvalidInput.at(["groups"], "an image has no columns to group")
        return Players((IMAGE_NAME,), np.zeros(1, dtype=np.intp))

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """Only its size, since the request holds its bytes."""
        width, height = opened(instance[IMAGE_NAME]["b64"]).size
        return {IMAGE_NAME: {"width": width, "height": height}}
