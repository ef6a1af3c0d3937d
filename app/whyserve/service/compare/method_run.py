"""One method of a comparison, run without the cache and timed."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.cached import cached_property
from whyserve.core.inputs import Inputs
from whyserve.engine.execute import Computed, computing, execute
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import without_refused
from whyserve.engine.views import view_for
from whyserve.registry.loading import LoadedModel
from whyserve.results.answers import BASE_VALUE, read_note
from whyserve.results.part import Part
from whyserve.results.totals import Totals
from whyserve.results.view import View
from whyserve.service.finder import CHUNK_SECONDS, CHUNK_VALUES
from whyserve.service.service import Service

_UNSIGNED = (
    "These values are not contributions to the prediction, so their deletion curve masks "
    "features by size alone. That puts it at a disadvantage."
)
_OTHER_REFERENCE = (
    "This method compares a row with {}, but deletion curves mask features with the background. "
    "So its curve may look no better than chance. "
    "The option `reference` at `mean` is a fairer match."
)
_PARTIAL = (
    "This method gives no value to some features. Its deletion curve masks them last, and its "
    "agreement leaves them out."
)


@dataclass(eq=False)
class MethodRun:
    label: str
    request: ExplainRequest
    plan: Plan
    parts: list[Part] = field(default_factory=list)
    seconds: float = 0.0  # in the workers, without the wait for one
    evaluations: int = 0
    one_off_evaluations: int = 0

    async def run(self, service: Service, inputs: Inputs) -> None:
        for piece in inputs.split(self.plan.rows_within(CHUNK_SECONDS, CHUNK_VALUES)):
            timed = await service.finder.compute(self.plan, _timed, piece.batch)
            computed, seconds, self.one_off_evaluations = timed
            without_refused(piece, computed.refused, skip=False)
            self.seconds += seconds
            self.evaluations += computed.evaluations
            self.parts.append(Part(piece, computed.answers, [False] * len(piece)))

    @property
    def is_signed(self) -> bool:
        """Whether an attribution's sign says which way the prediction was pushed."""
        return not np.isnan(self.parts[0].answers.table[0, 0, BASE_VALUE])

    @cached_property
    def values(self) -> Floats:
        """The attributions, shape (rows, outputs, players). NaN for a player that is left out."""
        values = np.concatenate([part.answers.values for part in self.parts])
        if not (features := read_note(self.parts[0].answers.shared).get("features")):
            return values
        columns = {name: at for at, name in enumerate(features)}
        padded = np.pad(values, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        return padded[..., [columns.get(name, -1) for name in self.plan.scope.players.names]]

    def explanations(self, top_k: int | None) -> Iterator[list[dict[str, Any]]]:
        """The explanations as JSON values, a part at a time."""
        view = self._view(top_k)
        return (view.listed(part).entries for part in self.parts)

    def fields(self) -> dict[str, Any]:
        """The fields of a `ComparedMethod`, but for its explanations and its deletion curve."""
        view, totals = self._view(None), Totals()
        for part in self.parts:
            totals.merge(view.totals(part))
        warnings = [*totals.warnings(), *[_UNSIGNED] * (not self.is_signed)]
        reference = view.header["options"].get("reference", "mean")
        if reference != "mean" and self.plan.scope.profile.media is None:
            warnings.append(_OTHER_REFERENCE.format(view.header["background"]["reference"]))
        return {name: view.header[name] for name in ("method", "options", "background")} | {
            "label": self.label,
            "seconds": self.seconds,
            "evaluations": self.evaluations,
            "one_off_evaluations": self.one_off_evaluations,
            "details": totals.details,
            "warnings": warnings + [_PARTIAL] * bool(np.isnan(self.values).any()),
        }

    def _view(self, top_k: int | None) -> View:
        # With no instances, it leaves the warnings about the rows to the comparison.
        request = self.request.model_copy(update={"top_k": top_k, "instances": None})
        return view_for(self.plan, request, has_ids=False)


def _timed(loaded: LoadedModel, plan: Plan, batch: Batch) -> tuple[Computed, float, int]:
    """`execute`, its seconds, and the model rows of the preparation, which is off the clock."""
    with computing(loaded, plan) as context:
        one_off = plan.method.one_off(context, plan.options)
    start = time.perf_counter()
    return execute(loaded, plan, batch), time.perf_counter() - start, one_off
