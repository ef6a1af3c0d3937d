"""transformers classifiers and language models, stored as safetensors. No remote code is run."""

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

# By how an architecture's name ends: its automatic class, and its pipeline's task.
_HEADS = {
    "SequenceClassification": ("SequenceClassification", "text-classification"),
    "ImageClassification": ("ImageClassification", "image-classification"),
    "CausalLM": ("CausalLM", "text-generation"),
    "LMHeadModel": ("CausalLM", "text-generation"),
}


class TransformersFormat(Format):
    name = "transformers"

    def claims(self, model: Any) -> bool:
        return comes_from(model, "transformers")

    def generates_text(self, model: Any) -> bool:
        return any(kind.__name__ == "TextGenerationPipeline" for kind in type(model).__mro__)

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        from whyserve.formats.transformers import images, saving

        if schema.has_sources:
            from whyserve.formats.transformers.generation.saving import save

            return save(model, folder, schema, sample, spec)
        if schema.is_image:
            return images.save(model, folder, schema, spec)
        return saving.save(model, folder, schema, sample, spec)

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        require("transformers", "text")
        if schema.has_sources:
            from whyserve.formats.transformers.generation.model import TextGenerator

            return TextGenerator(folder, schema, settings)
        from whyserve.formats.transformers.images import ImageTransformer
        from whyserve.formats.transformers.texts import TextTransformer

        return (ImageTransformer if schema.is_image else TextTransformer)(folder, schema, settings)


def is_saved_pipeline(path: str | Path) -> bool:
    return Path(path, "config.json").is_file()


def open_pipeline(folder: Path) -> Any:
    transformers = require("transformers", "text")
    from whyserve.formats.transformers.opening import SAFELY, open_network, quietly

    kinds = json.loads((folder / "config.json").read_bytes()).get("architectures") or [""]
    head, task = next((own for end, own in _HEADS.items() if end in kinds[0]), ("", ""))
    if not head:
        raise InvalidInput(
            f"The folder holds {kinds[0][:80]!r}, and not a classifier or a causal language model.",
            code="unsupported_model",
        )
    with quietly():
        network = open_network(folder, head)
        if task == "image-classification":
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **SAFELY)
            return transformers.pipeline(task, network, image_processor=processor, device="cpu")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
        return transformers.pipeline(task, network, tokenizer=tokenizer, device="cpu")
