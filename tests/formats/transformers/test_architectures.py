"""Each architecture gives its pipeline's own prediction, and the values of deleting words."""

import numpy as np
import pytest

from tests.formats.transformers.architectures import ARCHITECTURES, POSITIONS, scores_of, tiny
from tests.modalities.models import only, values_of
from tests.modalities.text.truth import by_brute_force
from whyserve import Explainer, WhyserveError

DATA = ["the film is lovely", "slow and awful", "not good"]
LONG = "lovely not slow " + "the film was good and " * 8 + "dull is awful"
IN_CI = {"roberta", "gpt2", "xlnet", "bart", "t5", "longformer", "llama", "funnel"}
REFUSED = {"funnel": "however few words"}

SETTINGS = [
    {},
    {"truncation": True, "max_length": 5},
    {"truncation": True, "max_length": 5, "tokenizer": {"truncation_side": "left"}},
    {"truncation": True, "tokenizer": {"model_max_length": 6}, "top_k": None},
    {"tokenizer": {"model_max_length": 6}, "config": {"num_labels": 3}, "top_k": 2},
    {"function_to_apply": "sigmoid", "config": {"num_labels": 3}},
    {"function_to_apply": "none"},
    {"config": {"num_labels": 1}},
    {"config": {"num_labels": 1, "problem_type": "regression"}},
    {"config": {"num_labels": 3, "problem_type": "multi_label_classification"}},
    {"padding": "max_length", "truncation": True, "max_length": 7, "batch_size": 4},
]


def cases(settings):
    """CI runs a few architectures, each with one of the settings."""
    for place, name in enumerate(ARCHITECTURES):
        for at in range(len(settings)):
            is_in_ci = name in IN_CI and at == place % len(settings)
            yield pytest.param(name, at, marks=[pytest.mark.slow] * (not is_in_ci))


def in_own_units(pipeline, settings):
    is_raw = settings.get("function_to_apply") == "none"
    is_raw = is_raw or pipeline.model.config.problem_type == "regression"
    return {"outputs": ["LABEL_0"]} | ({} if is_raw else {"units": "probability"})


@pytest.mark.parametrize(("name", "at"), [*cases(SETTINGS)])
def test_values_are_those_of_deleting_words_from_the_pipelines_input(name, at):
    settings = SETTINGS[at]
    if "padding" in settings and ARCHITECTURES[name][0] == "gpt":  # it has no padding token
        settings = SETTINGS[1]
    pipeline = tiny(name, **settings)
    if name in REFUSED and "padding" not in settings:
        with pytest.raises(WhyserveError, match=REFUSED[name]):
            Explainer(pipeline, DATA)
        return
    explainer, asked = Explainer(pipeline, DATA), in_own_units(pipeline, settings)

    def score(texts):
        return scores_of(pipeline, texts)

    for text in ["dull", "Not good, ok", *[LONG] * ("truncation" in settings)]:
        explanation, entry = only(explainer.explain(text, method="exact_shap", **asked))
        assert explanation["prediction"] == pytest.approx(score([text])[0], abs=2e-5)
        # The words that it reads, found by cutting the text until its tokens change.
        step = -1 if pipeline.tokenizer.truncation_side == "left" else 1
        tokens = pipeline.preprocess(text, **pipeline._preprocess_params)["input_ids"].tolist()
        cuts = (text[:n] if step == 1 else text[-n:] for n in range(1, len(text) + 1))
        seen = next(
            cut
            for cut in cuts
            if pipeline.preprocess(cut, **pipeline._preprocess_params)["input_ids"].tolist()
            == tokens
        )
        if step == -1 and seen != text and text != LONG:
            continue  # it starts inside a word
        skipped = len(text) - len(seen) if step == -1 else 0
        skipped -= text[skipped - 1 : skipped] == " "
        seen = text[skipped:] if step == -1 else seen
        parts = [
            p | {"start": p["start"] - skipped, "end": p["end"] - skipped} for p in entry["parts"]
        ]
        read = np.array([p["end"] > 0 and p["start"] < len(seen) for p in parts])
        truth = by_brute_force(score, seen, [p for p, own in zip(parts, read, strict=True) if own])
        np.testing.assert_allclose(values_of(entry)[read], truth, atol=2e-5, err_msg=text)
        assert not values_of(entry)[~read].any()


@pytest.mark.parametrize(
    ("name", "at"), [case for case in cases([{}]) if case[0][0] not in REFUSED]
)
def test_a_long_text_is_cut_only_where_the_pipeline_would_fail(name, at):
    pipeline = tiny(name)
    asked = {"method": "exact_shap", "options": {"max_parts": 2}} | in_own_units(pipeline, {})
    result = Explainer(pipeline, DATA).explain(LONG, **asked)
    for most in (None, *range(POSITIONS, POSITIONS - 3, -1)):
        try:
            (own,) = scores_of(pipeline, [LONG], truncation=bool(most), max_length=most)
            break
        except (IndexError, RuntimeError):
            continue
    assert only(result)[0]["prediction"] == pytest.approx(own, abs=2e-5)
    assert ("reads only" in str(result.warnings)) == bool(most)
