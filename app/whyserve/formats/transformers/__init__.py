"""transformers classifiers of text and images, stored as safetensors. No remote code is run."""

import json
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, require
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState, comes_from
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec

FILE_ENDINGS = (".json", ".safetensors", ".txt", ".model", ".jinja")  # all that such a folder holds


class TransformersFormat(Format):
    name = "transformers"

    def claims(self, model: Any) -> bool:
        return comes_from(model, "transformers")

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        from whyserve.formats.transformers import images, saving

        if schema.is_image:
            return images.save(model, folder, schema, spec)
        return saving.save(model, folder, schema, sample, spec)

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        require("transformers", "text")
        from whyserve.formats.transformers.images import ImageTransformer
        from whyserve.formats.transformers.texts import TextTransformer

        return (ImageTransformer if schema.is_image else TextTransformer)(folder, schema, settings)


def is_saved_pipeline(path: str | Path) -> bool:
    return Path(path, "config.json").is_file()


def open_pipeline(folder: Path) -> Any:
    transformers = require("transformers", "text")
    from whyserve.formats.transformers.opening import SAFELY, open_network, quietly

    kinds = json.loads((folder / "config.json").read_bytes()).get("architectures") or [""]
    is_image = "ImageClassification" in kinds[0]
    if not (is_image or kinds[0].endswith("SequenceClassification")):
        raise InvalidInput(
            f"The folder holds {kinds[0][:80]!r}, and not a classifier.", code="unsupported_model"
        )
    with quietly():
        network = open_network(folder, is_image)
        if is_image:
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **SAFELY)
            return transformers.pipeline(
                "image-classification", network, image_processor=processor, device="cpu"
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
        return transformers.pipeline(
            "text-classification", network, tokenizer=tokenizer, device="cpu"
        )
