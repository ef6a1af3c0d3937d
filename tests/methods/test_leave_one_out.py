"""leave_one_out, against the model's own predictions with each feature replaced."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tests.support.lab import attributions
from whyserve import Explainer

DATA = pd.DataFrame(np.random.default_rng(0).integers(4, size=(60, 4)) * 1.0, columns=[*"abcd"])


@pytest.mark.parametrize("groups", [{}, {"ab": ["a", "b"]}])
def test_a_column_takes_each_background_rows_value(groups):
    model = GradientBoostingClassifier(n_estimators=10, random_state=0)
    model.fit(DATA, DATA["a"] * DATA["b"] + DATA["c"] > 3)
    row, background = DATA[:1], DATA[10:30]
    result = Explainer(model, DATA, background=background).explain(
        row, method="leave_one_out", units="probability", groups=groups
    )
    own, rows = model.predict_proba(row)[0, 1], row.loc[[0] * 20].set_axis(background.index)
    for name, found in attributions(result).iloc[0].items():
        without = rows.assign(**background[groups.get(name, [name])])
        assert found == pytest.approx(own - model.predict_proba(without)[:, 1].mean(), abs=1e-9)


def test_two_features_that_do_one_job_leave_it_all_in_the_residual():
    explainer = Explainer(lambda rows: rows[["a", "b"]].max(axis=1) + rows["c"], DATA)
    row, rival = dict.fromkeys("abcd", 3.0), dict.fromkeys("abcd", 1.0)
    for fields in ({"background": [rival]}, {"against": [rival]}):
        result = explainer.explain([row], method="leave_one_out", **fields)
        assert attributions(result).iloc[0].to_dict() == {"a": 0, "b": 0, "c": 2, "d": 0}
        assert (result.explanations[0]["residual"], result.warnings) == (2, [])


def test_a_word_is_removed():
    texts = ["a good film", "a dull film", "not good", "not dull"]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    model.fit(texts, [1, 0, 0, 1])
    result = Explainer(model, texts).explain("not good film", method="leave_one_out")
    whole, *without = model.decision_function(
        ["not good film", "good film", "not film", "not good"]
    )
    parts = result.explanations[0]["attributions"][0]["parts"]
    np.testing.assert_allclose([part["attribution"] for part in parts], whole - np.array(without))
