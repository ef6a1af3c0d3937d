"""Take a final estimator apart into margins that add up, and the links that follow them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.links import links_of
from whyserve.formats.tabular.members import Combination
from whyserve.formats.tabular.outputs import EstimatorOutputs
from whyserve.structure.additive import Structure, merge_margins
from whyserve.structure.encoding import Encoding, join_encodings
from whyserve.structure.links import BOTH_PROBABILITIES, Affine, Link, chain, log_odds, side_by_side


def plain_structure(
    final: FinalEstimator, scales: EstimatorOutputs, inputs: Any, encoding: Callable[[], Encoding]
) -> Structure:
    """The structure of one ensemble or linear model. `inputs` is an example of what it takes."""
    forest, linear, forest_link = final.forest(), final.weights(), final.forest_link()
    if forest is None and linear is None:
        name = type(getattr(final, "estimator", final)).__name__
        raise Unsupported(f"the {name} is neither a tree ensemble nor linear")
    verified, trees, first = encoding(), forest.to_trees() if forest else None, scales.units[0]
    scores, to_raw = final.scores(inputs, raw=final.has_raw), [forest_link] if forest_link else []
    links: dict[Units, Link] = {first: chain(*to_raw, Affine.of(scales.spread(scores.shape[1])))}
    if trees and trees.value.shape[1] == 2 == len(final.classes or ()) and not final.has_raw:
        # The two classes' shares add up to one, so the second is margin enough.
        trees = replace(trees, value=trees.value[:, 1:].copy(), base=trees.base[1:])
        links[first] = BOTH_PROBABILITIES
    elif scales.raw_units and len(scales.units) > 1:
        found = links_of(scales, scores, final.scores(inputs, raw=False))
        links = {units: chain(*to_raw, link) for units, link in found.items()} | links
    if "probability" in links:
        links.setdefault("log_odds", chain(links["probability"], log_odds))
    links = {units: links[units] for units in scales.units if units in links}
    return Structure(verified, trees, linear, links, bool(trees) and forest_link is None)


def combined_structure(
    members: Sequence[Structure], combinations: dict[Units, Combination], all_units: Sequence[Units]
) -> Structure:
    """The structure of a wrapper. Its encoding's `predict` asks each member's own library."""
    if probability := combinations.get("probability"):
        as_log_odds = probability._replace(link=chain(probability.link, log_odds))
        combinations = {"log_odds": as_log_odds, **combinations}
    encodings = [member.encoding for member in members]
    ends = np.cumsum([len(encoding.source) for encoding in encodings])

    def predict(encoded: Batch, units: Units) -> Floats:
        read, link = combinations[units]
        each = zip(encodings, np.split(encoded.values, ends[:-1], axis=1), read, strict=True)
        return link(
            np.hstack([encoding.predict(Batch(own), asked) for encoding, own, asked in each])
        )

    trees, linear, member_links = merge_margins(members)
    links = {}
    for units in filter(combinations.__contains__, all_units):
        read = list(zip(member_links, combinations[units].member_units, strict=True))
        if all(asked in own for own, asked in read):
            outputs = side_by_side([own[asked] for own, asked in read])
            links[units] = chain(outputs, combinations[units].link)
    return Structure(join_encodings(encodings, predict), trees, linear, links)
