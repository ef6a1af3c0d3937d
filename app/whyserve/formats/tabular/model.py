"""A model made of steps and a final estimator."""

from collections.abc import Callable, Sequence
from typing import Any

from whyserve.core.arrays import Bools, Floats
from whyserve.core.errors import Unsupported
from whyserve.core.media import Counting
from whyserve.core.model import Encoding, Model, Units
from whyserve.formats.tabular.counting import is_bag_of_words, mask_vectors
from whyserve.formats.tabular.derived import Declarations
from whyserve.formats.tabular.encoder import Encoder
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.outputs import EstimatorOutputs
from whyserve.formats.tabular.pipeline import Steps, transformed
from whyserve.gradients.graph.network import Network
from whyserve.structure.additive import Bent
from whyserve.structure.linear import Linear
from whyserve.structure.trees import Trees


class TabularModel(Model):
    def __init__(
        self, steps: Steps, final: FinalEstimator, scales: EstimatorOutputs, example: Floats
    ) -> None:
        self.steps, self.final, self.scales, self.example = steps, final, scales, example
        self.derived: dict[str, list[str]] = {}  # as in the spec
        self.why_not_encoded = "the encoding of its columns failed its check against the model"
        super().__init__(steps.schema, scales.task, scales.outputs, scales.units, scales.classes)
        self.more_units = final.more_units
        # Whether these are all the steps, so that a name in `derived` must come from one.
        self.has_all_steps = not final.wraps_models

    def predict(self, rows: Floats, units: Units) -> Floats:
        return self._from_inputs(self.steps.run(rows), units)

    def _from_inputs(self, inputs: Any, units: Units) -> Floats:
        if units in self.more_units:
            return self.final.more_scores(inputs, units, encoded=False)
        scores = self.final.scores(inputs, raw=self.scales.is_raw(units))
        return self.scales.to_outputs(scores, units)

    def counting(self) -> Counting | None:
        first, *later = self.steps.transformers or [None]
        if not is_bag_of_words(first) or self.steps.settings:
            return None

        def scorer(words: Sequence[str], rest: str, units: Units) -> Callable[[Bools], Floats]:
            vectors = mask_vectors(first, words, rest)
            return lambda masks: self._from_inputs(transformed(vectors(masks), later), units)

        return scorer

    def parse_encoding(self) -> Encoding:
        try:
            if self.schema.has_text:
                raise Unsupported("it reads free text")
            if self.schema.tensor_shape or not self.final.can_be_encoded(self.steps.transformers):
                return super().parse_encoding()
            declared = Declarations(self.derived, self.schema, self.has_all_steps)
            encoder = Encoder(self.steps, self.final, self.example, declared)
        except Unsupported as refusal:
            self.why_not_encoded = str(refusal)
            raise
        encoding = encoder.encoding(self._predict_encoded)
        if encoding.mixing:
            mixer = encoder.mixer or "coding of categories"
            self.why_not_encoded = f"its {mixer} mixes several raw columns into one"
        return encoding

    def parse_trees(self) -> Trees:
        forest = self.final.forest()
        self._require_encoding()
        return forest.to_trees(self.scales.spread(len(forest.base)), self.units[0])

    def parse_linear(self) -> Linear:
        weights, intercept, tolerance = self.final.weights()
        self._require_encoding()
        spread = self.scales.spread(len(intercept))
        return Linear(weights @ spread, intercept @ spread, self.units[:1], tolerance)

    def parse_bent(self) -> tuple[Encoding, Bent]:
        from whyserve.formats.additive import take_apart

        return take_apart(self)

    def parse_network(self) -> Network:
        estimator = self.final.perceptron()
        self._require_encoding()
        from whyserve.formats.graph.mlp import network_of_mlp

        return network_of_mlp(estimator, self)

    def _predict_encoded(self, encoded: Floats, units: Units) -> Floats:
        if units in self.more_units:
            return self.final.more_scores(encoded, units, encoded=True)
        scores = self.final.scores_encoded(encoded, raw=self.scales.is_raw(units))
        return self.scales.to_outputs(scores, units)

    def _require_encoding(self) -> None:
        """Its structure is over encoded columns, which must each have one raw column."""
        if not self.is_encoded:
            raise Unsupported(self.why_not_encoded)
