"""A version's decision, from its spec or from the model itself, and the wording of its reasons."""

from collections.abc import Collection
from typing import Any

from whyserve.core.axes import names_feature
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.tabular.pipeline import is_stock, layers
from whyserve.model.labels import output_position
from whyserve.model.predictor import Predictor
from whyserve.model.spec import DecisionSpec, GivenDecision, Spec


def decision_for(
    spec: Spec, live: Any, model: Predictor, inherited: Collection[str]
) -> DecisionSpec | None:
    """The spec's decision, or else the `live` object's own threshold, with its defaults filled in.

    `inherited` names the fields of the spec that came from the version before.
    """
    decision = _chosen(spec.decision, _carried(live, model), "decision" in inherited)
    if decision is None:
        return None
    output, units = decision.output, decision.units or _usual_units(model)
    is_binary = model.task == "classification" and len(model.outputs) == 2
    if output is None and (is_binary or len(model.outputs) == 1):
        output = model.outputs[-1]
    is_by_label = output is None and model.task == "multilabel"
    if not is_by_label:
        output = _own_name(model, output or "", "output")
    if decision.thresholds and not is_by_label:
        raise _wrong("thresholds", "these are for a multi-label model, with no `output` named")
    own = (decision.thresholds or {}).items()
    thresholds = {_own_name(model, label, "thresholds"): each for label, each in own}
    if units not in model.units:
        raise _wrong("units", f"the model has {', '.join(model.units)}")
    if units == "probability" and not all(
        0 <= each <= 1 for each in (decision.threshold, *thresholds.values())
    ):
        raise _wrong("threshold", "a probability lies from 0 to 1; for another scale, set units")
    if decision.above == decision.below:
        raise _wrong("below", "the two outcomes need different names")
    has_texts = any(reason.has_adverse_text for reason in spec.reasons.values())
    if has_texts and is_by_label:
        raise _wrong("output", "name the label that the reasons' texts are worded for")
    # A version from release 0.1 may hand down both, with its assumption about the outcomes.
    if has_texts and decision.adverse is None and not {"decision", "reasons"} <= {*inherited}:
        raise _wrong(
            "adverse",
            f"""say which outcome the reasons' texts are worded for: "above" for """
            f"""{decision.above!r}, or "below" for {decision.below!r}""",
        )
    return decision.model_copy(
        update={"output": output, "units": units, "thresholds": thresholds or None}
    )


def _own_name(model: Predictor, label: str, field: str) -> str:
    return model.outputs[output_position(model, label, ["spec", "decision", field])]


def check_wording(spec: Spec, schema: Schema) -> None:
    """Refuse wording for a feature that the model lacks, or for sides that a feature hasn't."""
    columns = {column.name: column for column in schema.columns}
    for name, reason in spec.reasons.items():
        column = columns.get(name)
        if column is None and name not in spec.groups and not names_feature(schema.axes, name):
            raise InvalidInput.at(["reasons", name], "the model has no feature of this name")
        if (reason.high or reason.low) and (not column or column.discrete or column.shape):
            message = "only a number or a date has a high and a low side; give `text`"
            raise InvalidInput.at(["reasons", name], message)


def _chosen(
    given: GivenDecision | None, own: DecisionSpec | None, is_inherited: bool
) -> DecisionSpec | None:
    if given is None:
        return own
    if given.threshold is None:
        if own is None:
            raise _wrong("threshold", "give one, since the model has none of its own")
        if scale := {"output", "units"} & given.model_fields_set:
            raise _wrong(scale.pop(), "the model's own threshold settles this; give one of yours")
        return own.model_copy(update=given.model_dump(exclude_unset=True, exclude_none=True))
    # The predecessor's threshold was its model's own, so a retrained model brings its own too.
    if own and is_inherited and (given.above, given.below) == (own.above, own.below):
        return own.model_copy(update={"adverse": given.adverse})
    return DecisionSpec(**given.model_dump())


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
