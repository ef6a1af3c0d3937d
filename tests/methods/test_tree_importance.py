import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from tests.support import data

KINDS = ("weight", "gain", "cover", "total_gain", "total_cover")


@pytest.fixture(scope="module")
def wine():
    return load_wine(return_X_y=True, as_frame=True)


def importances(lab, model_id, kind, **fields):
    result = lab.explain(model_id, method="tree_importance", options={"kind": kind}, **fields)
    return pd.Series({each["feature"]: each["importance"] for each in result["importances"]})


def assert_equal_scores(found, expected):
    """XGBoost leaves out a feature that no tree uses."""
    assert set(expected) <= set(found.index)
    assert_allclose(found, [expected.get(name, 0) for name in found.index], rtol=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"tree_method": "exact", "gamma": 3}, {"booster": "dart", "rate_drop": 0.5}]
)
def test_the_five_kinds_equal_xgboosts_own(lab, wine, settings):
    model = xgboost.XGBClassifier(n_estimators=6, **settings).fit(*wine)
    model_id = lab.register(model, wine[0])
    for kind in KINDS:
        own = model.get_booster().get_score(importance_type=kind)
        assert_equal_scores(importances(lab, model_id, kind), own)


def test_native_categories_and_gaps_count_as_in_xgboost(lab):
    features, status = data.credit()
    table = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    model = xgboost.XGBClassifier(n_estimators=6, enable_categorical=True)
    model_id = lab.register(model.fit(table, status == "bad"), table)
    for kind in KINDS:
        own = model.get_booster().get_score(importance_type=kind)
        assert_equal_scores(importances(lab, model_id, kind), own)


def test_a_named_class_counts_only_its_own_trees(lab, wine):
    model = xgboost.XGBClassifier(n_estimators=6).fit(*wine)
    nodes = model.get_booster().trees_to_dataframe().query("Tree % 3 == 1 and Feature != 'Leaf'")
    found = importances(lab, lab.register(model, wine[0]), "total_gain", outputs=["1"])
    assert_equal_scores(found, nodes.groupby("Feature").Gain.sum().to_dict())


def test_weight_and_total_gain_equal_lightgbms_own(lab, wine):
    model = lightgbm.LGBMClassifier(n_estimators=6, verbose=-1).fit(*wine)
    model_id = lab.register(model, wine[0])
    for kind, theirs in ("weight", "split"), ("total_gain", "gain"):
        own = dict(zip(wine[0], model.booster_.feature_importance(theirs), strict=True))
        assert_equal_scores(importances(lab, model_id, kind), own)


def test_total_gain_is_scikit_learns_impurity_importance_before_scaling(lab, wine):
    model = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(*wine)
    found = importances(lab, lab.register(model, wine[0]), "total_gain")[wine[0].columns]
    assert_allclose(found / found.sum(), model.feature_importances_, atol=1e-12)


def test_encoded_columns_and_groups_pool_their_splits(lab):
    features, status = data.credit()
    table = features[["Home", "Job", "Income", "Amount"]]
    model = make_pipeline(data.impute_and_one_hot(), xgboost.XGBClassifier(n_estimators=5))
    model.fit(table, status == "bad")
    encoded = model[0].get_feature_names_out()
    player = {"Home": "Home", "Job": "means", "Income": "means", "Amount": "Amount"}

    def pooled(kind):
        own = pd.Series(model[1].get_booster().get_score(importance_type=kind))
        return own.groupby(lambda name: player[encoded[int(name[1:])].split("_")[2]]).sum()

    model_id = lab.register(model, table, groups={"means": ["Job", "Income"]})
    expected = pooled("total_gain") / pooled("weight")
    assert_equal_scores(importances(lab, model_id, "gain"), expected.to_dict())


def test_a_tree_with_no_split_gives_zeros(lab, wine):
    model_id = lab.register(DecisionTreeRegressor().fit(wine[0], np.ones(len(wine[0]))), wine[0])
    for kind in KINDS:
        assert importances(lab, model_id, kind).tolist() == [0] * 13
