"""The wide table holds the numbers of `explain`, in the kind of table that it was given."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json, attributions
from whyserve import Explainer, InvalidInput

DECISION = {"output": "bad", "threshold": 0.3, "above": "decline", "below": "approve"}
FIXED = ["output", "prediction", "base_value", "residual", "exact", "decision"]
KEPT = {
    "account": pa.array([2**62 + 1, None, 7, 8], pa.int64()),
    "opened": pa.array([datetime.date(2020, 1, day) for day in (1, 2, 3, 4)]),
    "fee": pa.array([decimal.Decimal("1.10")] * 4),
    "branch": pa.array(["007", "n", "007", None]).dictionary_encode(),
}


@pytest.fixture(scope="module")
def explainer():
    return Explainer(credit_pipeline(), credit()[0], background=20, decision=DECISION)


@pytest.fixture
def rows():
    return credit()[0].iloc[[40, 29, 3, 7]]


def test_the_columns_and_their_numbers(explainer, rows):
    table, result = explainer.transform(rows), explainer.explain(rows)
    features = [f"attribution_{name}" for name in rows]
    assert list(table) == [*FIXED, *features, "warnings"]
    assert table.index.equals(rows.index)
    np.testing.assert_array_equal(table[features], attributions(result))
    assert table[FIXED].to_dict("records") == [
        {n: e[n] for n in FIXED} for e in result.explanations
    ]
    risk = credit_pipeline().predict_proba(rows)[:, list(credit_pipeline().classes_).index("bad")]
    assert list(table["decision"]) == ["decline" if p >= 0.3 else "approve" for p in risk]
    assert table["warnings"].isna().all()


@pytest.mark.parametrize(
    ("made", "as_arrow"),
    [
        (lambda table: table, lambda table: table),
        (lambda table: table.combine_chunks().to_batches()[0], pa.table),
        (pl.from_arrow, pl.DataFrame.to_arrow),
        (lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), pa.table),
    ],
    ids=["table", "batch", "polars", "pandas"],
)
def test_kept_columns_keep_their_kind_and_types(explainer, rows, made, as_arrow):
    given = made(pa.table(KEPT | dict(zip(rows, pa.table(rows).columns, strict=False))))
    keep = [*KEPT, "Age"]
    table = explainer.transform(given, keep=keep, outputs=["good", "bad"])
    assert type(table) is type(given)
    found = as_arrow(table)
    assert found.select(keep).equals(as_arrow(given).select(keep).take([0, 0, 1, 1, 2, 2, 3, 3]))
    assert found["output"].to_pylist() == ["good", "bad"] * 4
    expected = explainer.transform(rows, outputs=["good", "bad"])
    assert found["attribution_Age"].to_pylist() == expected["attribution_Age"].tolist()
    empty = explainer.transform(given[:0], keep=keep)
    assert (type(empty), len(empty)) == (type(given), 0)
    types = [getattr(each, "schema", None) or dict(each.dtypes) for each in (empty, table)]
    assert types[0] == types[1]


def test_other_inputs_give_an_arrow_table(explainer, rows):
    expected = explainer.transform(rows)["prediction"].tolist()
    listed = [row | {"case": f"c{at}"} for at, row in enumerate(as_json(rows))]
    by_column = {name: [row[name] for row in listed] for name in listed[0]}
    for given in (listed, by_column):
        table = explainer.transform(given, keep=["case"])
        assert table.select(["case", "prediction"]).to_pydict() == {
            "case": ["c0", "c1", "c2", "c3"],
            "prediction": expected,
        }
    assert explainer.transform([]).schema == explainer.transform(as_json(rows)).schema
    assert explainer.transform(as_json(rows), ids=[4, 3, 2, 1])["id"].to_pylist() == [4, 3, 2, 1]


def test_the_id_column_keeps_its_type_and_an_array_needs_no_names():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = LinearRegression().fit(data, data @ [2.0, -1.0])
    explainer = Explainer(model, data, id_column="key", background=data)
    table = explainer.transform(data.assign(key=np.arange(30, dtype="uint16")))
    assert (table.columns[0], table["key"].dtype) == ("key", "uint16")
    found = explainer.transform(data.to_numpy())["attribution_a"]
    np.testing.assert_allclose(found, 2 * (data["a"] - data["a"].mean()), atol=1e-12)


def test_a_sampled_method_has_its_errors_even_where_it_sampled_nothing(explainer, rows):
    fields = {"method": "kernel_shap", "options": {"max_evaluations": 2000}}
    table, result = explainer.transform(rows, **fields), explainer.explain(rows, **fields)
    errors = [f"stderr_{name}" for name in rows]
    np.testing.assert_array_equal(table[errors], attributions(result, "stderr").astype(float))
    two = {"first": list(rows)[:6], "second": list(rows)[6:]}
    assert explainer.transform(rows, groups=two, **fields)["stderr_first"].isna().all()


def test_reasons_take_the_place_of_the_features(explainer, rows):
    table = explainer.transform(rows, reasons={"count": 14})
    assert not [name for name in table if name.startswith("attribution_")]
    explanations = explainer.explain(rows, reasons={"count": 14}).explanations
    for (_, row), explanation in zip(table.iterrows(), explanations, strict=True):
        for rank, reason in enumerate(explanation["reasons"], 1):
            for name in ("feature", "code", "text", "attribution"):
                assert row[f"reason_{rank}_{name}"] == reason[name]
    assert table["reason_14_code"].isna().all()


def test_each_row_has_its_own_warnings_and_a_skipped_row_stays(explainer, rows):
    rows = rows.assign(Home=["rent", "tent", "rent", "boat"], Age=[30, 40, "old", 50])
    with pytest.raises(InvalidInput, match=r"instances\.2\.Age"):
        explainer.transform(rows)
    table = explainer.transform(rows, on_error="skip", keep=["Age"])
    assert table.index.equals(rows.index) and list(table["Age"]) == list(rows["Age"])
    assert table["prediction"].isna().tolist() == [False, False, True, False]
    first, second, third, fourth = table["warnings"]
    assert pd.isna(first) and "'old'" in third
    assert "'tent'" in second and "'boat'" in fourth and "'tent'" not in fourth
    assert list(explainer.transform(rows[2:3], on_error="skip", keep=["Age"])) == list(table)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"keep": ["acount"]}, "no column 'acount'"),
        ({"keep": ["prediction"]}, "rename yours"),
        ({"method": "anchors"}, "use explain"),
        ({"top_k": 2}, "every feature"),
    ],
)
def test_what_has_no_wide_table_is_refused(explainer, rows, fields, message):
    with pytest.raises(InvalidInput, match=message):
        explainer.transform(rows.assign(prediction=0), **fields)


@pytest.mark.parametrize("fields", [{}, {"reasons": {"count": 2}}, {"method": "kernel_shap"}])
def test_the_output_schema_is_that_of_any_batch(explainer, rows, fields):
    given = pa.table(KEPT | dict(zip(rows, pa.table(rows).columns, strict=False)))
    bad = given.set_column(given.column_names.index("Age"), "Age", pa.array([np.inf] * 4))
    fields = fields | {"keep": list(KEPT), "on_error": "skip"}
    schema = explainer.output_schema(given.schema, **fields)
    blank = given.drop_columns("Job").append_column("Job", pa.nulls(4))
    for batch in (given, given[:1], bad, blank):
        assert explainer.transform(batch, **fields).schema == schema
