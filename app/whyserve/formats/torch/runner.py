"""Run a function of tensors on canonical rows, in batches of bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from whyserve.core.arrays import Floats, chunks
from whyserve.core.schema import Schema
from whyserve.formats.torch.device import CPU
from whyserve.formats.torch.feed import Argument, tensors
from whyserve.formats.torch.ids import call_checked
from whyserve.formats.torch.modules import scores_of

LARGEST_TENSOR_BYTES = 8 * 2**20  # in one batch on a CPU

Function = Callable[..., Sequence[torch.Tensor]]


@dataclass(frozen=True, eq=False)
class Runner:
    """Called with (rows, schema.width), it gives the function's raw scores, (rows, scores)."""

    function: Function
    feed: list[Argument]
    schema: Schema
    least_rows: int = 2  # a bare `squeeze()` breaks many models on one row
    most_rows: int = 16
    device: torch.device = CPU

    def __call__(self, rows: Floats) -> Floats:
        with torch.inference_mode():
            parts = [self._scores(rows[part]) for part in chunks(len(rows), self.most_rows)]
        return np.concatenate(parts, dtype=np.float64)

    def _scores(self, rows: Floats) -> Floats:
        padded = rows if len(rows) >= self.least_rows else rows.repeat(self.least_rows, axis=0)
        inputs = (x.to(self.device) for x in tensors(self.feed, self.schema, padded))
        results = call_checked(self.device, self.function, *inputs)
        return scores_of(results, len(padded)).cpu().numpy()[: len(rows)]

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """The scores, with their gradients, of a model that takes one tensor."""
        padded = batch if len(batch) >= self.least_rows else torch.cat([batch] * self.least_rows)
        results = call_checked(self.device, self.function, padded)
        return scores_of(results, len(padded))[: len(batch)]
