import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from tests.support import data
from tests.support.lab import attributions
from whyserve.core.errors import InvalidInput

RNG_SEED = 0


def normal(rows, columns):
    return np.random.default_rng(RNG_SEED).normal(size=(rows, columns))


def linear(lab, table, weights, **spec):
    return lab.register(LinearRegression().fit(table, table @ np.array(weights)), table, **spec)


def quadratic(table):
    a, b, c, d = np.asarray(table).T
    model = make_pipeline(PolynomialFeatures(2), LinearRegression())
    return model.fit(table, 3 * a + a * b - c**2 + 2 * d * (1 + b))


def lime(lab, model_id, rows, seed=0, **options):
    return lab.explain(model_id, rows, method="lime", options=options, seed=seed)


@pytest.mark.parametrize("width", [None, 0.9])
def test_it_converges_to_what_the_lime_package_converges_to(lab, width):
    table = normal(1000, 4) + np.expm1(normal(1000, 1) / 3)  # a wider spread drowns lime in noise
    model = quadratic(table)
    peer = LimeTabularExplainer(table, mode="regression", kernel_width=width, random_state=0)
    theirs = peer.explain_instance(table[0], model.predict, num_samples=400_000)
    result = lime(lab, lab.register(model, table), table[:1], kernel_width=width)

    expected = np.array([value for _, value in sorted(theirs.local_exp[1])])
    size, found = np.abs(expected).max(), result["explanations"][0]
    assert attributions(result).iloc[0].to_numpy() == pytest.approx(expected, abs=0.02 * size)
    assert found["base_value"] == pytest.approx(theirs.intercept[1], abs=0.02 * size)
    assert found["diagnostics"]["r2"] == pytest.approx(theirs.score, abs=0.01)
    assert found["prediction"] == pytest.approx(model.predict(table[:1])[0])
    assert not found["exact"]


@pytest.mark.parametrize("zeros", [50, 5, 1])
@pytest.mark.parametrize(("flag", "effect"), [(0, -3), (1, 3)])
def test_an_undeclared_flag_that_is_mostly_on_gets_its_weight(lab, zeros, flag, effect):
    table = normal(1000, 3)
    table[:, 0] = np.arange(1000) >= zeros
    result = lime(lab, linear(lab, table, [3, 1, 1]), [[flag, 0.1, 0.1]])
    assert attributions(result)["x0"][0] == pytest.approx(effect, abs=0.03)
    assert attributions(result, "condition")["x0"][0] == f"x0 = {flag}"


def test_a_value_that_the_data_never_had_is_measured_at_itself(lab):
    table = normal(1000, 2)
    table[:, 0] = np.arange(1000) % 3
    result = lime(lab, linear(lab, table, [2, 1]), [[7, 0.1]])
    assert attributions(result)["x0"][0] == pytest.approx(2 * (7 - 1), abs=0.03)


def test_a_rare_value_is_weighed_as_in_the_exact_weighted_fit(lab):
    """With flags alone, the limit is a regression over the 16 combinations."""
    shares = np.array([0.005, 0.5, 0.3, 0.995])
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.permutation(1000) < 1000 * share for share in shares]) * 1.0
    corners = np.array(list(np.ndindex(2, 2, 2, 2)), dtype=float)
    model = quadratic(np.vstack([corners, normal(30, 4)]))
    chances = np.where(corners == 1, shares, 1 - shares).prod(axis=1)
    weights = chances * np.exp(-(4 - corners.sum(axis=1)) / (2 * 1.5**2))
    exact = LinearRegression().fit(corners, model.predict(corners), weights)

    result = lime(lab, lab.register(model, table), [[1, 1, 1, 1]])
    assert attributions(result).iloc[0].to_numpy() == pytest.approx(exact.coef_, abs=0.01)
    assert result["explanations"][0]["base_value"] == pytest.approx(exact.intercept_, abs=0.02)


@pytest.mark.parametrize("gaps", [200, 10])
def test_a_gap_is_a_bin_of_its_own(lab, gaps):
    table = normal(1000, 2)
    table[:gaps, 0] = np.nan
    model = DecisionTreeRegressor().fit(table, 5.0 * np.isnan(table[:, 0]))
    result = lime(lab, lab.register(model, table), table[:1])
    assert attributions(result).iloc[0].tolist() == pytest.approx([5, 0], abs=0.02)
    assert attributions(result, "condition")["x0"][0] == "x0 is missing"


@pytest.mark.parametrize(("heavy", "share"), [(0, 0.96), (999, 0.15)])
def test_a_heavy_value_is_a_bin_and_the_rest_are_in_quartiles(lab, heavy, share):
    rest = np.linspace(1.5, 100.5, round(1000 * (1 - share)))
    column = np.concatenate([rest, np.full(1000 - len(rest), heavy)])
    table = np.column_stack([column, normal(1000, 1)])
    result = lime(lab, linear(lab, table, [1, 0]), [[heavy, 0], [60, 0]])
    assert attributions(result, "condition")["x0"].tolist() == [f"x0 = {heavy}", "51 < x0 <= 75.75"]
    inside = [column == heavy, (column > 51) & (column <= 75.75)]
    expected = [column[own].mean() - column[~own].mean() for own in inside]
    assert attributions(result)["x0"].tolist() == pytest.approx(expected, rel=0.03)


def test_a_constant_column_gets_exactly_zero(lab):
    table = normal(300, 3)
    table[:, 1] = 4
    assert attributions(lime(lab, linear(lab, table, [1, 1, 1]), table[:1]))["x1"][0] == 0


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
def test_the_error_bars_cover_the_limit(lab, surrogate):
    table = normal(1000, 4)
    table[:, 3] = np.arange(1000) < 10
    model_id = lab.register(quadratic(table), table)
    rows = table[[0, 500]]
    most = {"linear": 2**19, "tree": 2**16}[surrogate]
    limit = attributions(lime(lab, model_id, rows, 999, samples=most, surrogate=surrogate))
    runs = [
        lime(lab, model_id, rows, seed, samples=1000, surrogate=surrogate) for seed in range(40)
    ]
    errors = np.array([attributions(run) - limit for run in runs])
    stderr = np.array([attributions(run, "stderr") for run in runs])
    assert 0.9 <= (np.abs(errors) <= 1.96 * stderr + 1e-9).mean() <= 0.995


def test_every_condition_is_true_of_its_row(lab):
    table, labels = data.credit()
    rows = table[table.isna().any(axis=1)].head(3).combine_first(table.head(3))[list(table)]
    model_id = lab.register(data.credit_pipeline(), table, labels=labels)
    conditions = attributions(lime(lab, model_id, rows, samples=2000), "condition")
    for (_, row), (_, said) in zip(rows.iterrows(), conditions.iterrows(), strict=True):
        for name, value in row.items():
            if pd.isna(value):
                assert said[name] == f"{name} is missing"
            elif isinstance(value, str):
                assert said[name] == f"{name} = {value}"
            else:
                assert eval(said[name].replace(" = ", " == "), {name: value}), said[name]


def test_a_group_is_drawn_as_a_whole(lab):
    """Its members are always equal, so their difference can't matter."""
    table = normal(500, 3)
    model = LinearRegression().fit(table, table @ [5, -5, 1])
    table[:, 1] = table[:, 0]
    model_id = lab.register(model, table, groups={"pair": ["x0", "x1"]})
    found = attributions(lime(lab, model_id, [[2, 2, 2]])).iloc[0]
    assert abs(found["pair"]) < 0.01
    assert found["x2"] > 1


def test_a_chosen_background_is_the_population(lab):
    model_id = linear(lab, normal(300, 2), [1, 1])
    result = lab.explain(model_id, [[3, 0]], method="lime", background=[[1, 0], [3, 0]])
    assert attributions(result).iloc[0].tolist() == pytest.approx([2, 0], abs=0.01)


def test_max_features_keeps_the_strongest_and_lowers_the_fit(lab):
    model_id = linear(lab, normal(500, 5), [1, 5, 2, 4, 3])
    full, few = (lime(lab, model_id, [[2] * 5], max_features=count) for count in (None, 2))
    assert attributions(full).iloc[0].ne(0).all()
    assert attributions(few).iloc[0].ne(0).tolist() == [False, True, False, True, False]
    assert 0 < r2_of(few) < r2_of(full)


def r2_of(result):
    return result["explanations"][0]["diagnostics"]["r2"]


def test_only_a_poor_fit_is_warned_of(lab):
    flags = (normal(1000, 4) > 0) * 1.0
    parity = DecisionTreeRegressor().fit(flags, flags.sum(axis=1) % 2)
    poor = lime(lab, lab.register(parity, flags), flags[:1])
    good = lime(lab, linear(lab, flags, [1, 2, 3, 4]), flags[:1])
    assert r2_of(poor) < 0.1
    assert "fits poorly" in poor["warnings"][0]
    assert r2_of(good) > 0.999
    assert good["warnings"] == []


@pytest.mark.parametrize("surrogate", ["linear", "tree"])
@pytest.mark.parametrize("width", [1e-6, 0.05])
def test_a_kernel_that_leaves_no_neighbours_is_warned_of(lab, width, surrogate):
    table = normal(500, 12)
    model_id = linear(lab, table, np.ones(12))
    result = lime(lab, model_id, table[:1], kernel_width=width, surrogate=surrogate)
    assert any("kernel_width" in text for text in result["warnings"])


def test_the_tree_finds_the_rule_behind_an_interaction(lab):
    table = pd.DataFrame((normal(1000, 3) > 0) * 1, columns=["late", "young", "other"])
    model = DecisionTreeRegressor().fit(table, 8.0 * table.late * table.young)
    result = lime(lab, lab.register(model, table), [[1, 1, 0]], surrogate="tree")
    found = result["explanations"][0]
    assert set(found["diagnostics"]["rule"].split(" and ")) == {"late = 1", "young = 1"}
    assert found["diagnostics"]["rule_prediction"] == pytest.approx(8)
    assert found["diagnostics"]["r2"] == pytest.approx(1)
    assert found["residual"] == pytest.approx(0, abs=1e-9)
    assert attributions(result)["other"][0] == 0


def test_each_class_has_its_own_surrogate(lab):
    table = normal(600, 3)
    model_id = lab.register(LogisticRegression().fit(table, table.argmax(axis=1)), table)
    fields = {"method": "lime", "units": "probability", "options": {"samples": 2000}}
    together = attributions(lab.explain(model_id, table[:1], outputs=["0", "1", "2"], **fields))
    alone = attributions(lab.explain(model_id, table[:1], outputs=["2"], **fields))
    assert together.sum().to_numpy() == pytest.approx(0, abs=1e-5)
    assert alone.iloc[0].to_numpy() == pytest.approx(together.iloc[2].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("neighborhood", ["bins", "gaussian"])
def test_a_row_gets_the_same_answer_in_any_batch(lab, neighborhood):
    table = normal(300, 3)
    table[:3, 0] = np.nan
    model = HistGradientBoostingRegressor(max_iter=5).fit(table, np.nansum(table, axis=1))
    model_id, options = lab.register(model, table), {"neighborhood": neighborhood, "samples": 500}
    forward = attributions(lime(lab, model_id, table[:5], **options)).to_numpy()
    backward = attributions(lime(lab, model_id, table[4::-1], **options)).to_numpy()
    reseeded = attributions(lime(lab, model_id, table[:5], seed=1, **options)).to_numpy()
    assert forward == pytest.approx(backward[::-1], abs=1e-12)
    assert forward != pytest.approx(reseeded, abs=1e-12)


@pytest.mark.parametrize("size", [1e-60, 1e60])
def test_the_scale_of_the_predictions_only_scales_the_answer(lab, size):
    table = normal(300, 2)
    plain, scaled = (lime(lab, linear(lab, table, [s, 2 * s]), table[:1]) for s in (1, size))
    for field in ("attribution", "stderr"):
        expected = attributions(plain, field).to_numpy()
        assert attributions(scaled, field).to_numpy() / size == pytest.approx(expected, rel=1e-3)


def test_too_few_samples_are_refused_with_the_range(lab):
    table = normal(100, 20)
    with pytest.raises(InvalidInput, match="`samples` must be between 80 and"):
        lime(lab, linear(lab, table, np.ones(20)), table[:1], samples=40)
