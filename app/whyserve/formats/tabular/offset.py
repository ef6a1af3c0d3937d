"""A model whose margin has a column added to it: an offset, or the logarithm of an exposure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.tabular.links import links_of
from whyserve.formats.tabular.predictor import TabularPredictor
from whyserve.model.predictor import Predictor
from whyserve.model.spec import OffsetSpec
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding, Reads, Recipe, Transform, join_encodings
from whyserve.structure.linear import Linear
from whyserve.structure.links import Link


@dataclass(frozen=True)
class Offset:
    """Where an offset stands among a version's columns."""

    spec: OffsetSpec
    schema: Schema
    is_input: bool  # whether the model also takes the column as it takes any other

    @property
    def position(self) -> int:
        return self.schema.names.index(self.spec.column)

    @property
    def inputs(self) -> Ints:
        """The positions of the columns that the model itself takes."""
        return np.delete(np.arange(self.schema.width), [] if self.is_input else [self.position])

    @property
    def input_schema(self) -> Schema:
        columns = tuple(self.schema.columns[at] for at in self.inputs)
        return Schema(columns, texts=self.schema.texts)

    def terms(self, values: Floats) -> Floats:
        """What these values of the column add to the margin."""
        if not (values > (0 if self.spec.log else -np.inf)).all():
            need = "exposure, so it must be above zero" if self.spec.log else "offset"
            raise InvalidInput(
                f"{self.spec.column!r} is the model's {need} and can't be missing.",
                code="model_refused_input",
            )
        return np.log(values) if self.spec.log else values


class OffsetPredictor(Predictor):
    """link(margin + offset). In its structure, the offset is one more column with a weight of 1."""

    def __init__(self, inner: TabularPredictor, offset: Offset) -> None:
        super().__init__(offset.schema, inner.task, inner.outputs, inner.units, inner.classes)
        self._inner, self._offset = inner, offset
        self._inputs, self._position = offset.inputs, offset.position
        self._shift, self._link = -inner.final.replaced_margin(), _inverse_link(inner)

    def predict(self, batch: Batch, units: Units) -> Floats:
        own = self._inner.predict(self._narrowed(batch), self.units[0])
        return self._outputs(own, self._terms(batch), units)

    def _narrowed(self, batch: Batch) -> Batch:
        return Batch(batch.values[:, self._inputs], batch.texts)

    def _terms(self, batch: Batch) -> Floats:
        return self._offset.terms(batch.values[:, [self._position]])

    def _outputs(self, own: Floats, terms: Floats, units: Units) -> Floats:
        """`own` are the model's outputs with no offset, in its first units."""
        scores = own[:, -1:] + self._shift + terms
        if self._link and units != self.units[0]:
            scores = self._link(scores)[:, -1:]
        return self._inner.scales.to_outputs(scores, units)

    def parse_encoding(self) -> Encoding:
        inner = self._inner.parse_encoding()

        def predict(encoded: Batch, units: Units) -> Floats:
            own = inner.predict(Batch(encoded.values[:, :-1], encoded.texts), self.units[0])
            return self._outputs(own, encoded.values[:, -1:], units)

        recipe = Recipe(((np.log,),) * self._offset.spec.log)
        last = Encoding(self._terms, np.array([self._position]), predict, recipes=(recipe,))
        return replace(join_encodings([self._widened(inner), last], predict), mixer=inner.mixer)

    def _widened(self, inner: Encoding) -> Encoding:
        """The model's own encoding, for rows that hold the offset too."""

        def fed(transform: Transform) -> Transform:
            return lambda batch: transform(self._narrowed(batch))

        def placed(reads: Reads) -> Reads:
            return tuple(tuple(self._inputs[list(each)].tolist()) for each in reads)

        mixing = [
            replace(part, transform=fed(part.transform), reads=placed(part.reads))
            for part in inner.mixing
        ]
        probes = [
            replace(p, run=fed(p.run), reads=placed(p.reads), suspects=placed((p.suspects,))[0])
            for p in inner.probes
        ]
        return replace(
            inner,
            transform=fed(inner.transform),
            source=self._inputs[inner.source],
            mixing=tuple(mixing),
            probes=tuple(probes),
        )

    def parse_structure(self, encoding: Callable[[], Encoding]) -> Structure:
        own = self._inner.parse_structure(encoding)
        width = len(own.encoding.source) - 1
        linear = own.linear or Linear(np.zeros((width, 1)), np.zeros(1), own.tolerance)
        weights, intercept = np.vstack([linear.weights, [1.0]]), linear.intercept + self._shift
        linear = replace(linear, weights=weights, intercept=intercept)
        return replace(own, linear=linear, is_one_ensemble=False)


def _inverse_link(model: TabularPredictor) -> Link | None:
    """From the margin to the model's probabilities or values. None if it gives only the margin."""
    final, scales, inputs = model.final, model.scales, model.steps.run(model.example)
    margins = final.scores(inputs, raw=final.has_raw)
    if margins.shape[1] > 1 or (scales.raw_units is None and model.units != ("value",)):
        message = "the model has no single margin that an offset could be added to"
        raise InvalidInput.at(["offset"], message)
    if len(model.units) == 1:
        return None
    if link := final.inverse_link():
        return link
    links = links_of(scales, margins, final.scores(inputs, raw=False))
    if model.units[1] not in links:
        message = "the link from the model's margin to its predictions is not one that we know"
        raise InvalidInput.at(["offset"], message)
    return links[model.units[1]]
