"""CatBoost models are explained by the Shapley values of their own predictions."""

from functools import partial

import catboost
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from tests.formats.exactness import numbers
from tests.formats.remote.applicants import applicants, awkward_rows
from tests.support.data import as_numbers, credit, impute_and_one_hot
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput

QUICK = {"iterations": 8, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
CATEGORIES = ["Home", "Marital", "Records", "Job"]
Classifier = partial(catboost.CatBoostClassifier, **QUICK)
Regressor = partial(catboost.CatBoostRegressor, **QUICK)


def assert_true_values(lab, model, predict, table, rows, method, **request):
    background = table.tail(8)
    result = lab.explain(lab.register(model, table, background=background), rows, **request)
    assert result["method"] == method
    truth = [brute_force_shapley(predict, rows.iloc[[at]], background) for at in range(len(rows))]
    np.testing.assert_allclose(attributions(result), truth, atol=1e-9)
    return result


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"nan_mode": "Min"}, "tree_shap"),
        ({"nan_mode": "Max"}, "tree_shap"),
        ({"grow_policy": "Depthwise"}, "exact_shap"),
    ],
)
def test_a_classifier_file_is_explained_in_log_odds(lab, tmp_path, options, method):
    table, labels = as_numbers(applicants()[0]), applicants()[1]
    model = Classifier(**options).fit(table, labels)
    model.save_model(str(tmp_path / "m.cbm"))
    rows = table.head(3).assign(Income=[np.nan, 50, 100], Amount=[500, np.nan, 900])
    margin = partial(model.predict, prediction_type="RawFormulaVal")
    result = assert_true_values(lab, tmp_path / "m.cbm", margin, table, rows, method)
    assert (result["units"], result["explanations"][0]["output"]) == ("log_odds", "good")


def test_categories_may_be_texts_codes_or_flags(lab):
    table, labels = applicants()
    table = table.fillna({"Home": "unknown", "Job": "unknown"})
    table = table.assign(Seniority=table.Seniority // 5, Amount=table.Amount > 1000)
    model = Classifier(iterations=30, cat_features=["Seniority", "Home", "Job", "Amount"])
    model.fit(table, labels)
    rows = table.head(3).assign(Job=["pilot", "fixed", "partime"], Amount=[True, False, True])

    def chance(rows):
        return model.predict_proba(rows)[:, 1]

    assert_true_values(lab, model, chance, table, rows, "exact_shap", units="probability")
    with pytest.raises(InvalidInput, match="no missing value in the category column 'Home'"):
        lab.explain(lab.register(model, table), rows.assign(Home=None))


def with_categories():
    table, labels = credit()
    table = table[["Seniority", "Home", "Marital", "Records", "Job", "Income"]][:1500]
    return table.fillna(dict.fromkeys(CATEGORIES, "unknown")), labels[:1500]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"one_hot_max_size": 10},
        {"one_hot_max_size": 4, "nan_mode": "Max", "simple_ctr": ["Buckets", "Counter"]},
        {"combinations_ctr": ["BinarizedTargetMeanValue", "Counter:Prior=0.5"]},
    ],
)
def test_categories_and_their_combinations_get_tree_shap(lab, options):
    table, labels = with_categories()
    # Fewer than 200 trees get no combinations unless they are asked for.
    model = Classifier(iterations=40, cat_features=CATEGORIES, max_ctr_complexity=4, **options)
    model.fit(table, labels)
    rows = table.head(3).assign(Job=["pilot", "fixed", "partime"], Income=[np.nan, 90, 200])
    margin = partial(model.predict, prediction_type="RawFormulaVal")
    # The model knows categories that registration never sees.
    seen = table[(table.Job != "partime") & (table.Home != "rent")]
    assert_true_values(lab, model, margin, seen, rows, "tree_shap")
    reads = lab.registry.get(lab.register(model, table)).profile.structure.mixed_reads
    assert bool(reads) == (options.get("one_hot_max_size") != 10)


def test_categories_with_several_classes_a_regressor_and_a_calibrator(lab):
    table, labels = with_categories()
    rows, fit = table.head(2), {"cat_features": CATEGORIES}
    model = Classifier(max_ctr_complexity=3).fit(table, table.Seniority % 3, **fit)

    def chance(rows):
        return model.predict_proba(rows)[:, 1]

    assert_true_values(
        lab, model, chance, table, rows, "exact_shap", units="probability", outputs=["1"]
    )
    model = Regressor(max_ctr_complexity=3).fit(table, table.Job.str.len(), **fit)
    assert_true_values(lab, model, model.predict, table, rows, "tree_shap")
    booster = Classifier(max_ctr_complexity=3).fit(table, labels, **fit)
    model = CalibratedClassifierCV(FrozenEstimator(booster)).fit(table, labels)
    assert_true_values(lab, model, chance, table, rows, "exact_shap")
    margin = partial(booster.predict, prediction_type="RawFormulaVal")
    assert_true_values(lab, model, margin, table, rows, "tree_shap", units="uncalibrated")


def test_several_classes_keep_their_names(lab):
    table = as_numbers(applicants()[0]).drop(columns="Job")
    model = Classifier().fit(table, applicants()[0].Job.fillna("others"))
    at = list(model.classes_).index("partime")

    def margin(rows):
        return model.predict(rows, prediction_type="RawFormulaVal")[:, at]

    assert_true_values(lab, model, margin, table, table.head(2), "tree_shap", outputs=["partime"])


@pytest.mark.parametrize(("loss", "method"), [("RMSE", "tree_shap"), ("Poisson", "exact_shap")])
def test_a_regressor_predicts_values_as_it_does_itself(lab, loss, method):
    table = as_numbers(applicants()[0])
    counts = table.pop("Seniority")
    model = Regressor(loss_function=loss, learning_rate=0.05).fit(table, counts)
    assert_true_values(lab, model, model.predict, table, table.head(2), method, units="value")


def test_it_may_end_a_pipeline(lab):
    table, labels = applicants()
    model = make_pipeline(impute_and_one_hot(), Classifier()).fit(table, labels)

    def margin(rows):
        return model[-1].predict(model[0].transform(rows), prediction_type="RawFormulaVal")

    assert_true_values(lab, model, margin, table, awkward_rows(), "tree_shap")


def test_path_dependent_values_are_catboosts_own(lab):
    table, labels = as_numbers(applicants()[0]), applicants()[1]
    model = Classifier(depth=6).fit(table, labels)
    rows = table.head(20).assign(Amount=table.Amount.tail(20).to_numpy())
    own = model.get_feature_importance(catboost.Pool(rows), type="ShapValues", thread_count=1)
    request = {"method": "tree_shap", "options": {"variant": "path_dependent"}}
    found = attributions(lab.explain(lab.register(model, table), rows, **request))
    np.testing.assert_allclose(found, own[:, :-1], atol=1e-9)


def test_an_unfitted_model_is_refused(lab):
    with pytest.raises(InvalidInput, match="not fitted"):
        lab.register(Classifier(), numbers()[0])
