import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.methods.games import Polynomial
from tests.support import data
from tests.support.lab import attributions
from tests.support.models import Formula
from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput

BOTH = pytest.mark.parametrize("method", ["exact_shap", "kernel_shap"])


def against_zeros(lab, function, row, method, **fields):
    width = len(row)
    model_id = lab.register(Formula(function), np.eye(width), background=np.zeros((1, width)))
    result = lab.explain(model_id, [row], method=method, **fields)
    assert result["explanations"][0]["exact"]
    return attributions(result).to_numpy()[0]


def symptoms(rows):
    return np.choose(rows.sum(axis=1).astype(int), [0.0, 5.0, 2.0])


@BOTH
@pytest.mark.parametrize(
    ("function", "row", "groups", "known"),
    [
        (symptoms, [1, 1], {}, [1, 1]),
        (lambda rows: rows.max(axis=1), [5, 4, 0], {}, [3, 2, 0]),
        (lambda rows: rows.prod(axis=1), [1, 1, 1], {"ab": ["x0", "x1"]}, [0.5, 0.5]),
    ],
)
def test_known_values(lab, method, function, row, groups, known):
    found = against_zeros(lab, function, row, method, groups=groups)
    np.testing.assert_allclose(found, known, atol=1e-12)


def test_a_model_that_leans_more_on_a_feature_gives_it_no_less(lab):
    def fever_and_cough(rows):
        return 80 * rows[:, 0] * rows[:, 1]

    before = against_zeros(lab, fever_and_cough, [1, 1], "exact_shap")
    after = against_zeros(lab, lambda x: fever_and_cough(x) + 10 * x[:, 1], [1, 1], "exact_shap")
    assert (before.tolist(), after.tolist()) == ([40, 40], [40, 50])


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(width=st.integers(1, 7), size=st.integers(1, 6), seed=st.integers(0, 1000))
def test_it_equals_brute_force_also_where_values_tie(lab, width, size, seed):
    inner = Polynomial(width, 12, min(width, 4), seed)

    def function(rows):
        return np.column_stack([np.sin(inner(rows)), rows.max(axis=1)])

    row, *background = np.random.default_rng(seed).integers(-1, 3, (1 + size, width)) / 2
    background = np.array(background)
    model_id = lab.register(Formula(function), background, background=background)
    found = attributions(lab.explain(model_id, row[None], method="exact_shap"))
    np.testing.assert_allclose(found.T, brute_force_shapley(function, row, background), atol=1e-12)


def test_a_pipeline_equals_brute_force_in_its_raw_columns(lab):
    table, pipeline = data.credit()[0], data.credit_pipeline()
    groups = {"loan": ["Time", "Amount", "Price"], "means": ["Income", "Assets", "Debt", "Home"]}
    row, background = table[table["Income"].isna()].head(1), table.head(5)
    model_id = lab.register(pipeline, table, background=background, groups=groups)
    found = attributions(lab.explain(model_id, row, method="exact_shap", units="probability"))
    truth = brute_force_shapley(lambda x: pipeline.predict_proba(x)[:, 1], row, background, groups)
    np.testing.assert_allclose(found.to_numpy()[0], truth, atol=1e-12)


def test_too_many_players_are_refused_with_the_way_out(lab):
    model_id, row, _ = Polynomial(40, 5, 2).registered(lab, 3)
    with pytest.raises(InvalidInput, match="use kernel_shap"):
        lab.explain(model_id, row[None], method="exact_shap")
    assert lab.explain(model_id, row[None])["method"] == "kernel_shap"
