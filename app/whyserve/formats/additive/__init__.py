"""Take a tabular model apart into margins that add up, and the bends that follow them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.model import Model
from whyserve.core.units import Units
from whyserve.formats.additive.ensembles import bent_forest
from whyserve.formats.additive.links import links_of
from whyserve.formats.additive.members import Member
from whyserve.formats.additive.wrappers import Reading, Wrapper, wrapper_of
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.model import TabularModel
from whyserve.structure.additive import Bent, merge_bents, merge_trees
from whyserve.structure.checks import Checker, unlock_capabilities
from whyserve.structure.encoding import Encoding, join_encodings
from whyserve.structure.linear import Linear
from whyserve.structure.links import BOTH_PROBABILITIES, Affine, Bend, chain, log_odds, side_by_side
from whyserve.structure.trees import Trees


class Parsed(NamedTuple):
    encoding: Encoding  # its `predict` asks each member's own library
    bent: Bent


def take_apart(model: TabularModel) -> Parsed:
    """Nothing here is trusted until it has reproduced the model; see `core.parsed`."""
    inputs = model.steps.run(model.example)
    wrapper = wrapper_of(getattr(model.final, "estimator", None), inputs)
    return _plain(model, inputs) if wrapper is None else _wrapping(model, wrapper)


def _plain(model: TabularModel, inputs: Any) -> Parsed:
    final, scales, checked = model.final, model.scales, model.mixed or model
    trees, linear, to_raw = _margins(model, checked)
    scores = final.scores(inputs, raw=final.has_raw)
    own = scales.units[0]
    bends: dict[Units, Bend] = {own: chain(to_raw, Affine.of(scales.spread(scores.shape[1])))}
    if not checked.trees and not checked.linear:
        Checker(checked, model.example).check(Bent(trees, linear, bends))
    if trees is not None and scores.shape[1] == 2 == len(final.classes or ()) and not final.has_raw:
        # The two classes' shares add up to one, so the second is margin enough.
        trees, bends[own] = merge_trees([(trees, 0, np.eye(2)[:, 1:])]), BOTH_PROBABILITIES
    elif scales.raw_units and len(scales.units) > 1:
        links = links_of(scales, scores, final.scores(inputs, raw=False))
        bends = {units: chain(to_raw, link) for units, link in links.items()} | bends
    if "probability" in bends:
        bends.setdefault("log_odds", chain(bends["probability"], log_odds))
    bent = Bent(trees, linear, {units: bends[units] for units in scales.units if units in bends})
    return Parsed(checked.encoding, bent)


def _margins(model: TabularModel, checked: Model) -> tuple[Trees | None, Linear | None, Bend]:
    """What adds up, and the bend from that to the final estimator's own additive scores."""
    final = model.final
    if trees := checked.trees:
        same = np.eye(len(trees.base))
        return replace(trees, to_outputs=same), None, Affine.of(same)
    if checked.linear:
        weights, intercept, tolerance = final.weights()
        linear = Linear(weights, intercept, ("margin",), tolerance)
        return None, linear, Affine.of(np.eye(len(intercept)))
    found = bent_forest(getattr(final, "estimator", None))
    if (
        not found
        and type(final).forest is FinalEstimator.forest
        and type(final).weights is FinalEstimator.weights
    ):
        name = type(getattr(final, "estimator", final)).__name__
        raise Unsupported(f"the {name} is neither a tree ensemble nor linear")
    if not checked.is_encoded:
        raise Unsupported(model.why_not_encoded)
    if not found:
        final.weights() if type(
            final
        ).forest is FinalEstimator.forest else final.forest()  # it may say why
        raise Unsupported("its trees or weights don't reproduce its own predictions")
    forest, bend = found
    return forest.to_trees(np.eye(len(forest.base)), "margin"), None, bend


def _wrapping(model: TabularModel, wrapper: Wrapper) -> Parsed:
    parts = [take_apart(_as_model(model, each)) for each in wrapper.members]
    readings = dict(wrapper.readings)
    if "log_odds" not in readings and (reading := readings.get("probability")):
        readings["log_odds"] = Reading(reading.units, chain(reading.bend, log_odds))
    columns = np.cumsum([0, *(len(part.encoding.source) for part in parts)])

    def predict(encoded: Floats, units: Units) -> Floats:
        read, bend = readings[units]
        each = zip(parts, np.split(encoded, columns[1:-1], axis=1), read, strict=True)
        return bend(np.hstack([part.encoding.predict(own, asked) for part, own, asked in each]))

    merged, members = merge_bents([part.bent for part in parts], columns)
    for units in (*model.units, *model.more_units):
        if (reading := readings.get(units)) is None:
            continue
        read = [own.get(asked) for own, asked in zip(members, reading.units, strict=True)]
        if len(known := [bend for bend in read if bend is not None]) == len(read):
            merged.bends[units] = chain(side_by_side(known), reading.bend)
    encodings = [part.encoding for part in parts]
    if model.probes:  # the steps before the wrapper are checked once, and not for each member
        for at, member in enumerate(wrapper.members):
            if not member.transformers and not member.final.wraps_models:
                encodings[at] = replace(encodings[at], probes=model.probes)
    return Parsed(join_encodings(encodings, predict), merged)


def _as_model(outer: TabularModel, member: Member) -> TabularModel:
    """The member behind the outer steps, with all that passes its own checks switched on."""
    steps = replace(outer.steps, transformers=[*outer.steps.transformers, *member.transformers])
    model = type(outer)(steps, member.final, member.scales, outer.example)
    model.derived, model.has_all_steps = outer.derived, False
    unlock_capabilities(model, outer.example)
    return model
