import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from tests.support import data
from whyserve.core.errors import InvalidInput


def measured(lab, table, labels, **fields):
    model = make_pipeline(data.impute_and_one_hot(), DecisionTreeClassifier(max_depth=1))
    model_id = lab.register(model.fit(table, labels), table, labels=labels)
    result = lab.explain(model_id, method="single_feature_auc", **fields)
    return pd.DataFrame(result["importances"]).set_index("feature")


def either_way(labels, column):
    return 0.5 + abs(roc_auc_score(labels, column) - 0.5)


def test_a_quantity_has_scikit_learns_auc_in_its_better_direction(lab):
    table, labels = data.breast_cancer()
    expected = {name: either_way(labels, column) for name, column in table.items()}
    assert dict(measured(lab, table, labels).importance) == pytest.approx(expected)


def test_many_classes_are_each_scored_against_the_rest(lab):
    table, labels = load_wine(return_X_y=True, as_frame=True)
    each = [either_way(labels == label, table.alcohol) for label in range(3)]
    assert measured(lab, table, labels).importance["alcohol"] == pytest.approx(np.mean(each))
    named = measured(lab, table, labels, outputs=["2"])
    assert named.importance["alcohol"] == pytest.approx(each[2])


def test_categories_are_scored_out_of_fold_and_gaps_count(lab):
    rng = np.random.default_rng(0)
    job = rng.choice(list("abc"), 600)
    labels = job == "b"  # in the middle of the sorted codes
    table = pd.DataFrame(
        {
            "job": job,
            "id": [f"id{at}" for at in range(600)],
            "noise": rng.integers(100, size=600).astype(str),
            "income": np.where(labels, np.nan, rng.normal(size=600)),
            "constant": 1.0,
        }
    )
    found = measured(lab, table, labels).importance
    assert found[["job", "income", "id", "constant"]].tolist() == [1, 1, 0.5, 0.5]
    assert found["noise"] < 0.56


def test_a_group_is_scored_by_its_members_together(lab):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["a", "b"])
    labels = table.a + table.b > 0
    assert measured(lab, table, labels).importance.max() < 0.87
    assert measured(lab, table, labels, groups={"both": ["a", "b"]}).importance["both"] > 0.97


def test_the_error_bars_cover_the_auc_of_the_population(lab):
    labels = np.arange(400) % 2
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 200)) + labels[:, None])
    found = measured(lab, table.add_prefix("x"), labels)
    truth = 0.76025  # Φ(1/√2)
    assert 0.92 <= (abs(found.importance - truth) <= 1.96 * found.stderr).mean() <= 0.99


def test_it_needs_classes_and_labels(lab):
    table, labels = np.arange(8.0).reshape(4, 2), [0, 0, 1, 1]
    for model, message in ((LinearRegression(), "needs classes"), (LogisticRegression(), "labels")):
        with pytest.raises(InvalidInput, match=message):
            lab.explain(lab.register(model.fit(table, labels), table), method="single_feature_auc")
