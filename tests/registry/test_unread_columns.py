"""A column that the model doesn't read is never stored, and one that it may read always is."""

import base64
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from feature_engine.selection import DropFeatures
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from statsmodels.formula.api import ols
from xgboost import XGBRegressor

from tests.support.lab import attributions
from whyserve import InvalidInput
from whyserve.methods import METHODS
from whyserve.registry import bundle, intake
from whyserve.results import KINDS
from whyserve.results.kind import DatasetKind

RANDOM = np.random.default_rng(0)
COUNT, READ = 150, ["a", "b"]
DATA = pd.DataFrame(
    {
        "email": [f"person{at}@secret.example" for at in range(COUNT)],
        "a": RANDOM.normal(size=COUNT),
        "account": 7_700_000 + RANDOM.permutation(COUNT),
        "b": RANDOM.normal(size=COUNT),
    }
)
NUMBERS = DATA.drop(columns="email")
TARGET = 2 * DATA["a"] - 3 * DATA["b"]


def scaling(**options):
    return make_column_transformer((StandardScaler(), READ), **options)


def linear(*steps):
    return make_pipeline(*steps, LinearRegression())


def own(function):
    return FunctionTransformer(function)


class Scorer:
    def predict(self, rows):
        return rows.copy().drop(columns=["email", "account"]) @ [2.0, -3.0]

    def fit(self, rows, target):
        return self


DROPPING = {
    "remainder": (linear(scaling()), DATA),
    "drop": (
        linear(make_column_transformer(("drop", ["email", "account"]), remainder="passthrough")),
        DATA,
    ),
    "booster": (make_pipeline(scaling(), XGBRegressor(n_estimators=3)), DATA),
    "categories": (linear(scaling()), DATA.astype({"email": "category", "account": "category"})),
    "objects": (linear(scaling()), DATA.astype({"email": object})),
    "polars": (linear(scaling()), pl.from_pandas(DATA).cast({"email": pl.Enum(DATA["email"])})),
    "union": (linear(make_union(scaling(), scaling())), DATA),
    "selector": (linear(StandardScaler(), SelectKBest(f_regression, k=2)), NUMBERS),
    "selecting model": (RFE(DecisionTreeRegressor(max_depth=3), n_features_to_select=2), NUMBERS),
    "search": (GridSearchCV(linear(scaling()), {}, cv=2), DATA),
    "voting": (VotingRegressor([("x", linear(scaling())), ("y", linear(scaling()))]), DATA),
    "target": (TransformedTargetRegressor(linear(scaling())), DATA),
    "catboost": (
        CatBoostRegressor(
            3,
            cat_features=["email"],
            ignored_features=["email", "account"],
            verbose=0,
            allow_writing_files=False,
        ),
        DATA,
    ),
    "own selection": (linear(own(lambda rows: rows[READ])), DATA),
    "own drop": (linear(own(lambda rows: rows.drop(columns=["email", "account"]))), DATA),
    "own step first": (linear(own(lambda rows: rows.assign(a=rows.a * 2)), scaling()), DATA),
    "own types": (linear(own(lambda rows: rows.select_dtypes("float"))), DATA),
    "feature-engine": (linear(DropFeatures(["email", "account"])), DATA),
    "own class": (Scorer(), DATA),
}


def stored_bytes(version, tmp_path):
    """All files of the version and of its upload, with archives and base64 opened."""
    bundle.pack(version, sent := tmp_path / "sent")
    files = [path.read_bytes() for path in version.folder.rglob("*") if path.is_file()]
    files += map(zipfile.ZipFile(sent).read, zipfile.ZipFile(sent).namelist())
    layout = version.manifest.settings.get("layout", {})
    return b"".join([*files, base64.b64decode(layout.get("arrow_schema") or "")])


def assert_nothing_stored(lab, model_id, tmp_path):
    stored = stored_bytes(lab.registry.get(model_id), tmp_path)
    stored += json.dumps(lab.describe(model_id)).encode()
    assert b"secret" not in stored
    account = DATA["account"][0]
    for spelled in (b"%d" % account, account.tobytes(), np.float64(account).tobytes()):
        assert spelled not in stored


def assert_explained(lab, model_id, predict, rows):
    """For a model that adds up, against a background of one row."""
    row, base = rows[:1], rows[1:2]
    result = lab.explain(model_id, row, background=base)
    assert result["explanations"][0]["prediction"] == pytest.approx(np.ravel(predict(row))[0])
    found = attributions(result).iloc[0]
    assert found.sum() == pytest.approx(np.ravel(predict(row))[0] - np.ravel(predict(base))[0])
    assert not found.drop(READ).any()
    return result


@pytest.mark.parametrize(("model", "data"), DROPPING.values(), ids=DROPPING)
def test_a_dropped_column_is_nowhere(lab, tmp_path, model, data):
    model_id = lab.register(model.fit(data, TARGET), data, labels=TARGET)
    assert_nothing_stored(lab, model_id, tmp_path)
    if isinstance(data, pl.DataFrame):
        data, predict = DATA, lambda rows: model.predict(pl.from_pandas(rows))
    else:
        predict = model.predict
    result = assert_explained(lab, model_id, predict, data)
    assert "secret" not in json.dumps(result)
    assert result["warnings"] == []
    if isinstance(model, type(linear())):
        assert result["method"] in ("linear_shap", "tree_shap")


def test_a_function_a_method_and_a_formula(lab, tmp_path):
    formula = ols("y ~ a + b", DATA.assign(y=TARGET)).fit()
    method = linear(SelectKBest(f_regression, k=2)).fit(NUMBERS, TARGET).predict
    for model, data in ((lambda rows: 2 * rows.a - 3 * rows.b, DATA), (method, NUMBERS)):
        assert_nothing_stored(lab, model_id := lab.register(model, data), tmp_path)
        assert_explained(lab, model_id, model, data)
    assert_nothing_stored(lab, model_id := lab.register(formula, DATA, labels=TARGET), tmp_path)
    assert_explained(lab, model_id, formula.predict, DATA[READ])
    assert "email" in formula.model.data.frame  # the caller's own is as it was


def test_backgrounds_and_arrays_lose_it_too(lab, tmp_path):
    others = DATA.assign(email=DATA["email"] + ".new")[:9]
    model_id = lab.register(linear(scaling()).fit(DATA, TARGET), DATA, backgrounds={"b": others})
    assert_nothing_stored(lab, model_id, tmp_path)
    model = linear(SelectKBest(f_regression, k=2)).fit(NUMBERS.to_numpy(), TARGET)
    assert_nothing_stored(lab, lab.register(model, NUMBERS.to_numpy()), tmp_path)


def test_a_request_may_carry_it_or_not(lab):
    model_id = lab.register(linear(scaling()).fit(DATA, TARGET), DATA)
    forms = [DATA[:1], DATA[READ][:1], DATA[:1].to_numpy().tolist()]
    forms += [form.to_dict("records") for form in forms[:2]]
    first, *others = (lab.explain(model_id, rows)["explanations"] for rows in forms)
    assert others == [first] * 4
    named = lab.explain(model_id, DATA[:2], id_column="email")["explanations"]
    assert [each["id"] for each in named] == [*DATA["email"][:2]]


def test_cohorts_come_from_the_request_or_from_a_kept_column(lab):
    data = DATA.assign(region=["north", "south", "south"] * 50)
    model = linear(scaling()).fit(data, TARGET)
    plain, keeping = (lab.register(model, data, keep_columns=names) for names in ([], ["region"]))
    asked = [(plain, data), (plain, data.to_numpy().tolist()), (keeping, None)]
    for model_id, rows in asked:
        cohorts = lab.explain(model_id, rows, summarize=True, group_by="region")["cohorts"]
        assert {each["value"]: each["rows"] for each in cohorts} == {"north": 50, "south": 100}
    with pytest.raises(InvalidInput, match="keep_columns"):
        lab.explain(plain, summarize=True, group_by="region")


def test_every_method_works_beside_it(lab):
    for steps in (scaling(), own(lambda rows: rows[READ])):
        model = make_pipeline(steps, XGBRegressor(n_estimators=3)).fit(DATA, TARGET)
        model_id = lab.register(model, DATA, labels=TARGET, decision={"threshold": 0})
        usable = [name for name, it in lab.describe(model_id)["methods"].items() if it["usable"]][
            1:
        ]
        assert len(usable) > 12
        for method in usable:
            fields = {"labels": TARGET[:30]} if METHODS[method].needs_labels else {}
            count = 30 if isinstance(KINDS[METHODS[method].result_kind], DatasetKind) else 2
            result = lab.explain(model_id, DATA[:count], method=method, **fields)
            assert "secret" not in json.dumps(result)


def unread(lab, model, data=NUMBERS, **spec):
    columns = lab.registry.get(lab.register(model, data, **spec)).profile.schema.columns
    return {column.name for column in columns if column.unread}


@pytest.mark.parametrize(
    "spec",
    [
        {"keep_columns": ["account"]},
        {"categorical": ["account"]},
        {"groups": {"g": ["a", "account"]}},
        {"reasons": {"account": {"code": "R1"}}},
    ],
)
def test_the_spec_may_ask_for_it(lab, spec):
    assert unread(lab, linear(scaling()).fit(DATA, TARGET), DATA, **spec) == {"email"}


def past_the_data(rows):
    if (is_far := rows.a > 20).any():
        return rows.a.mask(is_far, rows.account) + rows.b
    return rows.a + rows.b


def dummies(rows):
    return pd.get_dummies(rows).reindex(columns=[*READ, "email_vip"], fill_value=0).sum(axis=1)


READING = {
    "zero weight": Lasso(alpha=1).fit(NUMBERS.assign(account=0), TARGET),
    "no split": make_pipeline(
        own(lambda rows: rows), XGBRegressor(n_estimators=1, max_depth=1)
    ).fit(NUMBERS, TARGET),
    "in other processes": linear(
        own(lambda rows: rows),
        make_column_transformer((StandardScaler(), READ), ("passthrough", ["account"]), n_jobs=2),
    ).fit(NUMBERS.assign(account=0), TARGET),
    "times zero": lambda rows: rows.a + rows.b + 0 * rows.account,
    "rare rule": lambda rows: np.where(rows.a > 1e9, rows.account, rows.a + rows.b),
    "rare branch": past_the_data,
    "row by row": lambda rows: rows.apply(lambda r: r.account if r.a > 1e9 else r.a + r.b, axis=1),
    "if missing": lambda rows: rows.a + rows.b + rows.account.isna(),
    "if present": lambda rows: rows.a + rows.b + (rows.get("account", 0) == -1),
    "by type": lambda rows: rows.select_dtypes("number").min(axis=1),
}


@pytest.mark.parametrize("model", READING.values(), ids=READING)
def test_a_column_with_no_effect_on_the_data_is_still_read(lab, model):
    assert unread(lab, model) == set()


@pytest.mark.parametrize("dtype", ["str", "string", "object", "category"])
def test_a_text_that_is_picked_by_its_type_is_read(lab, dtype):
    def by_comparison(rows):
        texts = [name for name in rows if rows[name].dtype == dtype]
        return rows.a + rows.b + (rows[texts] == "vip").sum(axis=1)

    data = DATA.drop(columns="account").astype({"email": dtype})
    assert unread(lab, dummies, data) == unread(lab, by_comparison, data) == set()
    for function in (lambda rows: rows.drop(columns="email"), lambda rows: rows.iloc[::1][READ]):
        assert unread(lab, linear(own(function)).fit(data, TARGET), data) == {"email"}


def test_a_rule_that_no_trial_reaches_is_an_error_and_no_wrong_answer(lab):
    def score(rows):
        return rows.account if (rows.a == 0.125).any() else rows.a + rows.b

    rows = NUMBERS[:1].assign(a=0.125)
    with pytest.raises(InvalidInput, match=r"reads 'account'.*keep_columns"):
        lab.explain(lab.register(score, NUMBERS), rows)
    result = lab.explain(lab.register(score, NUMBERS, keep_columns=["account"]), rows)
    assert result["explanations"][0]["prediction"] == rows.account[0]


def test_identifiers_that_are_read_are_stored_for_the_sample_alone(lab):
    data = pd.DataFrame({"user": [f"u{at}" for at in range(3_000)]})
    model = linear(OrdinalEncoder()).fit(data, RANDOM.normal(size=len(data)))
    version = lab.registry.get(model_id := lab.register(model, data))
    assert len({*version.profile.schema.columns[0].categories, *version.manifest.unseen}) == 2_000
    explained = lab.explain(model_id, data[:50])["explanations"]
    np.testing.assert_allclose([each["prediction"] for each in explained], model.predict(data[:50]))


def test_identifiers_that_an_older_version_holds_are_not_shown(lab, monkeypatch):
    monkeypatch.setattr(intake, "mark_unread", lambda format_, model, spec, schema, *_: schema)
    model = linear(scaling()).fit(DATA, TARGET)
    described = lab.describe(model_id := lab.register(model, DATA))
    assert "secret" in lab.registry.get(model_id).profile.schema.columns[0].categories[0]
    assert "secret" not in json.dumps(described)
    assert lab.local.explain(described["example"])["explanations"]
    assert "secret" in json.dumps(lab.describe(lab.register(model, DATA, keep_columns=["email"])))
