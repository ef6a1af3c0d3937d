"""A copy of a model as plain numbers, which outlasts the libraries that its pickle needs."""

import warnings
from pathlib import Path

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, Unavailable, Unsupported
from whyserve.core.model import Encoding, Model, Profile, Units
from whyserve.formats.portable import arrays
from whyserve.formats.portable.columns import LastingEncoder, describe_columns
from whyserve.structure.additive import Bent
from whyserve.structure.checks import PROBE_ROWS, Checker, probing
from whyserve.structure.linear import Linear
from whyserve.structure.parsed import parsed_form
from whyserve.structure.trees import Trees

FILE = "parsed.npz"

_NOTICE = (
    "The stored model doesn't load as it was under these libraries, so its parsed trees or "
    "weights answer for it. They reproduce its stored predictions."
)


def write_lasting(path: Path, model: Model, sample: Floats) -> None:
    """Nothing is written unless the copy encodes as the model's own steps do."""
    parsed = parsed_form(model, sample)
    if parsed is None or parsed.bent is None or not (encoding := parsed.encoding).recipes:
        return
    bent = parsed.bent
    bends = {units: bend for units, bend in bent.bends.items() if arrays.can_hold(bend)}
    with probing(), warnings.catch_warnings(action="ignore"):
        try:
            columns = describe_columns(model, encoding, sample[:1])
            copy = LastingEncoder(model.schema, columns)
            for rows in [sample, *Checker(model, sample).probes.values()]:
                rows = rows[~copy.refused(rows).any(axis=1)][: 8 * PROBE_ROWS]
                if len(rows) and not np.array_equal(copy(rows), encoding.transform(rows), True):
                    return
        except (Unsupported, InvalidInput):  # the version is sound without a copy
            return
    if model.units[0] in bends:
        margins = {"trees": bent.trees, "linear": bent.linear, "bends": bends}
        own = {"trees": model.trees, "linear": model.linear}
        arrays.write(path, {"columns": columns, "margins": margins, "own": own})


class LastingModel(Model):
    def __init__(self, path: Path, profile: Profile) -> None:
        stored = arrays.read(path)
        self._bent, self._own = Bent(**stored["margins"]), stored["own"]
        self._encoder = LastingEncoder(profile.schema, stored["columns"])
        units = tuple(units for units in profile.units if units in self._bent.bends)
        super().__init__(profile.schema, profile.task, profile.outputs, units, profile.classes)
        self.notices = (_NOTICE,)

    def predict(self, rows: Floats, units: Units) -> Floats:
        return self._predict_encoded(self._encoder(rows), units)

    def parse_encoding(self) -> Encoding:
        return Encoding(self._encoder, self._encoder.source, self._predict_encoded)

    def parse_trees(self) -> Trees:
        return self._own["trees"] or super().parse_trees()

    def parse_linear(self) -> Linear:
        return self._own["linear"] or super().parse_linear()

    def parse_bent(self) -> tuple[Encoding, Bent]:
        return self.encoding, self._bent

    def _predict_encoded(self, encoded: Floats, units: Units) -> Floats:
        if units not in self._bent.bends:
            raise Unavailable(f"{_NOTICE} They can't give {units}.", code="model_not_loadable")
        return self._bent.predict(encoded, units)
