"""Check whatever was parsed from a model against the model's own predictions."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.columns import knowing, unseen_code
from whyserve.core.errors import Unsupported, WhyserveError, describe_exception
from whyserve.core.model import Capability, Model, Offer, Units
from whyserve.core.schema import Schema

CHECKED_ROWS = 256
PROBE_ROWS = 64
ENCODING_TOLERANCE = 1e-6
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


def unlock_capabilities(model: Model, sample: Floats) -> dict[Capability, Offer]:
    """Switch on each capability that reproduces the model, and say why the others are off."""
    unlocks: dict[Capability, Callable[[], tuple[Units, ...]]] = {
        "encoding": partial(_unlock_encoding, model, sample),
        "trees": partial(_unlock, model, sample, "trees", model.parse_trees),
        "linear": partial(_unlock, model, sample, "linear", model.parse_linear),
        "network": partial(_unlock, model, sample, "network", model.parse_network),
        "gates": partial(_unlock_gates, model),
    }
    offers = {}
    with knowing({unseen_code(_UNSEEN_TEXT): _UNSEEN_TEXT}), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # libraries complain about the probe rows
        for capability, unlock in unlocks.items():
            try:
                offers[capability] = Offer(units=unlock())
            except (Unsupported, WhyserveError) as refusal:
                offers[capability] = Offer(reason=str(refusal))
            except Exception as error:
                offers[capability] = Offer(reason=f"it can't be read: {describe_exception(error)}")
    return offers


def _unlock_encoding(model: Model, sample: Floats) -> tuple[Units, ...]:
    encoding = model.parse_encoding()

    def encoded_path(rows: Floats, units: Units) -> Floats:
        return encoding.predict(encoding.transform(rows), units)

    for kind, rows in _raw_probes(model.schema, sample):
        for units in model.units if kind == "its data" else model.units[:1]:
            own, ours = partial(model.predict, units=units), partial(encoded_path, units=units)
            _compare(kind, rows, own, ours, ENCODING_TOLERANCE)
    rows = sample[:PROBE_ROWS]
    if not is_column_wise(encoding.transform, encoding.source, rows, np.roll(rows, 1, axis=0)):
        raise Unsupported("an encoded column depends on more than one raw column")
    model.encoding, model.is_encoded = encoding, True
    return model.units


def is_column_wise(transform: Predict, source: Ints, rows: Floats, others: Floats) -> bool:
    """Whether mixing pairs of rows and then encoding equals encoding them and then mixing."""
    keep = np.random.default_rng(0).random(rows.shape) < 0.5
    mixes = [np.where(keep, rows, others), np.where(keep, others, rows)]
    first, second, *before = np.split(transform(np.concatenate([rows, others, *mixes])), 4)
    after = [np.where(keep[:, source], first, second), np.where(keep[:, source], second, first)]
    return np.allclose(before, after, rtol=1e-12, atol=0, equal_nan=True)


def _unlock(
    model: Model, sample: Floats, capability: Capability, parse: Callable[[], Rewrite]
) -> tuple[Units, ...]:
    rewrite = parse()
    probes = [
        (kind, encoded)
        for kind, rows in _raw_probes(model.schema, sample)
        if (encoded := _if_accepted(model.encoding.transform, rows)) is not None
    ]
    probes.append(("boundary values", rewrite.probes(probes[0][1], np.random.default_rng(0))))
    for units in rewrite.units:
        own = partial(_predict_in, model.encoding.predict, units)
        ours = partial(_predict_in, rewrite.predict, units)
        for kind, encoded in probes:
            _compare(kind, encoded, own, ours, rewrite.tolerance)
    setattr(model, capability, rewrite)
    return rewrite.units


def _unlock_gates(model: Model) -> tuple[Units, ...]:
    model.gates = model.parse_gates()
    return model.units


def _predict_in(predict: Callable[[Floats, Units], Floats], units: Units, rows: Floats) -> Floats:
    return predict(rows, units)


def _raw_probes(schema: Schema, sample: Floats) -> Iterator[tuple[str, Floats]]:
    rng = np.random.default_rng(0)
    yield "its data", sample[:CHECKED_ROWS]
    rows = sample[rng.integers(len(sample), size=PROBE_ROWS)]
    yield "mixed rows", rng.permuted(rows, axis=0)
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
    for kind, columns, fill in fills:
        if columns.any():
            yield kind, np.where(columns & (rng.random(rows.shape) < 0.3), fill, rows)


def _if_accepted(call: Predict, rows: Floats) -> Floats | None:
    """A model may refuse a probe, such as a gap that it can't take. That is no mismatch."""
    try:
        return call(rows)
    except Exception:
        return None


def _compare(kind: str, rows: Floats, own: Predict, ours: Predict, tolerance: float) -> None:
    expected = _if_accepted(own, rows)
    if expected is None or not (finite := np.isfinite(expected)).any():
        return
    error = np.abs(ours(rows) - expected)[finite].max()
    if not error <= tolerance * max(np.abs(expected[finite]).max(), 1e-300):
        raise Unsupported(
            f"the parsed model differs from the model's own predictions by {error:.3g} on {kind}"
        )
