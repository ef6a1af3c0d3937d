"""Bends: the functions that turn a model's additive margins into its outputs.

Each maps (rows, inputs) to (rows, outputs), row by row. They are applied to many rows of few
columns, so results are laid out column by column.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats

Bend = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Affine:
    """A bend that is straight, so that the Shapley values of its inputs add up to its own."""

    matrix: Floats  # (inputs, outputs)
    offset: Floats  # (outputs,)

    @classmethod
    def of(cls, matrix: Floats, offset: Floats | float = 0.0) -> Affine:
        return cls(np.asarray(matrix, np.float64), np.zeros(matrix.shape[1]) + offset)

    @classmethod
    def taking(cls, columns: slice | Sequence[int], inputs: int) -> Affine:
        return cls.of(np.eye(inputs)[:, columns])

    def __call__(self, inputs: Floats) -> Floats:
        weights = self.matrix.T
        outputs = weights * inputs.T if len(self.matrix) == 1 else weights @ inputs.T
        outputs += self.offset[:, None]
        return outputs.T


@dataclass(frozen=True, eq=False)
class Chain:
    steps: tuple[Bend, ...]

    def __call__(self, values: Floats) -> Floats:
        for step in self.steps:
            values = step(values)
        return values


@dataclass(frozen=True, eq=False)
class SideBySide:
    bends: tuple[Bend, ...]

    def __call__(self, inputs: Floats) -> Floats:
        return np.vstack([bend(inputs).T for bend in self.bends]).T


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight between its points, and level past the ends."""

    inputs: Floats
    outputs: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.interp(scores, self.inputs, self.outputs)


def chain(*bends: Bend) -> Bend:
    """One after another. It is `Affine` if they all are."""
    steps: list[Bend] = []
    for bend in bends:
        for step in bend.steps if isinstance(bend, Chain) else [bend]:
            if steps and isinstance(last := steps[-1], Affine) and isinstance(step, Affine):
                steps[-1] = Affine(last.matrix @ step.matrix, step(last.offset[None])[0])
            else:
                steps.append(step)
    return steps[0] if len(steps) == 1 else Chain(tuple(steps))


def side_by_side(bends: Sequence[Bend]) -> Bend:
    """The outputs of all, from the same inputs. It is `Affine` if they all are."""
    straight = [bend for bend in bends if isinstance(bend, Affine)]
    if len(straight) == len(bends):
        matrices, offsets = zip(*((bend.matrix, bend.offset) for bend in straight), strict=True)
        return Affine(np.hstack(matrices), np.concatenate(offsets))
    if len(bends) == 1:
        return bends[0]
    return SideBySide(tuple(bends))


def weighted_mean(weights: Sequence[float] | Floats, width: int) -> Affine:
    """Of several sets of `width` columns that lie side by side."""
    shares = np.divide(weights, np.sum(weights))
    return Affine.of(np.kron(shares[:, None], np.eye(width)))


def sigmoid(margins: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-margins))


def softmax(margins: Floats) -> Floats:
    return shares(np.exp(margins - margins.max(axis=1, keepdims=True)))


def shares(scores: Floats) -> Floats:
    """Each row over its sum, or even shares where that is 0."""
    total = scores.sum(axis=1, keepdims=True)
    even = np.full_like(scores, 1 / scores.shape[1])
    return np.divide(scores, total, out=even, where=total != 0)


def log_odds(probabilities: Floats) -> Floats:
    """Of both classes of a binary model."""
    with np.errstate(divide="ignore"):
        logs = np.log(probabilities)
    return logs - logs[:, ::-1]


# From one score for the positive class to a column for each of the two.
BOTH_MARGINS = Affine.of(np.array([[-1.0, 1.0]]))
BOTH_PROBABILITIES = Affine.of(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
