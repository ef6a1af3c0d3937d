"""Non-linear steps in which several varying values meet."""

import math
from collections.abc import Sequence

import numpy as np

from whyserve.gradients.graph.step import Array, Step, StepValues
from whyserve.gradients.graph.steps.linear import Shape, flat, shaped, summed_to
from whyserve.gradients.rules import midpoint


class Broadcasting(Step):
    """A step whose operands, of these shapes for one row, broadcast against each other."""

    def __init__(self, *shapes: Shape) -> None:
        self.shapes, self.output = shapes, np.broadcast_shapes(*shapes)
        self.size = math.prod(self.output)

    def midpoints(self, at_input: StepValues, at_baseline: StepValues) -> list[Array]:
        ends = zip(at_input.inputs, at_baseline.inputs, self.shapes, strict=True)
        return [shaped(midpoint(x, baseline), shape) for x, baseline, shape in ends]

    def spread(self, multipliers: Array, *factors: Array) -> list[Array]:
        """Each operand's multipliers: those of the output, times that operand's factor."""
        multipliers = shaped(multipliers, self.output)
        pairs = zip(factors, self.shapes, strict=True)
        return [summed_to(multipliers * factor, shape) for factor, shape in pairs]


class Product(Broadcasting):
    """a · b. Each factor's multiplier is the other's midpoint."""

    def forward(self, *inputs: Array) -> Array:
        return flat(np.multiply(*map(shaped, inputs, self.shapes)))

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        left, right = self.midpoints(at_input, at_baseline)
        return self.spread(multipliers, right, left)


class Where(Broadcasting):
    """mask · a + (1 − mask) · b, by the rule for products."""

    def forward(self, *inputs: Array) -> Array:
        mask, chosen, other = map(shaped, inputs, self.shapes)
        if ((mask > 0) & (mask < 1)).any():  # on a path between two ids
            return flat(mask * chosen + (1 - mask) * other)
        return flat(np.where(mask != 0, chosen, other))

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        mask, chosen, other = self.midpoints(at_input, at_baseline)
        return self.spread(multipliers, chosen - other, mask, 1 - mask)


class MatrixProduct(Broadcasting):
    """a @ b, by the rule for products."""

    def __init__(self, left: Shape, right: Shape) -> None:
        self.shapes, self.output = (left, right), (*left[:-1], right[-1])
        self.size = math.prod(self.output)

    @property
    def fan_in(self) -> int:
        return self.shapes[0][-1]

    def forward(self, *inputs: Array) -> Array:
        return flat(np.matmul(*map(shaped, inputs, self.shapes)))

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        left, right = self.midpoints(at_input, at_baseline)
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

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        """Rescale through exp, sum and log, shifted by the larger total so nothing overflows."""
        z, baseline = (
            shaped(at_input.inputs[0], self.shape),
            shaped(at_baseline.inputs[0], self.shape),
        )
        shift = np.maximum(at_input.output, at_baseline.output)[..., None]
        through_exp = np.exp(np.maximum(z, baseline) - shift) * _mean_decay(z - baseline)
        through_log = multipliers / _mean_decay(at_input.output - at_baseline.output)
        return [flat(through_exp * through_log[..., None])]


def _mean_decay(change: Array) -> Array:
    """The mean of exp(−t) for t from 0 to |change|."""
    negative = np.minimum(-np.abs(change), -1e-20)
    return np.expm1(negative) / negative


class Maximum(Reduction):
    """A value's multiplier is the share of the way from baseline to input on which it leads.

    For two values that is Rescale on a + relu(b − a). For more, it favours no order.
    """

    def forward(self, *inputs: Array) -> Array:
        return shaped(inputs[0], self.shape).max(axis=3)

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        from whyserve.gradients.graph.steps.envelope import leading_shares

        ends = np.broadcast_arrays(at_baseline.inputs[0], at_input.inputs[0])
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

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        change = shaped(at_input.output - at_baseline.output, self._shape)
        explained = np.einsum("...d,...d->...", shaped(multipliers, self._shape), change)
        run = at_input.inputs[0] - at_baseline.inputs[0]
        return [np.where(run == 0, 0, explained / run)]
