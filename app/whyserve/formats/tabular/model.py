"""A model made of steps and a head."""

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.linear import Linear
from whyserve.core.model import Encoding, Model, Units
from whyserve.core.network import Network
from whyserve.core.trees import Trees
from whyserve.formats.tabular.encoder import Encoder
from whyserve.formats.tabular.head import Head
from whyserve.formats.tabular.outputs import HeadOutputs
from whyserve.formats.tabular.pipeline import Steps


class TabularModel(Model):
    def __init__(self, steps: Steps, head: Head, scales: HeadOutputs, example: Floats) -> None:
        self._steps, self._head, self._scales, self._example = steps, head, scales, example
        self.derived: dict[str, list[str]] = {}  # as in the spec
        self._why_not_encoded = "the encoding of its columns failed its check against the model"
        super().__init__(steps.schema, scales.task, scales.outputs, scales.units, scales.classes)

    def predict(self, rows: Floats, units: Units) -> Floats:
        scores = self._head.scores(self._steps.run(rows), raw=self._scales.is_raw(units))
        return self._scales.to_outputs(scores, units)

    def parse_encoding(self) -> Encoding:
        try:
            if self.schema.tensor_shape or not self._head.can_be_encoded(self._steps.transformers):
                return super().parse_encoding()
            encoder = Encoder(self._steps, self._head, self._example, self.derived)
        except Unsupported as refusal:
            self._why_not_encoded = str(refusal)
            raise
        encoding = encoder.encoding(self._predict_encoded)
        if encoding.mixing:
            mixer = encoder.mixer or "coding of categories"
            self._why_not_encoded = f"its {mixer} mixes several raw columns into one"
        return encoding

    def parse_trees(self) -> Trees:
        forest = self._head.forest()
        self._require_encoding()
        return forest.to_trees(self._scales.spread(len(forest.base)), self.units[0])

    def parse_linear(self) -> Linear:
        weights, intercept, tolerance = self._head.weights()
        self._require_encoding()
        spread = self._scales.spread(len(intercept))
        return Linear(weights @ spread, intercept @ spread, self.units[:1], tolerance)

    def parse_network(self) -> Network:
        estimator = self._head.perceptron()
        self._require_encoding()
        from whyserve.formats.graph.mlp import network_of_mlp

        return network_of_mlp(estimator, self)

    def _predict_encoded(self, encoded: Floats, units: Units) -> Floats:
        scores = self._head.scores_encoded(encoded, raw=self._scales.is_raw(units))
        return self._scales.to_outputs(scores, units)

    def _require_encoding(self) -> None:
        """The head's structure is over encoded columns, which must each have one raw column."""
        if not self.is_encoded:
            raise Unsupported(self._why_not_encoded)
