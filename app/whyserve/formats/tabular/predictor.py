"""A model made of steps and a final estimator."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.formats.tabular.counting import counts_add_up, mask_vectors
from whyserve.formats.tabular.derived import Declarations
from whyserve.formats.tabular.encoder import Encoder
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.members import Member, Wrapper
from whyserve.formats.tabular.outputs import EstimatorOutputs
from whyserve.formats.tabular.pipeline import Steps, transformed
from whyserve.formats.tabular.selection import branches_of
from whyserve.formats.tabular.structure import combined_structure, plain_structure
from whyserve.gradients.graph.network import Network
from whyserve.model.checks import Checker
from whyserve.model.media import Counted
from whyserve.model.predictor import Predictor
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding, Probe


class TabularPredictor(Predictor):
    def __init__(
        self,
        steps: Steps,
        final: FinalEstimator,
        scales: EstimatorOutputs,
        example: Floats,
        derived: dict[str, list[str]],
        *,
        is_member: bool = False,
    ) -> None:
        """`example` is some canonical rows, and `derived` is as in the spec."""
        self.steps, self.final, self.scales, self.example = steps, final, scales, example
        self._derived, self._is_member = derived, is_member
        units = scales.units
        if isinstance(final, Wrapper) and final.has_uncalibrated:
            units += ("uncalibrated",)
        super().__init__(steps.schema, scales.task, scales.outputs, units, scales.classes)

    def predict(self, batch: Batch, units: Units) -> Floats:
        return self._from_inputs(self.steps.with_texts(batch.texts).run(batch.values), units)

    def _from_inputs(self, inputs: Any, units: Units) -> Floats:
        if units == "uncalibrated" and isinstance(self.final, Wrapper):
            return self.final.uncalibrated(inputs, encoded=False)
        scores = self.final.scores(inputs, raw=self.scales.is_raw(units))
        return self.scales.to_outputs(scores, units)

    def _predict_encoded(self, encoded: Batch, units: Units) -> Floats:
        if units == "uncalibrated" and isinstance(self.final, Wrapper):
            return self.final.uncalibrated(encoded.values, encoded=True)
        scores = self.final.scores_encoded(encoded.values, raw=self.scales.is_raw(units))
        return self.scales.to_outputs(scores, units)

    def column_routes(self) -> Sequence[Hashable]:
        branches = branches_of(self.steps.transformers, self.final, self.schema.width)
        if branches is None:
            return super().column_routes()
        # An encoder takes a missing value where it was fitted on one.
        has_missing = [np.isnan(values).any() for values in self.example.T]
        types = [(column.kind, column.dtype, column.unread) for column in self.schema.columns]
        return list(zip(branches, types, has_missing, strict=True))

    def counted(self, pieces: Any) -> Counted | None:
        first, *later = self.steps.transformers or [None]
        if self.steps.settings or not counts_add_up(first, pieces):
            return None
        are_read, vectors = mask_vectors(first, pieces[1, 1::2], " ".join(pieces[1, ::2]))
        return Counted(
            are_read,
            lambda masks, units: self._from_inputs(transformed(vectors(masks), later), units),
        )

    def parse_encoding(self) -> Encoding:
        if self.schema.has_text:
            raise Unsupported("it reads free text")
        if self.schema.tensor_shape or not self.final.can_be_encoded(self.steps.transformers):
            raise Unsupported("the model takes its raw columns as they are")
        # A name in `derived` may come from a step of any member.
        has_all_steps = not (self._is_member or isinstance(self.final, Wrapper))
        declared = Declarations(self._derived, self.schema, has_all_steps)
        encoder = Encoder(self.steps, self.final, self.example, declared)
        encoding = encoder.encoding(self._predict_encoded)
        return replace(encoding, mixer=encoder.mixer or "coding of categories")

    def parse_structure(self, encoding: Callable[[], Encoding]) -> Structure:
        inputs = self.steps.run(self.example)
        if not isinstance(self.final, Wrapper):
            return plain_structure(self.final, self.scales, inputs, encoding)
        members, combinations = self.final.take_apart(inputs)
        probes: tuple[Probe, ...] = ()
        with suppress(Unsupported):  # members may take columns that the wrapper can't encode
            probes = encoding().probes
        parts = [self._structure_of(member, probes) for member in members]
        return combined_structure(parts, combinations, self.units)

    def _structure_of(self, member: Member, probes: tuple[Probe, ...]) -> Structure:
        """A member behind this model's steps, checked against the member's own library."""
        steps = replace(self.steps, transformers=[*self.steps.transformers, *member.transformers])
        predictor = type(self)(
            steps, member.final, member.scales, self.example, self._derived, is_member=True
        )
        structure = Checker(predictor, self.example).margins()
        if not probes or member.transformers or isinstance(member.final, Wrapper):
            return structure
        # Its steps are all the wrapper's, which an answer then checks once for all the members.
        return replace(structure, encoding=replace(structure.encoding, probes=probes))

    def parse_network(self) -> Network:
        estimator = self.final.perceptron()
        from whyserve.formats.graph.mlp import network_of_mlp

        return network_of_mlp(estimator, self)
