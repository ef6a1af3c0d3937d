"""Some consecutive rows of a request, with their answers."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.inputs import Inputs, picked
from whyserve.results.answers import Answers

# A row's `record_id` and `created_at`, and whether that record is of another row that came first.
Stamp = tuple[str, str, bool]


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """`answers`, `cached` and `stamps` have one row for each row of `inputs.batch`.

    A dataset method's result is one part, with one answer for all its rows together.
    """

    inputs: Inputs
    answers: Answers
    cached: list[bool]
    stamps: list[Stamp | None] | None = None  # of recorded rows

    def between(self, start: int, stop: int) -> Part:
        """The rows whose places in the request are from `start` up to `stop`."""
        return self._with(self.inputs.between(start, stop), self.inputs.positions(start, stop))

    def erasing(self, places: Set[int]) -> Part:
        """With nothing left of the rows at these places but the fact that they were erased."""
        kept = np.flatnonzero(~np.isin(self.inputs.instances, list(places)))
        return self._with(self.inputs.erasing(places), kept)

    def _with(self, inputs: Inputs, positions: Ints) -> Part:
        answers = self.answers.take(positions)
        return Part(inputs, answers, picked(self.cached, positions), picked(self.stamps, positions))
