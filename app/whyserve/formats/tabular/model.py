"""A model made of steps and a head."""

from whyserve.core.arrays import Floats
from whyserve.core.model import Model, Units
from whyserve.formats.tabular.head import Head
from whyserve.formats.tabular.pipeline import Steps
from whyserve.formats.tabular.scales import Scales


class TabularModel(Model):
    def __init__(self, steps: Steps, head: Head, scales: Scales, example: Floats) -> None:
        self._steps, self._head, self._scales, self._example = steps, head, scales, example
        super().__init__(steps.schema, scales.task, scales.outputs, scales.units)

    def predict(self, rows: Floats, units: Units) -> Floats:
        scores = self._head.scores(self._steps.run(rows), raw=self._scales.is_raw(units))
        return self._scales.to_outputs(scores, units)
