"""Steps that mix raw columns are explained exactly in those columns, or not by their structure."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from tests.formats.exactness import (
    assert_exact,
    assert_exact_on,
    numbers,
    reason_against,
    three_classes,
)
from tests.support import data
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput

QUIET = {"n_estimators": 12, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
forest = partial(RandomForestRegressor, 4, max_depth=6, random_state=0)
ESTIMATORS = [(forest, "tree_shap"), (Ridge, "linear_shap")]
COLUMNS = ["Home", "Age", "Income", "Debt", "Amount", "Price"]


def own(**columns):
    return FunctionTransformer(lambda table: table.assign(**columns))


def ratios():
    return own(
        burden=lambda t: (t.Debt + t.Amount) / t.Income,
        financed=lambda t: t.Amount / t.Price,
        rent=lambda t: t.Income.where(t.Home == "rent", 0),
    )


def coded():
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((one_hot, ["Home"]), remainder=SimpleImputer())


@pytest.fixture(scope="module")
def applicants():
    table, labels = data.credit()
    return table[COLUMNS][:400], (labels[:400] == "bad").astype(float)


@pytest.fixture(scope="module")
def awkward(applicants):
    rows = applicants[0][:3]
    return rows.assign(Home=["houseboat", None, "rent"], Income=[90, 120, np.nan])


@pytest.mark.parametrize(("final", "method"), ESTIMATORS)
@pytest.mark.parametrize(
    "step",
    [
        PolynomialFeatures(3),
        PCA(2),
        KNNImputer(),
        own(ratio=lambda t: t.a / t.b),
        own(a=lambda t: t.a.where(t.b < 1.9, 0)),
    ],
)
def test_a_step_that_mixes_columns_is_exact_in_the_raw_ones(lab, step, final, method):
    table, target = numbers()
    assert_exact_on(lab, make_pipeline(step, final()).fit(table, target), table, method=method)


@pytest.mark.parametrize(("final", "method"), ESTIMATORS)
def test_ratios_with_missing_values_unseen_categories_and_groups(
    lab, applicants, awkward, final, method
):
    table, target = applicants
    model = make_pipeline(ratios(), coded(), final()).fit(table, target)
    model_id = assert_exact_on(lab, model, table, rows=awkward, method=method)
    background, groups = table[-140:], {"loan": ["Amount", "Price"], "who": ["Home", "Debt"]}
    result = lab.explain(model_id, awkward, background=background, groups=groups)
    truth = [
        brute_force_shapley(model.predict, awkward.iloc[[at]], background, groups)
        for at in range(len(awkward))
    ]
    assert result["method"] == method and "derived" not in str(result["warnings"])
    np.testing.assert_allclose(attributions(result), truth, atol=1e-12)


def test_a_difference_of_dates_before_several_classes(lab):
    table, target = numbers()
    start = pd.Timestamp("2024-01-01")
    days = {name: start + pd.to_timedelta((table[name] * 90).astype(int), "D") for name in "ab"}
    table = table.assign(**days)
    step = FunctionTransformer(lambda t: pd.DataFrame({"stay": (t.b - t.a).dt.days, "c": t.c}))
    model = make_pipeline(step, LGBMClassifier(**QUIET)).fit(table, three_classes(target))
    assert_exact_on(lab, model, table, partial(model.predict, raw_score=True))


def test_a_column_of_too_many_players_is_refused_until_they_are_grouped(lab):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 9)), columns=list("abcdefghi"))
    model = make_pipeline(PCA(2), forest()).fit(table, table.a * table.b)
    model_id = lab.register(model, table, background=table[-3:])
    assert "the limit is 8" in reason_against(lab, model_id, "tree_shap")
    groups = {"first": ["a", "b"]}
    result = lab.explain(model_id, table[:1], groups=groups)
    assert result["method"] == "tree_shap"
    truth = brute_force_shapley(model.predict, table[:1], table[-3:], groups)
    np.testing.assert_allclose(attributions(result).iloc[0], truth, atol=1e-12)


def test_a_rule_that_few_rows_meet_is_found_at_registration(lab, applicants):
    table, target = applicants[0].drop(columns="Home"), applicants[0].Income.fillna(0)
    step = own(Income=lambda t: t.Income.mask((t.Age < 21) & (t.Amount > 2000), 0))
    model = make_pipeline(step, LGBMRegressor(**QUIET)).fit(table, target)
    rows = table[:3].assign(Age=[19, 19, 40], Amount=[2500, 800, 2500])
    model_id = lab.register(model, table)
    assert not assert_exact(lab, model_id, model.predict, rows, table[-6:])["warnings"]


@pytest.fixture
def hidden(lab):
    """A step whose rule no stored row meets, and rows of which only the second meets it."""
    table, target = numbers()
    model = make_pipeline(own(a=lambda t: t.a.where(t.b != 1, 0)), forest()).fit(table, target)
    return lab.register(model, table), model, table[:3].assign(b=[0.5, 1.0, 1.5]), table[-6:]


@pytest.mark.parametrize("method", ["tree_shap", "exact_shap", "kernel_shap"])
def test_a_rule_that_registration_never_saw_is_caught_whatever_the_batch(lab, hidden, method):
    model_id, model, rows, background = hidden
    explain = partial(lab.explain, model_id, background=background, method=method)
    together, alone = explain(rows), [explain(rows.iloc[[at]]) for at in range(3)]
    truth = [brute_force_shapley(model.predict, rows.iloc[[at]], background) for at in range(3)]
    np.testing.assert_allclose(attributions(together), truth, atol=1e-12)
    np.testing.assert_array_equal(attributions(together), pd.concat(map(attributions, alone)))
    warned = ["`derived`" in str(result["warnings"]) for result in alone]
    assert warned == [False, method == "tree_shap", False]


def test_a_row_that_fails_the_probes_has_its_pairs_found_without_the_trees(lab, hidden):
    model_id, model, rows, background = hidden
    result = lab.explain(model_id, rows, background=background, method="shap_interactions")
    for at, entry in enumerate(result["interactions"]):
        shares = {each["feature"]: each["attribution"] for each in entry["main"]}
        for pair in entry["pairs"]:
            for name in pair["features"]:
                shares[name] += pair["interaction"] / 2
        truth = brute_force_shapley(model.predict, rows.iloc[[at]], background)
        np.testing.assert_allclose([shares[name] for name in rows], truth, atol=1e-12)
    assert len(result["interactions"]) == len(rows)


def test_a_rule_that_only_a_mix_with_the_background_meets_is_caught(lab, hidden):
    model_id, model, rows, background = hidden
    assert_exact(lab, model_id, model.predict, rows[:1], background.assign(b=1.0))


def test_derived_declares_what_no_trial_shows(lab, hidden):
    _, model, rows, background = hidden
    model_id = lab.register(model, numbers()[0], derived={"a": ["a", "b"]})
    assert not assert_exact(lab, model_id, model.predict, rows, background)["warnings"]


def test_a_step_whose_every_column_is_declared_needs_no_check(lab, applicants):
    table, target = applicants[0].drop(columns="Home"), applicants[1]
    step = FunctionTransformer(
        lambda t: pd.DataFrame({"burden": t.Debt / t.Income, "financed": t.Amount / t.Price})
    )
    model = make_pipeline(step, LGBMRegressor(**QUIET)).fit(table, target)
    derived = {"burden": ["Debt", "Income"], "financed": ["Amount", "Price"]}
    declared = assert_exact_on(lab, model, table, spec={"derived": derived})
    assert not lab.context(declared).model.probes
    assert lab.context(lab.register(model, table)).model.probes


@pytest.mark.parametrize(
    ("derived", "cause"),
    [
        ({"financed": ["Amount", "Cost"]}, "the data has no column 'Cost'"),
        ({"financed": ["Amount"]}, "it also changes with 'Price'"),
        ({"financed": []}, "name the raw columns"),
        ({"funded": ["Amount", "Price"]}, "no step makes such a column.*financed"),
    ],
)
def test_a_wrong_declaration_is_refused(lab, applicants, derived, cause):
    table, target = applicants[0].drop(columns="Home"), applicants[1]
    model = make_pipeline(own(financed=lambda t: t.Amount / t.Price), LGBMRegressor(**QUIET))
    with pytest.raises(InvalidInput, match=cause):
        lab.register(model.fit(table, target), table, derived=derived)
