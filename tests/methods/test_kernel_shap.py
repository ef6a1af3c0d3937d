import numpy as np
import pytest
from xgboost import XGBClassifier

from tests.methods.games import Polynomial
from tests.support import data
from tests.support.lab import attributions
from whyserve import InvalidInput
from whyserve.methods.kernel_shap import designs


def sample(lab, model_id, row, budget, seed=0, tolerance=0):
    options = {"max_evaluations": budget, "tolerance": tolerance}
    result = lab.explain(model_id, row[None], method="kernel_shap", options=options, seed=seed)
    (explanation,) = result["explanations"]
    assert explanation["diagnostics"]["evaluations"] <= budget
    assert abs(explanation["residual"]) < 1e-5
    return result


def repeated(lab, model_id, row, budget, seeds, tolerance=0):
    """Values and standard errors, with a row for each seed."""
    results = [sample(lab, model_id, row, budget, seed, tolerance) for seed in range(seeds)]
    return [
        np.vstack([attributions(result, field) for result in results])
        for field in ("attribution", "stderr")
    ]


def coverage(values, stderr, truth):
    return (np.abs(values - truth) <= 1.96 * stderr)[stderr > 0].mean()


@pytest.mark.parametrize(
    ("width", "background_rows", "budget"),
    [
        pytest.param(10, 10, 1_500, id="stored designs"),
        pytest.param(10, 10, 450, id="walks"),
        pytest.param(12, 1, 1_200, id="one background row"),
        pytest.param(14, 3, 1_000, id="one design for each game"),
        pytest.param(10, 100, 1_200, id="some of the background"),
    ],
)
def test_it_is_unbiased_and_its_error_bars_are_calibrated(lab, width, background_rows, budget):
    model_id, row, truth = Polynomial(width, 60, 3).registered(lab, background_rows)
    exact = attributions(lab.explain(model_id, row[None], method="exact_shap")).to_numpy()[0]
    np.testing.assert_allclose(exact, truth, atol=1e-10)
    values, stderr = repeated(lab, model_id, row, budget, seeds=200)
    error_of_mean = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    assert error_of_mean.min() > 1e-6
    assert (np.abs(values.mean(axis=0) - exact) < 3.5 * error_of_mean).all()
    assert 0.92 <= coverage(values, stderr, exact) <= 0.99


@pytest.mark.parametrize("tolerance", [0, 0.02])
def test_error_bars_are_calibrated_on_a_real_model(lab, tolerance):
    table, labels = data.breast_cancer()
    model = XGBClassifier(n_estimators=40, max_depth=4, colsample_bynode=0.3, n_jobs=1)
    model_id = lab.register(model.fit(table, labels), table, background=20)
    covered = []
    for row in table.to_numpy()[[3, 100, 250, 400]]:
        truth = attributions(lab.explain(model_id, row[None], method="tree_shap")).to_numpy()
        covered.append(coverage(*repeated(lab, model_id, row, 12_000, 8, tolerance), truth))
    assert 0.92 <= np.mean(covered) <= 0.99


def test_a_thousand_features(lab):
    model_id, row, truth = Polynomial(1000, 1500, 3).registered(lab, 2)
    result = lab.explain(model_id, row[None], method="kernel_shap")
    values, stderr = (attributions(result, f).to_numpy()[0] for f in ("attribution", "stderr"))
    assert np.linalg.norm(values - truth) < 0.15 * np.linalg.norm(truth)
    assert coverage(values, stderr, truth) >= 0.92


@pytest.mark.parametrize("width", [6, 13, 33, 70, 140])
def test_pairwise_interactions_are_found_exactly_by_any_design(lab, width):
    model_id, row, truth = Polynomial(width, 3 * width, 2).registered(lab, 10)
    found = attributions(sample(lab, model_id, row, 90 * width)).to_numpy()[0]
    np.testing.assert_allclose(found, truth, atol=1e-8)


def test_it_is_exact_and_says_so_when_the_budget_covers_every_coalition(lab):
    model_id, row, truth = Polynomial(8, 30, 4).registered(lab, 5)
    enough = 1 + 5 + 5 * (2**8 - 2)
    result = sample(lab, model_id, row, enough)
    assert result["explanations"][0]["exact"]
    assert attributions(result, "stderr").isna().all(axis=None)
    np.testing.assert_allclose(attributions(result).to_numpy()[0], truth, atol=1e-12)
    assert not sample(lab, model_id, row, enough - 1)["explanations"][0]["exact"]


def test_it_stops_at_the_tolerance_or_warns(lab):
    model_id, row, _ = Polynomial(20, 80, 4).registered(lab, 10)
    loose, tight = (sample(lab, model_id, row, 30_000, tolerance=t) for t in (0.1, 1e-5))
    stopped, spent = (result["explanations"][0]["diagnostics"] for result in (loose, tight))
    assert stopped["converged"] and not loose["warnings"]
    assert np.linalg.norm(attributions(loose, "stderr")) <= 0.1 * np.linalg.norm(
        attributions(loose)
    )
    assert stopped["evaluations"] < spent["evaluations"] / 2
    assert not spent["converged"]
    assert "ran out of max_evaluations" in tight["warnings"][0]


def test_a_budget_too_small_for_error_bars_is_refused(lab):
    model_id, row, _ = Polynomial(20, 20, 2).registered(lab, 10)
    with pytest.raises(InvalidInput, match="must be at least 771"):
        sample(lab, model_id, row, 770)
    assert not sample(lab, model_id, row, 771)["explanations"][0]["exact"]


@pytest.mark.parametrize("n_players", [6, 7, 8, 9, 12, 33, 100])
def test_a_stored_design_averaged_over_orders_has_shapleys_weights(n_players):
    """A coalition's size is all that a random order keeps, so this proves that it has no bias."""
    design = designs.design_of(n_players, designs.largest_size(n_players))
    inside, sizes = design.coalitions, design.coalitions.sum(axis=1)
    for size in range(1, n_players):
        weights = design.weights[sizes == size]
        assert weights[inside[sizes == size]].sum() == pytest.approx(1)
        assert weights[~inside[sizes == size]].sum() == pytest.approx(-1)


def test_a_design_of_any_width_has_a_coalition_of_every_size():
    for n_players in range(designs.STORED_WIDTHS[0], designs.STORED_WIDTHS[-1] + 1):
        first = designs._stored_sides(n_players)[: n_players // 2]
        assert first.sum(axis=1).tolist() == [*range(1, n_players // 2 + 1)]


def test_every_stored_design_is_whole():
    stored = designs.stored_designs()
    assert tuple(stored) == designs.STORED_WIDTHS
    for n_players, sides in stored.items():
        assert len(np.unique(sides, axis=0)) == designs.most_pairs(n_players)
