"""A model that needs the library settings that it was fitted under."""

from whyserve.core.arrays import Floats
from whyserve.core.model import Encoding, Units
from whyserve.formats.library_settings import under
from whyserve.formats.tabular.model import TabularModel
from whyserve.structure.additive import Bent


class ConfiguredModel(TabularModel):
    def predict(self, rows: Floats, units: Units) -> Floats:
        with under(self.steps.settings):
            return super().predict(rows, units)

    def parse_encoding(self) -> Encoding:
        with under(self.steps.settings):
            return super().parse_encoding()

    def parse_bent(self) -> tuple[Encoding, Bent]:
        with under(self.steps.settings):
            return super().parse_bent()

    def _predict_encoded(self, encoded: Floats, units: Units) -> Floats:
        with under(self.steps.settings):
            return super()._predict_encoded(encoded, units)
