"""DeepLIFT's rules for torch's operations.

A first pass notes what each operation sees at the reference. In the second, each keeps its value
and takes its multipliers for a gradient. An operation with no rule shows in the residual.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_CURVES = frozenset(
    [
        "relu",
        "relu6",
        "gelu",
        "silu",
        "mish",
        "elu",
        "selu",
        "celu",
        "leaky_relu",
        "prelu",
        "sigmoid",
        "tanh",
        "hardswish",
        "hardsigmoid",
        "hardtanh",
        "softplus",
        "clamp",
        "clamp_min",
        "clamp_max",
        "abs",
        "exp",
        "log",
        "log1p",
        "sqrt",
        "rsqrt",
        "erf",
        "square",
        "reciprocal",
        "pow",
    ]
)
_PRODUCTS = frozenset(["mul", "rmul", "imul", "matmul", "bmm"])
_FLAT = 1e-6


def operation_name(function: Any) -> str:
    """The same for `torch.relu`, `Tensor.relu_`, `F.relu` and `aten.relu.default`."""
    return str(getattr(function, "__name__", "")).partition(".")[0].strip("_")


def varies(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _with_slope(value: Tensor, line: Tensor) -> Tensor:
    return value.detach() + (line - line.detach())


class Rescaling(TorchFunctionMode):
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
        varying = [each for each in (*args, *kwargs.values()) if varies(each)]
        if not varying:
            return func(*args, **kwargs)
        if name in _CURVES and len(varying) == 1 and args and varies(args[0]):
            return self._written(
                func,
                args[0],
                kwargs,
                self._curve(lambda x: func(x.clone(), *args[1:], **kwargs), args[0]),
            )
        if name in _PRODUCTS and len(varying) == 2:
            join = torch.mul if "mul" in (name, name[1:]) else torch.matmul
            return self._written(func, args[0], kwargs, self._product(join, *varying))
        if name in ("div", "truediv") and len(args) == 2 and varies(args[1]):
            return self._product(torch.mul, args[0], self._curve(torch.reciprocal, args[1]))
        rule = getattr(self, f"_of_{name}", None)
        return rule(*args, **kwargs) if rule else func(*args, **kwargs)

    @staticmethod
    def _written(func: Any, target: Tensor, kwargs: Any, result: Tensor) -> Tensor:
        spelled = str(func.__name__).partition(".")[0]
        in_place = spelled == "__imul__" or (spelled.endswith("_") and not spelled.startswith("_"))
        return target.copy_(result) if in_place or kwargs.get("inplace") else result

    def _then(self, value: Tensor) -> Tensor | None:
        """What stood in this place at the reference; None in the pass that notes it."""
        if self._is_replay:
            return self._noted.popleft()
        self._noted.append(value.detach().clone())
        return None

    def _curve(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        then, y = self._then(x), function(x.detach())
        if then is None:
            return y.requires_grad_().clone()
        run = x.detach() - then
        flat = run.abs() <= _FLAT * (then.abs() + _FLAT)
        middle = (then + run / 2).requires_grad_()
        (tangent,) = torch.autograd.grad(function(middle).sum(), middle)
        return _with_slope(y, x * torch.where(flat, tangent, (y - function(then)) / run))

    def _product(self, join: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Tensor:
        """Each side gets the other's mean, which is the Shapley value of two players."""
        if not (varies(a) and varies(b)):
            return join(a, b)
        a_then, b_then, y = self._then(a), self._then(b), join(a.detach(), b.detach())
        if a_then is None or b_then is None:
            return y.requires_grad_().clone()
        return _with_slope(
            y, join(a, (b.detach() + b_then) / 2) + join((a.detach() + a_then) / 2, b)
        )

    def _log_total(self, x: Tensor, dim: int) -> Tensor:
        """Log-sum-exp. Its slopes are the logarithmic means of the shares at the two ends, scaled
        to add up to 1, which gives its change exactly.
        """
        then, total = self._then(x), x.detach().logsumexp(dim, keepdim=True)
        if then is None:
            return total.requires_grad_().clone()
        now, before = x.detach() - total, then.log_softmax(dim)
        apart = (now - before).abs().nan_to_num(0).clamp_min(1e-12)
        means = torch.maximum(now, before).exp() * -torch.expm1(-apart) / apart
        slopes = means / means.sum(dim, keepdim=True)
        return _with_slope(total, (x.nan_to_num(neginf=0.0) * slopes).sum(dim, keepdim=True))

    def _of_log_softmax(self, input: Tensor, dim: int, *_: Any, **__: Any) -> Tensor:
        return input - self._log_total(input, dim)

    def _of_softmax(self, input: Tensor, dim: int, *_: Any, **__: Any) -> Tensor:
        return self._curve(torch.exp, self._of_log_softmax(input, dim).clamp_min(-1e4))

    def _normalized(self, x: Tensor, dims: Sequence[int], eps: float | None) -> Tensor:
        spread = self._curve(torch.square, x).mean(tuple(dims), keepdim=True) + (eps or 1e-7)
        return self._product(torch.mul, x, self._curve(torch.rsqrt, spread))

    def _of_rms_norm(
        self, input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> Tensor:
        y = self._normalized(input, range(-len(normalized_shape), 0), eps)
        return y if weight is None else y * weight

    def _of_layer_norm(
        self,
        input: Tensor,
        normalized_shape: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *_: Any,
    ) -> Tensor:
        centred = input - input.mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
        return self._of_rms_norm(centred, normalized_shape, weight, eps) + (
            0 if bias is None else bias
        )

    def _of_group_norm(
        self,
        input: Tensor,
        num_groups: int,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *_: Any,
    ) -> Tensor:
        groups = input.reshape(len(input), num_groups, -1)
        y, shape = (
            self._of_layer_norm(groups, groups.shape[2:], eps=eps).view_as(input),
            (-1, *[1] * (input.ndim - 2)),
        )
        return y * (1 if weight is None else weight.view(shape)) + (
            0 if bias is None else bias.view(shape)
        )

    def _of_scaled_dot_product_attention(
        self,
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
            key, value = (
                x.repeat_interleave(query.shape[-3] // key.shape[-3], -3) for x in (key, value)
            )
        scores = self._product(torch.matmul, query, key.transpose(-2, -1)) * (
            scale or query.shape[-1] ** -0.5
        )
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        if attn_mask is not None:
            scores = (
                scores.masked_fill(~attn_mask, -math.inf)
                if attn_mask.dtype == torch.bool
                else scores + attn_mask
            )
        return self._product(torch.matmul, self._of_softmax(scores, -1), value)

    def _of_max_pool2d(
        self, input: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any
    ) -> Tensor:
        """The change in a maximum lies between the changes of its two leaders, who share it."""
        pool = functional.max_pool2d_with_indices
        then, (y, leader) = self._then(input), pool(input.detach(), *args, **kwargs)
        if then is None:
            return y.requires_grad_().clone()
        before, former = pool(then, *args, **kwargs)

        def at(values: Tensor, places: Tensor) -> Tensor:
            return values.flatten(-2).gather(-1, places.flatten(-2)).view_as(places)

        gained, lost = y - at(input.detach(), former), before - at(then, leader)
        share = torch.where(gained + lost > 0, gained / (gained + lost), 1.0)
        return _with_slope(y, share * at(input, leader) + (1 - share) * at(input, former))
