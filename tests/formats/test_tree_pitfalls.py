"""Where tree libraries differ. The truth is brute force over the model's own predictions."""

import inspect

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from xgboost import XGBClassifier, XGBRegressor

from tests.formats.exactness import (
    FLOAT32,
    FLOAT64,
    assert_exact,
    assert_exact_on,
    margin_of,
    numbers,
    raw_score_of,
    reason_against,
    three_classes,
    with_category,
)
from tests.support import data
from tests.support.lab import attributions

FEW = {"n_estimators": 6, "random_state": 0}
QUIET = {**FEW, "verbose": -1, "min_child_samples": 5, "num_leaves": 12}

REGRESSORS = {
    "tree": lambda: tree.DecisionTreeRegressor(random_state=0),
    "forest": lambda: ensemble.RandomForestRegressor(**FEW),
    "extra trees": lambda: ensemble.ExtraTreesRegressor(**FEW),
    "bagging": lambda: ensemble.BaggingRegressor(max_features=2, **FEW),
    "boosting": lambda: ensemble.GradientBoostingRegressor(**FEW),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=6, min_samples_leaf=5),
    "xgboost": lambda: XGBRegressor(enable_categorical=True, max_cat_to_onehot=1, **FEW),
    "lightgbm": lambda: LGBMRegressor(min_data_per_group=5, cat_smooth=1, **QUIET),
}
CATEGORICAL = {name: REGRESSORS[name] for name in ("histogram", "xgboost", "lightgbm")}
CATEGORICAL["xgboost one-hot"] = lambda: XGBRegressor(
    enable_categorical=True, max_cat_to_onehot=9, **FEW
)
for kind in (tree.DecisionTreeRegressor, tree.ExtraTreeRegressor, ensemble.RandomForestRegressor):
    if "categorical_features" in inspect.signature(kind).parameters:  # from scikit-learn 1.10 on
        CATEGORICAL[kind.__name__] = lambda kind=kind: kind(
            categorical_features=["c"], max_depth=5, random_state=0
        )


def tolerance_of(name):
    return FLOAT32 if "xgboost" in name else FLOAT64


@pytest.mark.parametrize("name", REGRESSORS)
def test_values_on_and_beside_a_threshold_take_the_library_s_branch(lab, name):
    table, target = numbers()
    table = table.round(1)
    model = REGRESSORS[name]().fit(table, target)
    midpoints = table[:4] + 0.05
    near = [table[:4], midpoints, np.nextafter(midpoints, 9), table[:4] - 1e-9, midpoints + 1e-8]
    assert_exact_on(lab, model, table, rows=pd.concat(near), tolerance=tolerance_of(name))


@pytest.mark.parametrize("name", REGRESSORS)
def test_unix_times_are_compared_in_the_library_s_precision(lab, name):
    table, target = numbers()
    table["a"] = 1_700_000_000 + (table.a * 300).astype(int)
    model = REGRESSORS[name]().fit(table, target)
    assert_exact_on(lab, model, table, rows=table[:12], tolerance=tolerance_of(name))


@pytest.mark.parametrize("name", [name for name in REGRESSORS if name != "boosting"])
def test_gaps_take_the_library_s_branch_also_where_training_had_none(lab, name):
    table, target = numbers()
    table.loc[target > 3, "a"] = np.nan
    model = REGRESSORS[name]().fit(table, target)
    rows = table[:6].mask(np.arange(18).reshape(6, 3) % 4 == 0)
    assert_exact_on(lab, model, table, rows=rows, tolerance=tolerance_of(name))


@pytest.mark.parametrize("setting", [{"zero_as_missing": True}, {"use_missing": False}, {}])
def test_lightgbm_s_zeros_and_gaps_follow_its_settings(lab, setting):
    table, target = numbers()
    table = (table - 1).mask(table > 1.6, 0.0)
    model = LGBMRegressor(**QUIET, **setting).fit(table, target)
    rows = pd.DataFrame(
        [[0, 0.5, 0], [1e-36, np.nan, -1e-36], [np.nan, 0, 1e-30]], columns=[*"abc"]
    )
    assert_exact_on(lab, model, table, rows=rows)


def test_xgboost_s_sentinel_is_missing_and_a_file_needs_it_in_the_spec(lab, tmp_path):
    table, target = numbers()
    table = table.mask(table > 1.6, -999.0)
    model = XGBRegressor(missing=-999, **FEW).fit(table, target)
    rows = table[(table == -999).any(axis=1)][:5]
    assert_exact_on(lab, model, table, rows=rows, tolerance=FLOAT32)
    model.save_model(path := tmp_path / "model.json")
    spec = {"missing": -999}
    assert_exact_on(lab, path, table, model.predict, rows=rows, spec=spec, tolerance=FLOAT32)


@pytest.mark.parametrize("labels", [tuple("edcba"), (50, 10, 40, 20, 30)])
@pytest.mark.parametrize("name", CATEGORICAL)
def test_native_categories_split_by_membership(lab, name, labels):
    table, target = with_category(labels)
    model = CATEGORICAL[name]().fit(table, target)
    rows = table.drop_duplicates("c")
    assert_exact_on(lab, model, table, rows=rows, tolerance=tolerance_of(name))


@pytest.mark.parametrize("labels", [tuple("edcba"), (50, 10, 40, 20, 30), (3, 1, 4, 2, 0)])
@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm"])
def test_categories_are_coded_by_the_model_s_table_when_the_data_lost_their_type(lab, name, labels):
    table, target = with_category(labels)
    model = CATEGORICAL[name]().fit(table, target)
    model_id = lab.register(model, table.astype({"c": object}).infer_objects())
    rows = table.drop_duplicates("c")
    assert_exact(lab, model_id, model.predict, rows, table[-6:], tolerance=tolerance_of(name))


@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm"])
def test_labels_may_be_any_text(lab, name):
    table, target = with_category(("Zürich", "東京", "a b", "São Paulo", "x,y"))
    model = CATEGORICAL[name]().fit(table, target)
    assert_exact_on(lab, model, table, rows=table[:12], tolerance=tolerance_of(name))


@pytest.mark.parametrize("name", ["histogram", "lightgbm"])
def test_an_unseen_category_is_treated_as_the_library_treats_it(lab, name):
    table, target = with_category()
    model = CATEGORICAL[name]().fit(table, target)
    model_id = lab.register(model, table)
    table["c"] = table.c.cat.add_categories("new")
    rows = table[:2].assign(c=pd.Categorical(["new", "a"], table.c.cat.categories))
    assert_exact(lab, model_id, model.predict, rows, table[-6:])


def test_lightgbm_s_number_coded_categories_may_be_negative_fractional_or_new(lab):
    table, target = with_category((0, 1, 2, 3, 70))
    table["c"] = table.c.astype(float)
    model = REGRESSORS["lightgbm"]().fit(table, target, categorical_feature=["c"])
    assert_exact_on(lab, model, table, rows=table[:6].assign(c=[70, -1, -0.5, 2.7, 999, np.nan]))


def test_an_xgboost_estimator_stops_at_its_best_round_and_a_booster_does_not(lab, tmp_path):
    table, target = numbers()
    model = XGBRegressor(n_estimators=50, early_stopping_rounds=9)
    model.fit(table, target, eval_set=[(table, (target + target.mean()) / 2)], verbose=False)
    booster = model.get_booster()
    assert booster.num_boosted_rounds() == model.best_iteration + 10
    model.save_model(tmp_path / "estimator.ubj")
    booster.save_model(tmp_path / "booster.ubj")
    for given in (model, tmp_path / "estimator.ubj"):
        assert_exact_on(lab, given, table, model.predict, tolerance=FLOAT32)
    for given in (booster, tmp_path / "booster.ubj"):
        assert_exact_on(lab, given, table, booster.inplace_predict, tolerance=FLOAT32)


def test_lightgbm_stops_at_its_best_round(lab):
    table, target = numbers()
    booster = lightgbm.train(
        {"verbose": -1},
        lightgbm.Dataset(table, target),
        valid_sets=[lightgbm.Dataset(table, (target + target.mean()) / 2)],
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    assert_exact_on(lab, booster, table)


@pytest.mark.parametrize(
    ("settings", "units"),
    [
        ({"booster": "dart", "rate_drop": 0.5}, "value"),
        ({"tree_method": "exact", "gamma": 3}, "value"),
        ({"num_parallel_tree": 3, "subsample": 0.5}, "value"),
        ({"gamma": 1e9}, "value"),
        ({"objective": "reg:absoluteerror"}, "value"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "value"),
        ({"objective": "reg:squaredlogerror"}, "value"),
        ({"objective": "count:poisson"}, "log_value"),
        ({"objective": "reg:gamma"}, "log_value"),
        ({"objective": "reg:tweedie"}, "log_value"),
        ({"objective": "survival:cox"}, "log_value"),
        ({"objective": "reg:logistic"}, "log_odds"),
    ],
    ids=str,
)
def test_xgboost_regressions(lab, settings, units):
    table, target = numbers()
    target = target / target.max() if units == "log_odds" else target
    model = XGBRegressor(**FEW, **settings).fit(table, target)
    assert_exact_on(lab, model, table, margin_of(model), units=units, tolerance=FLOAT32)


@pytest.mark.parametrize(
    ("settings", "classes", "units"),
    [
        ({}, 2, "log_odds"),
        ({"objective": "binary:logitraw"}, 2, "log_odds"),
        ({"objective": "binary:hinge"}, 2, "margin"),
        ({}, 3, "margin"),
        ({"objective": "multi:softmax"}, 3, "margin"),
        ({"multi_strategy": "multi_output_tree"}, 3, "margin"),
        ({"booster": "dart", "rate_drop": 0.5}, 3, "margin"),
    ],
    ids=str,
)
def test_xgboost_classifiers_with_uneven_classes(lab, settings, classes, units):
    table, target = numbers()
    model = XGBClassifier(**FEW, **settings).fit(table, target.clip(0, classes - 1).astype(int))
    assert_exact_on(lab, model, table, margin_of(model), units=units, tolerance=FLOAT32)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_xgboost_with_several_targets_or_labels(lab, strategy):
    table, target = numbers()
    targets = np.c_[target, table.b]
    for kind, fitted_to in ((XGBRegressor, targets), (XGBClassifier, targets > 1.2)):
        model = kind(multi_strategy=strategy, **FEW).fit(table, fitted_to)
        assert_exact_on(lab, model, table, margin_of(model), tolerance=FLOAT32)


def test_rankers_give_a_value(lab):
    table, target = numbers()
    grades = three_classes(target)
    model = xgboost.XGBRanker(**FEW).fit(table, grades, group=[20] * 10)
    assert_exact_on(lab, model, table, units="value", tolerance=FLOAT32)
    model = lightgbm.LGBMRanker(**QUIET).fit(table, grades, group=[20] * 10)
    assert_exact_on(lab, model, table, units="value")


def test_a_lightgbm_forest_is_averaged(lab):
    table, target = numbers()
    forest = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, **QUIET}
    assert_exact_on(lab, LGBMRegressor(**forest).fit(table, target), table, units="value")
    model = LGBMClassifier(**forest).fit(table, target > 2)

    def log_odds(rows):
        return np.diff(np.log(model.predict_proba(rows)))

    assert_exact_on(lab, model, table, log_odds, units="log_odds")


@pytest.mark.parametrize(
    ("model", "classes", "units"),
    [
        (LGBMRegressor(objective="poisson", **QUIET), None, "log_value"),
        (LGBMRegressor(boosting_type="dart", **QUIET), None, "value"),
        (LGBMRegressor(reg_sqrt=True, **QUIET), None, "margin"),
        (LGBMRegressor(min_split_gain=1e9, **QUIET), None, "value"),
        (LGBMClassifier(**QUIET), 2, "log_odds"),
        (LGBMClassifier(sigmoid=2.0, **QUIET), 2, "margin"),
        (LGBMClassifier(**QUIET), 3, "margin"),
        (LGBMClassifier(objective="multiclassova", **QUIET), 3, "margin"),
    ],
)
def test_lightgbm_objectives(lab, model, classes, units):
    table, target = numbers()
    model.fit(table, target.clip(0, classes - 1).astype(int) if classes else target)
    assert_exact_on(lab, model, table, raw_score_of(model), units=units)


def test_lightgbm_s_columns_keep_their_spaces(lab):
    table, labels = data.breast_cancer()
    table = table.iloc[:, :3]
    model = LGBMClassifier(**QUIET).fit(table, labels)
    model_id = lab.register(model, table.iloc[:, ::-1])
    assert_exact(lab, model_id, raw_score_of(model), table[:2], table[-6:])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "scores"),
    [
        (tree.DecisionTreeClassifier(max_depth=4), "predict_proba"),
        (ensemble.RandomForestClassifier(class_weight="balanced", **FEW), "predict_proba"),
        (ensemble.BaggingClassifier(max_samples=4, **FEW), "predict_proba"),
        (ensemble.GradientBoostingClassifier(**FEW), "decision_function"),
        (ensemble.HistGradientBoostingClassifier(max_iter=4), "decision_function"),
        (
            GridSearchCV(ensemble.GradientBoostingClassifier(**FEW), {"max_depth": [1, 3]}, cv=2),
            "decision_function",
        ),
    ],
)
def test_scikit_learn_classifiers(lab, model, scores, classes):
    table, target = numbers()
    model.fit(table, np.array(["low", "mid", "high"])[target.clip(0, classes - 1).astype(int)])
    assert_exact_on(lab, model, table, getattr(model, scores))


def test_a_tuned_threshold_leaves_the_trees_as_they_are(lab):
    table, target = numbers()
    model = TunedThresholdClassifierCV(ensemble.RandomForestClassifier(**FEW), cv=2, thresholds=3)
    assert_exact_on(lab, model.fit(table, target > 2), table, model.predict_proba)


def test_a_forest_with_several_targets_and_one_with_no_split(lab):
    table, target = numbers()
    assert_exact_on(lab, REGRESSORS["forest"]().fit(table, np.c_[target, table.b]), table)
    assert_exact_on(lab, REGRESSORS["forest"]().fit(table, np.full(len(table), 3.0)), table)


def test_a_poisson_histogram_model_adds_up_on_the_log_scale(lab):
    table, target = numbers()
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5).fit(table, target)
    assert_exact_on(lab, model, table, lambda rows: np.log(model.predict(rows)), units="log_value")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (LGBMRegressor(linear_tree=True, **QUIET), "linear models"),
        (ensemble.GradientBoostingRegressor(init=REGRESSORS["forest"](), **FEW), "another model"),
        (ensemble.AdaBoostRegressor(**FEW), "don't add up"),
    ],
)
def test_auto_answers_for_trees_that_do_not_add_up(lab, model, reason):
    table, target = numbers()
    model_id = assert_exact_on(lab, model.fit(table, target), table, method="exact_shap")
    assert reason in reason_against(lab, model_id, "tree_shap")


def test_auto_answers_for_a_calibrated_classifier(lab):
    table, target = numbers()
    model = CalibratedClassifierCV(XGBClassifier(**FEW), cv=2).fit(table, target > 2)
    assert_exact_on(lab, model, table, model.predict_proba, method="exact_shap", tolerance=FLOAT32)


@pytest.mark.parametrize("variant", ["interventional", "path_dependent"])
def test_a_tree_over_a_hundred_levels_deep_is_additive(lab, variant):
    rng = np.random.default_rng(0)
    table = (rng.random((500, 300)) < 0.01).astype(float)
    model = tree.ExtraTreeRegressor(random_state=0).fit(table, rng.normal(size=500))
    assert model.get_depth() > 100
    deepest = table[np.argsort(model.decision_path(table).sum(axis=1).A1)[-3:]]
    options = {"variant": variant}
    result = lab.explain(lab.register(model, table), deepest, method="tree_shap", options=options)
    total = attributions(result).sum(axis=1) + result["explanations"][0]["base_value"]
    np.testing.assert_allclose(total, model.predict(deepest), atol=FLOAT64)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_cover_under_sample_weights_is_the_library_s_own(lab, name):
    table, target = with_category()
    model = REGRESSORS[name]().fit(table, target, sample_weight=0.1 + table.a**3)
    if name == "xgboost":
        matrix = xgboost.DMatrix(table[:8], enable_categorical=True)
        own = model.get_booster().predict(matrix, pred_contribs=True)
    else:
        own = model.predict(table[:8], pred_contrib=True)
    options = {"variant": "path_dependent"}
    result = lab.explain(lab.register(model, table), table[:8], method="tree_shap", options=options)
    atol = tolerance_of(name) * target.max()
    np.testing.assert_allclose(attributions(result), own[:, :-1], atol=atol)
    assert result["explanations"][0]["base_value"] == pytest.approx(own[0, -1], abs=atol)
