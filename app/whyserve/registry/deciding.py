"""A version's decision: the one in its spec, or the one that the model itself carries."""

from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.units import Units
from whyserve.formats.tabular.pipeline import is_stock, layers
from whyserve.model.predictor import Predictor
from whyserve.model.spec import DecisionSpec


def decision_for(given: DecisionSpec | None, live: Any, model: Predictor) -> DecisionSpec | None:
    """The given decision, or else the `live` object's own threshold, with every field filled in."""
    if (decision := given or _carried(live, model)) is None:
        return None
    output, units = decision.output, decision.units or _usual_units(model)
    is_binary = model.task == "classification" and len(model.outputs) == 2
    if output is None and (is_binary or len(model.outputs) == 1):
        output = model.outputs[-1]
    if output not in model.outputs:
        raise _wrong("output", f"name one of the model's outputs: {', '.join(model.outputs[:50])}")
    if units not in model.units:
        raise _wrong("units", f"the model has {', '.join(model.units)}")
    if units == "probability" and not 0 <= decision.threshold <= 1:
        raise _wrong("threshold", "a probability lies from 0 to 1; for another scale, set units")
    if decision.above == decision.below:
        raise _wrong("below", "the two outcomes need different names")
    return decision.model_copy(update={"output": output, "units": units})


def _usual_units(model: Predictor) -> Units:
    usual: Units = "value" if model.task == "regression" else "probability"
    if usual in model.units or (model.task == "regression" and len(model.units) == 1):
        return usual if usual in model.units else model.units[0]
    raise _wrong("units", f"the model gives no {usual}, so say that it is in {model.units[0]}")


def _carried(live: Any, model: Predictor) -> DecisionSpec | None:
    for layer in layers(live):
        if is_stock(layer, "sklearn", "BaseThresholdClassifier"):
            return _threshold_of(layer, model)
        if is_stock(layer, "sklearn", "OutlierMixin") and model.units == ("margin",):
            return DecisionSpec(threshold=0, above="inlier", below="outlier")
    return None


def _threshold_of(classifier: Any, model: Predictor) -> DecisionSpec:
    methods = [classifier.response_method]
    if methods == ["auto"]:
        methods = ["predict_proba", "decision_function"]
    by_probability = next(m for m in methods if hasattr(classifier, m)) == "predict_proba"
    if hasattr(classifier, "best_threshold_"):
        threshold, label = classifier.best_threshold_, classifier._curve_scorer._get_pos_label()
    else:
        threshold, label = classifier.threshold, classifier.pos_label
    if threshold == "auto":
        threshold = 0.5 if by_probability else 0.0
    positive = 1 if label is None else list(classifier.classes_).index(label)
    return DecisionSpec(
        output=model.outputs[positive],
        threshold=float(threshold),
        above=model.outputs[positive],
        below=model.outputs[1 - positive],
        units="probability" if by_probability else model.units[0],
    )


def _wrong(field: str, message: str) -> InvalidInput:
    return InvalidInput.at(["spec", "decision", field], message)
