"""Read the trees of a LightGBM text model."""

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import Unsupported
from whyserve.formats.lightgbm.text import Document, numbers
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE, NodeArrays, members, truncating_to
from whyserve.structure.trees import LEAF

# The bits of `decision_type`. The two above them say which values are missing.
CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NONE_MISSING, _ZERO_MISSING = 0, 1
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as zero


def parse_forest(document: Document) -> NodeArrays:
    trees = document.trees
    if not trees:
        raise Unsupported("the model has no trees")
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise Unsupported("its leaves hold linear models, not constants")
    splits = numbers(trees, "num_leaves").astype(np.intp) - 1
    sizes = 2 * splits + 1
    # LightGBM numbers splits and leaves apart. Here a tree's leaves follow its splits.
    place = np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes).repeat(sizes)
    is_split = place < splits.repeat(sizes)

    def by_node(of_splits: np.ndarray | float, of_leaves: np.ndarray | float = 0) -> np.ndarray:
        nodes = np.empty(len(is_split), dtype=np.result_type(of_splits, of_leaves))
        nodes[is_split], nodes[~is_split] = of_splits, of_leaves
        return nodes

    def children(key: str) -> Ints:
        child = numbers(trees, key).astype(np.intp)
        return by_node(np.where(child < 0, ~child + splits.repeat(splits), child), LEAF)

    threshold = by_node(numbers(trees, "threshold"))
    decision = by_node(numbers(trees, "decision_type").astype(np.intp))
    categorical, missing = (decision & CATEGORICAL) > 0, decision >> 2
    default_left, zero_left = (decision & _DEFAULT_LEFT) > 0, threshold >= 0
    diverts_zero = ~categorical & (missing == _ZERO_MISSING) & (default_left != zero_left)
    exceptions = dict.fromkeys(np.flatnonzero(diverts_zero).tolist(), np.array([[-_ZERO, _ZERO]]))
    sets = _category_sets(document)
    tree_of = np.arange(len(trees)).repeat(sizes)
    for node in np.flatnonzero(categorical).tolist():
        exceptions[node] = sets[tree_of[node]][int(threshold[node])]
    past_zero = np.where(zero_left, _ZERO, np.nextafter(-_ZERO, -1))
    threshold = np.where(np.abs(threshold) <= _ZERO, past_zero, threshold)
    return NodeArrays(
        sizes=sizes,
        left=children("left_child"),
        right=children("right_child"),
        feature=by_node(numbers(trees, "split_feature")).astype(np.intp),
        threshold=np.where(categorical, np.nan, threshold),
        missing_left=np.where(missing == _NONE_MISSING, zero_left, default_left) & ~categorical,
        cover=by_node(numbers(trees, "internal_count"), _leaf_counts(document)),
        gain=by_node(numbers(trees, "split_gain")),
        value=by_node(0, numbers(trees, "leaf_value"))[:, None] / document.divisor,
        first_score=np.arange(len(trees)) % document.score_count,
        base=np.zeros(document.score_count),
        tolerance=FLOAT64_TOLERANCE,
        exceptions=exceptions,
    )


def _leaf_counts(document: Document) -> Floats:
    """A tree with no split may have no count."""
    return numbers([{"count": tree.get("leaf_count") or "1"} for tree in document.trees], "count")


def _category_sets(document: Document) -> list[list[Floats]]:
    sets = []
    for tree in document.trees:
        ends = numbers([tree], "cat_boundaries").astype(np.intp)[1:]
        words = np.split(numbers([tree], "cat_threshold").astype(np.uint32), ends)[:-1]
        sets.append([_intervals(members(each)) for each in words])
    return sets


def _intervals(codes: Ints) -> Floats:
    intervals = truncating_to(codes, float32=False)
    intervals[codes == 0, 0] = np.nextafter(-1, 0)  # the cast to an integer goes towards zero
    return intervals
