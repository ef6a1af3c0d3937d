"""A model that needs the library settings that it was fitted under."""

from collections.abc import Callable

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.units import Units
from whyserve.formats.library_settings import under
from whyserve.formats.tabular.predictor import TabularPredictor
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding


class ConfiguredPredictor(TabularPredictor):
    def predict(self, batch: Batch, units: Units) -> Floats:
        with under(self.steps.settings):
            return super().predict(batch, units)

    def parse_encoding(self) -> Encoding:
        with under(self.steps.settings):
            return super().parse_encoding()

    def parse_structure(self, encoding: Callable[[], Encoding]) -> Structure:
        with under(self.steps.settings):
            return super().parse_structure(encoding)

    def _predict_encoded(self, encoded: Batch, units: Units) -> Floats:
        with under(self.steps.settings):
            return super()._predict_encoded(encoded, units)
