"""Store a text pipeline, and hold what was stored to the pipeline's own answers."""

from pathlib import Path
from typing import Any

import numpy as np
import transformers

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.transformers.opening import quietly

_COMPARED_ROWS = 8
_TOLERANCE = {2: 5e-2, 4: 1e-4, 8: 1e-4}  # by the bytes of a weight; ours are float32


def store(pipeline: Any, folder: Path, schema: Schema) -> Any:
    """Save a pipeline's network and its tokenizer, and return the network."""
    if not isinstance(pipeline, transformers.TextClassificationPipeline) or schema.width > 1:
        raise _unsupported(
            "Register a text-classification pipeline with a list of strings, or an "
            "image-classification pipeline with images; or the folder that one has saved."
        )
    network, reader = pipeline.model, pipeline.tokenizer
    if any(type(part).__module__.partition(".")[0] != "transformers" for part in (network, reader)):
        raise _unsupported(
            "This pipeline needs code of its own. Register a function that calls it."
        )
    if not reader.is_fast:
        raise _unsupported("This tokenizer gives no offsets. Register a function that calls it.")
    with quietly():
        network.save_pretrained(folder)
        reader.save_pretrained(folder)
    return network


def check_reproduces(pipeline: Any, stored: Any, sample: Floats) -> None:
    schema = stored.schema
    for at, (code,) in enumerate(sample[:_COMPARED_ROWS]):
        with quietly():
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
