"""A plan is a row that could exist, within what the version and the request allow."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.methods.plans import ask, best, typed, typed_in
from whyserve import Explainer, InvalidInput
from whyserve.core.batch import Batch
from whyserve.core.errors import DataWarning
from whyserve.methods import METHODS

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 400),
        "debt": RNG.integers(0, 101, 400),
        "income": RNG.integers(100, 1000, 400),
        "term": RNG.choice([36, 60], 400),
    }
)
RISK = LinearRegression().fit(LOANS, LOANS @ [-4, 1, -0.1, 0])
ROW = [{"age": 30, "debt": 80, "income": 200, "term": 60}]  # its risk is -60
ROUTES = ["trees", "weights", "search"]


def explainer_of(route, table, values, *steps, **spec):
    ending = DecisionTreeRegressor(random_state=0) if route == "trees" else LinearRegression()
    model = make_pipeline(*steps, ending).fit(table, values)
    return Explainer(
        (lambda rows: model.predict(rows)) if route == "search" else model, table, **spec
    )


@pytest.mark.parametrize("route", ROUTES)
def test_a_column_of_few_values_takes_only_those(route):
    explainer = explainer_of(route, LOANS, LOANS["term"])
    (entry,) = ask(explainer, ROW, target={"max": 50})
    assert best(entry) == {"term": 36}


@pytest.mark.parametrize("route", ROUTES[1:])
def test_a_range_reaches_the_rows_own_value(route):
    explainer = explainer_of(route, LOANS, LOANS["debt"])
    (entry,) = ask(explainer, [ROW[0] | {"debt": 305}], target={"max": 300.5})
    assert best(entry) == {"debt": 300}


def test_a_split_past_the_registered_data_is_reached_too():
    wider = LOANS.assign(debt=np.arange(400))
    model = DecisionTreeRegressor().fit(wider, wider["debt"] > 300)
    (entry,) = ask(Explainer(model, LOANS), [ROW[0] | {"debt": 305}], target={"max": 0})
    assert (entry["status"], best(entry)) == ("optimal", {"debt": 300})


def test_ranges_and_levels_come_from_rows_that_are_not_stored():
    table = pd.DataFrame({"size": np.arange(40_000) % 500, "kind": pd.Categorical(["a"] * 40_000)})
    table["kind"] = table["kind"].cat.add_categories(["rare", "never"])
    table.loc[7, "size"], table.loc[8, "kind"] = 9_000, "rare"
    explainer = Explainer(lambda t: t["size"] + t["kind"].cat.codes * 1e6, table)
    row = [{"size": 0, "kind": "a"}]
    (entry,) = ask(explainer, row, target={"min": 8_000}, mutable=["size"])
    assert best(entry) == {"size": 8_000}
    assert best(ask(explainer, row, target={"min": 1e6})[0]) == {"kind": "rare"}
    assert ask(explainer, row, target={"min": 2e6})[0]["plans"] == []


@pytest.mark.parametrize("route", ROUTES)
def test_a_tie_goes_to_the_nearest_level(route):
    levels = ["none", "primary", "school", "college"]
    codes = np.arange(200) % 4
    table = pd.DataFrame({"study": pd.Categorical.from_codes(codes, levels, ordered=True)})
    step = make_column_transformer((OrdinalEncoder(categories=[levels]), ["study"]))
    explainer = explainer_of(route, table, codes, step)
    down, up = (
        ask(explainer, [{"study": own}], target=target)[0]
        for own, target in (("college", {"max": 2.5}), ("none", {"min": 0.5}))
    )
    assert (best(down), best(up)) == ({"study": "school"}, {"study": "primary"})
    assert down["plans"][0]["cost"] == 1


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("least", "filled"), [(712.5, 713), (20, 500)])
def test_a_missing_value_is_filled_nearest_the_median(route, least, filled):
    table = pd.DataFrame({"income": np.arange(1001.0)})
    explainer = explainer_of(route, table, table["income"], SimpleImputer(strategy="constant"))
    (entry,) = ask(explainer, [{"income": None}], target={"min": least})
    assert (best(entry), entry["plans"][0]["cost"]) == ({"income": filled}, 1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("as_group", [False, True])
@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_one_category(route, as_group, drop_first):
    jobs = pd.Series(["fixed", "free", "part"] * 400 + [None])
    table = pd.get_dummies(
        jobs, prefix=None if as_group else "job", drop_first=drop_first, dtype=int
    )
    spec = {"groups": {"job": list(table)}} if as_group else {}
    risk = jobs.map({"fixed": 1, "free": 2, "part": 3}).fillna(0)
    explainer = explainer_of(route, table, risk, **spec)
    (entry,) = ask(explainer, table[2:3], target={"max": 1.5}, max_changes=1)
    stem = "" if as_group else "job_"
    assert best(entry) == {f"{stem}part": 0} | ({} if drop_first else {f"{stem}fixed": 1})
    assert entry["plans"][0]["cost"] == 1
    assert entry["details"]["one_hot"] == {"job": list(table)}
    # Only the one row with a missing job has so low a risk.
    assert ask(explainer, table[2:3], target={"max": 0.5})[0]["plans"] == []


@pytest.mark.parametrize("route", ROUTES)
def test_a_computed_column_follows_its_parts(route):
    table = LOANS.assign(dti=LOANS["debt"] / LOANS["income"])
    table.loc[0] = 30, 40, 200, 60, 0.2
    explainer = explainer_of(route, table, table["dti"] > 0.2 if route == "trees" else table["dti"])
    (entry,) = ask(explainer, [ROW[0] | {"dti": 0.4}], target={"max": 0.201}, mutable=["debt"])
    assert entry["details"]["computed"] == {"dti": ["debt", "/", "income"]}
    assert entry["status"] == ("found" if route == "search" else "optimal")
    assert entry["plans"][0]["text"] == "debt: 80 → 40; dti: 0.4 → 0.2"
    assert [change["computed"] for change in entry["plans"][0]["changes"]] == [False, True]
    assert entry["plans"][0]["cost"] == pytest.approx(40 / entry["details"]["scales"]["debt"])


def test_no_proof_is_claimed_for_weights_on_a_ratio_whose_divisor_moves():
    table = LOANS.assign(dti=LOANS["debt"] / LOANS["income"])
    (entry,) = ask(explainer_of("weights", table, table["dti"]), table[:1], target={"max": 0.01})
    assert entry["status"] == "found"


def test_a_plan_never_divides_by_zero():
    table = pd.DataFrame({"spent": RNG.integers(1, 50, 300), "visits": np.arange(300) % 15})
    table["each"] = (table["spent"] / table["visits"]).replace(np.inf, np.nan)
    model = HistGradientBoostingRegressor(max_iter=30).fit(table, table["visits"])
    row = [{"spent": 10, "visits": 5, "each": 2}]
    explainer = Explainer(model, table)
    assert best(ask(explainer, row, target={"max": 1.5})[0]) == {"visits": 1, "each": 10}
    assert ask(explainer, row, target={"max": 0.7})[0]["status"] == "impossible"


@pytest.mark.parametrize("route", ROUTES[1:])
def test_a_failure_names_the_limit_on_changes(route):
    table = pd.DataFrame(RNG.integers(0, 20, (200, 7)), columns=list("abcdefg"))
    explainer = explainer_of(route, table, table.sum(axis=1))
    (entry,) = ask(explainer, [[0] * 7], target={"min": 90})
    assert (entry["plans"], entry["limits"], entry["changes_needed"]) == ([], ["max_changes"], 5)
    assert "no plan of at most 3 changes" in entry["note"]
    assert "There is one of 5 changes, with a higher max_changes." in entry["note"]
    assert len(best(ask(explainer, [[0] * 7], target={"min": 90}, max_changes=5)[0])) == 5


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"target": {"max": -150}, "mutable": ["term"]}, ["mutable"]),
        ({"target": {"max": -200}, "constraints": {"debt": {"min": 70}}}, ["constraints"]),
        ({"target": {"max": -300}}, ["actions"]),
        ({"target": {"max": -300}, "max_changes": 1}, ["actions", "max_changes"]),
        ({"target": {"max": -999}}, ["ranges"]),
    ],
)
def test_a_failure_names_any_other_limit(options, limits):
    (entry,) = ask(Explainer(RISK, LOANS, actions={"fixed": ["age"]}), ROW, **options)
    assert (entry["status"], entry["limits"]) == ("impossible", limits)


def test_registered_actions_hold_and_a_request_only_narrows_them():
    debt = {"min": np.int64(20), "step": 10, "direction": "decrease"}
    actions = {"fixed": ["person"], "constraints": {"debt": debt}}
    explainer = Explainer(RISK, LOANS, actions=actions, groups={"person": ["age", "income"]})

    def plans(most, **debt):
        (entry,) = ask(explainer, ROW, target={"max": most}, constraints={"debt": debt})
        return entry["plans"] and best(entry)

    assert plans(-65) == {"debt": 70}
    assert plans(-65, step=20) == plans(-65, max=69) == plans(-65, values=[60, 72]) == {"debt": 60}
    assert plans(-119.5, min=0) == {"debt": 20}
    assert plans(-125, min=0) == plans(-125, values=[0]) == []
    for wider in ({"step": 5}, {"direction": "increase"}, {"max": 10}):
        with pytest.raises(InvalidInput, match="model's actions"):
            plans(-65, **wider)
    with pytest.raises(InvalidInput, match="actions or attributes fix age"):
        ask(explainer, ROW, target={"max": -65}, mutable=["age"])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"fixed": ["Age"]}, "no column 'Age'"),
        ({"constraints": {"debt": {"step": 0.5}}}, "whole number"),
        ({"constraints": {"debt": {"step": 0}}}, "greater than"),
        ({"constraints": {"debt": {"min": "low"}}}, "expected a number"),
        ({"computed": {"age": ["debt", "/", "income"]}}, "age is not debt / income in 400"),
        ({"computed": {"age": ["age", "+", "debt"]}}, "computed from itself"),
        ({"computed": {"age": ["debt", "%", "income"]}}, "'\\+', '-'"),
        ({"computed": {"age": ["debt", "+", "term", "/", "income"]}}, "or more with"),
        ({"relations": [["debt", "<=", "wealth"]]}, "no column 'wealth'"),
        ({"relations": [["debt", "<=", "debt"]]}, "two columns"),
    ],
)
def test_actions_that_cannot_work_refuse_the_registration(actions, message):
    with pytest.raises(InvalidInput, match=message):
        Explainer(RISK, LOANS, actions=actions)


def test_a_relation_that_the_data_breaks_is_warned_of_and_obeyed():
    with pytest.warns(DataWarning, match="debt >= age is false in"):
        explainer = Explainer(RISK, LOANS, actions={"relations": [["debt", ">=", "age"]]})
    (entry,) = ask(explainer, ROW, target={"max": -115}, mutable=["debt", "income"])
    assert (entry["status"], best(entry)["debt"]) == ("optimal", 30)


@pytest.mark.parametrize("make", [LogisticRegression, DecisionTreeClassifier])
@pytest.mark.parametrize("is_opaque", [False, True])
def test_a_class_can_be_the_target(make, is_opaque):
    table = pd.DataFrame(RNG.integers(-20, 21, (300, 3)), columns=list("abc"))
    model = make().fit(table, table.idxmax(axis=1))
    spec = {"task": "classification", "outputs": list("abc")} if is_opaque else {}
    explainer = Explainer(model.predict_proba if is_opaque else model, table, **spec)
    row = pd.DataFrame({"a": [15], "b": 12, "c": -10})
    (entry,) = ask(explainer, row, target={"class": "c"})
    assert (entry["output"], entry["goal"]) == ("c", "c")
    assert model.predict(row.assign(**best(entry))) == ["c"]
    grid = pd.MultiIndex.from_product([range(-20, 21)] * 3, names=list("abc")).to_frame(index=False)
    costs = ((grid - row.iloc[0]).abs() / pd.Series(entry["details"]["scales"])).sum(axis=1)
    least = costs[model.predict(grid) == "c"].min()
    assert least - 1e-9 <= entry["plans"][0]["cost"] <= least * (1.2 if is_opaque else 1) + 1e-9
    assert entry["status"] == "optimal" or is_opaque
    assert ask(explainer, row, target={"class": model.predict(row)[0]})[0]["status"] == "already"
    with pytest.raises(InvalidInput, match="a, b, c"):
        ask(explainer, row, target={"class": "d"})


def test_an_outcome_can_be_the_target():
    decision = {"threshold": -69.5, "above": "decline", "below": "approve"}
    explainer = Explainer(RISK, LOANS, decision=decision)
    (entry,) = ask(explainer, ROW, target={"class": "approve"}, mutable=["debt"])
    assert best(entry) == {"debt": 70}
    assert ask(explainer, ROW, target={"class": "decline"})[0]["status"] == "already"


@pytest.mark.parametrize(
    ("values", "least", "text"),
    [
        (np.arange(500) / 100, 1.2345678, "1.24"),
        (np.arange(500, dtype=np.float32) / 100, 1.2345678, "1.24"),
        (np.arange(500) / 8, 1.2345678, "1.235"),
        (RNG.random(500) * 5, 1.2345612, "1.23457"),
        (RNG.random(500).astype(np.float32) * 5, 1.2345612, "1.23457"),
        (RNG.random(500) * 5e-9, 1.2345612e-9, "1.23457e-09"),
        (RNG.random(500) * 5e9, 1.2345612e9, "1234570000"),
        (np.round(RNG.random(500) * 5e6, 2), 1234561.234, "1234561.24"),
    ],
)
@pytest.mark.parametrize("route", ROUTES[1:])
def test_a_value_has_its_columns_resolution(route, values, least, text):
    table = pd.DataFrame({"x": values})
    explainer = explainer_of(route, table, values.astype(float))
    (entry,) = ask(explainer, [{"x": float(values.min())}], target={"min": least})
    assert typed(entry["plans"][0]) == {"x": text}


def test_a_plan_holds_in_any_batch_of_a_model_that_rounds_by_its_batch():
    table = pd.DataFrame(RNG.normal(size=(300, 40)).astype(np.float32)).add_prefix("x")
    first, second = (RNG.normal(size=shape).astype(np.float32) for shape in ((40, 32), 32))

    def predict(rows):
        return np.tanh(np.asarray(rows, np.float32) @ first / 6) @ second

    rows = table[predict(table) < 0][:25]
    entries = ask(Explainer(predict, table), rows, target={"min": 0.5}, mutable=list(table)[:6])
    after = [typed_in(rows.iloc[[at]], e["plans"][0]) for at, e in enumerate(entries) if e["plans"]]
    assert len(after) >= 15
    assert min(predict(pd.concat(after)).min(), *(predict(row)[0] for row in after)) >= 0.5


def test_a_computed_column_that_is_mutable_alone_is_warned_of():
    table = LOANS.assign(dti=LOANS["debt"] / LOANS["income"])
    options = {"target": {"max": 0}, "mutable": ["dti"]}
    explainer = explainer_of("weights", table, table["dti"])
    result = explainer.explain(table[:1], method="counterfactual", options=options)
    assert "dti is computed as debt / income" in result["warnings"][0]


def test_files_hold_every_digit_that_was_scored(tmp_path):
    table = pd.DataFrame(
        {"debt": RNG.uniform(0, 9e4, 300).round(2), "income": LOANS["income"][:300]}
    )
    table["dti"] = table["debt"] / table["income"]
    explainer = explainer_of("weights", table, table["debt"])
    options = {"target": {"max": 12_345.678}, "mutable": ["debt"]}
    row = [{"debt": 80_000, "income": 700, "dti": 800 / 7}]
    result = explainer.explain(row, method="counterfactual", options=options)
    assert result.to_frame()["to"].tolist() == [12_345.67, 12_345.67 / 700]
    for name in ("plan.json", "plan.csv", "plan.html"):
        result.save(tmp_path / name)
        for number in (12_345.67, 12_345.67 / 700):
            assert repr(number) in (tmp_path / name).read_text()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_a_date_moves_by_whole_days(zone):
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300, tz=zone)})
    explainer = Explainer(lambda rows: rows["day"].dt.day_of_year + rows["day"].dt.hour / 24, table)
    (entry,) = ask(explainer, table[:1], target={"min": 200.3})
    assert pd.Timestamp(best(entry)["day"]) == table["day"][200]


def test_a_version_that_stored_no_levels_takes_them_from_its_sample(lab):
    table = LOANS.assign(dti=LOANS["debt"] / LOANS["income"])
    model = LinearRegression().fit(table, table["term"] + table["dti"])
    context = lab.context(lab.register(model, table), instances=[])
    method, rows = METHODS["counterfactual"], Batch(table.to_numpy(float)[:4])
    options = method.options(target={"max": 36.05})
    expected = method.find(context, options, rows, np.zeros((4, 1), int))
    assert any(entry["plans"] for (entry,) in expected.entries)
    bare = replace(context.profile.seen, values=(), one_hot=(), computed=())
    for seen in (None, bare):
        older = replace(context, profile=replace(context.profile, seen=seen))
        context.model.workspace.reset(2**20)
        found = method.find(older, options, rows, np.zeros((4, 1), int))
        assert (found.entries, found.details) == (expected.entries, expected.details)
