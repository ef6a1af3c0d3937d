"""Requests that run as they stand against the demo models. Swagger UI offers them."""

from typing import Any

PENGUIN = {
    "island": "Dream",
    "bill_length_mm": 46.5,
    "bill_depth_mm": 17.9,
    "flipper_length_mm": 192,
    "body_mass_g": 3500,
    "sex": None,
}
FIRST_REQUEST = {"model_id": "penguins", "instances": [PENGUIN], "top_k": 3}

_PATIENT = {"age": 59, "sex": 2, "bmi": 32.1, "bp": 101, "s1": 157, "s2": 93.2}
_PATIENT |= {"s3": 38, "s4": 4, "s5": 4.86, "s6": 87}
_HEAVIER = [_PATIENT | {"bmi": bmi, "age": 2 * bmi} for bmi in range(30, 36)]
_PENGUINS = {"model_id": "penguins", "instances": [PENGUIN]}
_DIABETES = {"model_id": "diabetes", "instances": [_PATIENT]}
_CODED = {name: value for name, value in PENGUIN.items() if name not in ("island", "sex")}
_NETWORK = {"model_id": "penguins-senet", "instances": [_CODED | {"island_id": 1, "sex_id": 0}]}
_AREA = {"features": ["worst area"], "grid": 10}
_WEEK = [[215, 22], [212, 24], [230, 28], [258, 33], [281, 38], [250, 37], [244, 36]]
_REVIEW = {"text": "The screen is lovely, but delivery was slow and support awful."}
_THREE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAAAAADhZOFXAAAARElEQVR42jXGMRGAMBAAsBzHzkuolJeCBHBQB0jA"
    "Ag4qoRbqoEhgIlNwzB5Q+z4TSvSOxYgyAojW/t3VQs3Mzcp7eU4fVhgPr6U3F5oAAAAASUVORK5CYII="
)
_IMAGE = {"model_id": "digit-pictures", "instances": [{"image": {"b64": _THREE}}]}
_FROM_MEAN = {"reference": "mean"}


def _example(summary: str, request: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {"summary": summary, "value": request | fields}


def _by(method: str, about: str, request: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {method: _example(f"{method}: {about}", request, method=method, **fields)}


EXPLAIN_EXAMPLES = {
    "auto": _example("auto: the cheapest exact method", _PENGUINS),
    "reasons": _example(
        "reason codes: why this species, against the Adelie penguins",
        _PENGUINS,
        background="adelie",
        reasons={"count": 2},
    ),
    "record": _example(
        "ids and the log: keep this answer, and skip a bad row",
        _PENGUINS,
        instances=[PENGUIN, PENGUIN | {"body_mass_g": "heavy"}],
        ids=["N61A2", "N62A1"],
        on_error="skip",
        record=True,
    ),
    **_by("tree_shap", "exact for tree ensembles", _PENGUINS),
    **_by("linear_shap", "exact for linear models", _DIABETES),
    **_by("exact_shap", "exact for any model with few features", _PENGUINS, units="probability"),
    **_by("kernel_shap", "any model, with error bars", _DIABETES, options={"tolerance": 0.02}),
    **_by("leave_one_out", "what is lost without each feature", _PENGUINS),
    **_by("lime", "a local surrogate", _PENGUINS),
    **_by("deep_shap", "a network, against its background", _NETWORK),
    **_by("deeplift", "a network, against one reference", _NETWORK, options=_FROM_MEAN),
    **_by("integrated_gradients", "a network, along a path", _NETWORK, options=_FROM_MEAN),
    **_by("senet_gates", "what a network's gates pass on", _NETWORK),
    "against": _example(
        "against: why this penguin, and not that one",
        _PENGUINS,
        against=[PENGUIN | {"island": "Biscoe", "flipper_length_mm": 215}],
    ),
    "by": _example(
        "by: which series made a forecast",
        {"model_id": "demand", "instances": [_WEEK]},
        by="series",
    ),
    "text": _example("text: which words did it", {"model_id": "reviews", "instances": [_REVIEW]}),
    "image": _example("image: which regions did it", _IMAGE, method="kernel_shap"),
    **_by("grad_cam", "where an image network looks", _IMAGE),
    **_by("permutation", "the loss without each feature", {"model_id": "penguins"}),
    **_by("single_feature_auc", "each feature alone", {"model_id": "cancer"}),
    **_by("tree_importance", "gain, from the trees themselves", {"model_id": "cancer"}),
    **_by("feature_selection", "the fewest features that will do", {"model_id": "cancer"}),
    **_by(
        "counterfactual",
        "what would make it another species",
        _PENGUINS,
        options={
            "mutable": ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"],
            "constraints": {"bill_length_mm": {"step": 0.5}},
            "count": 2,
        },
    ),
    **_by("shap_interactions", "which features act together", _PENGUINS, top_k=3),
    **_by("anchors", "a rule that holds", _PENGUINS),
    **_by("partial_dependence", "the response to a column", {"model_id": "cancer"}, options=_AREA),
    **_by("ale", "the same, from small moves", {"model_id": "cancer"}, options=_AREA),
    **_by(
        "performance", "metrics with intervals", {"model_id": "penguins"}, options={"by": "island"}
    ),
    **_by(
        "fairness",
        "how groups fare, and why",
        {"model_id": "penguins"},
        outputs=["Gentoo"],
        options={"by": "sex"},
    ),
    "cohorts": _example(
        "cohorts: what matters on each island",
        {"model_id": "penguins"},
        summarize=True,
        group_by="island",
    ),
    **_by("drift", "what has moved the score", _DIABETES, instances=_HEAVIER),
}
# The demo has no language model, since that would be a download.
SOURCES_EXAMPLE = _example(
    "sources: what an answer rests on, once a language model is registered as `answers`",
    {"model_id": "answers", "options": {"per": "sentence"}},
    instances=[
        {
            "question": "When was the bridge built?",
            "sources": ["The river floods in spring.", "The bridge was built in 1874."],
            "answer": "It was built in 1874. It is blue.",
        }
    ],
)
COMPARE_EXAMPLES = {
    "penguin": _example("Three methods", _PENGUINS, methods=["tree_shap", "kernel_shap", "lime"]),
    "versions": _example("Two versions", _PENGUINS, versions=[1, "latest"]),
}
JOB_EXAMPLES = {
    "summary": _example("The whole stored sample", {"model_id": "cancer"}, summarize=True, top_k=5),
    "keep": _example(
        "Keep a column, for the result's layout=wide",
        _PENGUINS | {"instances": [PENGUIN | {"tag": "N1A1"}]},
        keep=["tag"],
    ),
}
