"""Where along a raw column some split of the trees changes its answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.structure.additive import Structure

Operation = tuple[Any, ...]

AFFINE = {"add", "subtract", "multiply", "divide", "_to_float32"}
_MONOTONE = AFFINE | {
    "clip",
    "log",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "cbrt",
    "exp",
    "expm1",
    "tanh",
}
_HALVINGS = 66


def plain_operations(operations: Sequence[Operation]) -> tuple[list[Operation], bool]:
    """The operations that apply to an ordinary value, and whether the result depends on it."""
    names = [operation[0].__name__ for operation in operations]
    return [
        op for op, name in zip(operations, names, strict=True) if name != "_fill"
    ], "_flag" not in names


def has_marker(operation: Operation) -> bool:
    return len(operation) == {"_fill": 3, "_flag": 2}.get(operation[0].__name__)


def cuts_of(structure: Structure, position: int, low: float, high: float) -> Floats | None:
    """Each c such that the answers may differ between c and the next float; None if unknown."""
    trees, encoding = structure.trees, structure.encoding
    assert trees is not None
    if not encoding.recipes:
        return None
    splits = np.concatenate([np.zeros(0, np.intp), *trees.splits_by_depth(trees.roots)])
    owners = np.repeat(trees.feature, np.diff(trees.exception_starts))
    cuts = [np.zeros(0)]
    for column in np.flatnonzero(encoding.source == position):
        if (operations := encoding.recipes[column].operations) is None:
            return None
        starts, ends = trees.exceptions.reshape(-1, 2)[owners == column].T
        limits = [
            trees.threshold[splits[trees.feature[splits] == column]],
            np.nextafter(starts, -np.inf),
            ends,
        ]
        stages = [(operations, np.concatenate(limits))]
        for at, operation in enumerate(operations):
            if has_marker(operation):
                stages.append(
                    (
                        operations[:at],
                        np.array([np.nextafter(operation[-1], -np.inf), operation[-1]]),
                    )
                )
        for steps, marks in stages:
            plain, reads = plain_operations(steps)
            limits_here = np.unique(marks[~np.isnan(marks)])
            found = _crossings(plain, limits_here, low, high) if reads else np.zeros(0)
            if found is None:
                return None
            cuts.append(found)
    return np.unique(np.concatenate(cuts))


def _crossings(
    operations: list[Operation], limits: Floats, low: float, high: float
) -> Floats | None:
    def encoded(values: Floats) -> Floats:
        for function, *arguments in operations:
            values = function(values, *arguments)
        return values

    with np.errstate(all="ignore"):
        ends = encoded(np.array([low, high]))
        if np.isnan(ends).any() or any(op[0].__name__ not in _MONOTONE for op in operations):
            return None
        limits = limits[(ends[0] <= limits) != (ends[1] <= limits)]
        below, above = (_ordinal(np.full(len(limits), end)) for end in (low, high))
        for _ in range(_HALVINGS):
            middle = (below >> 1) + (above >> 1) + (below & above & 1)
            as_low = (encoded(_ordinal(middle).view(np.float64)) <= limits) == (ends[0] <= limits)
            below, above = np.where(as_low, middle, below), np.where(as_low, above, middle)
    return _ordinal(below).view(np.float64)


def _ordinal(values: np.ndarray) -> np.ndarray:
    """Floats as whole numbers in the same order, and back again."""
    bits = values.view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
