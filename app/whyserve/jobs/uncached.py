"""A large job's chunk, computed and packed in a worker process, with no work left for each row."""

from __future__ import annotations

import time

from whyserve.core.inputs import Inputs
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import answered
from whyserve.engine.views import view_for
from whyserve.jobs.chunks import ArrayChunk
from whyserve.registry.loading import LoadedModel
from whyserve.service.counting import Counts


def computed_chunk(
    loaded: LoadedModel, plan: Plan, request: ExplainRequest, inputs: Inputs
) -> tuple[bytes, Counts]:
    part, view = answered(loaded, plan, request, inputs), view_for(plan, request, has_ids=False)
    return ArrayChunk.of(part, time.time(), view).content, Counts.of(plan, part)
