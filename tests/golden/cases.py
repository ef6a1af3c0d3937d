"""The requests whose numbers are pinned, by the name of their model in `models.py`."""

import base64
import io
import json

import numpy as np
import pandas as pd

from tests.golden import models
from tests.support.lab import as_json

GROUPS = {"groups": {"loan": ["Amount", "Price"], "person": ["Age", "Home"]}}
PROBABILITY = {"units": "probability"}
INLINE = {"background": "inline"}  # stands for some rows of the model's data
MANY = {"background": "many"}  # enough of them for a linked game to choose among
SAMPLE = {"instances": None}
PAIR = ["Income", "Seniority"]


def ask(method, fields=None, **options):
    return {"method": method} | (fields or {}) | ({"options": options} if options else {})


def sampled(budget, fields=None, **options):
    return ask("kernel_shap", fields, max_evaluations=budget, tolerance=0, **options)


def lime(fields=None, **options):
    return ask("lime", fields, samples=500, **options)


AUTO, PAIRS, PLAN = ask("auto"), ask("shap_interactions", {"top_k": 4}), ask("counterfactual")
BY_COVER = ask("tree_shap", variant="path_dependent")
SPLITS = ask("tree_importance", SAMPLE)
EFFECTS = [
    ask(method, SAMPLE, features=["Income", "Home", PAIR], grid=4)
    for method in ("partial_dependence", "ale")
]
GRADIENTS = [ask("deep_shap"), ask("deeplift"), ask("integrated_gradients")]

REQUESTS = {
    "boosting": [
        *(
            ask("auto", fields)
            for fields in ({}, GROUPS, INLINE, PROBABILITY, PROBABILITY | GROUPS)
        ),
        ask("auto", {"background": "few", "reasons": {"count": 2}, "top_k": 3}),
        ask("auto", {"summarize": True, "group_by": "Records"} | SAMPLE),
        ask("auto", {"summarize": True}),
        BY_COVER,
        ask("exact_shap"),
        ask("leave_one_out"),
        *(sampled(400, fields) for fields in ({}, PROBABILITY, INLINE | {"seed": 7})),
        ask("kernel_shap", GROUPS),
        *(lime(fields) for fields in ({}, GROUPS, INLINE | {"seed": 7})),
        ask("lime"),
        lime(neighborhood="gaussian"),
        lime(surrogate="tree", max_depth=2),
        lime(max_features=3),
        PAIRS,
        ask("shap_interactions", PROBABILITY | GROUPS),
        ask("counterfactual", count=2),
        ask("anchors"),
        *EFFECTS,
        ask("partial_dependence", PROBABILITY, features=["Age"], grid=3, ice=2),
        *(ask("permutation", SAMPLE, replace=how) for how in ("shuffle", "zero", "random")),
        ask("permutation", GROUPS | {"seed": 7}),
        ask("single_feature_auc", SAMPLE),
        *(ask("tree_importance", SAMPLE, kind=kind) for kind in ("total_gain", "weight", "cover")),
        ask("feature_selection", SAMPLE, references=4),
        ask("drift"),
        ask("performance", SAMPLE, by="Records"),
        ask("fairness", SAMPLE, by=["Records", "Age"], bins=2),
    ],
    "forest": [
        AUTO,
        ask("auto", {"outputs": ["other", "fixed"]}),
        BY_COVER,
        PAIRS,
        PLAN,
        ask("permutation", SAMPLE, metric="log_loss"),
        ask("single_feature_auc", SAMPLE),
    ],
    "two_outputs": [AUTO, sampled(300), lime(), ask("permutation", SAMPLE), ask("drift")],
    "histogram": [AUTO, ask("auto", {"units": "value"}), BY_COVER, SPLITS],
    "isolation": [AUTO],
    "xgboost": [AUTO, ask("auto", PROBABILITY), sampled(300, PROBABILITY), BY_COVER, SPLITS, PAIRS],
    "wide_xgboost": [
        AUTO,
        sampled(2000, PROBABILITY),
        ask("auto", PROBABILITY),
        sampled(8000, PROBABILITY | MANY),
    ],
    "lightgbm": [AUTO, ask("auto", INLINE), BY_COVER, SPLITS, PLAN],
    "catboost": [AUTO, ask("auto", PROBABILITY), ask("auto", GROUPS)],
    "logistic": [
        *(ask("auto", fields) for fields in ({}, GROUPS, INLINE, PROBABILITY)),
        sampled(300, PROBABILITY),
        lime(PROBABILITY, neighborhood="gaussian"),
        PAIRS,
        PLAN,
        *EFFECTS,
    ],
    "softmax": [AUTO, ask("auto", PROBABILITY), ask("anchors")],
    "poisson": [AUTO, ask("auto", {"units": "value"}), ask("permutation", SAMPLE, metric="mae")],
    "sigmoid_calibration": [AUTO, ask("auto", PROBABILITY), ask("auto", {"units": "uncalibrated"})],
    "isotonic_calibration": [AUTO, sampled(300), ask("auto", {"units": "uncalibrated"})],
    "voting": [AUTO, ask("auto", GROUPS)],
    "components_then_trees": [AUTO, ask("auto", PROBABILITY), sampled(300), PAIRS],
    "components_then_weights": [AUTO, ask("auto", GROUPS)],
    "products_then_weights": [AUTO, ask("auto", PROBABILITY), PAIRS],
    "neighbours": [
        *(ask("auto", fields) for fields in ({}, GROUPS | INLINE)),
        sampled(300),
        lime(),
        PAIRS,
        PLAN,
        *EFFECTS,
    ],
    "wide_function": [
        AUTO,
        *(sampled(budget) for budget in (800, 5000)),
        lime(),
        ask("shap_interactions", {"top_k": 4}, max_evaluations=20_000),
        ask("permutation"),
    ],
    "tensor_function": [AUTO, sampled(200), lime(), ask("permutation")],
    "perceptron": [
        *GRADIENTS,
        ask("deep_shap", PROBABILITY | GROUPS),
        ask("deeplift", reference="mean", rule="reveal_cancel"),
    ],
    "gated_embeddings": [AUTO, *GRADIENTS, ask("senet_gates", {"summarize": True})],
    "tensor_network": [
        *GRADIENTS,
        ask("deep_shap", PROBABILITY | INLINE),
        ask("deeplift", reference="blur", rule="reveal_cancel"),
        sampled(600),
    ],
    "tf_idf": [
        AUTO,
        ask("exact_shap", PROBABILITY),
        sampled(120),
        lime(),
        ask("permutation", SAMPLE),
    ],
    "word_counts": [AUTO, sampled(120, PROBABILITY)],
    "text_in_a_table": [ask("exact_shap"), sampled(1000), lime()],
    "transformer": [AUTO, sampled(120), sampled(120, absent="mask"), lime(), *GRADIENTS],
    "language_network": [
        AUTO,
        ask("leave_one_out", per="sentence"),
        ask("kernel_shap", parts="sentence", max_evaluations=30),
    ],
    "image_network": [
        *GRADIENTS,
        ask("deeplift", reference="black"),
        ask("grad_cam"),
        ask("exact_shap", segments=4),
        sampled(100, segments=9),
        lime(segments=9, absent="mean"),
    ],
    "image_function": [sampled(100, segments=9, absent="black"), lime(segments=9)],
}


def _name(model, request):
    rest = {key: value for key, value in request.items() if key != "method"}
    return f"{model} {request['method']} {json.dumps(rest) if rest else ''}".strip()


CASES = {
    _name(model, request): (model, request)
    for model, requests in REQUESTS.items()
    for request in requests
}


class Runner:
    """Runs cases in a `Lab`, and registers each model when it is first needed."""

    def __init__(self, lab):
        self._lab, self._registered = lab, {}

    def result(self, case):
        model, request = CASES[case]
        if model not in self._registered:
            given = {"background": 6} | getattr(models, model)()
            self._registered[model] = self._lab.register(**given), given["data"]
        model_id, data = self._registered[model]
        if count := {"inline": 4, "many": 12}.get(request.get("background")):
            request = request | {"background": _instances(model, data, range(10, 10 + count))}
        if "instances" in request:
            return self._lab.explain(model_id, **request)
        is_of_many = request["method"] in ("drift", "permutation", "partial_dependence")
        rows = _instances(model, data, range(20) if is_of_many else [2, 9])
        return self._lab.explain(model_id, rows, **request)


def _instances(model, data, places):
    """Rows of a model's data. In a table, the last has a gap and an out-of-vocabulary category."""
    if model.startswith("image"):
        data[2].save(file := io.BytesIO(), "PNG")
        return [{"image": {"b64": base64.b64encode(file.getvalue()).decode()}}]
    if model.startswith("language"):
        return data
    if isinstance(data, list):
        return [{"text": text} for text in models.TEXTS]
    rows = as_json(
        data.iloc[places] if isinstance(data, pd.DataFrame) else np.take(data, places, 0)
    )
    if "Income" in rows[-1]:
        rows[-1]["Income"] = None
        if isinstance(rows[-1]["Home"], str) and model != "xgboost":
            rows[-1]["Home"] = "houseboat"
    return rows
