"""Check whatever was parsed from a model against the model's own predictions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.columns import knowing, unseen_code
from whyserve.core.errors import Unsupported, WhyserveError, describe_exception
from whyserve.core.model import Capability, CapabilityName, Model, Units
from whyserve.core.schema import Schema
from whyserve.structure.encoding import WRONG_DERIVED, Encoding
from whyserve.structure.mixed import check_reads, describe_mixed

CHECKED_ROWS = 256
PROBE_ROWS = 64
ENCODING_TOLERANCE = 1e-6
_COLUMNS_TRIED_ALONE = 32
_DATA = "its data"
_UNSEEN_TEXT = "a category that no model has seen"

Predict = Callable[[Floats], Floats]


class Rewrite(Protocol):
    """The model in another form, over its encoded columns."""

    @property
    def units(self) -> tuple[Units, ...]: ...

    @property
    def tolerance(self) -> float: ...

    def predict(self, encoded: Floats, units: Units) -> Floats: ...

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """Encoded rows on which this form is most likely to go wrong."""


def unlock_capabilities(model: Model, sample: Floats) -> dict[CapabilityName, Capability]:
    """Switch on each capability that reproduces the model, and say why the others are off.

    An encoding that mixes columns goes to `model.mixed`, with all that rests on it, so that no
    method takes it for a column-wise one.
    """
    plain, checker = model.view("unstructured"), Checker(model, sample)
    plain.is_unstructured = True
    plain.why_not_parsed = "its structure doesn't hold for this row"
    offers = _unlock_each(model, checker)
    if encoding := checker.mixing:
        mixed = model.view("mixed")
        mixed_offers = _unlock_each(mixed, Checker(mixed, sample, encoding))
        if mixed.is_encoded:
            model.mixed, model.mixed_profile = mixed, describe_mixed(mixed, mixed_offers)
    model.probes, model.unstructured = (model.mixed or model).encoding.probes, plain
    return offers


def _unlock_each(model: Model, checker: "Checker") -> dict[CapabilityName, Capability]:
    unlocks: dict[CapabilityName, Callable[[], tuple[Units, ...]]] = {
        "encoding": checker.unlock_encoding,
        "trees": partial(checker.unlock, "trees", model.parse_trees),
        "linear": partial(checker.unlock, "linear", model.parse_linear),
        "network": partial(checker.unlock, "network", model.parse_network),
        "gates": checker.unlock_gates,
    }
    offers = {}
    with probing(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # libraries complain about the probe rows
        for capability, unlock in unlocks.items():
            try:
                offers[capability] = Capability(units=unlock())
            except (Unsupported, WhyserveError) as refusal:
                if isinstance(refusal, WhyserveError) and refusal.code == WRONG_DERIVED:
                    raise
                offers[capability] = Capability(reason=str(refusal))
            except Exception as error:
                offers[capability] = Capability(
                    reason=f"it can't be read: {describe_exception(error)}"
                )
    return offers


def probing() -> AbstractContextManager[None]:
    """The block in which a `Checker`'s probe rows can be read."""
    return knowing({unseen_code(_UNSEEN_TEXT): _UNSEEN_TEXT})


def is_column_wise(transform: Predict, source: Ints, rows: Floats, others: Floats) -> bool:
    """Whether mixing pairs of rows and then encoding equals encoding them and then mixing."""
    keep = np.random.default_rng(0).random(rows.shape) < 0.5
    mixes = [np.where(keep, rows, others), np.where(keep, others, rows)]
    first, second, *before = np.split(transform(np.concatenate([rows, others, *mixes])), 4)
    after = [np.where(keep[:, source], first, second), np.where(keep[:, source], second, first)]
    return np.allclose(before, after, rtol=1e-12, atol=0, equal_nan=True)


def mismatch(ours: Floats, expected: Floats, tolerance: float) -> float | None:
    """The largest difference, if it is past the tolerance relative to the predictions' size."""
    if not (finite := np.isfinite(expected)).any():
        return None
    error = float(np.abs(ours - expected)[finite].max())
    return None if error <= tolerance * np.abs(expected[finite]).max() else error


class Checker:
    def __init__(self, model: Model, sample: Floats, mixing: Encoding | None = None) -> None:
        self._model, self._sample, self.mixing = model, sample, mixing

    def unlock_encoding(self) -> tuple[Units, ...]:
        model, encoding = self._model, self.mixing or self._model.parse_encoding()
        if encoding.mixing and not self.mixing:
            self.mixing = encoding
            raise Unsupported("an encoded column depends on more than one raw column")
        for kind, rows in self.probes.items():
            encoded = encoding.transform(rows)
            for units in model.units if kind == _DATA else model.units[:1]:
                ours = encoding.predict(encoded, units)
                _compare(kind, ours, model.predict(rows, units), ENCODING_TOLERANCE)
        rows = self._sample[:PROBE_ROWS]
        if encoding.mixing:
            check_reads(encoding, rows)
        elif not is_column_wise(encoding.transform, encoding.source, rows, np.roll(rows, 1, 0)):
            raise Unsupported("an encoded column depends on more than one raw column")
        model.encoding, model.is_encoded = encoding, True
        return model.units

    def unlock(self, capability: CapabilityName, parse: Callable[[], Rewrite]) -> tuple[Units, ...]:
        units = self.check(rewrite := parse())
        setattr(self._model, capability, rewrite)
        return units

    def check(self, rewrite: Rewrite) -> tuple[Units, ...]:
        """The first units must pass. Later ones are left out if they don't."""
        encoding = self._model.encoding
        probes = {kind: encoding.transform(rows) for kind, rows in self.probes.items()}
        boundary = rewrite.probes(probes[_DATA], np.random.default_rng(0))
        if accepts(lambda rows: encoding.predict(rows, rewrite.units[0]), boundary):
            probes["boundary values"] = boundary
        passed: list[Units] = []
        for units in rewrite.units:
            try:
                for kind, encoded in probes.items():
                    expected = encoding.predict(encoded, units)
                    _compare(kind, rewrite.predict(encoded, units), expected, rewrite.tolerance)
                passed.append(units)
            except (Unsupported, WhyserveError):
                if not passed:
                    raise
        return tuple(passed)

    def unlock_gates(self) -> tuple[Units, ...]:
        self._model.gates = self._model.parse_gates()
        return self._model.units

    @cached_property
    def probes(self) -> dict[str, Floats]:
        """The data, and each kind of unusual row that the model doesn't refuse."""
        model, rng = self._model, np.random.default_rng(0)
        takes = partial(accepts, lambda rows: model.predict(rows, model.units[0]))
        rows = self._sample[rng.integers(len(self._sample), size=PROBE_ROWS)]
        probes = {_DATA: self._sample[:CHECKED_ROWS]}
        if takes(mixed := rng.permuted(rows, axis=0)):
            probes["mixed rows"] = mixed
        for kind, columns, fill in _fills(model.schema):
            cells = columns & (rng.random(rows.shape) < 0.3)
            if not takes(np.where(cells, fill, rows)):
                # One column that refuses the value must not spare the others from it.
                place = np.arange(len(columns))
                tried = place[columns][:_COLUMNS_TRIED_ALONE]
                taking = [at for at in tried if takes(np.where(place == at, fill, rows[:1]))]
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
        ("unseen categories", text, float(unseen_code(_UNSEEN_TEXT))),
        ("unseen category codes", coded, 987.0),
    ]
    yield from (fill for fill in fills if fill[1].any())


def accepts(predict: Predict, rows: Floats) -> bool:
    """A model may refuse a probe, such as a missing value. That is no mismatch."""
    try:
        predict(rows)
    except Exception:
        return False
    return True


def _compare(kind: str, ours: Floats, expected: Floats, tolerance: float) -> None:
    if (error := mismatch(ours, expected, tolerance)) is not None:
        raise Unsupported(
            f"the parsed model differs from the model's own predictions by {error:.3g} on {kind}"
        )
