"""Named axes, and features `by` them, against brute force."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from tests.modalities.models import photos
from tests.support.sequences import AXES, by_lstm, forecast, lstm, windows
from tests.support.truth import brute_force_shapley
from whyserve import Explainer, InvalidInput, Registry

ROWS, TARGETS = windows()
FLAT = ROWS.reshape(-1, 12)
PLACES = np.arange(12).reshape(4, 3)
SERIES = {f"series={name}": PLACES[:, at] for at, name in enumerate(AXES["series"])}
HALVES = {"lag=-4..-3": PLACES[:2], "lag=-2..-1": PLACES[2:]}
CELLS = [f"lag={lag}, series={name}" for lag in AXES["lag"] for name in AXES["series"]]
BY_SERIES = pd.DataFrame(
    FLAT, columns=[f"{s}_{-lag}" for s in AXES["series"] for lag in AXES["lag"]]
)
OUTPUTS = ["q1", "q2", "total"]
CHOICES = [
    ({"by": "series"}, SERIES),
    ({"by": "lag"}, {f"lag={lag}": PLACES[at] for at, lag in enumerate(AXES["lag"])}),
    ({"by": {"lag": 2}}, HALVES),
    ({"by": {"lag": 3}}, {"lag=-4": PLACES[:1], "lag=-3..-1": PLACES[1:]}),
    ({"by": {"lag": 10**18}}, {"lag=-4..-1": PLACES}),
    (
        {"by": {"series": 1, "lag": 2}},
        {
            f"{half}, {name}": np.intersect1d(a, b)
            for half, a in HALVES.items()
            for name, b in SERIES.items()
        },
    ),
    (
        {"by": "series", "groups": {"economy": ["series=growth", "series=inflation"]}},
        {"economy": PLACES[:, [0, 2]], "series=jobless": PLACES[:, 1]},
    ),
]


def found(explanation, field="attribution"):
    return {entry["feature"]: entry[field] for entry in explanation["attributions"]}


def truth_of(predict, row, places, background=FLAT[::10]):
    groups = {name: np.ravel(own).tolist() for name, own in places.items()}
    return dict(zip(groups, brute_force_shapley(predict, row, background, groups), strict=True))


@pytest.fixture(scope="module")
def network():
    return Explainer(lstm(), ROWS, labels=TARGETS, axes=AXES, background=ROWS[::10])


@pytest.fixture(scope="module")
def recursive():
    return Explainer(forecast, ROWS, axes=AXES, outputs=OUTPUTS, background=ROWS[::10])


@pytest.mark.parametrize(("fields", "places"), CHOICES)
def test_an_lstm_has_the_shapley_values_of_its_series_and_windows(network, fields, places):
    (explanation,) = network.explain(ROWS[7:8], **fields).explanations
    assert explanation["exact"]
    assert found(explanation) == pytest.approx(truth_of(by_lstm, FLAT[7], places), abs=1e-5)
    for name, value in found(explanation, "value").items():
        np.testing.assert_allclose(value, FLAT[7, np.ravel(places[name])], rtol=1e-6)


def test_a_recursive_forecast_is_explained_by_horizon_and_in_total(recursive):
    first, second, total = map(found, recursive.explain(ROWS[7:8], by="series").explanations)
    truth = truth_of(lambda flat: forecast(flat.reshape(-1, 4, 3)), FLAT[7], SERIES)
    for name, own in truth.items():
        assert [first[name], second[name], total[name]] == pytest.approx(own, abs=1e-6)
        assert total[name] == pytest.approx(first[name] + second[name], abs=1e-6)


def test_a_row_is_explained_by_series_against_its_own_rival(network):
    result = network.explain(ROWS[7:9], against=ROWS[50:52], by="series")
    for at, explanation in enumerate(result.explanations):
        truth = truth_of(by_lstm, FLAT[7 + at], SERIES, FLAT[[50 + at]])
        assert found(explanation) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("method", ["deep_shap", "deeplift", "integrated_gradients"])
def test_a_gradient_method_sums_its_elements(network, method):
    (whole,) = network.explain(ROWS[:1], method=method).explanations[0]["attributions"]
    sums = {name: np.ravel(whole["elements"])[places].sum() for name, places in SERIES.items()}
    by_series = network.explain(ROWS[:1], method=method, by="series")
    assert found(by_series.explanations[0]) == pytest.approx(sums)


def test_sampled_values_have_error_bars_that_cover(network):
    asked = {"by": {"lag": 1, "series": 1}, "options": {"max_evaluations": 3000}}
    (explanation,) = network.explain(ROWS[7:8], method="kernel_shap", **asked).explanations
    truth = truth_of(by_lstm, FLAT[7], dict(zip(CELLS, range(12), strict=True)))
    errors = [
        (e["attribution"] - truth[e["feature"]]) / e["stderr"] for e in explanation["attributions"]
    ]
    assert len(errors) == 12
    assert np.abs(errors).max() < 3


def test_trees_on_flattened_windows_stay_exact():
    model = GradientBoostingRegressor(n_estimators=10, random_state=0).fit(FLAT, TARGETS)
    given = {"background": FLAT[::10], "groups": {"first": ["x0", "x1"]}}
    explainer = Explainer(model, FLAT, axes=AXES | {"lag": np.arange(-4, 0)}, **given)
    result = explainer.explain(FLAT[7:8], by={"lag": 2}, reasons={"direction": "decrease"})
    (explanation,) = result.explanations
    assert result.method == "tree_shap"
    assert found(explanation) == pytest.approx(truth_of(model.predict, FLAT[7], HALVES))
    assert all(" to " in reason["text"] for reason in explanation["reasons"])
    assert explanation["reasons"]
    cells = explainer.explain(FLAT[7:8], by={"lag": 1, "series": 1}).explanations[0]
    assert found(cells, "value") == pytest.approx(dict(zip(CELLS, FLAT[7], strict=True)))
    assert "first" in found(explainer.explain(FLAT[7:8]).explanations[0])


def test_elements_have_their_names_in_tables_summaries_and_reasons(network):
    result = network.explain(ROWS[7:8], method="deep_shap", reasons={"count": 2}, summarize=True)
    (explanation,), frame = result.explanations, result.to_frame()
    elements = dict(zip(CELLS, np.ravel(explanation["attributions"][0]["elements"]), strict=True))
    assert dict(zip(frame["feature"], frame["attribution"], strict=True)) == elements
    assert {e["feature"]: e["importance"] for e in result.importances} == pytest.approx(
        {name: abs(value) for name, value in elements.items()}
    )
    strongest = sorted(elements, key=elements.get, reverse=True)[:3]
    assert [reason["feature"] for reason in explanation["reasons"]] == strongest[:2]
    assert frame.dropna(subset="reason").sort_values("reason")["feature"].tolist() == strongest[:2]
    others = network.explain(ROWS[7:8], method="deep_shap", reasons={"exclude": strongest[:1]})
    assert others.explanations[0]["reasons"][0]["feature"] == strongest[1]
    assert f"attribution_{CELLS[0]}" in network.transform(ROWS[:1], method="deep_shap").column_names


def test_reasons_are_worded_by_series_and_every_decision_has_one():
    wording = {"series=jobless": {"code": "J", "text": "Unemployment moved by {value:.1f}"}}
    rule = {"threshold": float(np.quantile(forecast(ROWS)[:, 2], 0.1)), "adverse": "above"}
    explainer = Explainer(
        lambda x: forecast(x)[:, 2], ROWS, axes=AXES, reasons=wording, decision=rule
    )
    explanations = explainer.explain(ROWS[:60], by="series", reasons={}).explanations
    above = [(at, e) for at, e in enumerate(explanations) if e["decision"] == "above"]
    assert all(e["reasons"] for _, e in above)
    assert any("against" in e["reasons"][0] for _, e in above)
    at, reason = next((at, r) for at, e in above for r in e["reasons"] if r["code"] == "J")
    moves = ROWS[at, :, 1]
    assert reason["text"] == f"Unemployment moved by {moves.min():.1f} to {moves.max():.1f}"


def test_the_wide_table_and_shaps_form_keep_the_order_of_the_axis(recursive):
    result, names = recursive.explain(ROWS[:3], by="lag"), [f"lag={lag}" for lag in AXES["lag"]]
    table = recursive.transform(ROWS[:3], by="lag").to_pandas().filter(like="attribution_")
    assert list(table) == [f"attribution_{name}" for name in names]
    np.testing.assert_array_equal(table, pd.DataFrame(map(found, result.explanations))[names])
    exported = result.to_shap("total")
    assert exported.feature_names == names
    np.testing.assert_array_equal(exported.values, table[2::3])
    np.testing.assert_allclose(exported.data, ROWS[:3].mean(axis=2), atol=1e-6)


def test_dataset_methods_rank_series(recursive):
    """The forecast doesn't read inflation."""
    ranked = recursive.explain(method="permutation", by="series", outputs=["q1"]).importances
    assert [e["feature"] for e in ranked if e["importance"] == 0] == ["series=inflation"]
    selection = recursive.explain(method="feature_selection", by="series")
    assert selection.details["dropped"] == ["series=inflation"]
    moved = ROWS + np.array([0, 2, 0], np.float32)
    drift = recursive.explain(moved, method="drift", by="series", outputs=["q1"])
    assert drift.details["drifted"] == ["series=jobless"]
    shift = (forecast(moved) - forecast(ROWS))[:, 0].mean()
    assert sum(e["importance"] for e in drift.importances) == pytest.approx(shift, abs=1e-5)


def test_series_interact_as_the_forecast_is_written(recursive):
    result = recursive.explain(ROWS[7:8], method="shap_interactions", by="series", outputs=["q1"])
    (pair,) = result.interactions[0]["pairs"]
    assert pair["features"] == ["series=growth", "series=jobless"]


def test_charts_carry_the_names(recursive, tmp_path):
    asked = [
        (ROWS[:1], {}, "series=inflation"),
        (ROWS[:9], {"outputs": ["q1"]}, "series=inflation"),
        (ROWS[:1], {"by": {"lag": 2}, "top_k": 1}, "What moved each output"),
        (ROWS[:9], {"by": "lag", "outputs": ["q1"]}, "lag=-4"),
    ]
    for rows, fields, expected in asked:
        result = recursive.explain(rows, **fields)
        for name in ("chart.svg", "report.html"):
            result.save(tmp_path / name)
            assert expected in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"by": "day"}, "axes are lag, series"),
        ({"by": {}}, "axes are lag, series"),
        ({"by": {"lag": 0}}, "one step or more"),
        ({"by": {"lag": 2, "day": 1}}, "axes are lag, series"),
        ({"by": "lag", "groups": {"a": ["series=growth"]}}, "no feature 'series=growth'"),
        ({"groups": {"a": ["series=growth"]}}, "features of `by`"),
        ({"by": "lag", "reasons": {"exclude": ["series=growth"]}}, "no such feature"),
    ],
)
def test_a_bad_choice_is_refused_by_name(recursive, fields, said):
    with pytest.raises(InvalidInput, match=said):
        recursive.explain(ROWS[:1], **fields)


@pytest.mark.parametrize(
    ("data", "spec", "said"),
    [
        (ROWS, {"axes": dict(reversed(AXES.items()))}, r"3 series × 4 lag.* \[4, 3\]"),
        (BY_SERIES, {"axes": AXES}, "'growth_3' would be series=jobless"),
        (FLAT, {"axes": {"lag": range(4)}}, "12 columns"),
        (ROWS, {"axes": AXES | {"lag": [1, 2, 3, "3"]}}, "two labels are the same"),
        (ROWS, {"axes": AXES | {"series": "abc"}}, "list"),
        (ROWS, {"axes": AXES, "reasons": {"series=wages": {"code": "W"}}}, "no feature"),
        (ROWS, {"axes": AXES, "groups": {"a": ["series=growth"]}}, "in a request"),
        (photos(), {"axes": {"side": [0]}}, "for a tensor"),
    ],
)
def test_axes_that_do_not_fit_are_refused(data, spec, said):
    with pytest.raises(InvalidInput, match=said):
        Explainer(lambda rows: np.zeros(len(rows)), data, **spec)


def test_by_needs_axes():
    with pytest.raises(InvalidInput, match="no `axes`"):
        Explainer(forecast, ROWS).explain(ROWS[:1], by="series")


def test_square_axes_in_another_order_are_another_version(tmp_path):
    registry, axes = Registry(tmp_path), {"a": range(3), "b": range(3)}
    numbers = [
        registry.register("square", forecast, ROWS[:, 1:], axes=each, if_changed=True).version
        for each in (axes, axes, dict(reversed(axes.items())))
    ]
    assert numbers == [1, 1, 2]
