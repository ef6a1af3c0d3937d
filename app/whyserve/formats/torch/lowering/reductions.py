"""Rules for sums, maxima, softmax and the normalisations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.formats.torch.lowering.calls import NoRule, Operation, rule
from whyserve.gradients import rules
from whyserve.gradients.graph.steps import elementwise
from whyserve.gradients.graph.symbols import Symbol


def _axes(call: Operation) -> Sequence[int]:
    given = call.get("dim", [])
    return [given] if isinstance(given, int) else given or range(len(call["self"].shape))


@rule("sum")
def _sum(call: Operation) -> Symbol:
    return call["self"].sum(_axes(call))


@rule("mean")
def _mean(call: Operation) -> Symbol:
    return call["self"].mean(_axes(call))


@rule("cumsum")
def _running_sum(call: Operation) -> Symbol:
    x = call["self"].moved(np.moveaxis, call["dim"], -1)
    return (x @ np.tri(x.shape[-1]).T).moved(np.moveaxis, -1, call["dim"])


@rule("prod")
def _product(call: Operation) -> Symbol:
    """Pairs of neighbours are multiplied until one value is left."""
    axes = _axes(call)
    x = call["self"].moved(np.moveaxis, axes, range(len(axes)))
    x = x.reshape((call["self"].count(axes), -1))
    while (count := x.shape[0]) > 1:
        x = (x[: count - 1 : 2] * x[1::2]).join([x[count - count % 2 :]], 0)
    return x


@rule("amax max any")
def _largest(call: Operation) -> Symbol:
    if call.name == "any" and call.tensors["self"].dtype != call.result.dtype:
        raise NoRule
    return call["self"].max(_axes(call))


@rule("amin min all")
def _smallest(call: Operation) -> Symbol:
    if call.name == "all" and call.tensors["self"].dtype != call.result.dtype:
        raise NoRule
    return -(-call["self"]).max(_axes(call))


@rule("logsumexp")
def _logsumexp(call: Operation) -> Symbol:
    return call["self"].logsumexp(_axes(call))


@rule("softmax safe_softmax")
def _softmax(call: Operation) -> Symbol:
    return call["self"].softmax(call["dim"])


@rule("log_softmax")
def _log_softmax(call: Operation) -> Symbol:
    return call["self"] - call["self"].logsumexp([call["dim"]])


@rule("var std var_mean std_mean")
def _variance(call: Operation) -> Any:
    x, axes = call["self"], _axes(call)
    mean = x.mean(axes)
    spread = ((x - mean) ** 2).sum(axes) / (x.count(axes) - call.get("correction", 1))
    return [spread**0.5 if call.name.startswith("std") else spread, mean]


@rule("linalg_vector_norm norm")
def _norm(call: Operation) -> Symbol:
    x, order = call["self"], call.get("ord", call.get("p", 2))
    if order == 2:
        return (x**2).sum(_axes(call)) ** 0.5
    sizes = x.through(elementwise.absolute())
    if order == np.inf:
        return sizes.max(_axes(call))
    if order <= 0:
        raise NoRule
    return (sizes**order).sum(_axes(call)) ** (1 / order)


@rule("native_layer_norm")
def _layer_norm(call: Operation) -> Symbol:
    shape = call["normalized_shape"]
    x = call["input"]
    if not isinstance(x, Symbol):
        raise NoRule
    normalized = rules.standardize(x, range(-len(shape), 0), call["eps"])
    return rules.affine(normalized, call["weight"], call["bias"], shape)


@rule("native_group_norm")
def _group_norm(call: Operation) -> Symbol:
    x = call.only("input")
    return rules.group_norm(x, call["group"], call["weight"], call["bias"], call["eps"])


@rule("native_batch_norm native_batch_norm_legit native_batch_norm_legit_no_training")
def _batch_norm(call: Operation) -> Symbol:
    x = call.only("input")
    shape = rules.per_channel(x)
    if call.get("training"):  # instance norm comes this way
        normalized = rules.standardize(x, [0, *range(2, len(x.shape))], call["eps"])
        return rules.affine(normalized, call["weight"], call["bias"], shape)
    scale = call.get("weight", 1) / np.sqrt(call["running_var"] + call["eps"])
    shift = call.get("bias", 0) - call["running_mean"] * scale
    return x * scale.reshape(shape) + shift.reshape(shape)
