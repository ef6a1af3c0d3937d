"""Counterfactuals, against exhaustive search with the model itself."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from tests.methods.models import TABLE, fitted, risk
from tests.support.lab import as_json
from whyserve import InvalidInput

MUTABLE = ["Seniority", "Home", "Time", "Expenses"]
LIMITS = {"Expenses": {"max": 70, "direction": "decrease"}, "Seniority": {"max": 20}}
LINE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))


def ask(lab, model_id, rows, units=None, **options):
    result = lab.explain(model_id, rows, method="counterfactual", units=units, options=options)
    return result, result["counterfactuals"]


def changed(row, plan):
    return row | {
        change["feature"]: change["to"] for change in json.loads(json.dumps(plan))["changes"]
    }


def cheapest_by_set(predict, row, scales, most, limit):
    """Every allowed value of every set of columns."""
    allowed = {
        "Seniority": range(21),
        "Home": TABLE["Home"].dropna().unique(),
        "Time": TABLE["Time"].unique(),  # it has few
        "Expenses": range(TABLE["Expenses"].min(), min(70, row["Expenses"]) + 1),
    }
    best = {}
    for names in (s for size in range(1, most + 1) for s in itertools.combinations(MUTABLE, size)):
        values = [[value for value in allowed[name] if value != row[name]] for name in names]
        grid = pd.DataFrame(itertools.product(*values), columns=list(names))
        if len(grid):
            costs = sum(
                (grid[n] - row[n]).abs() / scales[n] if n in scales else 1.0 + 0 * grid.index
                for n in names
            )
            rows = pd.DataFrame([row] * len(grid)).assign(**grid).astype({"Income": float})
            best[names] = np.where(predict(rows) <= limit, costs, np.inf).min()
    return best


@pytest.mark.parametrize(
    "name", ["boosted", "xgboost", "forest", "calibrated", "categories", "linear"]
)
def test_a_proof_agrees_with_exhaustive_search(shelf, name):
    rows = as_json(TABLE[risk(name)(TABLE) > 0.35][:4])
    options = {"target": {"max": 0.2}, "mutable": MUTABLE, "constraints": LIMITS, "count": 2}
    result, entries = ask(shelf, shelf.model(name), rows, "probability", **options)
    for row, entry in zip(rows, entries, strict=True):
        best = cheapest_by_set(risk(name), row, result["details"]["scales"], 3, 0.2)
        useful = [c for s, c in best.items() if all(c < best[o] for o in best if set(o) < set(s))]
        expected = sorted(cost for cost in useful if cost < np.inf)[:2]
        assert [plan["cost"] for plan in entry["plans"]] == pytest.approx(expected)
        assert entry["status"] == ("optimal" if expected else "impossible")
        for plan in entry["plans"]:
            own = risk(name)(pd.DataFrame([changed(row, plan)]).astype({"Income": float}))[0]
            assert plan["prediction"] == pytest.approx(own, abs=1e-6)
            assert own <= 0.2


def test_a_search_is_valid_and_close_to_the_cheapest(shelf):
    model_id, rows = shelf.model("network"), as_json(TABLE[risk("network")(TABLE) > 0.35][:6])
    options = {"target": {"max": 0.2}, "mutable": MUTABLE, "constraints": LIMITS}
    result, entries = ask(shelf, model_id, rows, "probability", **options)
    for row, entry in zip(rows, entries, strict=True):
        best = min(
            cheapest_by_set(risk("network"), row, result["details"]["scales"], 3, 0.2).values()
        )
        assert entry["status"] == ("found" if best < np.inf else "not_found")
        for plan in entry["plans"]:
            after = changed(row, plan)
            assert best - 1e-9 <= plan["cost"] <= 1.15 * best
            assert after["Expenses"] <= row["Expenses"]
            assert {type(after[name]) for name in ("Seniority", "Time", "Expenses")} == {int}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make", [lambda: XGBRegressor(n_estimators=5), lambda: DecisionTreeRegressor()]
)
def test_a_plan_at_a_threshold_still_crosses_after_json(lab, make, dtype):
    table = LINE.astype(dtype)
    model = make().fit(table, table["a"] > 0.1)
    rows = [{"a": -1.0, "b": 0.0, "c": 0.0}, {"a": 2.0, "b": 0.0, "c": 0.0}]
    model_id = lab.register(model, table, decision={"threshold": 0.5})
    for row, entry, side in zip(rows, ask(lab, model_id, rows)[1], (1, -1), strict=True):
        after = pd.DataFrame([changed(row, entry["plans"][0])]).astype(dtype)
        assert entry["status"] == "optimal"
        assert side * (model.predict(after)[0] - 0.5) > 0
        assert side * (model.predict(after - np.array([side * 1e-6, 0, 0]))[0] - 0.5) < 0


def test_a_weighted_sum_has_its_closed_form(lab):
    model_id = lab.register(LinearRegression().fit(LINE, LINE @ [1, 4, 2]), LINE)
    limits = {"b": {"max": 0.5}}
    result, (entry,) = ask(lab, model_id, [[0, 0, 0]], target={"min": 3}, constraints=limits)
    (plan,) = entry["plans"]
    assert {c["feature"]: c["to"] for c in plan["changes"]} == pytest.approx({"b": 0.5, "c": 0.5})
    scales = (LINE - LINE.median()).abs().median()
    assert result["details"]["scales"] == pytest.approx(scales.to_dict())
    assert plan["cost"] == pytest.approx(0.5 / scales["b"] + 0.5 / scales["c"])
    assert plan["prediction"] >= 3
    statuses = [
        ask(lab, model_id, [[0, 0, 0]], target=t)[1][0]["status"] for t in ({"min": 99}, {"max": 1})
    ]
    assert statuses == ["impossible", "already"]


def test_the_default_is_another_class(lab):
    model = LogisticRegression().fit(LINE, LINE.to_numpy().argmax(axis=1))
    rows = as_json(LINE[:5])
    for row, entry in zip(rows, ask(lab, lab.register(model, LINE), rows)[1], strict=True):
        before, after = model.predict(pd.DataFrame([row, changed(row, entry["plans"][0])]))
        assert (entry["status"], entry["output"]) == ("optimal", str(before))
        assert before != after


@pytest.mark.parametrize("name", ["boosted", "linear", "network"])
def test_a_missing_value_is_filled_and_a_row_may_start_outside_its_range(shelf, name):
    row = as_json(TABLE[:1])[0] | {"Income": None, "Time": 500, "Seniority": 0}
    now = risk(name)(pd.DataFrame([row]).astype({"Income": float}))[0]
    options = {
        "mutable": ["Income"],
        "target": {"max": now - 1e-4},
        "constraints": {"Income": {"min": 150}},
    }
    (entry,) = ask(shelf, shelf.model(name), [row], "probability", **options)[1]
    rich = pd.DataFrame([row] * 2).assign(Income=[200.0, TABLE["Income"].max()])
    assert entry["plans"] or (risk(name)(rich) > now - 1e-4).all()
    for plan in entry["plans"]:
        ((change),) = plan["changes"]
        assert (plan["cost"], change["from"], change["to"] >= 150) == (1, None, True)


def test_too_many_combinations_give_a_plan_that_is_not_called_optimal(shelf, monkeypatch):
    monkeypatch.setattr("whyserve.methods.counterfactual.trees.MOST_WORK", 1)
    result, (entry,) = ask(shelf, shelf.model("boosted"), fitted("boosted")[1][:1])
    assert entry["status"] == "found"
    assert "too many combinations" in result["warnings"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mutable": ["Age"]}, "no column 'Age'"),
        ({"target": {}}, "min, max or both"),
        ({"target": {"output": "ugly", "max": 0}}, "outputs are"),
        ({"constraints": {"Home": {"direction": "increase"}}}, "no order"),
        ({"constraints": {"Time": {"min": "short"}}}, "expected a number"),
        ({"constraints": {"Time": {"min": 9, "max": 1}}}, "min is above max"),
    ],
)
def test_options_that_cannot_work_are_refused(shelf, options, message):
    with pytest.raises(InvalidInput, match=message):
        ask(shelf, shelf.model("boosted"), TABLE[:1], **options)
