"""The served model is the caller's own object on the caller's own data, or is refused."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from tests.formats.exactness import FLOAT32, assert_exact, assert_exact_on, numbers
from whyserve.core.errors import InvalidInput
from whyserve.core.python_values import as_instances
from whyserve.registry.reference import read_reference


def has_layout(lab, model_id):
    """Whether the model needs more of its rows than their names and types."""
    return "layout" in lab.registry.get(model_id).manifest.settings


def served(lab, model_id, rows):
    """The predictions for rows that the client has made JSON of."""
    result = lab.explain(model_id, json.loads(json.dumps(as_instances(rows))))
    return [explanation["prediction"] for explanation in result["explanations"]]


def with_homes(*markers):
    table, target = numbers(60)
    homes = np.resize(np.array([*markers, "rent", "own"], dtype=object), len(table))
    table["c"] = pd.Series(homes, dtype=object)
    return table, target + [{"rent": 0, "own": 5, None: 20}.get(home, 40) for home in homes]


def encoding_homes(*steps):
    homes = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((homes, ["c"]), remainder="passthrough")
    return make_pipeline(columns, LinearRegression())


@pytest.mark.parametrize(
    "steps", [[], [SimpleImputer(missing_values=None, strategy="constant", fill_value="none")]]
)
def test_a_column_gets_the_missing_marker_that_its_data_had(lab, steps):
    table, target = with_homes(None)
    model = encoding_homes(*steps).fit(table, target)
    assert_exact_on(lab, model, table, method="linear_shap")


@pytest.mark.parametrize("source", ["complete rows", "csv", "parquet"])
def test_the_model_remembers_a_marker_that_the_data_does_not_show(lab, tmp_path, source):
    table, target = with_homes(None)
    model = encoding_homes().fit(table, target)
    data = table.dropna()
    if source != "complete rows":
        data = tmp_path / f"rows.{source}"
        getattr(table, f"to_{source}")(data, index=False)
    model_id = lab.register(model, data)
    assert_exact(lab, model_id, model.predict, table[:3], table[-6:], method="linear_shap")


def test_two_markers_that_the_model_tells_apart_are_refused_by_row_and_column(lab):
    table, target = with_homes(None, None, np.nan)
    with pytest.raises(InvalidInput, match=r"data\.2\.c: .* holds nan.* as None") as refusal:
        lab.register(encoding_homes().fit(table, target), table)
    assert refusal.value.code == "unfaithful_model"
    assert lab.registry.model_ids() == []


@pytest.mark.parametrize("container", ["pandas", "array", "polars"])
def test_two_markers_that_differ_only_in_a_mix_of_rows_are_refused(lab, container):
    def score(rows):
        cells = rows.rows() if container == "polars" else np.array(rows, dtype=object)
        return np.array([float(cell is None and size > 5) + size for cell, size in cells])

    columns = {"c": [np.nan, None, 1.0, 2.0, np.nan, 3.0], "size": [1.0, 2.0, 8.0, 9.0, 3.0, 7.0]}
    table = pd.DataFrame(columns, dtype=object)
    data = {"pandas": table, "array": table.to_numpy(), "polars": pl.DataFrame(columns)}
    with pytest.raises(InvalidInput, match="tells this cell's") as refusal:
        lab.register(score, data[container])
    assert refusal.value.code == "unfaithful_model"


def test_a_rare_marker_is_checked_though_it_is_outside_the_sample(lab, monkeypatch):
    monkeypatch.setattr("whyserve.registry.intake.SAMPLE_ROWS", 5)
    table, target = with_homes(None)
    table.loc[31, "c"], target[31] = np.nan, 100
    with pytest.raises(InvalidInput, match=r"data\.31\.c"):
        lab.register(encoding_homes().fit(table, target), table)


def test_a_marker_that_makes_no_difference_keeps_the_first_format(lab):
    table, target = with_homes(None)
    filling = FunctionTransformer(lambda frame: frame.fillna("none"))
    model = encoding_homes(filling).fit(table, target)
    model_id = assert_exact_on(lab, model, table, method="linear_shap")
    assert not has_layout(lab, model_id)
    version = lab.registry.get(model_id)
    sample = version.profile.schema.to_frame(version.rows.sample)
    np.testing.assert_allclose(read_reference(version)[:, 0], model.predict(sample))


def sparse_counts():
    counts = np.random.default_rng(0).integers(0, 3, (200, 3)).astype(float)
    return counts, np.where(counts[:, 0] == 0, 30, counts[:, 0]) + counts[:, 1] * counts[:, 2]


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
def test_xgboost_takes_what_a_sparse_matrix_leaves_out_as_missing(lab, container):
    counts, target = sparse_counts()
    model = XGBRegressor(n_estimators=5, n_jobs=1).fit(container(counts), target)
    model_id = lab.register(model, container(counts))
    assert abs(model.predict(container(counts)) - model.predict(counts)).max() > 1

    def predict(rows):
        return model.predict(container(rows))

    assert_exact(lab, model_id, predict, counts[:8], counts[-6:], tolerance=FLOAT32)


def test_a_stored_zero_that_xgboost_tells_from_an_absent_one_is_refused(lab):
    counts, target = sparse_counts()
    matrix = sparse.csr_matrix(counts)
    matrix.data -= 1
    model = XGBRegressor(n_estimators=5, n_jobs=1).fit(matrix, target)
    with pytest.raises(InvalidInput, match=r"data\.\d+\.x\d: .* holds 0.0.* as absent"):
        lab.register(model, matrix)


def test_a_huge_sparse_matrix_is_never_spelled_out(lab, monkeypatch):
    monkeypatch.setattr("whyserve.registry.data._MAX_SPELLED_OUT", 100)
    monkeypatch.setattr("whyserve.registry.data.MAX_STORED_VALUES", 90)
    counts, _ = sparse_counts()
    labels = counts @ [1, 10, 100]
    model = LinearRegression().fit(counts, labels)
    rows = lab.registry.get(lab.register(model, sparse.csr_array(counts), labels=labels)).rows
    assert len(rows.sample) == 30
    np.testing.assert_array_equal(rows.labels[:, 0], rows.sample @ [1, 10, 100])


@pytest.mark.parametrize("frame", [pl.from_pandas, pa.table, lambda t: pl.from_pandas(t).lazy()])
def test_polars_and_arrow_columns_are_read_by_name_with_their_target(lab, frame):
    table, target = numbers()
    model = LinearRegression().fit(table, target)
    model_id = lab.register(model, frame(table.assign(y=target)[["c", "y", "a", "b"]]), target="y")
    assert_exact(lab, model_id, model.predict, table[:3], table[-6:], method="linear_shap")
    assert not has_layout(lab, model_id)
    assert sorted(lab.registry.get(model_id).rows.labels[:, 0]) == sorted(target)


def test_a_step_in_polars_expressions_keeps_tree_shap(lab):
    table, target = with_homes(None)
    table["n"] = pd.array([None, *range(59)], dtype="Int64")
    step = FunctionTransformer(
        lambda frame: frame.with_columns(
            pl.col("a").log1p(), pl.col("c").fill_null("none"), pl.col("n").fill_null(7) // 2
        )
    )
    model = make_pipeline(step, encoding_homes()[0], DecisionTreeRegressor(max_depth=5))
    model.fit(pl.from_pandas(table), target)
    model_id = lab.register(model, pl.from_pandas(table))
    assert_exact(
        lab, model_id, lambda rows: model.predict(pl.from_pandas(rows)), table[:3], table[-6:]
    )


def odd_columns():
    table, target = numbers(60)
    cents = [Decimal(f"{value:.2f}") for value in table.a]
    hours = pd.to_timedelta((table.b * 50).round(), unit="h")
    bands = pd.cut(table.c, [0, 0.5, 1.5, 2])
    return target, {
        "decimal": (cents, lambda column: column.map(lambda v: float(v * Decimal("1.1")))),
        "timedelta": (hours, lambda column: column.dt.days),
        "cut": (bands, lambda column: column.cat.codes),
        "interval": (pd.arrays.IntervalArray(bands), lambda column: column.array.mid),
        "sparse": (pd.arrays.SparseArray(table.c.round()), lambda column: column.sparse.to_dense()),
        "objects": (table.c.astype(object), lambda column: column * (column.dtype == object)),
    }


@pytest.mark.parametrize("kind", odd_columns()[1])
def test_a_column_reaches_the_model_in_its_own_type(lab, kind):
    target, kinds = odd_columns()
    cells, to_numbers = kinds[kind]
    table = numbers(60)[0].assign(odd=cells)
    step = FunctionTransformer(lambda frame: frame.assign(odd=to_numbers(frame.odd)).astype(float))
    model = make_pipeline(step, LinearRegression()).fit(table, target)
    model_id = assert_exact_on(lab, model, table, method="linear_shap")
    np.testing.assert_allclose(served(lab, model_id, table[:5]), model.predict(table[:5]))


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [("timedelta", "12", "ISO 8601 duration"), ("cut", "low", "an interval such as")],
)
def test_a_bad_duration_or_interval_names_its_column(lab, kind, value, message):
    table = pd.DataFrame({"odd": odd_columns()[1][kind][0]})
    model_id = lab.register(lambda rows: rows.odd.isna() * 1.0, table)
    with pytest.raises(InvalidInput, match=rf"instances\.0\.odd: .*{message}"):
        lab.explain(model_id, [{"odd": value}])


@pytest.mark.parametrize(
    ("output", "still_set"), [("pandas", True), ("pandas", False), ("polars", True)]
)
def test_a_model_keeps_the_output_setting_that_it_was_fitted_under(lab, output, still_set):
    table, target = numbers()
    columns = make_column_transformer((StandardScaler(), ["c", "a"]))
    model = make_pipeline(StandardScaler(), columns, DecisionTreeRegressor(max_depth=4))

    def predict(rows):
        with sklearn.config_context(transform_output=output):
            return model.predict(rows)

    with sklearn.config_context(transform_output=output):
        model.fit(table, target)
    with sklearn.config_context(transform_output=output if still_set else "default"):
        model_id = lab.register(model, table)
    assert_exact(lab, model_id, predict, table[:3], table[-6:])


def test_a_setting_that_makes_no_difference_keeps_the_first_format(lab):
    table, target = numbers()
    with sklearn.config_context(transform_output="pandas"):
        columns = make_column_transformer((StandardScaler(), make_column_selector("a|b")))
        model = make_pipeline(columns, LinearRegression()).fit(table, target)
        assert not has_layout(lab, lab.register(model, table))


BATCH_STEPS = {
    "centres": lambda frame: frame - frame.mean(),
    "ranks": lambda frame: frame.rank(pct=True),
    "clips": lambda frame: frame.clip(upper=frame.quantile(0.99), axis=1),
    "fills what the data never lacks": lambda frame: frame.fillna(frame.mean()),
    "fills one column": lambda frame: frame.fillna({"b": frame.b.median()}),
}


@pytest.mark.parametrize("count", [12, 200])
@pytest.mark.parametrize("step", BATCH_STEPS)
def test_a_model_whose_answer_depends_on_its_batch_is_refused(lab, step, count):
    table, target = numbers(count)
    model = make_pipeline(FunctionTransformer(BATCH_STEPS[step]), LinearRegression())
    with pytest.raises(InvalidInput, match="other rows of the batch"):
        lab.register(model.fit(table, target), table)


def test_a_model_that_reads_the_index_is_refused(lab):
    table = numbers()[0].set_axis(np.arange(200) + 1000)
    with pytest.raises(InvalidInput, match=r"data\.0: .*the frame's index"):
        lab.register(lambda rows: rows.a + (rows.index >= 1000), table)


FORMS = {
    "frame": (lambda table: table, lambda rows: rows.a * rows.b + rows.c),
    "array": (pd.DataFrame.to_numpy, lambda rows: rows[:, 0] * rows[:, 1] + rows[:, 2]),
    "polars": (pl.from_pandas, lambda rows: rows.select(pl.col("a") * pl.col("b") + pl.col("c"))),
    "arrow": (pa.table, lambda rows: np.multiply(*rows.columns[:2]) + rows.column("c")),
    "records": (
        lambda table: table.to_dict("records"),
        lambda rows: [row["a"] * row["b"] + row["c"] for row in rows],
    ),
    "sparse": (
        sparse.csr_matrix,
        lambda rows: (rows[:, 0].multiply(rows[:, 1]) + rows[:, 2]).toarray(),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_function_gets_rows_in_the_form_that_the_data_had(lab, form):
    table, (handed, function) = numbers(30)[0].to_numpy(), FORMS[form]
    model_id = lab.register(function, handed(numbers(30)[0]))
    assert_exact(lab, model_id, FORMS["array"][1], table[:2], table[-6:], method="exact_shap")


def test_a_bound_method_keeps_its_columns_and_classes(lab):
    table, target = numbers()
    model = LogisticRegression().fit(table, np.where(target > 2, "high", "low"))
    model_id = lab.register(model.predict_proba, table[["c", "a", "b"]])
    assert lab.describe(model_id)["outputs"] == ["high", "low"]
    assert_exact(lab, model_id, model.predict_proba, table[:2], table[-6:], method="exact_shap")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows: 1.0, "a single float for 30 rows"),
        (lambda rows: rows.sum(), "3 scores for 30 rows"),
        (lambda rows: ["yes"] * len(rows), "class labels"),
        (lambda rows: rows["d"], "KeyError"),
    ],
)
def test_a_function_that_gives_no_scores_says_why(lab, function, message):
    with pytest.raises(InvalidInput, match=message):
        lab.register(function, numbers(30)[0])
