"""What a classification pipeline's scores mean, read from its settings and its configuration."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.units import Units
from whyserve.formats.images.carried import told_apart
from whyserve.formats.meaning import Evidence
from whyserve.formats.scores import ScoreMeaning, infer_scale
from whyserve.model.spec import Spec, Task

_TOLERANCE = {2: 5e-2, 4: 1e-4, 8: 1e-4}  # by the bytes of a weight; ours are float32


def meaning_of(pipeline: Any, spec: Spec) -> ScoreMeaning:
    """The meaning of the network's logits, for a pipeline of texts or of images."""
    config = pipeline.model.config
    names = told_apart([str(config.id2label[at]) for at in range(config.num_labels)])
    task, units = _declared(pipeline)
    # Any numbers will do, since the pipeline says what they mean.
    scale = infer_scale(np.arange(2.0, 2 + len(names))[None], spec, Evidence(task, units, names))
    if len(scale.outputs) > len(names) and not spec.outputs:  # one label, and its absence
        return replace(scale, outputs=(f"not {names[0]}", names[0]))
    return scale


def function_of(pipeline: Any) -> str:
    """What the pipeline applies to the logits: `softmax`, `sigmoid` or `none`."""
    config = pipeline.model.config
    if (chosen := pipeline._postprocess_params.get("function_to_apply")) is not None:
        return str(chosen.value)
    if config.problem_type == "regression":
        return "none"
    is_each_alone = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if is_each_alone else "softmax"


def own_units(pipeline: Any, scale: ScoreMeaning) -> Units:
    """The units in which the last columns of our predictions are the pipeline's own scores."""
    return scale.units[0] if function_of(pipeline) == "none" else "probability"


def gives_answer(pipeline: Any, answer: list[dict[str, Any]], logits: Floats) -> bool:
    """Whether these logits give a pipeline's answer, which holds only its `top_k` labels."""
    from scipy.special import expit, softmax

    network, function = pipeline.model, function_of(pipeline)
    scores = {"softmax": softmax, "sigmoid": expit, "none": np.asarray}[function](logits)
    allowed = _TOLERANCE[network.dtype.itemsize] * max(np.abs(logits).max(), 1)
    # The tolerance is one of logits, since probabilities near 1 are all alike.
    slopes = np.ones_like(scores) if function == "none" else 2 * scores * (1 - scores)
    labels = np.array([network.config.id2label[at] for at in range(len(scores))], object)
    ranked = sorted(answer, key=lambda entry: -entry["score"])
    for entry, at in zip(ranked, np.argsort(-scores), strict=False):
        close = np.abs(scores - entry["score"]) <= allowed * slopes + 1e-6
        if not (close[at] and close[labels == entry["label"]].any()):
            return False
    return True


def _declared(pipeline: Any) -> tuple[Task, Units]:
    config, function = pipeline.model.config, function_of(pipeline)
    if function != "none":
        is_one_of = function == "softmax" or config.num_labels == 1
        return "classification" if is_one_of else "multilabel", "log_odds"
    # The owner reads the logits as they are, so they are served as they are.
    if config.problem_type == "multi_label_classification":
        return "multilabel", "log_odds"
    if config.problem_type == "regression" or config.num_labels == 1:
        return "regression", "value"
    return "classification", "margin"
