import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from whyserve.core.errors import InvalidInput


def linear(lab, weights):
    table = np.random.default_rng(0).normal(size=(300, len(weights)))
    model = LinearRegression().fit(table, table @ weights)
    return lab.register(model, table, labels=table @ weights, background=table[:15]), table


def select(lab, model_id, **options):
    return lab.explain(model_id, method="feature_selection", options=options)


def test_the_curve_is_the_metric_with_the_removed_features_masked(lab):
    weights = np.array([0.1, 3, 0, 1, 2])
    model_id, table = linear(lab, weights)
    result = select(lab, model_id)
    details, masked = result["details"], table.copy()
    assert [point["features"] for point in details["curve"]] == [5, 4, 3, 2, 1, 0]
    for point in details["curve"]:
        removed = [int(name[1:]) for name in point["removed"]]
        masked[:, removed] = table[:15, removed].mean(axis=0)
        assert point["score"] == pytest.approx(r2_score(table @ weights, masked @ weights))
    assert (details["selected"], details["dropped"]) == (["x1", "x4", "x3"], ["x0", "x2"])
    assert "not retrained" in result["warnings"][0]


@pytest.mark.parametrize(("tolerance", "count"), [(0, 4), (0.01, 3), (0.15, 2), (5, 0)])
def test_the_tolerance_sets_how_many_stay(lab, tolerance, count):
    model_id, _ = linear(lab, np.array([0.1, 3, 0, 1, 2]))
    assert len(select(lab, model_id, tolerance=tolerance)["details"]["selected"]) == count


def test_the_default_tolerance_follows_the_scale_of_the_target(lab):
    for size in (1e-4, 1e4):
        model_id, _ = linear(lab, np.array([0.001, 3, 1]) * size)
        assert select(lab, model_id, metric="rmse")["details"]["selected"] == ["x1", "x2"]


def test_a_wide_model_gets_its_smallest_set_exactly(lab):
    model_id, _ = linear(lab, 1.0 * (np.arange(100) < 47))
    selected = select(lab, model_id, tolerance=1e-6)["details"]["selected"]
    assert set(selected) == {f"x{at}" for at in range(47)}


@pytest.mark.parametrize("rank_by", ["permutation", "single_feature_auc", "tree_importance"])
def test_each_ranking_finds_the_features_that_the_labels_come_from(lab, rank_by):
    table = np.random.default_rng(0).normal(size=(400, 6))
    labels = table[:, 1] > table[:, 4]
    model = GradientBoostingClassifier(n_estimators=20, random_state=0).fit(table, labels)
    model_id = lab.register(model, table, labels=labels)
    result = select(lab, model_id, rank_by=rank_by)
    assert set(result["details"]["selected"]) == {"x1", "x4"}
    assert result["importances"] == lab.explain(model_id, method=rank_by)["importances"]


def test_a_ranking_that_does_not_suit_the_model_is_refused(lab):
    with pytest.raises(InvalidInput, match="can't rank by tree_importance"):
        select(lab, linear(lab, np.ones(2))[0], rank_by="tree_importance")
