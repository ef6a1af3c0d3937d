"""Read XGBoost's JSON and UBJ files, which may come from anyone."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.formats.tabular.integrity import (
    MAX_SCORES,
    check_splits,
    ensure,
    is_partition,
    within,
)
from whyserve.formats.xgboost import ubjson
from whyserve.formats.xgboost.trees import Document, dropout_weights, model_part, score_count

_BY_NODE = ("right_children", "parents", "split_indices", "split_conditions", "default_left")
# A header of 136 bytes, and then the objective's name after its length.
_OLD_BINARY = re.compile(rb"binf|bs64|.{137}\0{7}[a-z]+:", re.DOTALL)
_MAX_CATEGORY_BITS = 2**31  # XGBoost unpacks each category split into a bit set


def read_xgboost(path: Path) -> Any:
    """A file that an estimator saved comes back as one, so that it stops at the same round."""
    import xgboost

    booster = read_booster(path)
    if (saved_by := booster.attr("scikit_learn")) is None:
        return booster
    estimator = xgboost.XGBClassifier() if "classifier" in saved_by else xgboost.XGBRegressor()
    booster.set_attr(scikit_learn=None)
    estimator.load_model(booster.save_raw("ubj"))
    return estimator


def read_booster(path: Path) -> Any:
    """The encodings are told by their first bytes, whatever the file is called."""
    stored = path.read_bytes()
    if stored[:2] == b"{L":
        return load_checked(ubjson.decode(stored))
    if _OLD_BINARY.match(stored):
        raise ValueError(
            "it is in XGBoost's old binary format. Load it with XGBoost 3.0 or older, and save it "
            'again: xgboost.Booster(model_file="old.model").save_model("model.ubj")'
        )
    try:
        document = json.loads(stored)
    except UnicodeDecodeError:
        raise ValueError(
            'it is neither JSON nor UBJSON. Write the model with save_model("model.ubj"), or '
            "give the file the ending of its own format, such as .pkl for a pickle"
        ) from None
    return load_checked(document)


def load_checked(document: Any) -> Any:
    """XGBoost is given what was checked, and never the file's own bytes."""
    import xgboost

    if not isinstance(document, dict) or "learner" not in document:
        raise ValueError("it is not an XGBoost model; write one with save_model, not dump_model")
    width = int(document["learner"]["learner_model_param"]["num_feature"])
    scores, model = score_count(document), model_part(document)
    ensure(width > 0 and 0 < scores <= MAX_SCORES, "its numbers of columns and outputs are wrong")
    if document["learner"]["gradient_booster"]["name"] == "gblinear":
        ensure(len(model["weights"]) == (width + 1) * scores, "its weights don't fit its columns")
    else:
        _check_ensemble(model, width, scores)
        ensure(len(dropout_weights(document)) == len(model["trees"]), "a tree has no weight")
    checked = json.dumps(document, ensure_ascii=False).encode()
    return xgboost.Booster(model_file=bytearray(checked))


def _check_ensemble(model: Document, width: int, scores: int) -> None:
    trees = model["trees"]
    counts = {len(trees), len(model["tree_info"]), int(model["gbtree_model_param"]["num_trees"])}
    ensure(len(counts) == 1, "its trees are miscounted")
    ensure([tree["id"] for tree in trees] == list(range(len(trees))), "its trees are misnumbered")
    ensure(within(model["tree_info"], 0, scores), "a tree is for an output that it doesn't have")
    rounds = model.get("iteration_indptr", [0, len(trees)])
    ensure(is_partition(rounds, len(trees)), "its rounds don't match its trees")
    for tree in trees:
        _check_tree(tree, width, scores)
    bits = sum(_checked_category_bits(tree) for tree in trees if "split_type" in tree)
    ensure(bits <= _MAX_CATEGORY_BITS, "its category splits would take over 256 MB")
    if "cats" in model:
        _check_labels(model["cats"], width)


def _check_tree(tree: Document, width: int, scores: int) -> None:
    left = np.array(tree["left_children"])
    sizes = {len(left), int(tree["tree_param"]["num_nodes"]), *(len(tree[k]) for k in _BY_NODE)}
    ensure(len(sizes) == 1, "a tree's lists differ in length")
    right, parent, feature = (np.array(tree[key]) for key in _BY_NODE[:3])
    splits = np.flatnonzero(left != -1)
    check_splits(left[splits], right[splits], feature[splits], len(left), width)
    agree = (parent[left[splits]] == splits).all() and (parent[right[splits]] == splits).all()
    ensure(agree and within(parent[1:], 0, len(left)), "a node has the wrong parent")
    if (vector := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        ensure(vector == scores, "its leaves don't have one value for each output")
        if "leaf_weights" in tree:
            leaves = len(tree["leaf_weights"]) // vector
            ensure(within(right[left == -1], 0, leaves), "a leaf has no values")
        else:
            ensure(len(tree["base_weights"]) == len(left) * vector, "a leaf has no values")


def _checked_category_bits(tree: Document) -> int:
    codes = tree["categories"]
    nodes, starts, sizes = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
    ensure(len(tree["split_type"]) == len(tree["left_children"]), "a tree's lists differ in length")
    listed = nodes == np.flatnonzero(tree["split_type"]).tolist() and len(nodes) == len(sizes)
    ends = np.cumsum([0, *sizes]).tolist()
    packed = starts == ends[:-1] and is_partition(ends, len(codes))
    ensure(listed and packed and within(codes, 0, 2**24), "a category split has no valid list")
    return sum(
        max(codes[at : at + size], default=0) for at, size in zip(starts, sizes, strict=True)
    )


def _check_labels(labels: Document, width: int) -> None:
    tables = labels["enc"]
    counts = [len(t["offsets"]) - 1 if t.get("offsets") else len(t["values"]) for t in tables]
    ends = np.cumsum([0, *counts]).tolist()
    sound = not tables or (
        len(tables) == width
        and labels["feature_segments"] == ends
        and len(labels["sorted_idx"]) == ends[-1]
        and within(labels["sorted_idx"], 0, np.repeat(counts, counts))
        and all(is_partition(t["offsets"], len(t["values"])) for t in tables if t.get("offsets"))
    )
    ensure(sound, "its tables of category labels don't fit together")
