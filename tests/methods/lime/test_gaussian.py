import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from tests.support import data
from tests.support.lab import attributions

TABLE = np.random.default_rng(0).normal(size=(400, 3)) * [1, 30, 0.02] + [0, 1000, 0]
WEIGHTS = np.array([2.0, -0.5, 40.0])


def gaussian(lab, model_id, rows, **options):
    return lab.explain(
        model_id, rows, method="lime", options={"neighborhood": "gaussian"} | options
    )


@pytest.fixture
def linear(lab):
    return lab.register(LinearRegression().fit(TABLE, TABLE @ WEIGHTS + 7), TABLE)


def test_raw_units_give_back_the_coefficients(lab, linear):
    result = gaussian(lab, linear, TABLE[:2], standardize=False)
    assert attributions(result).to_numpy() == pytest.approx(np.tile(WEIGHTS, (2, 1)), rel=1e-6)
    found = result["explanations"][0]
    assert (found["base_value"], found["residual"]) == (None, None)
    assert found["diagnostics"]["r2"] == pytest.approx(1)
    assert result["warnings"] == []


def test_by_default_a_slope_is_for_one_standard_deviation(lab, linear):
    result = gaussian(lab, linear, TABLE[:1])
    expected = WEIGHTS * TABLE.std(axis=0)
    assert attributions(result).iloc[0].to_numpy() == pytest.approx(expected, rel=1e-6)
    defaults = {"samples": 5000, "scale": 0.1, "kernel_width": 0.75}
    assert defaults.items() <= result["options"].items()


def test_slopes_are_the_gradient_of_a_curved_model(lab):
    table = np.random.default_rng(0).normal(size=(100, 2))
    model = make_pipeline(PolynomialFeatures(2), LinearRegression())
    model.fit(table, table[:, 0] ** 2 + 3 * table.prod(axis=1))
    result = gaussian(lab, lab.register(model, table), [[1, 2]], standardize=False)
    assert attributions(result).iloc[0].tolist() == pytest.approx([8, 3], abs=0.01)


def test_a_group_takes_one_step_together(lab, linear):
    fields = {"neighborhood": "gaussian", "standardize": False}
    result = lab.explain(
        linear, TABLE[:1], method="lime", options=fields, groups={"pair": ["x0", "x1"]}
    )
    assert attributions(result).iloc[0].tolist() == pytest.approx([1.5, 40], rel=1e-6)


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
def test_a_category_gets_its_effect_against_the_others(lab, surrogate):
    table = pd.DataFrame({"size": TABLE[:, 0], "home": ["rent", "own"] * 200})
    model = make_pipeline(data.impute_and_one_hot(), LinearRegression())
    model.fit(table, 2 * table["size"] + 5 * (table.home == "rent"))
    result = gaussian(lab, lab.register(model, table), table[:1], surrogate=surrogate)
    assert attributions(result)["home"][0] == pytest.approx(5)
    assert attributions(result, "condition")["home"][0] == "home = rent"
    assert "no slope" in result["warnings"][0]


@pytest.fixture
def step(lab):
    return lab.register(DecisionTreeRegressor().fit([[0, 0], [2, 0]], [0, 6]), TABLE[:, [0, 2]])


def test_a_flat_neighbourhood_says_so(lab, step):
    result = gaussian(lab, step, [[5, 0]])
    assert attributions(result).iloc[0].tolist() == [0, 0]
    assert "Raise `scale`" in result["warnings"][0]


def test_the_tree_finds_a_threshold_near_the_row(lab, step):
    found = gaussian(lab, step, [[1.05, 0]], surrogate="tree")["explanations"][0]["diagnostics"]
    name, sign, threshold = found["rule"].split()
    assert (name, sign) == ("x0", ">")
    assert float(threshold) == pytest.approx(1, abs=0.001)
    assert found["rule_prediction"] == pytest.approx(6)
