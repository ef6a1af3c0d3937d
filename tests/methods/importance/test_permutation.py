import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import data
from whyserve.core.errors import InvalidInput

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["a", "b", "c"])
WEIGHTS = np.array([3.0, -2.0, 0.5])


def permutation(lab, model_id, rows=None, options=None, **fields):
    return lab.explain(model_id, rows, method="permutation", options=options or {}, **fields)


def by_feature(result, field="importance"):
    return pd.Series({entry["feature"]: entry[field] for entry in result["importances"]})


def binary():
    table, labels = data.credit()
    return data.credit_pipeline(), table[:400], labels[:400]


def multiclass():
    table, labels = load_wine(return_X_y=True, as_frame=True)
    table = table.iloc[:, :5]
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(table, labels), table, labels


def regression():
    table, labels = load_diabetes(return_X_y=True, as_frame=True)
    table = table.iloc[:, :5]
    return LinearRegression().fit(table, labels), table, labels


SCORED = [
    (binary, "auc", "roc_auc"),
    (binary, "log_loss", "neg_log_loss"),
    (binary, "accuracy", "accuracy"),
    (multiclass, "auc", "roc_auc_ovr"),
    (multiclass, "log_loss", "neg_log_loss"),
    (multiclass, "accuracy", "accuracy"),
    (regression, "r2", "r2"),
    (regression, "rmse", "neg_root_mean_squared_error"),
    (regression, "mae", "neg_mean_absolute_error"),
]


@pytest.mark.parametrize(("make", "metric", "scoring"), [SCORED[0], *SCORED[3:]])
def test_it_agrees_with_scikit_learn_within_its_error(lab, make, metric, scoring):
    model, table, labels = make()
    theirs = permutation_importance(
        model, table, labels, scoring=scoring, n_repeats=10, random_state=0
    )
    options = {"metric": metric, "repeats": 100}
    result = permutation(lab, lab.register(model, table, labels=labels), options=options)
    # Ten repeats are too few to show their own spread, which is √10 times that of our hundred.
    error = by_feature(result, "stderr")[list(table)] * np.sqrt(1 + 10)
    assert (abs(by_feature(result)[list(table)] - theirs.importances_mean) <= 3.5 * error).all()
    assert error.max() < 0.15 * theirs.importances_mean.max()


@pytest.mark.parametrize(("make", "metric", "scoring"), SCORED)
def test_zeroing_equals_scikit_learns_score_of_the_zeroed_table(lab, make, metric, scoring):
    model, table, labels = make()
    model_id, score = lab.register(model, table), get_scorer(scoring)
    result = permutation(lab, model_id, table, {"metric": metric, "replace": "zero"}, labels=labels)
    intact = score(model, table, labels)
    assert result["details"]["baseline"][0]["score"] == pytest.approx(abs(intact))
    assert by_feature(result, "stderr").isna().all()
    for name in table.select_dtypes("number"):
        loss = intact - score(model, table.assign(**{name: 0}), labels)
        assert by_feature(result)[name] == pytest.approx(loss, abs=1e-9)
    assert any("commonest category" in text for text in result["warnings"]) == (make is binary)


@pytest.fixture
def linear(lab):
    labels = TABLE @ WEIGHTS
    return lab.register(LinearRegression().fit(TABLE, labels), TABLE, labels=labels)


def test_the_error_bars_cover_the_closed_form(lab, linear):
    truth = 2 * WEIGHTS**2 * TABLE.var(ddof=0) / np.var(TABLE @ WEIGHTS)
    runs = [permutation(lab, linear, seed=seed) for seed in range(150)]
    errors = pd.DataFrame([by_feature(run) - truth for run in runs])
    stderr = pd.DataFrame([by_feature(run, "stderr") for run in runs])
    assert 0.92 <= (errors.abs() <= 1.96 * stderr[list(errors)]).to_numpy().mean() <= 0.99


def test_without_labels_it_is_the_change_of_the_prediction(lab, linear):
    result = permutation(lab, linear, TABLE, {"replace": "zero"})
    assert result["options"]["metric"] == "prediction_change"
    assert dict(by_feature(result)) == pytest.approx(dict((TABLE * WEIGHTS).abs().mean()))


def test_random_draws_evenly_from_the_range(lab, linear):
    result = permutation(lab, linear, TABLE, {"replace": "random", "repeats": 200})
    grid = np.linspace(TABLE.min(), TABLE.max(), 1001)[:, None]
    expected = np.abs((grid - TABLE.to_numpy()) * WEIGHTS).mean(axis=(0, 1))
    assert by_feature(result)[list(TABLE)].to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("replace", ["shuffle", "random"])
def test_a_constant_column_is_exactly_zero_on_subsampled_rows(lab, replace):
    table = pd.concat([TABLE] * 10, ignore_index=True).assign(constant=7.0)
    labels = table.a + np.random.default_rng(1).normal(size=len(table)) > 0
    model_id = lab.register(LogisticRegression().fit(table, labels), table, labels=labels)
    result = permutation(lab, model_id, options={"replace": replace, "metric": "log_loss"})
    assert result["details"]["rows"] < len(table)
    assert by_feature(result)["constant"] == by_feature(result, "stderr")["constant"] == 0


def test_the_order_of_the_rows_changes_nothing(lab, linear):
    labels = TABLE @ WEIGHTS
    backward = permutation(lab, linear, TABLE[::-1], labels=labels[::-1])
    assert backward["importances"] == permutation(lab, linear, TABLE, labels=labels)["importances"]
    assert backward["importances"] == permutation(lab, linear)["importances"]


@pytest.mark.parametrize("method", ["permutation", "feature_selection"])
def test_stored_rows_are_said_to_be_perhaps_training_rows(lab, method):
    labels = TABLE.a + TABLE.c > 0  # the model doesn't get c, and b is pure noise
    seen, held_out = TABLE[["a", "b"]][:150], TABLE[["a", "b"]][150:]
    model = RandomForestClassifier(10, random_state=0).fit(seen, labels[:150])
    model_id = lab.register(model, seen, labels=labels[:150])
    stored = lab.explain(model_id, method=method)
    posted = lab.explain(model_id, held_out, labels=labels[150:], method=method)
    assert by_feature(stored)["b"] > by_feature(posted)["b"] + 0.05
    said = [sum("training rows" in text for text in each["warnings"]) for each in (stored, posted)]
    assert said == [1, 0]


def test_twins_are_named_as_a_group_that_shows_their_joint_importance(lab):
    table, labels = TABLE.assign(twin=np.exp(TABLE.a)), TABLE.a > 0
    model = RandomForestClassifier(30, max_features=1, random_state=0).fit(table, labels)
    model_id = lab.register(model, table, labels=labels)
    apart = permutation(lab, model_id)
    groups = json.loads(apart["warnings"][0].partition('"groups": ')[2])
    assert list(groups.values()) == apart["details"]["correlated"] == [["a", "twin"]]

    together = permutation(lab, model_id, groups=groups)
    assert not any("correlated" in text for text in together["warnings"])
    orders = map(np.random.default_rng(0).permutation, [len(table)] * 30)
    shuffled = (table.assign(a=table.a.values[o], twin=table.twin.values[o]) for o in orders)
    loss = 1 - np.mean([get_scorer("roc_auc")(model, rows, labels) for rows in shuffled])
    joint, error = by_feature(together).iloc[0], by_feature(together, "stderr").iloc[0]
    assert joint == pytest.approx(loss, abs=3 * error)
    assert by_feature(apart)[["a", "twin"]].sum() < joint - 3 * error


def test_categories_that_tell_each_other_are_named_but_ids_are_not(lab):
    codes = np.random.default_rng(0).integers(4, size=(300, 2))
    table = pd.DataFrame(
        {
            "city": np.array(list("wxyz"))[codes[:, 0]],
            "postcode": np.array(list("qspr"))[codes[:, 0]],
            "job": np.array(list("abcd"))[codes[:, 1]],
            "id": [f"id{at}" for at in range(300)],
            "age": TABLE.a,
        }
    )
    model = make_pipeline(data.impute_and_one_hot(), LinearRegression()).fit(table, codes[:, 0])
    result = permutation(lab, lab.register(model, table))
    assert result["details"]["correlated"] == [["city", "postcode"]]


def test_each_output_of_a_regression_has_its_own_ranking(lab):
    labels = TABLE[["a", "b"]].to_numpy()
    model_id = lab.register(LinearRegression().fit(TABLE, labels), TABLE, labels=labels)
    found = permutation(lab, model_id)["importances"]
    used = {(entry["output"], entry["feature"]) for entry in found if entry["importance"] > 1e-9}
    assert used == set(zip(lab.describe(model_id)["outputs"], "ab", strict=True))


def test_a_network_is_measured_like_any_model(lab, linear):
    network = torch.nn.Linear(3, 1, bias=False)
    network.weight.data = torch.tensor(WEIGHTS[None], dtype=torch.float32)
    model_id = lab.register(network, TABLE, labels=TABLE @ WEIGHTS)
    expected = dict(by_feature(permutation(lab, linear)))
    assert dict(by_feature(permutation(lab, model_id))) == pytest.approx(expected, rel=0.15)
    zeroed = [permutation(lab, m, options={"replace": "zero"}) for m in (model_id, linear)]
    assert dict(by_feature(zeroed[0])) == pytest.approx(dict(by_feature(zeroed[1])), rel=1e-5)


@pytest.mark.parametrize(
    ("rows", "options", "labels", "message"),
    [
        (1, {}, None, "one row can't be shuffled"),
        (3, {"metric": "r2"}, None, "r2 needs labels"),
        (3, {"metric": "accuracy"}, [1, 2, 3], "the metrics for a regression are"),
        (3, {"metric": "auc"}, [1, 2, 3], "two values"),
        (3, {}, [1, 1, 1], "R² is undefined"),
    ],
)
def test_what_cannot_be_measured_is_refused(lab, linear, rows, options, labels, message):
    with pytest.raises(InvalidInput, match=message):
        permutation(lab, linear, TABLE[:rows], options, labels=labels)
