"""Link functions, which turn a model's additive margins into its outputs.

Each maps (rows, inputs) to (rows, outputs), row by row. They are applied to many rows of few
columns, so results are laid out column by column.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats

Link = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Affine:
    """`inputs @ matrix + offset`. Shapley values pass through it, as they pass through no other."""

    matrix: Floats  # (inputs, outputs)
    offset: Floats  # (outputs,)

    @classmethod
    def of(cls, matrix: Floats, offset: Floats | float = 0.0) -> Affine:
        return cls(np.asarray(matrix, np.float64), np.zeros(matrix.shape[1]) + offset)

    @classmethod
    def identity(cls, inputs: int) -> Affine:
        return cls.of(np.eye(inputs))

    @classmethod
    def taking(cls, columns: slice | Sequence[int], inputs: int) -> Affine:
        """The link that picks these of its inputs."""
        return cls.of(np.eye(inputs)[:, columns])

    def __call__(self, inputs: Floats) -> Floats:
        weights = self.matrix.T
        outputs = weights * inputs.T if len(self.matrix) == 1 else weights @ inputs.T
        outputs += self.offset[:, None]
        return outputs.T


@dataclass(frozen=True, eq=False)
class Chain:
    steps: tuple[Link, ...]

    def __call__(self, values: Floats) -> Floats:
        for step in self.steps:
            values = step(values)
        return values


@dataclass(frozen=True, eq=False)
class SideBySide:
    links: tuple[Link, ...]

    def __call__(self, inputs: Floats) -> Floats:
        return np.vstack([link(inputs).T for link in self.links]).T


@dataclass(frozen=True, eq=False)
class Curve:
    """A piecewise linear function through these points, which is level past its ends."""

    inputs: Floats
    outputs: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.interp(scores, self.inputs, self.outputs)


def chain(*links: Link) -> Link:
    """The links applied one after another. It is `Affine` if they all are."""
    steps: list[Link] = []
    for link in links:
        for step in link.steps if isinstance(link, Chain) else [link]:
            if steps and isinstance(last := steps[-1], Affine) and isinstance(step, Affine):
                steps[-1] = Affine(last.matrix @ step.matrix, step(last.offset[None])[0])
            else:
                steps.append(step)
    return steps[0] if len(steps) == 1 else Chain(tuple(steps))


def side_by_side(links: Sequence[Link]) -> Link:
    """The links' outputs, from the same inputs, as one table. It is `Affine` if they all are."""
    affine = [link for link in links if isinstance(link, Affine)]
    if len(affine) == len(links):
        matrices, offsets = zip(*((link.matrix, link.offset) for link in affine), strict=True)
        return Affine(np.hstack(matrices), np.concatenate(offsets))
    if len(links) == 1:
        return links[0]
    return SideBySide(tuple(links))


def weighted_mean(weights: Sequence[float] | Floats, width: int) -> Affine:
    """The mean of several sets of `width` columns that lie side by side."""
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
    """The log-odds of both classes, from a binary model's probabilities, shape (rows, 2)."""
    with np.errstate(divide="ignore"):
        logs = np.log(probabilities)
    return logs - logs[:, ::-1]


# From one score for the positive class to a column for each of the two.
BOTH_MARGINS = Affine.of(np.array([[-1.0, 1.0]]))
BOTH_PROBABILITIES = Affine.of(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
