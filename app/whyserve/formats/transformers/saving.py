"""Store a pipeline, and hold what was stored to the pipeline's own answers."""

from pathlib import Path
from typing import Any

import numpy as np
import transformers

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.transformers.models import quietly
from whyserve.modalities.image.parse import image_of

_COMPARED_ROWS = 8
_TOLERANCE = {2: 5e-2, 4: 1e-4, 8: 1e-4}  # by the bytes of a weight; ours are float32


def store(pipeline: Any, folder: Path, schema: Schema) -> Any:
    """Save a pipeline's network and its tokenizer or processor, and return the network."""
    kinds = {
        True: transformers.ImageClassificationPipeline,
        False: transformers.TextClassificationPipeline,
    }
    if not isinstance(pipeline, kinds[schema.is_image]) or schema.width > 1:
        raise _unsupported(
            "Register a text-classification pipeline with a list of strings, or an "
            "image-classification pipeline with images; or the folder that one has saved."
        )
    network, reader = (
        pipeline.model,
        pipeline.image_processor if schema.is_image else pipeline.tokenizer,
    )
    if any(type(part).__module__.partition(".")[0] != "transformers" for part in (network, reader)):
        raise _unsupported(
            "This pipeline needs code of its own. Register a function that calls it."
        )
    if not (schema.is_image or reader.is_fast):
        raise _unsupported("This tokenizer gives no offsets. Register a function that calls it.")
    with quietly():
        network.save_pretrained(folder)
        reader.save_pretrained(folder)
    return network


def check_reproduces(pipeline: Any, stored: Any, sample: Floats) -> None:
    config, schema = pipeline.model.config, stored.schema
    for at, (code,) in enumerate(sample[:_COMPARED_ROWS]):
        with quietly():
            if schema.is_image:
                given = pipeline(
                    image := image_of(code, schema.texts),
                    top_k=config.num_labels,
                    function_to_apply="none",
                )
                ours = stored.logits_of([stored.seen(image)])[0]
            else:
                text = schema.columns[0].display(code, schema.texts) or ""
                given = pipeline(
                    [text],
                    top_k=None,
                    function_to_apply="none",
                    truncation=True,
                    max_length=stored.most_tokens,
                )[0]
                ours = stored.logits_of([text])[0]
        own = np.array([entry["score"] for entry in given])
        allowed = _TOLERANCE[pipeline.model.dtype.itemsize] * max(np.abs(own).max(), 1)
        if not np.allclose(np.sort(ours), np.sort(own), rtol=0, atol=allowed):
            message = (
                "once stored, the model answers otherwise than the pipeline. Is it in eval mode?"
            )
            raise InvalidInput.at(["data", at], message, code="unfaithful_model")


def _unsupported(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="unsupported_model")
