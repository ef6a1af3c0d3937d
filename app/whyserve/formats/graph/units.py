"""The last steps of a network, which give its scores in each of the model's units."""

from whyserve.core.units import Units
from whyserve.formats.scores import ScoreMeaning
from whyserve.gradients.graph.steps import elementwise
from whyserve.gradients.graph.symbols import Symbol


def in_units(scores: Symbol, scale: ScoreMeaning, units: Units) -> Symbol:
    """`ScoreMeaning.convert` as steps, for the flat scores of one row."""
    scores.builder.operation = f"the conversion to {units}"
    if scale.task == "regression":
        return scores if units == scale.given else scores.through(elementwise.exp())
    if scale.task == "multilabel":
        if units == scale.given:
            return scores
        return scores.through(elementwise.sigmoid()) if units == "probability" else _logits(scores)
    if scale.given == "probability":
        if units == "probability":
            return (1 - scores).join([scores], 0) if scores.shape == (1,) else scores
        return _both_classes(_log_odds(scores), units)
    scores = scores[1:] if scale.mirrored else scores
    if scores.shape == (1,):
        return _both_classes(scores, units)
    if scores.shape == (2,) and scale.given == "log_odds":
        return _both_classes(scores[1:] - scores[:1], units)
    return scores.softmax(0) if units == "probability" else scores


def _both_classes(margin: Symbol, units: Units) -> Symbol:
    both = (-margin).join([margin], 0)
    return both.through(elementwise.sigmoid()) if units == "probability" else both


def _log_odds(probabilities: Symbol) -> Symbol:
    if probabilities.shape == (2,):
        logs = probabilities.through(elementwise.log())
        return logs[1:] - logs[:1]
    return _logits(probabilities)


def _logits(probabilities: Symbol) -> Symbol:
    step, before = probabilities.builder.step_of(probabilities.elements)
    if elementwise.is_sigmoid(step):  # going back before it loses no digits
        return Symbol(probabilities.builder, before)
    return probabilities.through(elementwise.log()) - (1 - probabilities).through(elementwise.log())
