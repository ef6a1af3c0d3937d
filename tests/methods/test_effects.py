"""Partial dependence and ALE, against the model itself, scikit-learn and closed forms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.inspection import partial_dependence
from sklearn.tree import DecisionTreeRegressor

from tests.methods.models import TABLE, risk
from whyserve import InvalidInput, TooLarge
from whyserve.presentation.charts.effects import effect_chart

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


@pytest.mark.parametrize("method", ["partial_dependence", "ale"])
def test_a_bump_in_a_column_that_is_mostly_zero_is_shown(lab, method):
    table = pd.DataFrame({"gain": np.concatenate([np.zeros(1_920), np.linspace(50, 9_764, 80)])})
    model_id = lab.register(lambda t: 1.0 * t.gain.between(2_000, 6_000), table)
    (entry,) = effects(lab, model_id, None, method)
    grid, values = np.array(entry["grid"]), np.array(entry["values"])
    assert (len(grid), entry["counts"][0]) == (20, 1_920)
    np.testing.assert_allclose(values - values[0], (grid >= 2_000) & (grid <= 6_000), atol=1e-12)


@pytest.mark.parametrize("method", ["partial_dependence", "ale"])
@pytest.mark.parametrize(("levels", "omitted"), [(50, 0), (250, 150)])
def test_the_last_of_many_categories_is_shown_if_it_matters(lab, method, levels, omitted):
    shops = [f"s{at:03}" for at in range(levels)]
    table = pd.DataFrame({"shop": shops * 8, "x": np.arange(8.0).repeat(levels)})
    model_id = lab.register(lambda t: 3.0 * (t.shop == shops[-1]) * (1 + t.x), table)
    options = {"features": ["shop", ["x", "shop"]]}
    result = lab.explain(model_id, method=method, options=options)
    curve, surface = result["effects"]
    assert (len(curve["grid"]), curve["omitted"]) == (levels - omitted, [omitted])
    assert curve["grid"][np.argmax(curve["values"])] == shops[-1]
    assert np.ptp(curve["values"]) == pytest.approx(13.5)
    assert shops[-1] in surface["grid"][1]
    assert surface["omitted"] == [0, levels - 20]
    assert f"left out: {levels - 20} more" in result["warnings"][-1]
    bars = effect_chart(result, curve)["data"]["values"]
    assert shops[-1] in [bar["label"] for bar in bars]


@pytest.mark.parametrize("parsed", [False, True])
def test_ale_crosses_intervals_that_hold_no_rows(lab, parsed):
    table = pd.DataFrame({"x": np.concatenate([np.linspace(0, 1, 50), np.linspace(3.1, 4, 50)])})
    whole = pd.DataFrame({"x": np.arange(7.0)})
    model = DecisionTreeRegressor().fit(whole, 2 * whole.x) if parsed else lambda t: 2 * t.x
    model_id = lab.register(model, table)
    for grid in ([0, 1, 2, 3, 4], [5, 6]):
        (entry,) = effects(lab, model_id, None, "ale", grid={"x": grid})
        np.testing.assert_allclose(np.diff(entry["values"]), 2)


def test_an_empty_interval_has_the_slope_of_the_rows_nearest_to_it(lab):
    x = np.concatenate([np.linspace(0, 0.9, 50), np.linspace(3.1, 4, 50)])
    table = pd.DataFrame({"x": x, "slope": np.where(x < 2, 1.0, 5.0)})
    model_id = lab.register(lambda t: t.x * t.slope, table)
    (entry,) = effects(lab, model_id, None, "ale", features=["x"], grid={"x": [0, 1, 2, 3, 4]})
    np.testing.assert_allclose(np.diff(entry["values"]), [1, 1, 5, 5])


def test_an_ale_surface_of_correlated_columns_fills_its_empty_cells(lab):
    table = NORMAL.assign(b=NORMAL.a + NORMAL.b / 4)
    model_id = lab.register(lambda t: t.a * t.b + t.a**2, table)
    (entry,) = effects(lab, model_id, None, "ale", features=[["a", "b"]], grid=8)
    assert entry["counts"][0][-1] == 0
    steps = np.outer(*map(np.diff, entry["grid"]))
    np.testing.assert_allclose(np.diff(np.diff(entry["values"], axis=0)), steps)


def test_a_step_between_two_categories_uses_the_rows_of_both(lab):
    table = pd.DataFrame({"kind": list("abc") * 20, "z": [0.0, 1.0, 2.0] * 20})
    model_id = lab.register(lambda t: t.kind.map({"a": 0, "b": 1, "c": 2}) * t.z, table)
    (entry,) = effects(lab, model_id, None, "ale", features=["kind"])
    assert entry["grid"] == list("abc")
    np.testing.assert_allclose(np.diff(entry["values"]), [0.5, 1.5])


def test_an_ale_surface_of_categories_is_the_interaction_of_an_analysis_of_variance(lab):
    cells = np.random.default_rng(0).normal(size=(3, 4))
    shares = np.array([1, 2, 5]), np.array([1, 1, 3, 2])
    table = pd.MultiIndex.from_product(
        [np.arange(len(each)).repeat(each) for each in shares], names=["p", "q"]
    ).to_frame(index=False)
    model_id = lab.register(lambda t: cells[t.p, t.q], table, categorical=["p", "q"])
    (entry,) = effects(lab, model_id, None, "ale", features=[["p", "q"]])
    cells = cells - np.average(cells, 0, shares[0])
    cells = cells - np.average(cells, 1, shares[1])[:, None]
    np.testing.assert_allclose(entry["values"], cells[np.ix_(*entry["grid"])], atol=1e-12)


def test_what_cannot_be_drawn_is_refused_at_once(shelf):
    model_id = shelf.model("boosted")
    with pytest.raises(InvalidInput, match="no column 'Age'"):
        effects(shelf, model_id, None, features=["Age"])
    with pytest.raises(InvalidInput, match=r"grid\.Time: expected a number"):
        effects(shelf, model_id, None, grid={"Time": ["long"]})
    with pytest.raises(TooLarge):
        effects(shelf, model_id, None, features=[["Time", "Income"]], grid=1_000)
