"""`against`: each row is explained with its own rival as its whole background."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.modalities.models import IMAGE, convolutions, photos
from tests.support.data import as_numbers, credit, credit_pipeline
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley, shapley_values
from whyserve import Explainer, InvalidInput
from whyserve.modalities.text.edits import EditedText

TABLE, LABELS = credit()
NUMBERS = as_numbers(TABLE)[["Seniority", "Home", "Records", "Income", "Amount", "Price"]]
FILLED, BAD = NUMBERS.fillna(0), LABELS == "bad"


def margin(model):
    return lambda rows: model.predict(rows, output_margin=True)


def log_odds(model):
    return lambda rows: np.diff(np.log(model.predict_proba(rows)))[:, 0]


def trees():
    model = xgboost.XGBClassifier(n_estimators=30, max_depth=6).fit(NUMBERS, BAD)
    return model, NUMBERS, margin(model), {}


def probabilities():
    model = trees()[0]
    return model, NUMBERS, lambda rows: model.predict_proba(rows)[:, 1], {"units": "probability"}


def linear(*steps):
    model = make_pipeline(StandardScaler(), *steps, LogisticRegression(max_iter=500))
    return model.fit(FILLED, BAD), FILLED, model.decision_function, {}


def network():
    model = make_pipeline(StandardScaler(), MLPClassifier(8, tol=0.01, random_state=0))
    return model.fit(FILLED, BAD), FILLED, log_odds(model), {"method": "kernel_shap"}


@pytest.mark.parametrize(
    "make", [trees, probabilities, linear, lambda: linear(PolynomialFeatures()), network]
)
def test_each_pair_has_its_brute_force_values(make):
    model, data, predict, fields = make()
    # More than one walk's rows, with rivals that repeat and some that are the row itself.
    rows, rivals = data[:150], data.iloc[np.random.default_rng(0).integers(0, 60, 150)]
    result = Explainer(model, data).explain(rows, against=rivals, **fields)
    found = attributions(result).to_numpy()
    for at in [*range(0, 150, 13), 63, 64, 127, 128, 149]:
        truth = brute_force_shapley(predict, rows[at : at + 1], rivals[at : at + 1])
        np.testing.assert_allclose(found[at], truth, atol=1e-5)
    bases = [each["base_value"] for each in result["explanations"]]
    np.testing.assert_allclose(bases, predict(rivals), atol=1e-5)
    assert all(each["exact"] for each in result["explanations"])


def test_each_of_several_classes_is_explained_for_its_own_rows():
    classes = pd.qcut(TABLE["Age"], 3, labels=False)
    model = xgboost.XGBClassifier(n_estimators=10).fit(NUMBERS, classes)
    result = Explainer(model, NUMBERS).explain(NUMBERS[:12], against=NUMBERS[12:24])
    outputs = [int(each["output"]) for each in result["explanations"]]
    assert len(set(outputs)) > 1
    for at, (output, found) in enumerate(
        zip(outputs, attributions(result).to_numpy(), strict=True)
    ):
        truth = brute_force_shapley(margin(model), NUMBERS[at : at + 1], NUMBERS[at + 12 : at + 13])
        np.testing.assert_allclose(found, truth[:, output], atol=1e-5)


@pytest.fixture(scope="module")
def lender():
    decision = {"output": "bad", "threshold": 0.3}
    return Explainer(
        credit_pipeline(), TABLE, decision=decision, groups={"Ask": ["Amount", "Price"]}
    )


@pytest.mark.parametrize("fields", [{}, {"reasons": {"count": 2}}, {"method": "shap_interactions"}])
def test_a_rival_is_a_background_of_one_row(lender, fields):
    result = lender.explain(TABLE[:3], against=TABLE[27:30], **fields)
    section = "interactions" if "method" in fields else "explanations"
    for at, entry in enumerate(result[section]):
        alone = lender.explain(TABLE[at : at + 1], background=TABLE[27 + at : 28 + at], **fields)
        assert _rounded(entry | {"instance": 0}) == _rounded(alone[section][0])


def _rounded(value):
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items() if name != "attributions"} | {
            each["feature"]: _rounded(each) for each in value.get("attributions", ())
        }
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 9) if isinstance(value, float) else value


def test_the_wide_table_splits_each_gap(lender):
    table = pickle.loads(pickle.dumps(lender)).transform(TABLE[:40], against=TABLE[40:80])
    scores = -credit_pipeline().decision_function(TABLE[:80])
    gaps = table.filter(like="attribution_").sum(axis=1)
    np.testing.assert_allclose(gaps, scores[:40] - scores[40:], atol=1e-9)


def test_a_bad_rival_skips_its_row_and_an_unseen_category_is_not_quoted(lender):
    rivals = TABLE[3:6].assign(Age=[30, "secret", 40], Home=["rent", "rent", "secret"])
    result = lender.explain(TABLE[:3], against=rivals, on_error="skip")
    assert [each["instance"] for each in result["skipped"]] == [1]
    assert [row and row["Age"] for row in result["request"]["against"]] == [30, None, 40]
    assert "not seen" in result["explanations"][1]["warnings"][0]
    assert "secret" not in str([result["warnings"], result["skipped"], result["explanations"]])
    with pytest.raises(InvalidInput, match=r"against.1.+Age"):
        lender.explain(TABLE[:3], against=rivals)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"against": TABLE[:1]}, "give one for each"),
        ({"against": TABLE[:3]}, "give one for each"),
        ({"against": []}, "give one for each"),
        ({"background": "default"}, "not both"),
        ({"method": "lime"}, "doesn't compare two rows"),
        ({"method": "counterfactual"}, "doesn't compare two rows"),
        ({"method": "permutation"}, "doesn't compare two rows"),
        ({"method": "tree_shap", "options": {"variant": "path_dependent"}}, "by cover"),
    ],
)
def test_what_has_no_meaning_is_refused(lender, fields, message):
    with pytest.raises(InvalidInput, match=message):
        lender.explain(TABLE[:2], **{"against": TABLE[2:4]} | fields)


def test_a_text_is_explained_by_the_edits_from_its_rival():
    texts = ["a fine film, never dull", "a dull film", "not fine at all", "fine acting"]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    model.fit(texts, [1, 0, 0, 1])
    result = Explainer(model, texts).explain(
        ["a fine film, and fine acting"], against=["a dull film, and not fine acting"]
    )

    def score(masks):
        written = [
            f"a {'fine' if a else 'dull'} film, {'and' if b else 'and not'}" for a, b in masks
        ]
        return model.decision_function([f"{each} fine acting" for each in written])

    parts = result["explanations"][0]["attributions"][0]["parts"]
    assert [part["text"] for part in parts] == ["fine", "and"]
    np.testing.assert_allclose([part["attribution"] for part in parts], shapley_values(score, 2))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    *[st.lists(st.sampled_from(["a ", "b ", "c", ". ", " ", "好", "\n"])).map("".join)] * 2,
    st.integers(1, 6),
)
def test_no_edit_gives_the_rival_and_every_edit_the_text(text, rival, most):
    edited = EditedText.between(text, rival, most)
    assert len(edited.parts) <= most
    assert ["".join(pieces) for pieces in edited.pieces] == [rival, text]


@pytest.mark.parametrize("method", ["kernel_shap", "deep_shap"])
def test_an_image_is_explained_from_its_rivals_pixels(method):
    explainer, images = Explainer(convolutions(), photos() * 2, image=IMAGE), photos()[:2]
    output = [explainer.explain(images[:1], method="deeplift")["explanations"][0]["output"]]
    options = {"segments": 6} if method == "kernel_shap" else {}
    result = explainer.explain(
        images, against=images[::-1], method=method, options=options, outputs=output
    )
    first, second = result["explanations"]
    assert first["base_value"] == pytest.approx(second["prediction"], abs=1e-5)
    gap = first["prediction"] - second["prediction"]
    assert first["attributions"][0]["attribution"] == pytest.approx(gap, abs=1e-4)
