"""kernel_shap on calibrated trees, against the Shapley values of the model's own probabilities."""

from functools import cache

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from tests.support import data
from tests.support.truth import brute_force_shapley
from whyserve import Explainer
from whyserve.games import costs, linked
from whyserve.games.columns import ColumnGame
from whyserve.methods import kernel_shap
from whyserve.methods.kernel_shap.sampling import refine

FIELDS = {"units": "probability", "outputs": ["1"]}


@pytest.fixture(autouse=True)
def only_allocated(monkeypatch):
    monkeypatch.setattr(costs, "_PER_LIBRARY_CALL_ROW", 1e9)
    monkeypatch.setattr(ColumnGame, "score", None)
    monkeypatch.setattr(kernel_shap, "refine", None)
    return monkeypatch


@cache
def fitted(kind):
    table, labels = data.lending_club()
    table = data.as_numbers(table[:3000]).iloc[:, :16].assign(unread=np.arange(3000.0))
    model = XGBClassifier(n_estimators=40, max_depth=5, n_jobs=1)
    if kind != "plain":
        model = CalibratedClassifierCV(model, method=kind, cv=2)
    model.fit(table.assign(unread=0.0), (labels[:3000] == "bad").astype(int))
    return model, table, Explainer(model, table, background=30, keep_columns=["unread"])


def sampled(explainer, rows, budget, tolerance=0.0, **fields):
    options = {"max_evaluations": budget, "tolerance": tolerance}
    table = explainer.transform(rows, method="kernel_shap", options=options, **FIELDS | fields)
    return (table.filter(like=name).to_numpy() for name in ("attribution_", "stderr_"))


def exact(explainer, rows, **fields):
    table = explainer.transform(rows, method="exact_shap", **FIELDS | fields)
    return table.filter(like="attribution_").to_numpy()


@pytest.mark.parametrize("kind", ["plain", "sigmoid", "isotonic"])
def test_exact_values_are_those_of_brute_force(kind):
    model, table, explainer = fitted(kind)
    row, background = table[:1], table[-2:]
    groups = {"rest": list(table.columns[9:])}
    truth = brute_force_shapley(model.predict_proba, row, background, groups)[:, 1]
    found = exact(explainer, row, background=background, groups=groups)[0]
    np.testing.assert_allclose(found, truth, atol=1e-4 * np.abs(truth).max())


@pytest.mark.parametrize("kind", ["plain", "sigmoid", "isotonic"])
@pytest.mark.parametrize(
    ("tolerance", "references", "budget"), [(0.05, 30, 8000), (0, 30, 2500), (0, 12, 3300)]
)
def test_it_is_unbiased_and_its_error_bars_cover(kind, tolerance, references, budget):
    _, table, explainer = fitted(kind)
    rows, fields = table[:12], {"background": table[-references:]}
    truth = exact(explainer, rows, **fields)
    runs = [[*sampled(explainer, rows, budget, tolerance, seed=s, **fields)] for s in range(12)]
    values, errors = np.array(runs).swapaxes(0, 1)
    misses, is_sampled = values - truth, errors > 1e-9
    np.testing.assert_allclose(misses.sum(axis=2), 0, atol=1e-6)
    np.testing.assert_allclose(misses[~is_sampled], 0, atol=1e-6)
    assert 0.93 <= (np.abs(misses) <= 1.96 * errors)[is_sampled].mean() <= 0.99
    # With no bias, the mean of 12 runs has a twelfth of one run's squared error.
    assert 12 * (misses.mean(axis=0) ** 2).mean() < 2 * (misses**2).mean()
    assert not values[..., -1].any()  # the trees never split on it


def test_it_has_less_error_than_even_shares(only_allocated):
    _, table, explainer = fitted("sigmoid")
    rows, truth = table[:20], exact(explainer, table[:20])
    allocated, _ = sampled(explainer, rows, 15_000, 1e-4)
    only_allocated.setattr(kernel_shap, "refine", refine)
    only_allocated.setattr(kernel_shap, "can_allocate", lambda *_: False)
    even, _ = sampled(explainer, rows, 15_000, 1e-4)
    assert ((allocated - truth) ** 2).sum() < ((even - truth) ** 2).sum()


def test_it_keeps_to_its_budget_and_stops_at_the_tolerance():
    _, table, explainer = fitted("sigmoid")

    def spent(tolerance):
        options = {"max_evaluations": 20_000, "tolerance": tolerance}
        result = explainer.explain(table[:5], method="kernel_shap", options=options, **FIELDS)
        assert not result.warnings
        return np.array([each["diagnostics"]["evaluations"] for each in result.explanations])

    assert ((spent(0) > 18_000) & (spent(0) <= 20_000)).all()
    assert np.median(spent(0.2)) < 5_000


def test_a_rows_numbers_depend_on_no_batch_and_on_no_limit_of_memory(only_allocated):
    _, table, explainer = fitted("isotonic")
    together = [each[3] for each in sampled(explainer, table[:5], 9000)]
    alone = [each[0] for each in sampled(explainer, table[3:4], 9000)]
    np.testing.assert_array_equal(alone, together)
    only_allocated.setattr(linked, "_KEPT_TERMS", 0)
    only_allocated.setattr(linked, "_NODES_AT_ONCE", 5000)
    only_allocated.setattr(kernel_shap.allocation, "_NUMBERS_AT_ONCE", 700)
    in_pieces = [each[0] for each in sampled(explainer, table[3:4], 9000)]
    np.testing.assert_allclose(in_pieces, together, atol=1e-12)


@pytest.mark.parametrize("references", [63, 64, 65, 128, 131])
def test_deep_trees_against_any_number_of_references(references):
    """One column peels off a row at a time, so the trees are deeper than the walk's first stack."""
    rng = np.random.default_rng(0)
    table = np.column_stack([np.arange(400.0), rng.integers(2, size=(400, 2))])
    forest = RandomForestClassifier(1, bootstrap=False, max_features=None, random_state=0)
    model = CalibratedClassifierCV(forest, ensemble=False, cv=2).fit(table, np.arange(400) % 2)
    background = table[rng.choice(400, references, replace=False)]
    found = Explainer(model, table).transform(table[:1], background=background, **FIELDS)
    values = [found[name][0].as_py() for name in found.column_names if "attribution_" in name]
    truth = brute_force_shapley(model.predict_proba, table[:1], background)[:, 1]
    np.testing.assert_allclose(values, truth, atol=1e-12)
