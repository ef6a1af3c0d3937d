"""The portable export: a model as plain numbers, for when its pickle no longer loads."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch, Texts
from whyserve.core.errors import InvalidInput, Unavailable, Unsupported
from whyserve.core.units import Units
from whyserve.formats.portable import arrays
from whyserve.formats.portable.columns import PortableEncoder, describe_columns
from whyserve.model.checks import PROBE_ROWS, probed
from whyserve.model.predictor import Predictor
from whyserve.model.profile import Profile
from whyserve.model.verified import Model
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding

FILE = "parsed.npz"

_NOTICE = (
    "The stored model doesn't load as it was under these libraries, so its parsed trees or "
    "weights answer for it. They reproduce its stored predictions."
)


def export(path: Path, model: Model, sample: Floats) -> None:
    """Write the model's structure, unless the copy would encode otherwise than its own steps."""
    predictor, structure = model.predictor, model.structure
    if structure is None or not (encoding := structure.encoding).recipes:
        return
    links = {units: link for units, link in structure.links.items() if arrays.can_hold(link)}
    with warnings.catch_warnings(action="ignore"):
        try:
            columns = describe_columns(predictor, encoding, sample)
            copy = PortableEncoder(predictor.schema, columns)
            for rows in [sample, *model.checked_rows]:
                rows = rows[~copy.refused(rows).any(axis=1)][: 8 * PROBE_ROWS]
                if len(rows) and not np.array_equal(
                    copy(probed(rows)), encoding.transform(probed(rows)), True
                ):
                    return
        except (Unsupported, InvalidInput):  # the version is sound without a copy
            return
    if predictor.units[0] in links:
        margins = {"trees": structure.trees, "linear": structure.linear, "bends": links}
        arrays.write(path, {"columns": columns, "margins": margins})


def positions_read(path: Path) -> set[int]:
    """The raw columns from which an exported model's encoded columns are made."""
    return set(arrays.read(path)["columns"]["source"].tolist())


class PortablePredictor(Predictor):
    """Answers from what `export` wrote, with no library but numpy."""

    notices = (_NOTICE,)

    def __init__(self, path: Path, profile: Profile, texts: Texts) -> None:
        stored = arrays.read(path)
        encoder, margins = PortableEncoder(profile.schema, stored["columns"]), stored["margins"]
        self._structure = Structure(
            Encoding(encoder, encoder.source, self._predict_encoded),
            margins["trees"],
            margins["linear"],
            margins["bends"],
            is_one_ensemble=profile.capabilities["splits"].reason is None,
        )
        units = tuple(units for units in profile.units if units in self._structure.links)
        super().__init__(
            profile.schema.with_texts(texts), profile.task, profile.outputs, units, profile.classes
        )

    def predict(self, batch: Batch, units: Units) -> Floats:
        return self._predict_encoded(Batch(self._structure.encoding.transform(batch)), units)

    def parse_encoding(self) -> Encoding:
        return self._structure.encoding

    def parse_structure(self, encoding: Callable[[], Encoding]) -> Structure:
        return self._structure

    def _predict_encoded(self, encoded: Batch, units: Units) -> Floats:
        if units not in self._structure.links:
            raise Unavailable(f"{_NOTICE} They can't give {units}.", code="model_not_loadable")
        return self._structure.predict(encoded.values, units)
