"""Ordinary inputs on which other tools go wrong without a word."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBRegressor

from tests.support.lab import attributions
from tests.support.models import REFUSE, Formula, Stage, actor_rows
from whyserve import InvalidInput

RNG = np.random.default_rng(0)
TOTAL = Formula(lambda x: x.sum(axis=1))
SHAPLEY = ["exact_shap", "kernel_shap"]


@pytest.mark.parametrize("method", SHAPLEY)
def test_no_hidden_selection_of_ten_features(lab, method):
    model_id = lab.register(Formula(lambda x: x @ np.arange(1, 12)), np.zeros((2, 11)))
    found = attributions(lab.explain(model_id, np.ones((1, 11)), method=method))
    np.testing.assert_allclose(found.iloc[0], np.arange(1, 12))


@pytest.mark.parametrize("method", SHAPLEY)
def test_an_integer_background_does_not_truncate_the_row(lab, method):
    model_id = lab.register(TOTAL, np.zeros((2, 3), dtype=int))
    found = attributions(lab.explain(model_id, [[0.9, 0.5, 2.5]], method=method))
    np.testing.assert_allclose(found.iloc[0], [0.9, 0.5, 2.5])


def test_columns_are_matched_by_name(lab):
    data = pd.DataFrame(RNG.normal(size=(50, 3)), columns=["a", "b", "c"])
    model = XGBRegressor(n_estimators=5, n_jobs=1).fit(data, data["a"])
    model_id = lab.register(model, data[["c", "a", "b"]])
    shuffled = data[["b", "c", "a"]][:3]
    for rows in (shuffled, shuffled.to_dict("records")):
        served = [e["prediction"] for e in lab.explain(model_id, rows)["explanations"]]
        assert served == pytest.approx(model.predict(data[:3]), abs=1e-6)


def test_a_short_row_is_refused_before_the_model_sees_it(lab):
    data = RNG.normal(size=(50, 29))
    model_id = lab.register(XGBRegressor(n_estimators=2, n_jobs=1).fit(data, data[:, 0]), data)
    with pytest.raises(InvalidInput, match="29 columns, but the row has 10"):
        lab.explain(model_id, [[1.0] * 10])


def test_all_of_a_large_background_is_used(lab):
    background = RNG.normal(size=(600, 3))
    model_id = lab.register(TOTAL, background[:5], background=background)
    for given in (None, background):
        result = lab.explain(model_id, [[0, 0, 0]], background=given)
        assert result["background"]["rows"] == 600
        np.testing.assert_allclose(attributions(result).iloc[0], -background.mean(axis=0))


def test_memory_is_bounded_whatever_the_budget(lab):
    data = RNG.normal(size=(200, 50))
    model_id = lab.register(Formula(lambda x: np.tanh(x.sum(axis=1))), data, background=200)
    options = {"max_evaluations": 1_500_000, "tolerance": 0}  # 600 MB if it were held at once
    tracemalloc.start()
    result = lab.explain(model_id, data[:1] + 1, method="kernel_shap", options=options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["explanations"][0]["diagnostics"]["evaluations"] > 1_000_000
    assert peak < 128 * 2**20


@pytest.mark.parametrize("method", ["kernel_shap", "lime"])
def test_the_seed_alone_decides_a_sampled_answer(lab, method):
    data = RNG.normal(size=(40, 20))
    model_id = lab.register(Formula(lambda x: np.tanh(x.sum(axis=1))), data, background=5)
    options = {"max_evaluations": 1000} if method == "kernel_shap" else {"samples": 1024}
    *same, other = (
        lab.explain(model_id, data[:1], method=method, options=options, seed=seed)["explanations"]
        for seed in (7, 7, 7, 8)
    )
    assert same[0] == same[1] == same[2] != other


def test_the_row_that_a_model_refuses_is_named(lab, tmp_path):
    Stage(lab.registry, tmp_path)
    with pytest.raises(InvalidInput, match="this cue is not allowed") as refusal:
        lab.explain("actor", actor_rows(7, {5: REFUSE}))
    assert refusal.value.errors[0]["loc"] == ["instances", 5]
