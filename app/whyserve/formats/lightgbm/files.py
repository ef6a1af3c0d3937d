"""Read LightGBM's text files, which may come from anyone."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import require
from whyserve.formats.lightgbm.text import Block, Document, numbers
from whyserve.formats.lightgbm.trees import CATEGORICAL
from whyserve.formats.tabular.integrity import (
    MAX_SCORES,
    check_splits,
    ensure,
    is_partition,
    within,
)

_HEADER = (
    *("version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "feature_infos"),
)
_BY_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_TREE = (
    *("num_leaves", "num_cat", *_BY_SPLIT, "split_gain", "leaf_value", "leaf_weight", "leaf_count"),
    *("internal_value", "internal_weight", "internal_count", "cat_boundaries", "cat_threshold"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff", "shrinkage"),
)
_LABELS = "\npandas_categorical:"
# The training options by which a model shows that it had an init_score.
_STARTS_FROM_AVERAGE = (
    "\nparameters:\n[boosting: gbdt]\n[boost_from_average: 1]\n\nend of parameters\n"
)


def read_lightgbm(path: Path) -> Any:
    return load_checked(path.read_text("utf-8-sig"))


def load_checked(text: str) -> Any:
    """LightGBM is given what was checked, without the file's byte offsets and training options."""
    lightgbm = require("lightgbm", "lightgbm")
    document = Document.parse(text)
    ensure("\0" not in text and "\r" not in text, "it holds control characters")
    width = _check_header(document)
    for tree in document.trees:
        _check_tree(tree, width)
    trees = "".join(
        f"Tree={at}\n{_lines(tree, _TREE)}\n\n" for at, tree in enumerate(document.trees)
    )
    labels = json.loads(text.partition(_LABELS)[2] or "null")
    checked = f"tree\n{_lines(document.header, _HEADER)}\n{trees}end of trees\n"
    checked += _STARTS_FROM_AVERAGE * document.has_init_score
    return lightgbm.Booster(model_str=f"{checked}{_LABELS}{json.dumps(labels)}\n")


def _lines(block: Block, keys: tuple[str, ...]) -> str:
    return "".join(f"{key}={block[key]}\n" for key in keys if key in block)


def _integers(block: Block, key: str, count: int | None = None) -> Ints:
    text = block.get(key, "")
    ensure(re.fullmatch(r" *(-?[0-9]{1,9}( +|$))*", text), f"{key} must hold whole numbers")
    values = np.array(text.split(), dtype=np.intp)
    ensure(count in (None, len(values)), f"{key} has the wrong length")
    return values


def _check_header(document: Document) -> int:
    header = document.header
    classes, scores, last = (
        int(_integers(header, key, 1)[0])
        for key in ("num_class", "num_tree_per_iteration", "max_feature_idx")
    )
    ensure(0 < classes == scores <= MAX_SCORES, "its number of classes is wrong")
    ensure(len(document.trees) % scores == 0, "its last round lacks trees")
    stated = [word for word in header.get("objective", "").split(" ") if "num_class" in word]
    ensure(stated in ([], [f"num_class:{scores}"]), "its objective has other classes")
    return last + 1


def _check_tree(tree: Block, width: int) -> None:
    leaves, sets = (int(_integers(tree, key, 1)[0]) for key in ("num_leaves", "num_cat"))
    ensure(len(numbers([tree], "leaf_value")) == leaves > 0, "leaf_value has the wrong length")
    splits = leaves - 1
    feature, decision, *children = (
        _integers(tree, key, splits) for key in _BY_SPLIT if key != "threshold"
    )
    ensure(within(children, -leaves, splits), "a split leads outside its tree")
    left, right = (np.where(child < 0, ~child + splits, child) for child in children)
    check_splits(left, right, feature, splits + leaves, width)
    threshold = numbers([tree], "threshold")
    ensure(len(threshold) == splits, "threshold has the wrong length")
    ensure(within(threshold[decision & CATEGORICAL > 0], 0, sets), "a category split has no list")
    if sets:
        ends, words = _integers(tree, "cat_boundaries", sets + 1), numbers([tree], "cat_threshold")
        ensure(is_partition(ends, len(words)), "a category split has no list")
    if tree.get("is_linear", "0") != "0":
        terms = _integers(tree, "num_features", leaves)
        features = _integers(tree, "leaf_features", int(terms.sum()))
        sizes = [len(numbers([tree], key)) for key in ("leaf_const", "leaf_coeff")]
        sound = within(terms, 0, width + 1) and within(features, 0, width)
        ensure(sound and sizes == [leaves, len(features)], "a linear leaf doesn't fit the columns")
