"""Drawn scikit-learn Pipelines of text, against deleting words from the owner's own input."""

import re

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.svm import LinearSVC

from tests.modalities.models import bag_of_words, corpus, only, values_of
from tests.modalities.text.truth import by_brute_force
from whyserve import Explainer

TEXTS = [
    "not very good",
    "Not good, but very very good!",
    "slow—café isn't quokka-good",
    "อาหารอร่อยมาก good 3.5",
    "good :) http://a.org/slow bad",
    "good",
]


def joining(text):
    return re.sub(r"not\s+good", "bad", text.lower())


def negating(text):
    words = re.findall(r"\w+", text.lower())
    return [
        f"not_{w}" if before == "not" else w for before, w in zip(["", *words], words, strict=False)
    ]


class Negating(TfidfVectorizer):
    def build_tokenizer(self):
        return negating


def draw(seed):
    rng = np.random.default_rng(seed)

    def one(*choices):
        return choices[rng.integers(len(choices))]

    def vectorizer():
        options = one(
            {},
            {},
            {"stop_words": "english"},
            {"strip_accents": one("ascii", "unicode")},
            {"token_pattern": one(r"\w+", r"\S+", r"(?:not\s+)?\w+")},
            {"preprocessor": joining},
            {"tokenizer": negating, "token_pattern": None},
            {"analyzer": one("char", "char_wb", negating)},
            {"ngram_range": (1, 2)},
        ) | {"binary": one(False, True), "lowercase": one(True, False)}
        kind = one(CountVectorizer, CountVectorizer, TfidfVectorizer, Negating, HashingVectorizer)
        if kind is HashingVectorizer:
            options |= {"n_features": 64, "alternate_sign": False}
        return kind(**options)

    cleaning = FunctionTransformer(lambda texts: [joining(text) for text in texts])
    first = one(
        *[[vectorizer()]] * 3, [cleaning, vectorizer()], [make_union(vectorizer(), vectorizer())]
    )
    middle = one([], [], [TfidfTransformer()], [Normalizer()], [SelectKBest(chi2, k=8)])
    last = one(
        [LogisticRegression()],
        [MultinomialNB()],
        [LinearSVC()],
        [Ridge()],
        [CalibratedClassifierCV(LinearSVC(), cv=2)],
        [TruncatedSVD(4, random_state=0), RandomForestClassifier(5, random_state=0)],
    )
    words = re.findall(r"\S+", " ".join(TEXTS))
    texts = [" ".join(rng.choice(words, rng.integers(1, 6))) for _ in range(60)] + TEXTS
    labels = np.arange(len(texts)) % one(2, 3)
    return make_pipeline(*first, *middle, *last).fit(texts, labels), texts


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 12)) for seed in range(150)]
)
def test_a_drawn_pipeline_gives_its_own_prediction_and_brute_force_values(seed):
    model, texts = draw(seed)
    name = next(n for n in ("predict_proba", "decision_function", "predict") if hasattr(model, n))
    asked = {"method": "exact_shap"} | ({"units": "probability"} if name == "predict_proba" else {})
    result = Explainer(model, texts).explain(TEXTS, **asked)
    for at, text in enumerate(TEXTS):
        explanation, entry = only(result, at)

        def score(given, output=explanation["output"]):
            own = getattr(model, name)(given)
            return own[:, int(output)] if own.ndim > 1 else -own if output == "0" else own

        assert explanation["prediction"] == pytest.approx(score([text])[0], abs=1e-9)
        truth = by_brute_force(score, text, entry["parts"])
        np.testing.assert_allclose(values_of(entry), truth, atol=1e-7, err_msg=text)


def test_a_preprocessor_that_reads_across_words_is_called_on_every_text():
    model = make_pipeline(CountVectorizer(preprocessor=joining), Ridge(1e-9, fit_intercept=False))
    model.fit(["not", "very", "good", "bad"], [0, 0, 2, -2])
    explanation, entry = only(Explainer(model, ["good", "very bad"]).explain("not very good"))
    # Only {not, good} is worth -2; any other set with "good" is worth 2.
    np.testing.assert_allclose(values_of(entry), [-2 / 3, 4 / 3, 4 / 3], atol=1e-6)
    assert explanation["exact"]


def test_words_outside_the_vocabulary_get_nothing_and_cost_nothing():
    unknown = " ".join(f"quokka{at}" for at in range(40))
    explainer = Explainer(bag_of_words(), corpus()[0][:20])
    short, own = only(explainer.explain("lovely but slow"))
    long, entry = only(explainer.explain(f"lovely but {unknown} slow"))
    assert values_of(entry).tolist() == [*values_of(own)[:2], *[0] * 40, values_of(own)[2]]
    assert long["exact"]
    assert long["diagnostics"] == short["diagnostics"]
