"""Partial dependence and ALE, against the model itself, scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.inspection import partial_dependence

from tests.methods.models import TABLE, risk
from whyserve import InvalidInput, TooLarge

NORMAL = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))


def effects(lab, model_id, rows, method="partial_dependence", units=None, **options):
    return lab.explain(model_id, rows, method=method, units=units, options=options)["effects"]


@pytest.mark.parametrize("name", ["boosted", "forest", "categories", "calibrated", "network"])
def test_each_point_is_the_models_own_mean(shelf, name):
    rows = TABLE[:130]
    found = effects(shelf, shelf.model(name), rows, units="probability", grid=5, ice=2)
    assert [entry["features"] for entry in found] == [[column] for column in TABLE]
    for entry in found:
        (feature,) = entry["features"]
        assert (None in entry["grid"]) == rows[feature].isna().any()
        each = [
            risk(name)(rows.assign(**{feature: np.nan if x is None else x})) for x in entry["grid"]
        ]
        np.testing.assert_allclose(entry["values"], np.mean(each, axis=1), atol=1e-6)
        np.testing.assert_allclose(entry["ice"], np.transpose(each)[:2], atol=1e-6)
        assert sum(entry["counts"]) == len(rows) or feature == "Home"


@pytest.mark.parametrize("features", [["a"], ["c", "b"]])
def test_it_agrees_with_scikit_learn(lab, features):
    model = GradientBoostingRegressor(n_estimators=20).fit(NORMAL, NORMAL.a + NORMAL.b * NORMAL.c)
    theirs = partial_dependence(
        model,
        NORMAL,
        features,
        method="brute",
        kind="both",
        grid_resolution=70 // len(features) ** 3,
    )
    grid = {
        name: values.tolist() for name, values in zip(features, theirs["grid_values"], strict=True)
    }
    (entry,) = effects(
        lab, lab.register(model, NORMAL), NORMAL, features=[features], grid=grid, ice=3
    )
    np.testing.assert_allclose(entry["values"], theirs["average"][0], atol=1e-9)
    np.testing.assert_allclose(entry["ice"], theirs["individual"][0, :3], atol=1e-9)


def test_several_classes_and_a_column_that_hardly_varies(lab):
    table = NORMAL.assign(c=[1.0] + [0.0] * 299, d=7.0)
    model = GradientBoostingClassifier(n_estimators=5).fit(table, NORMAL.to_numpy().argmax(axis=1))
    model_id = lab.register(model, table)
    for entry in effects(lab, model_id, None):
        (feature,), output = entry["features"], int(entry["output"])
        own = [
            model.decision_function(table.assign(**{feature: x}))[:, output].mean()
            for x in entry["grid"]
        ]
        np.testing.assert_allclose(entry["values"], own, atol=1e-9)
    assert [e["values"] for e in effects(lab, model_id, None, "ale", features=["d"])] == [[0]] * 3


def test_ale_of_a_sum_is_each_term_though_its_columns_are_correlated(lab):
    table = NORMAL.assign(b=NORMAL["a"] + NORMAL["b"] / 10)
    model_id = lab.register(lambda t: 3 * t.a + t.b**2 + 2 * t.a * t.c * 0, table)
    line, bowl, flat = effects(lab, model_id, table, "ale", grid=40)
    np.testing.assert_allclose(line["values"], 3 * (np.array(line["grid"]) - table.a.mean()))
    np.testing.assert_allclose(np.diff(bowl["values"]), np.diff(np.square(bowl["grid"])))
    np.testing.assert_allclose(flat["values"], 0, atol=1e-12)


def test_an_ale_surface_holds_only_the_interaction(lab):
    model_id = lab.register(lambda t: 5 * t.a + t.c + t.a * t.b, NORMAL)
    product, none = effects(lab, model_id, NORMAL, "ale", features=[["a", "b"], ["a", "c"]], grid=4)
    steps = np.outer(*map(np.diff, product["grid"]))
    np.testing.assert_allclose(np.diff(np.diff(product["values"], axis=0)), steps)
    np.testing.assert_allclose(none["values"], 0, atol=1e-9)


def test_ale_from_the_trees_is_that_of_the_model(shelf):
    rows = TABLE[:200]
    as_function = shelf.register(
        lambda t: np.column_stack([1 - risk("boosted")(t), risk("boosted")(t)]),
        TABLE,
        task="classification",
    )
    parsed, played = (
        effects(shelf, each, rows, "ale", "probability")
        for each in (shelf.model("boosted"), as_function)
    )
    for ours, truth in zip(parsed, played, strict=True):
        assert ours["grid"] == truth["grid"]
        np.testing.assert_allclose(ours["values"], truth["values"], atol=1e-9)


def test_what_cannot_be_drawn_is_refused_at_once(shelf):
    model_id = shelf.model("boosted")
    with pytest.raises(InvalidInput, match="no column 'Age'"):
        effects(shelf, model_id, None, features=["Age"])
    with pytest.raises(InvalidInput, match=r"grid\.Time: expected a number"):
        effects(shelf, model_id, None, grid={"Time": ["long"]})
    with pytest.raises(TooLarge):
        effects(shelf, model_id, None, features=[["Time", "Income"]], grid=1_000)
