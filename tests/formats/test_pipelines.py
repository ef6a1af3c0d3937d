"""Pipelines are explained in their raw columns, and served as they themselves predict."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import preprocessing as steps
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from xgboost import XGBRegressor

from tests.formats.exactness import (
    FLOAT32,
    FLOAT64,
    assert_exact_on,
    numbers,
)
from tests.support import data
from whyserve.core.errors import InvalidInput

NUMBERS, TEXTS = ["Income", "Age"], ["Home", "Job"]


@pytest.fixture(scope="module")
def applicants():
    table = data.credit()[0]
    gaps = table.Home.isna() | table.Job.isna()
    table = pd.concat([table[gaps], table[table.Income.isna()][:20], table[:200]])
    return table[["Home", "Income", "Job", "Age"]].reset_index(drop=True), table.Amount.to_numpy()


def forest():
    return RandomForestRegressor(4, max_depth=6, random_state=0)


def by_kind(for_numbers, for_texts, **settings):
    return make_column_transformer((for_texts, TEXTS), (for_numbers, NUMBERS), **settings)


def imputed(*after):
    return make_pipeline(SimpleImputer(), *after)


def one_hot(**settings):
    return steps.OneHotEncoder(handle_unknown="ignore", **settings)


def awkward_rows(table):
    """Gaps, also where training had none, and a new category."""
    rows = table.iloc[[0, 7, 10, 50, 51, 52]].astype({"Age": float})
    rows.iloc[3, 0], rows.iloc[4, 3] = "houseboat", np.nan
    return rows


COMPILED = {
    "standard": by_kind(imputed(steps.StandardScaler()), one_hot()),
    "robust": by_kind(imputed(steps.RobustScaler()), one_hot(drop="first")),
    "clipped": by_kind(imputed(steps.MinMaxScaler(clip=True)), one_hot(min_frequency=20)),
    "flags": by_kind(
        SimpleImputer(strategy="median", add_indicator=True),
        make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), one_hot()),
    ),
    "ordinal": by_kind(
        imputed(steps.FunctionTransformer(np.log1p), steps.MaxAbsScaler()),
        steps.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
    ),
    "target": by_kind(imputed(), steps.TargetEncoder(target_type="continuous")),
    "selected": make_pipeline(by_kind(imputed(), one_hot()), SelectKBest(f_regression, k=6)),
    "sparse": make_pipeline(
        by_kind(imputed(), one_hot(), sparse_threshold=1), steps.StandardScaler(with_mean=False)
    ),
    "frames": make_pipeline(
        by_kind(imputed(), one_hot(sparse_output=False)), steps.StandardScaler()
    ).set_output(transform="pandas"),
    "dropped": make_column_transformer((imputed(), [1]), (one_hot(), slice(0, 1))),
}
COLUMN_WISE = {
    "power": by_kind(imputed(steps.PowerTransformer()), one_hot()),
    "splines": by_kind(imputed(steps.SplineTransformer()), one_hot()),
    "bins": by_kind(imputed(steps.KBinsDiscretizer(3, strategy="uniform")), one_hot()),
    "union": by_kind(
        imputed(
            make_union(steps.QuantileTransformer(n_quantiles=9), steps.Binarizer(threshold=40))
        ),
        one_hot(),
    ).set_params(transformer_weights={"onehotencoder": 2.0}),
    "function": by_kind(imputed(steps.FunctionTransformer(lambda x: x.clip(30, 150))), one_hot()),
}


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("name", [*COMPILED, *COLUMN_WISE])
def test_steps_before_trees_are_exact_in_raw_columns(lab, applicants, name):
    table, target = applicants
    model = make_pipeline(clone((COMPILED | COLUMN_WISE)[name]), forest()).fit(table, target)
    assert_exact_on(lab, model, table, rows=awkward_rows(table))


@pytest.mark.parametrize("name", COMPILED)
def test_common_steps_encode_known_values_to_the_bit_without_running(
    lab, applicants, name, monkeypatch
):
    table, target = applicants
    model = make_pipeline(clone(COMPILED[name]), Ridge()).fit(table, target)
    context = lab.context(lab.register(model, table), instances=[["rent", 1, "fixed", 1]])
    own = model[:-1].transform(context.model.schema.to_frame(context.sample))
    monkeypatch.setattr(SimpleImputer, "transform", None)
    own = own.toarray() if hasattr(own, "toarray") else own
    np.testing.assert_array_equal(context.model.encode(context.sample), own)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("sparse", [0, 1])
@pytest.mark.parametrize(
    ("last", "method", "tolerance"),
    [
        (XGBRegressor(n_estimators=5), "tree_shap", FLOAT32),  # sparse zeros are missing to it
        (LGBMRegressor(n_estimators=5, verbose=-1), "tree_shap", FLOAT64),
        (Ridge(), "linear_shap", FLOAT64),
    ],
)
def test_a_searched_pipeline_with_each_kind_of_last_step(
    lab, applicants, last, method, tolerance, sparse
):
    table, target = applicants
    pipeline = make_pipeline(by_kind(imputed(), one_hot(), sparse_threshold=sparse), last)
    model = GridSearchCV(pipeline, {}, cv=2).fit(table, target)
    rows = awkward_rows(table)
    assert_exact_on(lab, model, table, rows=rows, method=method, tolerance=tolerance)


def test_categories_may_pass_through_to_a_model_that_codes_them(lab, applicants):
    table, target = applicants
    table = table.astype(dict.fromkeys(TEXTS, "category"))
    before = by_kind(steps.StandardScaler(), "passthrough").set_output(transform="pandas")
    for last in (
        HistGradientBoostingRegressor(max_iter=5),
        LGBMRegressor(verbose=-1, n_estimators=5),
    ):
        assert_exact_on(lab, make_pipeline(before, last).fit(table, target), table, rows=table[:9])


def test_the_credit_pipeline_is_served_as_it_predicts_with_null_for_gaps(lab):
    table, model = data.credit()[0], data.credit_pipeline()
    rows = table[table.isna().any(axis=1)].sort_values("Home", na_position="first")[:20]
    model_id = lab.register(model, table)
    result = lab.explain(model_id, rows.iloc[:, ::-1])
    assert (result["method"], result["units"]) == ("tree_shap", "log_odds")
    explained = pd.DataFrame(result["explanations"])
    np.testing.assert_allclose(explained.prediction, model.decision_function(rows), rtol=1e-12)
    assert explained.residual.abs().max() < 1e-12


class Calendar(TransformerMixin, BaseEstimator):
    def fit(self, table, target=None):
        return self

    def transform(self, table):
        opened = table.opened.dt
        return table.drop(columns="opened").assign(month=opened.month, weekday=opened.dayofweek)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_dates_and_booleans_go_through_the_user_s_own_transformer(lab, zone):
    table, target = numbers()
    days = pd.to_timedelta((table.a * 180).astype(int), unit="D")
    table = pd.DataFrame(
        {"opened": pd.Timestamp("2024-01-01", tz=zone) + days, "owner": table.b > 1, "c": table.c}
    )
    assert_exact_on(lab, make_pipeline(Calendar(), forest()).fit(table, target), table)


def test_free_text_is_one_player(lab):
    table, target = numbers()
    words = np.array(["late", "paid", "moved", "called"])
    table["b"] = [f"{words[int(b * 2)]} {words[int(a * 2)]}" for a, b in table[["a", "b"]].values]
    before = make_column_transformer((TfidfVectorizer(), "b"), remainder="passthrough")
    model = make_pipeline(before, Ridge()).fit(table, target)
    rows = table[:2].assign(b=["paid paid late again", "paid late"])
    assert_exact_on(lab, model, table, rows=rows, method="linear_shap")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_pipeline_over_arrays_computes_in_their_type(lab, dtype):
    table, target = numbers()
    table = (table * 100).to_numpy(dtype)
    assert_exact_on(lab, imputed(steps.StandardScaler(), forest()).fit(table, target), table)


@pytest.mark.parametrize(
    ("change", "cause"), [({"Home": "houseboat"}, "unknown categories"), ({"Age": None}, "NaN")]
)
def test_what_the_pipeline_refuses_is_refused_with_its_reason(lab, applicants, change, cause):
    table, target = applicants
    table = table.fillna({"Income": 0})
    model = make_pipeline(by_kind(steps.StandardScaler(), steps.OneHotEncoder()), Ridge())
    model_id = lab.register(model.fit(table, target), table)
    with pytest.raises(InvalidInput, match=cause):
        lab.explain(model_id, [{"Home": "rent", "Income": 90, "Job": "fixed", "Age": 30} | change])
