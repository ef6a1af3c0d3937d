"""Random small ensembles from each library, through the registry, against brute force."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.pipeline import make_pipeline

from tests.support import data
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from tests.trees import cover_truth

CLASSES = {"regression": 0, "binary": 2, "multiclass": 3}
PATH_DEPENDENT = {"variant": "path_dependent"}


def random_table(rng, gaps, categories):
    """Values on a grid, so that rows meet thresholds; the label has a three-way interaction."""
    table = pd.DataFrame(rng.integers(-20, 20, (250, 5)) / 10, columns=list("abcde"))
    table["c"] = rng.integers(5, size=len(table)).astype(float)
    label = table.a * table.b * (table.c % 2 - 0.4) + table.d.abs() + table.e * (table.a > 0)
    if gaps:
        table = table.mask(rng.random(table.shape) < [0.15, 0, 0.1, 0.1, 0])
    if categories:
        table["c"] = pd.Categorical.from_codes(table.c.fillna(-1).astype(int), list("vwxyz"))
    return table, label.to_numpy()


def grow(library, classes, rng):
    def of(module, name, **settings):
        kind = getattr(module, name + ("Classifier" if classes else "Regressor"))
        return kind(max_depth=int(rng.integers(3, 9)), random_state=0, **settings)

    count = int(rng.integers(2, 5))
    return {
        "xgboost": lambda: of(xgboost, "XGB", n_estimators=count, enable_categorical=True),
        "lightgbm": lambda: of(
            lightgbm, "LGBM", n_estimators=count, min_child_samples=4, min_data_per_group=4,
            verbose=-1,
        ),
        "histogram": lambda: of(
            ensemble, "HistGradientBoosting", max_iter=count, min_samples_leaf=4
        ),
        "boosting": lambda: of(ensemble, "GradientBoosting", n_estimators=count),
        "forest": lambda: of(ensemble, "RandomForest", n_estimators=count),
        "extra trees": lambda: of(ensemble, "ExtraTrees", n_estimators=count),
        "tree": lambda: of(tree, "DecisionTree"),
    }[library]()  # fmt: skip


def scores(library, model, table):
    """The model's own predictions where its trees add up, with a column for each score."""
    if library == "xgboost":
        found = model.predict(table, output_margin=True)
    elif library == "lightgbm":
        found = model.predict(table, raw_score=True)
    else:
        names = ("decision_function", "predict_proba", "predict")
        found = next(getattr(model, name) for name in names if hasattr(model, name))(table)
    return found.reshape(len(table), -1)


def shapley_by_cover(library, model, row, players, count):
    if library in ("forest", "extra trees", "tree"):
        parts = getattr(model, "estimators_", [model])
        trees = [cover_truth.of_sklearn(part.tree_, 1 / len(parts)) for part in parts]
        return cover_truth.shapley_by_cover(trees, row, players)
    if library == "xgboost":
        trees = cover_truth.of_xgboost(model.get_booster())
    elif library == "lightgbm":
        trees = cover_truth.of_lightgbm(model.booster_)
    elif library == "histogram":
        order = [2, 0, 1, 3, 4]
        trees = [cover_truth.of_histogram(p, order) for each in model._predictors for p in each]
    else:
        rate = model.learning_rate
        trees = [cover_truth.of_sklearn(part.tree_, rate) for part in model.estimators_.ravel()]
    by_score = [cover_truth.shapley_by_cover(trees[k::count], row, players) for k in range(count)]
    return np.column_stack(by_score)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize(
    "library", ["xgboost", "lightgbm", "histogram", "boosting", "forest", "extra trees", "tree"]
)
def test_both_variants_equal_brute_force(lab, library, task, seed):
    rng, classes = np.random.default_rng([seed, *(library + task).encode()]), CLASSES[task]
    native = library in ("xgboost", "lightgbm", "histogram")
    table, label = random_table(rng, gaps=library != "boosting", categories=native)
    label = pd.qcut(label, classes, labels=False) if classes else label
    model = grow(library, classes, rng).fit(table, label)
    background, rows = table[:12], table[12:16]
    groups = {"bc": ["b", "c"]} if seed else {}
    players = [[0], [1, 2], [3], [4]] if seed else [[0], [1], [2], [3], [4]]
    numbers = data.as_numbers(table).to_numpy()[12:16]
    count = scores(library, model, rows).shape[1]
    truths = {
        "interventional": [
            brute_force_shapley(
                lambda mixed: scores(library, model, mixed), rows[at : at + 1], background, groups
            )
            for at in range(len(rows))
        ],
        "path_dependent": [shapley_by_cover(library, model, x, players, count) for x in numbers],
    }
    model_id = lab.register(model, table, background=background, groups=groups)
    outputs = [str(each) for each in range(classes)] or None
    for variant, truth in truths.items():
        expected = np.array(truth).transpose(0, 2, 1)
        if classes == 2 and count == 1:
            expected = np.hstack([-expected, expected])
        options = {"variant": variant}
        result = lab.explain(model_id, rows, method="tree_shap", options=options, outputs=outputs)
        tolerance = (1e-5 if library == "xgboost" else 1e-9) * np.abs(expected).max()
        assert tolerance > 0
        assert_allclose(attributions(result), np.vstack(expected), rtol=0, atol=tolerance)
        assert all(each["exact"] for each in result["explanations"])
        assert max(abs(each["residual"]) for each in result["explanations"]) < tolerance


def test_each_row_is_explained_for_its_own_predicted_class(lab):
    table, label = random_table(np.random.default_rng(0), gaps=True, categories=True)
    model = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1)
    model.fit(table, pd.qcut(label, 4, labels=False))
    result = lab.explain(
        lab.register(model, table), table[:40], method="tree_shap", options=PATH_DEPENDENT
    )
    predicted = model.predict(table[:40])
    own = model.predict(table[:40], pred_contrib=True).reshape(40, 4, -1)[range(40), predicted]
    assert len(set(predicted)) == 4
    assert_allclose(attributions(result), own[:, :-1], atol=1e-10)
    assert_allclose([each["base_value"] for each in result["explanations"]], own[:, -1], atol=1e-10)


def test_a_real_model_by_cover_equals_xgboosts_own_contributions(lab):
    features, price = data.hotel_rates()
    table = data.as_numbers(features)[::5]
    model = xgboost.XGBRegressor(n_estimators=15, max_depth=10).fit(table, price[::5])
    result = lab.explain(
        lab.register(model, table), table[:70], method="tree_shap", options=PATH_DEPENDENT
    )
    own = model.get_booster().predict(xgboost.DMatrix(table[:70]), pred_contribs=True)[:, :-1]
    assert_allclose(attributions(result), own, rtol=0, atol=1e-5 * np.abs(own).max())


def test_a_pipeline_is_exact_in_raw_columns_for_every_kind_of_background(lab):
    features, status = data.credit()
    table = features[["Home", "Job", "Income", "Amount", "Seniority"]]
    boosting = ensemble.GradientBoostingClassifier(n_estimators=10, max_depth=5, random_state=0)
    model = make_pipeline(data.impute_and_one_hot(), boosting).fit(table, status)
    default, named, inline = table[:10], table[10:25], table[25:32]
    row = table[table.Income.isna()][3:4]
    model_id = lab.register(model, table, background=default, backgrounds={"named": named})
    for asked, background in ("default", default), ("named", named), (inline, inline):
        for groups in {}, {"means": ["Job", "Income"]}:
            result = lab.explain(model_id, row, background=asked, groups=groups)
            truth = brute_force_shapley(model.decision_function, row, background, groups)
            assert result["method"] == "tree_shap"
            assert_allclose(attributions(result).iloc[0], truth, rtol=1e-9, atol=1e-12)


def test_a_pipeline_by_cover_treats_a_one_hot_column_as_one_player(lab):
    features, status = data.credit()
    table = features[["Income", "Home", "Job"]]
    grown = tree.DecisionTreeClassifier(max_depth=7, random_state=0)
    model = make_pipeline(data.impute_and_one_hot(), grown).fit(table, status)
    encoded = model[0].get_feature_names_out()
    players = [[at for at, name in enumerate(encoded) if raw in name] for raw in table]
    trees = [cover_truth.of_sklearn(grown.tree_, 1)]
    truth = [cover_truth.shapley_by_cover(trees, x, players) for x in model[0].transform(table[:5])]
    result = lab.explain(
        lab.register(model, table), table[:5], method="tree_shap", options=PATH_DEPENDENT
    )
    assert_allclose(attributions(result), np.array(truth)[..., 1], rtol=1e-9, atol=1e-12)
