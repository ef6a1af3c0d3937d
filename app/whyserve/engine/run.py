"""Answer a request in this process, with no cache and no limit on its size."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, TimedOut
from whyserve.core.inputs import Inputs
from whyserve.engine.execute import execute
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.registry.loading import LoadedModel
from whyserve.results.answers import NO_ANSWERS
from whyserve.results.part import Part

# Long enough for a kernel's full speed, and short enough for a progress bar or an interrupt.
_STEP_SECONDS = 0.5
_STEP_VALUES = 500_000


def run(
    loaded: LoadedModel,
    plan: Plan,
    request: ExplainRequest,
    inputs: Inputs,
    lock: AbstractContextManager[object] | None = None,
) -> Iterator[Part]:
    """The result's parts in order. `lock` is held while each is computed."""
    deadline = time.monotonic() + (request.timeout_s or math.inf)
    size = plan.rows_within(_STEP_SECONDS, _STEP_VALUES)
    for piece in [checked_dataset(inputs)] if plan.is_dataset else inputs.split(size):
        if time.monotonic() > deadline:
            raise TimedOut(f"The work took more than its timeout_s of {request.timeout_s:g} s.")
        with lock or nullcontext():
            part = answered(loaded, plan, request, piece)
        yield part


def answered(loaded: LoadedModel, plan: Plan, request: ExplainRequest, inputs: Inputs) -> Part:
    """The rows with their answers, computed in one step."""
    answers, skip = NO_ANSWERS, request.on_error == "skip"
    if len(inputs):
        rows = inputs.batch, inputs.labels, skip, inputs.metadata
        answers, refused, _ = execute(loaded, plan, *rows)
        inputs = without_refused(inputs, refused, skip)
    return Part(inputs, answers, [False] * len(answers))


def example_part(loaded: LoadedModel, plan: Plan, request: ExplainRequest) -> Part:
    """A stored row, explained. It shows a table's columns where no other row is."""
    batch = Batch(plan.version.rows.sample[:1], plan.version.manifest.unseen)
    return answered(loaded, plan, request, Inputs(batch, np.arange(1)))


def without_refused(inputs: Inputs, refused: dict[int, InvalidInput], skip: bool) -> Inputs:
    """Skip the rows that the model refused, by position, or else fail with the first of them."""
    if refused and not skip:
        first, error = min(refused.items())
        place = int(inputs.instances[first])
        raise InvalidInput.at(["instances", place], error.detail, error.code)
    return inputs.skipping({at: error.detail for at, error in refused.items()})


def checked_dataset(inputs: Inputs) -> Inputs:
    if not len(inputs):
        first = inputs.skipped[0]
        message = f"{first['message']}; and no row is left"
        raise InvalidInput.at(["instances", first["instance"]], message)
    return inputs
