"""A model's parsed form: its margins and bends, once they have reproduced its predictions."""

import warnings
from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Conflict, Unsupported, WhyserveError, describe_exception
from whyserve.core.method import Context
from whyserve.core.model import BentProfile, Model
from whyserve.core.pacing import uninterrupted
from whyserve.core.units import Units
from whyserve.structure.checks import PROBE_ROWS, Checker, accepts, mismatch, probing
from whyserve.structure.encoding import WRONG_DERIVED, Probe
from whyserve.structure.links import Affine, Bend
from whyserve.structure.mixed import TOO_MANY_MIXES, fits_in_memory, several
from whyserve.structure.traversal import reach_of

_TOLERANCE = 1e-5
# A steep calibration magnifies float32 rounding in a few rows. Each tree was checked before.
_BENT_TOLERANCE, _BENT_SHARE = 1e-4, 0.9


def parsed_form(model: Model, sample: Floats) -> Model | None:
    """The model with a `bent`, and with the `encoding` whose columns that reads.

    It is found on first use: most requests need no more than the model's own trees.
    """
    if model.parsed is None and model.why_not_parsed is None:
        with uninterrupted(), probing(), warnings.catch_warnings(action="ignore"):
            try:
                model.parsed = _checked(model, sample)
            except (Unsupported, WhyserveError) as refusal:
                if isinstance(refusal, WhyserveError) and refusal.code == WRONG_DERIVED:
                    raise
                model.why_not_parsed = str(refusal)
            except Exception as error:
                model.why_not_parsed = f"it can't be read: {describe_exception(error)}"
    return model.parsed


def parsed_context(context: Context) -> Context:
    """For work that was planned on the profile's `bent`."""
    parsed = parsed_form(context.model, context.sample)
    if parsed is None or parsed.bent is None or context.units not in parsed.bent.bends:
        reason = context.model.why_not_parsed or f"it differs from the model in {context.units}"
        raise Conflict(
            f"The parsed model passed its check at registration, but not here: {reason}. "
            "Register it again, or serve it with the libraries it was registered with.",
            code="model_changed",
        )
    return replace(context, model=parsed)


def probes_of(context: Context) -> tuple[Probe, ...]:
    """What each answer must check, whichever form of the model it uses."""
    model, bent = context.model, context.profile.bent
    parsed = parsed_form(model, context.sample) if bent and bent.probed else None
    return tuple(dict.fromkeys([*model.probes, *(parsed.encoding.probes if parsed else ())]))


def bent_profile(model: Model, sample: Floats) -> BentProfile:
    if (parsed := parsed_form(model, sample)) is None or (bent := parsed.bent) is None:
        return BentProfile(reason=model.why_not_parsed)
    return BentProfile(
        units=tuple(bent.bends),
        straight=tuple(units for units, bend in bent.bends.items() if isinstance(bend, Affine)),
        margins=len(bent.base),
        tree_size=bent.trees.size() if bent.trees else None,
        has_weights=bent.linear is not None,
        reads=several(parsed.encoding.reads),
        probed=not set(parsed.encoding.probes) <= set(model.probes),
        reach=reach_of(bent.trees, parsed.encode(sample[:16]), parsed.encoding)
        if bent.trees
        else None,
    )


def _checked(model: Model, sample: Floats) -> Model:
    encoding, bent = model.parse_bent()
    if encoding.mixing and not fits_in_memory(encoding, bent.trees):
        raise Unsupported(TOO_MANY_MIXES)
    is_own = encoding is (model.mixed or model).encoding
    probes = [sample[:PROBE_ROWS]] if is_own else Checker(model, sample).probes.values()
    rows = np.concatenate(
        [sample[:1], *(each for each in probes if accepts(encoding.transform, each))]
    )
    encoded = encoding.transform(rows)
    margins = bent.margins(encoded[:PROBE_ROWS])
    passed: dict[Units, Bend] = {}
    for units, bend in bent.bends.items():
        expected = model.predict(rows, units)
        if mismatch(encoding.predict(encoded, units), expected, _TOLERANCE) is None:
            own = expected[:PROBE_ROWS]
            near = np.abs(bend(margins) - own) <= _BENT_TOLERANCE * np.abs(own).max()
            passed |= {units: bend} if near.mean() >= _BENT_SHARE else {}
    if model.units[0] not in passed:
        raise Unsupported("its parts don't reproduce its own predictions")
    parsed = model.view("parsed")
    parsed.encoding, parsed.is_encoded, parsed.mixed = encoding, True, None
    parsed.bent, parsed.trees, parsed.linear = replace(bent, bends=passed), bent.trees, None
    return parsed
