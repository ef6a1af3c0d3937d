import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import data
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve.core.errors import WhyserveError


@pytest.fixture(scope="module")
def wine():
    table, kind = load_wine(return_X_y=True, as_frame=True)
    return table.iloc[:, :5], kind


def test_against_zeros_each_feature_gets_its_weight(lab):
    table, weights = np.random.default_rng(0).normal(size=(50, 11)), np.arange(1.0, 12)
    model = LinearRegression().fit(table, table @ weights)
    result = lab.explain(lab.register(model, table, background=np.zeros((1, 11))), np.ones((1, 11)))
    assert result["method"] == "linear_shap"
    assert_allclose(attributions(result).iloc[0], weights, rtol=1e-9)


@pytest.mark.parametrize("groups", [{}, {"means": ["Job", "Income"]}])
def test_a_pipeline_is_exact_in_raw_columns(lab, groups):
    features, status = data.credit()
    table = features[["Home", "Job", "Income", "Amount"]]
    model = make_pipeline(data.impute_and_one_hot(), StandardScaler(), LogisticRegression())
    model.fit(table, status)
    row = table[table.Income.isna()][:1].assign(Home="boat")
    result = lab.explain(lab.register(model, table), row, background=table[:40], groups=groups)
    truth = brute_force_shapley(model.decision_function, row, table[:40], groups)
    assert (result["method"], result["units"]) == ("linear_shap", "log_odds")
    assert_allclose(attributions(result).iloc[0], truth, rtol=1e-9)
    assert abs(result["explanations"][0]["residual"]) < 1e-12


def test_each_row_gets_the_weights_of_its_own_class(lab, wine):
    table, kind = wine
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(table, kind)
    rows, background = table.iloc[[0, 85, 177]], table[::9]
    result = lab.explain(lab.register(model, table, background=background), rows)
    assert sorted(model.predict(rows)) == [0, 1, 2]
    for at, predicted in enumerate(model.predict(rows)):
        truth = brute_force_shapley(model.decision_function, rows[at : at + 1], background)
        assert_allclose(attributions(result).iloc[at], truth[:, predicted], rtol=1e-9)


def test_a_log_link_is_exact_in_log_values_and_refused_in_values(lab, wine):
    table, kind = wine
    model = make_pipeline(StandardScaler(), PoissonRegressor()).fit(table, kind)
    model_id = lab.register(model, table, background=table[::9])
    result = lab.explain(model_id, table[:1], method="linear_shap")
    truth = brute_force_shapley(lambda rows: np.log(model.predict(rows)), table[:1], table[::9])
    assert_allclose(attributions(result).iloc[0], truth, rtol=1e-9)
    with pytest.raises(WhyserveError, match="exact only in log_value"):
        lab.explain(model_id, table[:1], method="linear_shap", units="value")


def test_a_feature_that_equals_the_background_gets_exactly_nothing(lab, wine):
    table, kind = wine
    background = table[:30].assign(ash=0.1)  # whose mean rounds to another number
    model_id = lab.register(Ridge().fit(table, kind), table, background=background)
    found = attributions(lab.explain(model_id, table[50:51].assign(ash=0.1))).iloc[0]
    assert found[found == 0].index.tolist() == ["ash"]
