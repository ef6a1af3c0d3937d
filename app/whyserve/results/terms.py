"""What a result needs to know of its model in order to be read."""

from dataclasses import dataclass

from whyserve.core.schema import Schema
from whyserve.model.spec import DecisionSpec, ReasonSpec, Task


@dataclass(frozen=True)
class ModelTerms:
    """A version's columns, outputs and wording. A job stores them, to outlive the version."""

    schema: Schema
    task: Task
    outputs: tuple[str, ...]
    decision: DecisionSpec | None
    reasons: dict[str, ReasonSpec]
