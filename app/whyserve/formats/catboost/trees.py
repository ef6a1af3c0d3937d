"""CatBoost's symmetric trees, written out as ordinary ones."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats, batches
from whyserve.core.errors import Unsupported
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE, NodeArrays, last_rounding_to
from whyserve.structure.trees import LEAF, Trees

MAX_NODES = 2**21


class Split(NamedTuple):
    """A row goes right if its value is above the border, in float32."""

    column: int
    border: float
    missing_left: bool = True


def exported(model: Any, pool: Any = None) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def read_document(model: Any) -> dict[str, Any]:
    if (nodes := 2 * int(model.get_tree_leaf_counts().sum())) > MAX_NODES:
        raise Unsupported(f"its symmetric trees would unfold to {nodes:,} nodes")
    if "oblivious_trees" not in (document := exported(model)):
        raise Unsupported("only CatBoost's symmetric trees are parsed")
    return document


def parse_forest(document: dict[str, Any], of_categories: Iterable[Split] = ()) -> NodeArrays:
    """CatBoost numbers the splits on numbers first, and then those on categories."""
    splits = [
        Split(feature["flat_feature_index"], border, feature["nan_value_treatment"] != "AsTrue")
        for feature in document["features_info"].get("float_features", ())
        for border in feature["borders"] or ()
    ]
    splits += of_categories
    scale, bias = document["scale_and_bias"]
    trees = [_unfold(tree, splits, scale) for tree in document["oblivious_trees"]]
    fields: dict[str, Any] = {
        name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]
    }
    fields["threshold"] = last_rounding_to(fields["threshold"].astype(np.float32))
    return NodeArrays(
        sizes=np.array([len(tree["left"]) for tree in trees]),
        first_score=np.zeros(len(trees), dtype=np.intp),
        base=np.zeros(fields["value"].shape[1]) + (bias or 0.0),
        tolerance=FLOAT64_TOLERANCE,
        **fields,
    )


def _unfold(tree: dict[str, Any], known: list[Split], scale: float) -> dict[str, np.ndarray]:
    """Nodes in heap order. Split d sets bit d of a leaf's number, so the last is the root."""
    splits = [known[split["split_index"]] for split in reversed(tree["splits"] or [])]
    leaves = 2 ** len(splits)

    def by_node(by_level: list[Any]) -> np.ndarray:
        return np.repeat([*by_level, 0], 2 ** np.arange(len(splits) + 1))

    value = np.zeros((2 * leaves - 1, len(tree["leaf_values"]) // leaves))
    value[-leaves:] = scale * np.reshape(tree["leaf_values"], (leaves, -1))
    nodes = np.arange(len(value))
    return {
        "left": np.where(nodes < leaves - 1, 2 * nodes + 1, LEAF),
        "right": np.where(nodes < leaves - 1, 2 * nodes + 2, LEAF),
        "feature": by_node([split.column for split in splits]),
        "threshold": by_node([split.border for split in splits]),
        "missing_left": by_node([split.missing_left for split in splits]),
        "value": value,
        **_cover_and_gain(np.array(tree["leaf_weights"], dtype=np.float64), value[-leaves:]),
    }


def _cover_and_gain(cover: np.ndarray, mean: np.ndarray) -> dict[str, np.ndarray]:
    """CatBoost stores no gains. A split's is the weighted variance of the values that it parts."""
    covers, gains = [cover], [np.zeros(len(cover))]
    while len(cover) > 1:
        total = cover[::2] + cover[1::2]
        share = np.divide(cover[1::2], total, out=np.zeros(len(total)), where=total > 0)
        step = mean[1::2] - mean[::2]
        gains.insert(0, cover[::2] * share * (step**2).sum(axis=1))
        cover, mean = total, mean[::2] + share[:, None] * step
        covers.insert(0, cover)
    return {"cover": np.concatenate(covers), "gain": np.concatenate(gains)}


def summed_leaves(trees: Trees, encoded: Floats) -> Floats:
    """The raw scores of symmetric trees. All of them take each step down together."""
    scores = np.empty((len(encoded), len(trees.base)))
    for batch in batches(len(encoded), 4 * len(trees.roots)):
        table = encoded[batch]
        nodes, rows = np.tile(trees.roots, (len(table), 1)), np.arange(len(table))[:, None]
        while (is_split := trees.left[nodes] != LEAF).any():
            cells = table[rows, trees.feature[nodes]]
            left = np.where(
                np.isnan(cells), trees.missing_left[nodes], cells <= trees.threshold[nodes]
            )
            nodes = np.where(is_split, trees.right[nodes] - left, nodes)
        scores[batch] = trees.base + trees.value[nodes].sum(axis=1)
    return scores
