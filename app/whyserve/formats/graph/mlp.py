"""scikit-learn's multi-layer perceptrons as networks. This needs no torch."""

from collections.abc import Callable
from typing import Any

from whyserve.core.errors import Unsupported
from whyserve.formats.graph.units import in_units
from whyserve.formats.scores import ScoreMeaning
from whyserve.gradients.graph.builder import Builder
from whyserve.gradients.graph.network import Network
from whyserve.gradients.graph.step import Elementwise
from whyserve.gradients.graph.steps import elementwise
from whyserve.gradients.graph.symbols import Symbol
from whyserve.model.predictor import Predictor

_ACTIVATIONS: dict[str, Callable[[], Elementwise]] = {
    "relu": elementwise.Relu,
    "tanh": elementwise.tanh,
    "logistic": elementwise.sigmoid,
    "exp": elementwise.exp,
}


def network_of_mlp(estimator: Any, model: Predictor) -> Network:
    """The network over the columns of `model.encoding`, in each of the model's units."""
    first = estimator.coefs_[0]
    builder = Builder(len(first), first.dtype.type)
    x = Symbol(builder, builder.inputs)
    for layer, (weights, bias) in enumerate(
        zip(estimator.coefs_, estimator.intercepts_, strict=True)
    ):
        x = (_activate(x, estimator.activation) if layer else x) @ weights + bias
    if model.task != "classification":  # a multi-label model has a sigmoid on each label
        last = {model.units[-1]: _activate(x, estimator.out_activation_).elements}
        return builder.network(dict.fromkeys(model.units[:-1], x.elements) | last)
    scale = ScoreMeaning(
        model.task, model.outputs, model.units, given="log_odds", mirrored=False, classes=()
    )
    return builder.network({units: in_units(x, scale, units).elements for units in model.units})


def _activate(x: Symbol, name: str) -> Symbol:
    if name == "identity":
        return x
    if name not in _ACTIVATIONS:
        raise Unsupported(f"there is no attribution rule for the activation {name}")
    x.builder.operation = name
    return x.through(_ACTIVATIONS[name]())
