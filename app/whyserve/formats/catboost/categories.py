"""The columns that CatBoost makes from categories: flags, and statistics of their combinations.

A statistic is looked up by a hash of some categories and of some comparisons of other inputs
(Prokhorenkova et al., 2018, "CatBoost: unbiased boosting with categorical features").
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.heavy import pd
from whyserve.structure.encoding import Reads

_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_NO_BUCKET = 2**64 - 1
_VALUE, _ABOVE, _EQUAL = range(3)

Element = tuple[int, int, float, bool]  # input, kind, operand, and whether a missing value is above


class CategoryColumns:
    """The columns that CatBoost makes from categories. Each is a function of one hash, and in the
    inputs a category is the hash of its text.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        info = document["features_info"]
        self._floats = {each["feature_index"]: each for each in info.get("float_features", ())}
        self._texts = {each["feature_index"]: each for each in info["categorical_features"]}
        self._elements: list[tuple[Element, ...]] = []
        self.splits: list[tuple[int, float]] = []  # column and border, as the model numbers them
        tables: list[tuple[np.ndarray, np.ndarray]] = []
        for feature in self._texts.values():
            for value in feature.get("values", ()):
                self.splits.append((len(tables), 0.5))
                self._elements.append(((feature["flat_feature_index"], _EQUAL, value, False),))
                tables.append((_joined(np.zeros(1, np.uint64), np.uint64(1)), np.array([1.0, 0.0])))
        for ctr in info.get("ctrs", ()):
            self.splits += [(len(tables), border) for border in ctr["borders"]]
            self._elements.append(tuple(map(self._element, ctr["elements"])))
            tables.append(_statistics(ctr, document["ctr_data"][ctr["identifier"]]))
        self.inputs: Reads = tuple(
            tuple(dict.fromkeys(e[0] for e in own)) for own in self._elements
        )
        # One index serves all the columns: each has its own offset in it, and ends with a default.
        self._keys = pd.Index(np.concatenate([_NONE, *map(_salted, enumerate(tables))]))
        self._values = np.concatenate([[], *(values[:-1] for _, values in tables)])
        self._defaults = np.array([values[-1] for _, values in tables])
        if not self._keys.is_unique:
            raise Unsupported("two of its combinations of categories have one hash")

    def reader(self, columns: Sequence[int], places: Reads) -> Callable[[Floats], Floats]:
        wanted = [
            tuple((dict(zip(self.inputs[at], own, strict=True))[e[0]], *e[1:]) for e in elements)
            for at, own, elements in zip(
                columns, places, map(self._elements.__getitem__, columns), strict=True
            )
        ]
        numbers = {each: at for at, each in enumerate(dict.fromkeys(wanted))}
        hashes, which = _Hashes(list(numbers)), np.array([numbers[e] for e in wanted], np.intp)
        salts, defaults = np.array(columns, np.uint64)[:, None], self._defaults[list(columns), None]

        def read(table: Floats) -> Floats:
            keys = hashes.of(table)[which] + salts
            found = self._keys.get_indexer(pd.Index(keys.ravel())).reshape(keys.shape)
            return (
                np.where(found < 0, defaults, self._values.take(found)) if len(keys) else 0.0 * keys
            )

        return read

    def _element(self, element: dict[str, Any]) -> Element:
        if element["combination_element"] == "float_feature":
            feature = self._floats[element["float_feature_index"]]
            missing_is_above = feature["nan_value_treatment"] == "AsTrue"
            return feature["flat_feature_index"], _ABOVE, element["border"], missing_is_above
        at = self._texts[element["cat_feature_index"]]["flat_feature_index"]
        if element["combination_element"] == "cat_feature_value":
            return at, _VALUE, 0.0, False
        return at, _EQUAL, element["value"], False


class _Hashes:
    """Of several sequences of elements, each of which names a row of the table."""

    def __init__(self, sequences: list[tuple[Any, ...]]) -> None:
        elements = list(dict.fromkeys(element for each in sequences for element in each))
        number = {element: at for at, element in enumerate(elements)}
        fields = np.array(elements, np.float64).reshape(-1, 4)
        self._rows, self._count = fields[:, 0].astype(np.intp), len(sequences)
        self._kind, self._operand, self._missing = (fields[:, at, None] for at in (1, 2, 3))
        self._steps = [
            np.array([(at, number[e[step]]) for at, e in enumerate(sequences) if len(e) > step]).T
            for step in range(max(map(len, sequences), default=0))
        ]

    def of(self, table: Floats) -> np.ndarray:
        cells = table[self._rows]
        with np.errstate(over="ignore"):
            above = cells.astype(np.float32) > self._operand.astype(np.float32)
        flags = np.where(self._kind == _EQUAL, cells == self._operand, above)
        flags = np.where(np.isnan(cells), self._missing, flags)
        words = np.where(self._kind == _VALUE, cells, flags).astype(np.int64).view(np.uint64)
        hashes = np.zeros((self._count, table.shape[1]), np.uint64)
        for sequences, elements in self._steps:
            hashes[sequences] = _joined(hashes[sequences], words[elements])
        return hashes


_NONE = np.zeros(0, np.uint64)


def _joined(hashes: np.ndarray, words: Any) -> np.ndarray:
    return _MULTIPLIER * (hashes + _MULTIPLIER * words)


def _salted(numbered: tuple[int, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    return numbered[1][0] + np.uint64(numbered[0])


def _statistics(ctr: dict[str, Any], stored: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The known hashes, and the statistic of each and then of any other, in float32."""
    flat, stride = stored["hash_map"], stored["hash_stride"]
    keys = np.array([int(key) for key in flat[::stride]], np.uint64)
    counts = np.array([[*flat[at::stride], 0] for at in range(1, stride)], np.float64).T
    kind, border, total = ctr["ctr_type"], ctr["target_border_idx"], counts.sum(axis=1)
    if kind in ("Counter", "FeatureFreq"):
        hits, total = counts[:, 0], np.full(len(counts), stored["counter_denominator"])
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        hits, total = counts.T
    else:
        hits = counts[:, border] if kind == "Buckets" else counts[:, border + 1 :].sum(axis=1)
    narrow = np.float32
    share = (hits.astype(narrow) + narrow(ctr["prior_numerator"])) / (
        total.astype(narrow) + narrow(ctr["prior_denomerator"])
    )
    values = (share + narrow(ctr["shift"])) * narrow(ctr["scale"])
    is_bucket = keys != _NO_BUCKET
    return keys[is_bucket], values[np.append(is_bucket, True)].astype(np.float64)
