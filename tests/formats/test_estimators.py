"""Linear models, perceptrons and other estimators: their outputs, units and refusals."""

import numpy as np
import pytest
import xgboost
from lightgbm import LGBMRegressor
from sklearn import linear_model, svm
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.formats.exactness import (
    FLOAT32,
    assert_exact_on,
    margin_of,
    numbers,
    three_classes,
    with_category,
)
from whyserve.core.errors import InvalidInput

TABLE, TARGET = numbers()
TARGETS = {
    "one": TARGET,
    "two": np.c_[TARGET, TABLE.b],
    "binary": np.where(TARGET > 2, "yes", "no"),
    "classes": three_classes(TARGET),
    "labels": np.c_[TARGET > 2, TABLE.b > 1].astype(int),
}


@pytest.mark.parametrize(
    ("model", "target", "units"),
    [
        (linear_model.LinearRegression(), "two", "value"),
        (linear_model.Lasso(0.1), "one", "value"),
        (PLSRegression(), "two", "value"),
        (svm.SVR(kernel="linear"), "one", "value"),
        (linear_model.PoissonRegressor(), "one", "log_value"),
        (linear_model.GammaRegressor(), "one", "log_value"),
        (linear_model.TweedieRegressor(power=1.5), "one", "log_value"),
        (linear_model.TweedieRegressor(power=0), "one", "value"),
        (linear_model.LogisticRegression(), "binary", "log_odds"),
        (linear_model.LogisticRegression(), "classes", "margin"),
        (LinearDiscriminantAnalysis(), "binary", "log_odds"),
        (linear_model.SGDClassifier(loss="modified_huber", random_state=0), "binary", "margin"),
        (linear_model.RidgeClassifier(), "labels", "margin"),
        (svm.LinearSVC(), "classes", "margin"),
    ],
)
def test_linear_shap_is_exact_on_the_scale_of_the_link(lab, model, target, units):
    model = make_pipeline(StandardScaler(), model).fit(TABLE, TARGETS[target])
    own = getattr(model, "decision_function", model.predict)
    predict = (lambda rows: np.log(own(rows))) if units == "log_value" else own
    assert_exact_on(lab, model, TABLE, predict, method="linear_shap", units=units)


def test_xgboost_s_linear_booster_is_linear_with_zero_for_a_gap(lab):
    table = TABLE.mask(TABLE > 1.7)
    model = xgboost.XGBClassifier(booster="gblinear", n_estimators=5).fit(table, TARGETS["classes"])
    assert_exact_on(lab, model, table, margin_of(model), method="linear_shap", tolerance=FLOAT32)


@pytest.mark.parametrize(
    ("model", "target", "outputs", "units"),
    [
        (linear_model.LogisticRegression(), "binary", ["no", "yes"], ["log_odds", "probability"]),
        (xgboost.XGBClassifier(n_estimators=3), "classes", [*"012"], ["margin", "probability"]),
        (KNeighborsClassifier(), "classes", [*"012"], ["probability"]),
        (RandomForestClassifier(3), "classes", [*"012"], ["probability"]),
    ],
)
def test_a_classifier_s_probabilities_are_its_own(lab, model, target, outputs, units):
    model_id = lab.register(model.fit(TABLE, TARGETS[target]), TABLE)
    described = lab.describe(model_id)
    assert (described["outputs"], described["units"]) == (outputs, units)
    result = lab.explain(model_id, TABLE[:3], units="probability", outputs=outputs)
    served = [explanation["prediction"] for explanation in result["explanations"]]
    np.testing.assert_allclose(served, model.predict_proba(TABLE[:3]).ravel(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("kind", "target", "units"),
    [
        (MLPRegressor, "two", ["value"]),
        (MLPClassifier, "binary", ["log_odds", "probability"]),
        (MLPClassifier, "classes", ["margin", "probability"]),
        (MLPClassifier, "labels", ["log_odds", "probability"]),
    ],
)
def test_a_perceptron_in_a_pipeline_is_a_network_in_each_of_its_units(lab, kind, target, units):
    network = kind(hidden_layer_sizes=(6, 4), max_iter=5, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(TABLE, TARGETS[target])
    described = lab.describe(model_id := lab.register(model, TABLE))
    assert described["units"] == units
    for each in units:
        asked = {"method": "deep_shap", "units": each, "outputs": described["outputs"]}
        explanations = lab.explain(model_id, TABLE[:3], **asked)["explanations"]
        assert max(abs(explanation["residual"]) for explanation in explanations) < 1e-9
    own = getattr(model, "predict_proba", model.predict)(TABLE[:3])
    np.testing.assert_allclose([each["prediction"] for each in explanations], own.ravel())


class Capped(RandomForestRegressor):
    def predict(self, rows):
        return super().predict(rows).clip(max=2)


class Formula:
    def predict(self, rows):
        return rows.a * rows.b + rows.c


def test_the_user_s_own_predict_is_what_gets_explained(lab):
    for model in (Capped(3).fit(TABLE, TARGET), Formula()):
        assert_exact_on(lab, model, TABLE, method="exact_shap")


def test_registration_leaves_the_caller_s_object_as_it_was(lab):
    model = svm.SVC(decision_function_shape="ovo").fit(TABLE, TARGETS["classes"])
    forest = RandomForestRegressor(2, n_jobs=2).fit(TABLE, TARGET)
    lab.register(model, TABLE)
    lab.register(forest, TABLE)
    assert (model.decision_function_shape, forest.n_jobs) == ("ovo", 2)


@pytest.mark.parametrize(
    ("build", "spec", "cause"),
    [
        (linear_model.Ridge, {}, "not fitted"),
        (xgboost.XGBRegressor, {}, "not fitted"),
        (LGBMRegressor, {}, "not fitted"),
        (lambda: StandardScaler().fit(TABLE), {}, "predicts nothing"),
        (lambda: KMeans(2).fit(TABLE), {}, "only labels"),
        (lambda: GridSearchCV(svm.SVR(), {}, refit=False).fit(TABLE, TARGET), {}, "refit=True"),
        (lambda: svm.SVR().fit(TABLE.values[:, :2], TARGET), {}, "takes 2 columns"),
        (lambda: svm.SVR().fit(TABLE, TARGET), {"task": "classification"}, "says regression"),
        (lambda: svm.SVR().fit(TABLE, TARGET), {"outputs": ["p", "q"]}, "one per output"),
        (lambda: svm.SVR().fit(TABLE, TARGET), {"missing": 0}, "XGBoost models only"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(lab, build, spec, cause):
    with pytest.raises(InvalidInput, match=cause):
        lab.register(build(), TABLE, **spec)
    assert lab.registry.model_ids() == []


def test_xgboost_refuses_a_category_that_it_was_not_trained_on(lab):
    table, target = with_category()
    model = xgboost.XGBRegressor(n_estimators=2, enable_categorical=True).fit(table, target)
    with pytest.raises(InvalidInput, match="not trained on the category 'new'"):
        lab.explain(lab.register(model, table), [[1, 1, "new"]])
