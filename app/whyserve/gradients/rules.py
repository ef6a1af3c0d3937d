"""DeepLIFT's rules. Each gives multipliers m with Σ m·Δx = Δy, where Δ is input minus baseline.

linear        The gradient.
element-wise  Rescale: Δy/Δx, or the derivative where Δx is too small to divide by.
product       Each factor's multiplier is the other's `midpoint`.
maximum       The values that lead somewhere between baseline and input share the change.
log-sum-exp   Each term's multiplier is in proportion to a logarithmic mean of its two ends.
the rest      Composed of those, as below. `x` is a torch tensor or a graph's `Symbol`.

Each backend has its own formula for a maximum and for log-sum-exp.
"""

from collections.abc import Sequence
from typing import Any


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# torch's element-wise operations. Activations are defined everywhere, as RevealCancel needs.
ACTIVATIONS = names(
    "celu clamp clamp_max clamp_min elu gelu hardsigmoid hardswish hardtanh leaky_relu mish prelu "
    "relu relu6 selu sigmoid silu softplus tanh"
)
ELEMENTWISE = ACTIVATIONS | names("abs erf exp log log1p pow reciprocal rsqrt sqrt square")


def midpoint(at_input: Any, at_baseline: Any) -> Any:
    """As a factor's multiplier, it gives the Shapley values of a product's two players."""
    return 0.5 * at_input + 0.5 * at_baseline


def rms_normalize(x: Any, axes: Sequence[int], eps: float) -> Any:
    return x * ((x**2).mean(axes, keepdim=True) + eps) ** -0.5


def standardize(x: Any, axes: Sequence[int], eps: float) -> Any:
    """Layer, group and instance norm, before their weight and bias."""
    return rms_normalize(x - x.mean(axes, keepdim=True), axes, eps)


def affine(x: Any, weight: Any, bias: Any, shape: Sequence[int]) -> Any:
    """A norm's weight and bias, of which either may be None, broadcast in this shape."""
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def group_norm(x: Any, groups: int, weight: Any, bias: Any, eps: float) -> Any:
    """`x` has shape (batch, channels, ...)."""
    normalized = standardize(x.reshape((x.shape[0], groups, -1)), [2], eps).reshape(x.shape)
    return affine(normalized, weight, bias, per_channel(x))


def per_channel(x: Any) -> tuple[int, ...]:
    """The shape in which a value for each channel broadcasts over (batch, channels, ...)."""
    return (-1, *[1] * (len(x.shape) - 2))
