"""Path-dependent Shapley values by brute force, over each library's own description of its trees.

It shares no code with the product. A tree is a leaf's value, or a `Split`.
"""

import json
from collections.abc import Callable
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    column: int
    goes_left: Callable[[float], bool]
    left: Any
    right: Any
    left_cover: float
    right_cover: float


def expectation(tree, row, known):
    if not isinstance(tree, Split):
        return tree
    if tree.column in known:
        return expectation(
            tree.left if tree.goes_left(row[tree.column]) else tree.right, row, known
        )
    total = tree.left_cover + tree.right_cover
    share = tree.left_cover / total if total else 0.5
    left, right = expectation(tree.left, row, known), expectation(tree.right, row, known)
    return share * left + (1 - share) * right


def shapley_by_cover(trees, row, players):
    """`players` lists the columns of each. The shape is (players,) and then a leaf's own."""
    count = len(players)
    value = {
        coalition: sum(
            expectation(tree, row, {column for player in coalition for column in players[player]})
            for tree in trees
        )
        for size in range(count + 1)
        for coalition in map(frozenset, combinations(range(count), size))
    }
    return np.array(
        [
            sum(
                (value[coalition | {player}] - without) / (count * comb(count - 1, len(coalition)))
                for coalition, without in value.items()
                if player not in coalition
            )
            for player in range(count)
        ]
    )


def _rule(missing_left, test):
    return lambda x: missing_left if np.isnan(x) else test(x)


def of_xgboost(booster):
    def read(node):
        if "leaf" in node:
            return node["leaf"]
        child = {each["nodeid"]: each for each in node["children"]}
        yes, no, limit = child[node["yes"]], child[node["no"]], node["split_condition"]
        rule = _rule(
            node["missing"] == node["yes"],
            lambda x: x in limit if isinstance(limit, list) else np.float32(x) < np.float32(limit),
        )
        column = booster.feature_names.index(node["split"])
        return Split(column, rule, read(yes), read(no), yes["cover"], no["cover"])

    return [read(json.loads(tree)) for tree in booster.get_dump("", True, "json")]


def of_lightgbm(booster):
    def read(node):
        if "leaf_value" in node:
            return node["leaf_value"]
        limit, children = node["threshold"], (node["left_child"], node["right_child"])
        if node["decision_type"] == "==":
            rule = _rule(False, lambda x: str(int(x)) in limit.split("||"))
        else:
            gap_left = node["default_left"] if node["missing_type"] == "NaN" else limit >= 0
            rule = _rule(gap_left, lambda x: x <= limit)
        counts = [child.get("leaf_count", child.get("internal_count")) for child in children]
        return Split(node["split_feature"], rule, *map(read, children), *counts)

    return [read(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]


def of_sklearn(tree, scale, node=0):
    children = [tree.children_left[node], tree.children_right[node]]
    if children[0] < 0:
        return tree.value[node].ravel() * scale
    limit = tree.threshold[node]
    rule = _rule(tree.missing_go_to_left[node], lambda x: float(np.float32(x)) <= limit)
    below = [of_sklearn(tree, scale, child) for child in children]
    return Split(tree.feature[node], rule, *below, *tree.weighted_n_node_samples[children])


def of_histogram(predictor, order, at=0):
    """`order` gives the column behind each feature, since categories are moved to the front."""
    node = predictor.nodes[at]
    if node["is_leaf"]:
        return node["value"]

    def test(x):
        if not node["is_categorical"]:
            return x <= node["num_threshold"]
        return predictor.raw_left_cat_bitsets[node["bitset_idx"], int(x) // 32] >> int(x) % 32 & 1

    children = [node["left"], node["right"]]
    below = [of_histogram(predictor, order, child) for child in children]
    rule = _rule(node["missing_go_to_left"], test)
    return Split(order[node["feature_idx"]], rule, *below, *predictor.nodes["count"][children])
