"""DeepLIFT's rules as the gradients of torch's operations.

A first pass notes what each operation sees at the baseline. In the second, at the input, each
keeps its value and takes its multipliers for a gradient. An operation with no rule here keeps
its own gradient, which shows in the residual unless the operation is linear.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from whyserve.gradients import rules
from whyserve.gradients.autograd.tensors import operation_name, varies

_PRODUCTS: dict[str, Any] = dict.fromkeys(["mul", "rmul", "imul"], torch.mul)
_PRODUCTS |= dict.fromkeys(["matmul", "bmm"], torch.matmul)
_QUOTIENTS = rules.names("div truediv")
_JOINT = rules.names("softmax log_softmax max_pool2d")  # each has a method of its name
_TINY = 1e-20  # under a root, whose slope at 0 is infinite
_FLAT = 1e-6  # a relative change below this is too small to divide by


class Rescale(TorchFunctionMode):
    """Under it, call the network on the baseline, then `replay`, then call it on the input."""

    def __init__(self) -> None:
        super().__init__()
        self._noted: deque[Tensor] = deque()
        self._is_replay = False

    def replay(self) -> None:
        self._is_replay = True

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, operation_name(func)
        if name == "einsum":
            return self._einsum(*args)
        if name not in _RULED or not (varying := [*filter(varies, (*args, *kwargs.values()))]):
            return func(*args, **kwargs)
        if name in _COMPOSED:
            with self:
                return _COMPOSED[name](*args, **kwargs)
        if name in _JOINT:
            return getattr(self, f"_{name}")(*args, **kwargs)
        if name in _QUOTIENTS and len(args) == 2 and varies(args[1]):
            return self._product(torch.mul, args[0], self._elementwise(torch.reciprocal, args[1]))
        if name in rules.ELEMENTWISE and len(varying) == 1 and args and varies(args[0]):
            copy = Tensor.clone if _is_in_place(func, kwargs) else lambda x: x
            result = self._elementwise(lambda x: func(copy(x), *args[1:], **kwargs), args[0])
        elif name in _PRODUCTS and len(varying) == 2:
            result = self._product(_PRODUCTS[name], *varying)
        else:
            return func(*args, **kwargs)
        return args[0].copy_(result) if _is_in_place(func, kwargs) else result

    def _at_baseline(self, value: Tensor) -> Tensor | None:
        """The value that the first pass had at this point; None in the first pass itself."""
        if self._is_replay:
            return self._noted.popleft()
        self._noted.append(value.detach().clone())
        return None

    def _elementwise(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        baseline, y = self._at_baseline(x), function(x.detach())
        if baseline is None:
            return _varying(y)
        change = x.detach() - baseline
        secant = (y - function(baseline)) / change
        if (flat := change.abs() <= _FLAT * (baseline.abs() + _FLAT)).any():
            middle = (baseline + change / 2).requires_grad_()
            (tangent,) = torch.autograd.grad(function(middle).sum(), middle)
            secant = torch.where(flat, tangent, secant)
        return _with_gradient(y, x * secant)

    def _product(self, multiply: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Tensor:
        if not (varies(a) and varies(b)):
            return multiply(a, b)
        a_baseline, b_baseline = self._at_baseline(a), self._at_baseline(b)
        y = multiply(a.detach(), b.detach())
        if a_baseline is None:
            return _varying(y)
        through_a = multiply(a, rules.midpoint(b.detach(), b_baseline))
        return _with_gradient(y, through_a + multiply(rules.midpoint(a.detach(), a_baseline), b))

    def _einsum(self, equation: str, *operands: Any) -> Tensor:
        factors = operands[0] if isinstance(operands[0], list | tuple) else operands
        multiply = partial(torch.einsum, equation)
        return self._product(multiply, *factors) if len(factors) == 2 else multiply(*factors)

    def _log_softmax(self, input: Tensor, dim: int, *_: Any, **__: Any) -> Tensor:
        """The multipliers of its log-sum-exp are the logarithmic means of the softmax at the two
        ends, scaled to add up to 1. That gives its change exactly.
        """
        baseline, total = self._at_baseline(input), input.detach().logsumexp(dim, keepdim=True)
        if baseline is None:
            return input - total
        at_input, at_baseline = input.detach() - total, baseline.log_softmax(dim)
        gap = (at_input - at_baseline).abs().nan_to_num(0).clamp_min(1e-12)
        means = torch.maximum(at_input, at_baseline).exp() * -torch.expm1(-gap) / gap
        shares = input.nan_to_num(neginf=0.0) * (means / means.sum(dim, keepdim=True))
        return input - _with_gradient(total, shares.sum(dim, keepdim=True))

    def _softmax(self, input: Tensor, dim: int, *_: Any, **__: Any) -> Tensor:
        return self._elementwise(torch.exp, self._log_softmax(input, dim).clamp_min(-1e4))

    def _max_pool2d(
        self, input: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any
    ) -> Tensor:
        """A maximum's change is shared between its leaders at the input and at the baseline."""
        pool = functional.max_pool2d_with_indices
        baseline, (y, leader) = self._at_baseline(input), pool(input.detach(), *args, **kwargs)
        if baseline is None:
            return _varying(y)
        y_baseline, former = pool(baseline, *args, **kwargs)

        def at(values: Tensor, places: Tensor) -> Tensor:
            return values.flatten(-2).gather(-1, places.flatten(-2)).view_as(places)

        gained, lost = y - at(input.detach(), former), y_baseline - at(baseline, leader)
        share = torch.where(gained + lost > 0, gained / (gained + lost), 1.0)
        return _with_gradient(y, share * at(input, leader) + (1 - share) * at(input, former))


def _is_in_place(func: Any, kwargs: dict[str, Any]) -> bool:
    name = str(func.__name__).partition(".")[0]
    has_suffix = name.endswith("_") and not name.startswith("_")
    return has_suffix or name == "__imul__" or bool(kwargs.get("inplace"))


def _varying(value: Tensor) -> Tensor:
    """The value, marked as depending on the input, with no history to keep in memory."""
    return value.requires_grad_().clone()


def _with_gradient(value: Tensor, line: Tensor) -> Tensor:
    """A tensor with the value of the first, and the gradient of the second."""
    return value.detach() + (line - line.detach())


def _rms_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Any:
    normalized = rules.rms_normalize(input, [*range(-len(normalized_shape), 0)], eps or 1e-7)
    return rules.affine(normalized, weight, None, normalized_shape)


def _layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Any:
    normalized = rules.standardize(input, [*range(-len(normalized_shape), 0)], eps or 1e-7)
    return rules.affine(normalized, weight, bias, normalized_shape)


def _group_norm(
    input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    return rules.group_norm(input, num_groups, weight, bias, eps or 1e-7)


def _vector_norm(
    input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, **named: Any
) -> Tensor:
    power = 2 if (power := named.get("p", ord)) in ("fro", None) else power
    if math.isinf(power):
        return input.abs().amax(dim or (), keepdim)
    return (input.abs().pow(power).sum(dim, keepdim) + _TINY).pow(1 / power)


def _normalize(input: Tensor, p: float = 2, dim: Any = 1, eps: float = 1e-12, **_: Any) -> Tensor:
    return input / _vector_norm(input, p, dim, keepdim=True).clamp_min(eps)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.transpose(-2, -1) * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    return scores.softmax(-1) @ value


# Operations written in others that have a rule. The arguments are named as torch names them.
_COMPOSED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["norm", "linalg_vector_norm"], _vector_norm),
    "normalize": _normalize,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "scaled_dot_product_attention": _attention,
}
_RULED = rules.ELEMENTWISE.union(_PRODUCTS, _QUOTIENTS, _JOINT, _COMPOSED)
