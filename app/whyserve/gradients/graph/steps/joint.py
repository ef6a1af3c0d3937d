"""Non-linear steps in which several varying values meet."""

import math
from collections.abc import Sequence

import numpy as np

from whyserve.gradients.graph.network import Array, End, Step
from whyserve.gradients.graph.steps.linear import Shape, flat, shaped, summed_to


class Broadcasting(Step):
    def __init__(self, *shapes: Shape) -> None:
        self.shapes, self.output = shapes, np.broadcast_shapes(*shapes)
        self.size = math.prod(self.output)

    def means(self, now: End, then: End) -> list[Array]:
        ends = zip(now.inputs, then.inputs, self.shapes, strict=True)
        return [shaped(0.5 * x + 0.5 * reference, shape) for x, reference, shape in ends]

    def spread(self, multipliers: Array, *factors: Array) -> list[Array]:
        multipliers = shaped(multipliers, self.output)
        pairs = zip(factors, self.shapes, strict=True)
        return [summed_to(multipliers * factor, shape) for factor, shape in pairs]


class Product(Broadcasting):
    """Each side's multiplier is the other's mean: the Shapley value of two players."""

    def forward(self, *inputs: Array) -> Array:
        return flat(np.multiply(*map(shaped, inputs, self.shapes)))

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        left, right = self.means(now, then)
        return self.spread(multipliers, right, left)


class Where(Broadcasting):
    """mask · a + (1 − mask) · b, by the rule for products."""

    def forward(self, *inputs: Array) -> Array:
        mask, chosen, other = map(shaped, inputs, self.shapes)
        if ((mask > 0) & (mask < 1)).any():  # on a path between two ids
            return flat(mask * chosen + (1 - mask) * other)
        return flat(np.where(mask != 0, chosen, other))

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        mask, chosen, other = self.means(now, then)
        return self.spread(multipliers, chosen - other, mask, 1 - mask)


class MatrixProduct(Broadcasting):
    def __init__(self, left: Shape, right: Shape) -> None:
        self.shapes, self.output = (left, right), (*left[:-1], right[-1])
        self.size = math.prod(self.output)

    def forward(self, *inputs: Array) -> Array:
        return flat(np.matmul(*map(shaped, inputs, self.shapes)))

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        left, right = self.means(now, then)
        multipliers = shaped(multipliers, self.output)
        return [flat(multipliers @ right.mT), flat(left.mT @ multipliers)]


class Reduction(Step):
    """Reduces each run of `length` values to one."""

    def __init__(self, size: int, length: int) -> None:
        self.size, self.shape = size, (size, length)


class LogSumExp(Reduction):
    def forward(self, *inputs: Array) -> Array:
        z = shaped(inputs[0], self.shape)
        top = z.max(axis=3)
        return top + np.log(np.exp(z - top[..., None]).sum(axis=3))

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        """Rescale through exp, sum and log, shifted by the larger total so nothing overflows."""
        z, reference = shaped(now.inputs[0], self.shape), shaped(then.inputs[0], self.shape)
        shift = np.maximum(now.output, then.output)[..., None]
        through_exp = np.exp(np.maximum(z, reference) - shift) * _mean_decay(z - reference)
        through_log = multipliers / _mean_decay(now.output - then.output)
        return [flat(through_exp * through_log[..., None])]


def _mean_decay(change: Array) -> Array:
    """The mean of exp(−t) for t from 0 to |change|."""
    negative = np.minimum(-np.abs(change), -1e-20)
    return np.expm1(negative) / negative


class Maximum(Reduction):
    """A value's multiplier is the share of the way from reference to row on which it leads.

    For two values that is Rescale on a + relu(b − a). For more, it favours no order.
    """

    def forward(self, *inputs: Array) -> Array:
        return shaped(inputs[0], self.shape).max(axis=3)

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        from whyserve.gradients.graph.steps.envelope import leading_shares

        ends = np.broadcast_arrays(then.inputs[0], now.inputs[0])
        start, end = (np.array(each).reshape(-1, self.shape[1]) for each in ends)
        shares = leading_shares(start, end).reshape(*ends[0].shape[:2], *self.shape)
        return [flat(shares * multipliers[..., None])]


class Embedding(Step):
    """An embedding. All that its change explains goes to the id, as a multiplier of Δid."""

    discrete = True

    def __init__(self, table: Array, count: int) -> None:
        self._table, self._shape = table, (count, table.shape[1])
        self.size = math.prod(self._shape)

    def forward(self, *inputs: Array) -> Array:
        return flat(self._table[inputs[0].astype(np.intp)])

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        change = shaped(now.output - then.output, self._shape)
        explained = np.einsum("...d,...d->...", shaped(multipliers, self._shape), change)
        run = now.inputs[0] - then.inputs[0]
        return [np.where(run == 0, 0, explained / run)]
