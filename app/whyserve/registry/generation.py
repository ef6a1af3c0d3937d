"""Tell a language model from the others before its data is read, since that is no plain table."""

from pathlib import Path
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.formats import format_of
from whyserve.model.generation import SCHEMA
from whyserve.model.spec import Spec
from whyserve.readers import read_table


def settle_generation(model: Any, data: Any, spec: Spec, dialect: Any) -> tuple[Any, Spec]:
    """For a language model, its data read from any file, and its spec with that task."""
    if not format_of(model).generates_text(model):
        only = "this is for a text-generation pipeline, or a remote model with the protocol openai"
        for name in ("prompt", "system_prompt"):
            if getattr(spec, name) is not None:
                raise InvalidInput.at(["spec", name], only)
        if spec.task == "generation":
            raise InvalidInput.at(["spec", "task"], only)
        return data, spec
    if spec.task not in (None, "generation"):
        raise InvalidInput.at(["spec", "task"], "a language model has the task generation")
    if isinstance(data, str | Path):
        data = read_table(Path(data), schema=SCHEMA, dialect=dialect)
    return data, spec.model_copy(update={"task": "generation"})
