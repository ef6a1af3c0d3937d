"""Check whatever was parsed from a model against the model's own predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch, text_code
from whyserve.core.cached import cached_property
from whyserve.core.errors import Unsupported, WhyserveError
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.gradients.graph.network import Network
from whyserve.model.predictor import Predictor
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding
from whyserve.structure.mixed import check_reads, check_size

CHECKED_ROWS = 256
PROBE_ROWS = 64
ENCODING_TOLERANCE = 1e-6
_MEMBERS_TOLERANCE = 1e-5  # for a model that is put together again from its members' predictions
# A steep calibration magnifies float32 rounding in a few rows, so only most must be this near.
_LINK_TOLERANCE, _LINK_SHARE = 1e-4, 0.9
_COLUMNS_TRIED_ALONE = 32
_DATA = "its data"
_NEW_TEXT = "a category that no model has seen"

Predict = Callable[[Batch], Floats]


def mixing_reason(encoding: Encoding) -> str:
    return f"its {encoding.mixer} mixes several raw columns into one"


def probed(rows: Floats) -> Batch:
    """A `Checker`'s probe rows, with the out-of-vocabulary text that they may hold."""
    return Batch(rows, {text_code(_NEW_TEXT): _NEW_TEXT})


def is_column_wise(transform: Predict, source: Ints, rows: Floats, others: Floats) -> bool:
    """Whether mixing pairs of rows and then encoding equals encoding them and then mixing."""
    keep = np.random.default_rng(0).random(rows.shape) < 0.5
    mixes = [np.where(keep, rows, others), np.where(keep, others, rows)]
    first, second, *before = np.split(transform(probed(np.concatenate([rows, others, *mixes]))), 4)
    after = [np.where(keep[:, source], first, second), np.where(keep[:, source], second, first)]
    return np.allclose(before, after, rtol=1e-12, atol=0, equal_nan=True)


def mismatch(ours: Floats, expected: Floats, tolerance: float) -> float | None:
    """The largest difference, if it is past the tolerance relative to the predictions' size."""
    if not (finite := np.isfinite(expected)).any():
        return None
    error = float(np.abs(ours - expected)[finite].max())
    return None if error <= tolerance * np.abs(expected[finite]).max() else error


class Checker:
    """Parses a predictor's parts. Each method gives one that passed, or raises `Unsupported`."""

    def __init__(self, predictor: Predictor, sample: Floats) -> None:
        self._predictor, self._sample = predictor, sample
        self._encoding: Encoding | str | None = None  # a text is the reason that there is none
        self._predicted: dict[tuple[bytes, Units], Floats] = {}

    def _predict(self, rows: Floats, units: Units) -> Floats:
        """The model's own predictions. A probe is first tried and then compared, in one call."""
        if (key := (rows.tobytes(), units)) not in self._predicted:
            self._predicted[key] = self._predictor.predict(probed(rows), units)
        return self._predicted[key]

    def encoding(self) -> Encoding:
        if self._encoding is None:
            self._encoding = "its encoding can't be read"  # this stands if the parser raises
            try:
                self._encoding = self._checked_encoding()
            except Unsupported as refusal:
                self._encoding = str(refusal)
        if isinstance(self._encoding, str):
            raise Unsupported(self._encoding)
        return self._encoding

    def _checked_encoding(self) -> Encoding:
        predictor, rows = self._predictor, self._sample[:PROBE_ROWS]
        if (encoding := predictor.parse_encoding()) is None:
            return predictor.raw_encoding
        try:
            for kind, probes in self.probes.items():
                encoded = encoding.transform(probed(probes))
                for units in self._units if kind == _DATA else predictor.units[:1]:
                    ours = encoding.predict(probed(encoded), units)
                    _compare(kind, ours, self._predict(probes, units), ENCODING_TOLERANCE)
            if encoding.mixing:
                check_reads(encoding, probed(rows))
            elif not is_column_wise(encoding.transform, encoding.source, rows, np.roll(rows, 1, 0)):
                raise Unsupported("an encoded column depends on more than one raw column")
        except Unsupported as refusal:
            raise Unsupported(f"the encoding of its columns failed its check: {refusal}") from None
        return encoding

    @property
    def _units(self) -> list[Units]:
        """Uncalibrated scores are the members' own, and checked with the structure."""
        return [units for units in self._predictor.units if units != "uncalibrated"]

    def network(self) -> tuple[Network, tuple[Units, ...]]:
        """The network, and the units in which it passed."""
        network, encoding = self._predictor.parse_network(), self.encoding()
        if encoding.mixing:
            raise Unsupported(mixing_reason(encoding))
        return network, self._check(network, encoding, network.units)

    def margins(self) -> Structure:
        """The structure, with its trees and weights checked on every probe, but not its links."""
        structure = self._predictor.parse_structure(self.encoding)
        if structure.encoding.mixing:
            check_size(structure.encoding, structure.trees)
        if structure.encoding is self._encoding:  # else it joins members that were each checked
            self._check(structure, structure.encoding, self._predictor.units[:1])
        return structure

    def structure(self) -> Structure:
        """The structure, with those of its links that reproduce the model."""
        structure, first = self.margins(), self._predictor.units[0]
        encoding, is_own = structure.encoding, structure.encoding is self._encoding
        probes = [self._sample[:PROBE_ROWS]] if is_own else self.probes.values()
        taken = [each for each in probes if accepts(encoding.transform, each)]
        rows = np.concatenate([self._sample[:1], *taken])
        encoded = encoding.transform(probed(rows))
        margins = structure.margins(encoded[:PROBE_ROWS])

        def passes(units: Units) -> bool:
            expected = self._predictor.predict(probed(rows), units)
            if (
                mismatch(encoding.predict(probed(encoded), units), expected, _MEMBERS_TOLERANCE)
                is not None
            ):
                return False
            own = expected[:PROBE_ROWS]
            errors = np.abs(structure.links[units](margins) - own)
            return bool((errors <= _LINK_TOLERANCE * np.abs(own).max()).mean() >= _LINK_SHARE)

        links = {
            units: link
            for units, link in structure.links.items()
            if (is_own and units == first) or passes(units)
        }
        if first not in links:
            raise Unsupported("its parts don't reproduce its own predictions")
        return replace(structure, links=links)

    def _check(
        self, parsed: Structure | Network, encoding: Encoding, all_units: Sequence[Units]
    ) -> tuple[Units, ...]:
        """The units in which it equals the model on every probe. The first must be among them."""
        probes = {kind: encoding.transform(probed(rows)) for kind, rows in self.probes.items()}
        boundary = parsed.probes(probes[_DATA], np.random.default_rng(0))
        if accepts(lambda batch: encoding.predict(batch, all_units[0]), boundary):
            probes["boundary values"] = boundary
        passed: list[Units] = []
        for units in all_units:
            try:
                for kind, encoded in probes.items():
                    expected = encoding.predict(probed(encoded), units)
                    _compare(kind, parsed.predict(encoded, units), expected, parsed.tolerance)
                passed.append(units)
            except (Unsupported, WhyserveError):
                if not passed:
                    raise
        return tuple(passed)

    @cached_property
    def probes(self) -> dict[str, Floats]:
        """The data, and each kind of unusual row that the model doesn't refuse."""
        model, rng = self._predictor, np.random.default_rng(0)
        takes = partial(accepts, lambda batch: self._predict(batch.values, model.units[0]))
        rows = self._sample[rng.integers(len(self._sample), size=PROBE_ROWS)]
        probes = {_DATA: self._sample[:CHECKED_ROWS]}
        if takes(mixed := rng.permuted(rows, axis=0)):
            probes["mixed rows"] = mixed
        for kind, columns, fill in _fills(model.schema):
            cells = columns & (rng.random(rows.shape) < 0.3)
            if not takes(np.where(cells, fill, rows)):
                # One column that refuses the value must not spare the others from it.
                place = np.arange(len(columns))
                taking = columns_taking(model, place[columns], fill, rows[:1], takes)
                cells &= np.isin(place, taking)
                if not taking or not takes(np.where(cells, fill, rows)):
                    continue
            probes[kind] = np.where(cells, fill, rows)
        return probes


def _fills(schema: Schema) -> Iterator[tuple[str, Bools, float]]:
    """Each kind of unusual value, with the columns that may hold it."""
    if schema.tensor_shape:
        return
    text = np.array([column.kind == "text" for column in schema.columns])
    coded = schema.discrete & np.array([c.kind in ("number", "integer") for c in schema.columns])
    fills = [
        ("missing numbers", ~text, np.nan),
        ("missing categories", text, np.nan),
        ("zeros", ~text, 0.0),
        ("out-of-vocabulary categories", text, float(text_code(_NEW_TEXT))),
        ("out-of-vocabulary category codes", coded, 987.0),
    ]
    yield from (fill for fill in fills if fill[1].any())


def columns_taking(
    predictor: Predictor,
    positions: Ints,
    fill: float,
    rows: Floats,
    takes: Callable[[Floats], bool],
) -> list[int]:
    """Those of the first positions where `takes` passes with `fill` in that column alone.

    One that refuses answers for the others on its route, since each call is slow on a wide table.
    """
    routes, refusing = predictor.column_routes(), set()
    taking: list[int] = []
    for at in positions[:_COLUMNS_TRIED_ALONE]:
        if routes[at] in refusing:
            continue
        if takes(np.where(np.arange(rows.shape[1]) == at, fill, rows)):
            taking.append(at)
        else:
            refusing.add(routes[at])
    return taking


def accepts(predict: Predict, rows: Floats) -> bool:
    """A model may refuse a probe, such as a missing value. That is no mismatch."""
    try:
        predict(probed(rows))
    except MemoryError:
        raise
    except Exception:
        return False
    return True


def _compare(kind: str, ours: Floats, expected: Floats, tolerance: float) -> None:
    if (error := mismatch(ours, expected, tolerance)) is not None:
        raise Unsupported(
            f"the parsed model differs from the model's own predictions by {error:.3g} on {kind}"
        )
