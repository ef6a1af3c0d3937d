"""Read the trees of a saved XGBoost model."""

import json
from itertools import chain
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.formats.tabular.forest import (
    FLOAT32_TOLERANCE,
    NodeArrays,
    last_rounding_to,
    truncating_to,
)

Document = dict[str, Any]

_LOGISTIC = ("binary:logistic", "reg:logistic")
_LOGARITHMIC = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
# Float32 rounding errors grow with the square root of the number of terms in a sum.
_TERMS_WITHIN_TOLERANCE = 500


def document_of(booster: Any) -> Document:
    return json.loads(booster.save_raw("json"))


def model_part(document: Document) -> Document:
    """The part that holds the trees or weights. Before 3.4, dart wraps it."""
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def base_margin(document: Document) -> Floats:
    """The margins before any tree, from `base_score`, which is on the scale of the responses."""
    learner = document["learner"]
    sizes = learner["learner_model_param"]
    base = np.array(sizes["base_score"].strip("[]").split(","), dtype=np.float32).astype(np.float64)
    if learner["objective"]["name"] in _LOGISTIC:
        base = np.log(base / (1 - base))
    elif learner["objective"]["name"] in _LOGARITHMIC:
        base = np.log(base)
    return np.resize(base, score_count(document))


def score_count(document: Document) -> int:
    sizes = document["learner"]["learner_model_param"]
    return max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))


def dropout_weights(document: Document) -> list[float]:
    """Dart scales each tree. XGBoost 3.4 moved the weights, and no longer calls it dart."""
    model = model_part(document)
    holders = (document["learner"]["gradient_booster"], model)
    stored = (part["weight_drop"] for part in holders if part.get("weight_drop"))
    return next(stored, [1.0] * len(model["trees"]))


def parse_forest(document: Document, rounds: int) -> NodeArrays:
    model, base = model_part(document), base_margin(document)
    trees = model["trees"][: model["iteration_indptr"][rounds]] if rounds else model["trees"]
    if not trees:
        raise Unsupported("the model has no trees")

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.fromiter(chain.from_iterable(tree[key] for tree in trees), dtype)

    sizes = np.array([len(tree["left_children"]) for tree in trees])
    left, right = joined("left_children", np.intp), joined("right_children", np.intp)
    condition = joined("split_conditions", np.float32)
    cover = joined("sum_hessian", np.float32) if "sum_hessian" in trees[0] else np.empty(0)
    if len(cover) != len(left):
        raise Unsupported("XGBoost before 3.2 saves no cover for trees with vector leaves")
    has_vectors = int(trees[0]["tree_param"]["size_leaf_vector"]) > 1
    value = (
        np.concatenate([_vectors(tree) for tree in trees]) if has_vectors else condition[:, None]
    )
    weight = np.array(dropout_weights(document)[: len(trees)], dtype=np.float32).repeat(sizes)
    # Listed categories go right, and ours go left: so the children change places.
    listed = (joined("split_type", np.int8) == 1) & (left >= 0)
    below = last_rounding_to(np.nextafter(condition, np.float32(-np.inf)))
    return NodeArrays(
        sizes=sizes,
        left=np.where(listed, right, left),
        right=np.where(listed, left, right),
        feature=joined("split_indices", np.intp),
        threshold=np.where(listed, np.nan, below),
        missing_left=joined("default_left", np.bool_) ^ listed,
        cover=cover,
        gain=joined("loss_changes", np.float32),
        value=value.astype(np.float64) * weight[:, None],
        first_score=np.array(model["tree_info"][: len(trees)]),
        base=base,
        tolerance=FLOAT32_TOLERANCE * max(1, len(trees) / _TERMS_WITHIN_TOLERANCE) ** 0.5,
        exceptions={n: each for n, each in _categories(trees, sizes).items() if listed[n]},
    )


def _vectors(tree: Document) -> np.ndarray:
    """A leaf's right child is its place among the leaf weights."""
    width = int(tree["tree_param"]["size_leaf_vector"])
    weights = np.array(tree["leaf_weights"], dtype=np.float32).reshape(-1, width)
    return weights[np.where(np.array(tree["left_children"]) < 0, tree["right_children"], 0)]


def _categories(trees: list[Document], sizes: np.ndarray) -> dict[int, Floats]:
    intervals = {}
    for root, tree in zip((np.cumsum(sizes) - sizes).tolist(), trees, strict=True):
        if tree["categories_nodes"]:
            each = truncating_to(tree["categories"], float32=True)
            spans = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
            for node, start, count in zip(*spans, strict=True):
                intervals[root + node] = each[start : start + count]
    return intervals
