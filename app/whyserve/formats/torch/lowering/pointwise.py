"""Rules for operations that work element by element."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from whyserve.formats.torch.lowering.calls import NoRule, Operation, rule
from whyserve.gradients.graph.steps import elementwise, joint
from whyserve.gradients.graph.steps.native import Pointwise, stored_dtype
from whyserve.gradients.graph.symbols import Symbol
from whyserve.gradients.rules import ACTIVATIONS, names

_ACTIVATIONS = ACTIVATIONS | names(
    "hardshrink log_sigmoid_forward maximum minimum prelu_kernel rrelu_with_noise softshrink "
    "threshold"
)
_UNTAGGED = names("floor_divide")
# A missing value is at no distance from a number, so there is no change to share out.
_ON_MISSING = names("isnan isinf isfinite isposinf isneginf nan_to_num fmax fmin")


def apply(call: Operation) -> Symbol:
    """The Rescale rule, for any element-wise operation with one varying argument."""
    is_pointwise = torch.Tag.pointwise in call.tags or call.name in _ACTIVATIONS | _UNTAGGED
    if not is_pointwise or call.name in _ON_MISSING or len(call.varying) != 1:
        raise NoRule
    (name,) = call.varying
    function = call.function_of(name)
    made = _rescaled(call, call[name], call.tensors[name].dtype, lambda x: _first(function(x)))
    return made.standing_for(call[name]) if call.name in ("remainder", "clamp") else made


def _first(result: Any) -> torch.Tensor:
    return pytree.tree_leaves(result)[0]


def _rescaled(
    call: Operation, x: Symbol, takes: torch.dtype, function: Callable[..., Any]
) -> Symbol:
    result = _first(call.result)
    shape = tuple(result.shape)
    curve = Pointwise(function, shape, takes, result.dtype)
    curve.is_activation = call.name in _ACTIVATIONS and takes.is_floating_point
    return x.moved(np.broadcast_to, shape).through(curve, stored_dtype(result.dtype))


def _operands(call: Operation, *wanted: str) -> list[Any]:
    """Arguments in the type of the result, as torch promotes them before it computes."""
    dtype = stored_dtype(call.result.dtype)
    return [x.cast(dtype) if isinstance(x, Symbol) else x for x in map(call.get, wanted)]


@rule("relu")
def _relu(call: Operation) -> Symbol:
    return call["self"].through(elementwise.Relu())


@rule("rrelu_with_noise")
def _randomized_relu(call: Operation) -> Symbol:
    if call["training"]:
        raise NoRule
    leaky = partial(
        torch.nn.functional.leaky_relu, negative_slope=(call["lower"] + call["upper"]) / 2
    )
    return _rescaled(call, call["self"], call.result.dtype, leaky)


@rule("sigmoid")
def _sigmoid(call: Operation) -> Symbol:
    return _operands(call, "self")[0].through(elementwise.sigmoid())


@rule("to_copy copy")
def _convert(call: Operation) -> Any:
    name = "src" if call.name == "copy" else "self"
    x, before, after = call[name], call.tensors[name].dtype, call.result.dtype
    exact = after.is_floating_point or before in (after, torch.bool)
    if (
        not isinstance(x, Symbol)
        or exact
        or (after == torch.int64 and not before.is_floating_point)
    ):
        return x
    return _rescaled(call, x, before, lambda tensor: tensor.to(after)).standing_for(x)


@rule("neg")
def _negate(call: Operation) -> Symbol:
    return -call["self"]


@rule("add sub rsub")
def _add(call: Operation) -> Symbol:
    if call.result.dtype == torch.bool:
        return _logic(call)
    left, right = _operands(call, "self", "other")[:: -1 if call.name == "rsub" else 1]
    return left + right * (call["alpha"] if call.name == "add" else -call["alpha"])


@rule("mul")
def _multiply(call: Operation) -> Symbol:
    left, right = _operands(call, "self", "other")
    return left * right


@rule("div")
def _divide(call: Operation) -> Symbol:
    if call.get("rounding_mode"):
        return apply(call)
    left, right = _operands(call, "self", "other")
    return left / right


@rule("addcmul addcdiv")
def _add_product(call: Operation) -> Symbol:
    base, left, right = _operands(call, "self", "tensor1", "tensor2")
    return base + (left * right if call.name == "addcmul" else left / right) * call["value"]


@rule("lerp")
def _interpolate(call: Operation) -> Symbol:
    start, end, weight = _operands(call, "self", "end", "weight")
    return start + (end - start) * weight


@rule("where masked_fill")
def _choose(call: Operation) -> Symbol:
    fills = call.name == "masked_fill"
    mask = call["mask" if fills else "condition"]
    branches = _operands(call, *(("value", "self") if fills else ("self", "other")))
    like = next((x for x in branches if isinstance(x, Symbol)), mask)
    like = like.cast(stored_dtype(call.result.dtype))
    chosen, other = map(like.lift, branches)
    if isinstance(mask, Symbol):
        return mask.broadcasting(joint.Where, chosen, other)
    return Symbol(like.builder, np.where(mask != 0, chosen.elements, other.elements))


@rule("maximum minimum")
def _extreme(call: Operation) -> Symbol:
    if len(call.varying) == 1:
        return apply(call)
    sign = 1 if call.name == "maximum" else -1
    shape = tuple(call.result.shape)
    sides = [
        (x * sign).moved(np.broadcast_to, shape)[None] for x in _operands(call, "self", "other")
    ]
    return sides[0].join(sides[1:], 0).max([0]) * sign


@rule("eq ne gt ge lt le")
def _compare(call: Operation) -> Symbol:
    if len(call.varying) == 1:
        return apply(call)
    test = getattr(torch, call.name)
    return _rescaled(call, call["self"] - call["other"], torch.float64, lambda d: test(d, 0))


@rule("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
def _logic(call: Operation) -> Symbol:
    if len(call.varying) == 1:
        return apply(call)
    if any(call.tensors[name].dtype != torch.bool for name in call.varying):
        raise NoRule
    left, right = call["self"], call["other"]
    if call.name.endswith("and"):
        return left * right
    return left + right - left * right * (2 if call.name.endswith("xor") else 1)


@rule("bitwise_not")
def _invert(call: Operation) -> Symbol:
    return 1 - call["self"] if call.result.dtype == torch.bool else apply(call)


@rule("bucketize")
def _bucketize(call: Operation) -> Symbol:
    return _rescaled(call, call.only("self"), call.tensors["self"].dtype, call.function_of("self"))


@rule("glu")
def _gated_unit(call: Operation) -> Symbol:
    x = call["self"]
    value, gate = (Symbol(x.builder, half) for half in np.split(x.elements, 2, call["dim"]))
    return value * gate.through(elementwise.sigmoid())


@rule("fill zero")
def _fill(call: Operation) -> Any:
    return call.get("value", 0)
