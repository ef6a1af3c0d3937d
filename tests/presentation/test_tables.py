"""CSV, Parquet and DataFrames, read back by other libraries."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.presentation.hostile import CATEGORIES, FORMULA, MARKUP, QUOTES
from tests.support import data
from tests.support.lab import as_json
from whyserve import InvalidInput
from whyserve.presentation import reports
from whyserve.presentation.kinds import PRESENTERS
from whyserve.results import KINDS

READERS = {
    "csv": lambda content: pd.read_csv(io.BytesIO(content), engine="pyarrow"),
    "parquet": lambda content: pd.read_parquet(io.BytesIO(content)),
}


def table_of(result, format):
    if format == "frame":
        return reports.to_frame(result)
    return READERS[format](reports.render(result, format))


@pytest.mark.parametrize("format", ["csv", "parquet", "frame"])
def test_every_attribution_keeps_all_its_digits(credit, format):
    result = credit(3, method="kernel_shap", options={"max_evaluations": 2000, "tolerance": 1e-9})
    table = table_of(result, format)
    expected = [
        (e["instance"], a["feature"], a["attribution"], a["stderr"], e["prediction"], False)
        for e in result["explanations"]
        for a in e["attributions"]
    ]
    columns = ["instance", "feature", "attribution", "stderr", "prediction", "converged"]
    assert list(table[columns].itertuples(index=False, name=None)) == expected
    origin = table[["model_version", "method", "units"]].drop_duplicates()
    assert origin.to_numpy().tolist() == [[1, "kernel_shap", "log_odds"]]


@pytest.mark.parametrize("fields", [{}, {"top_k": 3}, {"top_k": 1, "reasons": {"count": 4}}])
def test_each_row_of_a_table_adds_up_to_its_prediction(credit, fields):
    rows = table_of(credit(5, **fields), "csv").groupby("instance")
    first = rows.first()
    total = first["base_value"] + rows["attribution"].sum() + first["rest"]
    np.testing.assert_allclose(total, first["prediction"], atol=1e-9)


def test_reasons_are_marked_even_where_top_k_cut_them_off(credit):
    result = credit(1, top_k=1, reasons={"count": 3})
    marked = table_of(result, "csv").dropna(subset="reason").sort_values("reason")
    assert marked["reason_text"].tolist() == [
        r["text"] for r in result["explanations"][0]["reasons"]
    ]
    assert len(marked) == 3


def test_a_dataset_method_gives_a_row_for_each_importance(credit):
    result = credit(method="feature_selection", options={"references": 2})
    table = table_of(result, "csv")
    assert table["importance"].tolist() == [e["importance"] for e in result["importances"]]
    assert set(table["feature"][table["selected"]]) == set(result["details"]["selected"])


def test_a_tensor_takes_a_row_for_each_element(digits):
    flat = reports.to_frame(digits(1)).set_index("feature")
    table = table_of(digits(1, (1, 8, 8)), "csv").set_index("feature")
    assert len(table) == 64
    for column in ("attribution", "value"):
        assert table.loc["input[0, 2, 5]", column] == flat.loc["x21", column]


def test_no_csv_cell_is_a_formula_and_negative_numbers_stay_numbers(hostile):
    result = hostile(4, reasons={"count": 6})
    rows = list(csv.DictReader(io.StringIO(reports.render(result, "csv").decode())))
    cells = {cell for row in rows for cell in row.values()}
    assert {"'" + FORMULA, "'@cmd", "'+1+1", MARKUP, QUOTES} <= cells
    risky = [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert all(float(cell) <= 0 for cell in risky)
    assert any(row["value"].startswith("-") for row in rows)


def test_parquet_keeps_texts_as_they_are_and_the_header_in_its_metadata(hostile):
    result = hostile(4) | {"warnings": ["Mind this."]}
    table = pq.read_table(io.BytesIO(reports.render(result, "parquet")))
    assert set(CATEGORIES) <= set(table["value"].to_pylist())
    assert table["numeric_value"].null_count == 4
    header = json.loads(table.schema.metadata[b"whyserve"])
    assert (header["model"], header["warnings"]) == (result["model"], ["Mind this."])


@pytest.mark.parametrize("format", READERS)
def test_pages_stream_to_the_same_table_as_the_whole(credit, format):
    result, taken = credit(40, reasons={}), []

    def pages():
        for start in range(0, 40, 7):
            taken.append(start)
            yield result | {"explanations": result["explanations"][start : start + 7]}

    chunks = reports.stream(pages(), format)
    first = next(chunks)
    assert taken == [0]
    streamed = READERS[format](first + b"".join(chunks))
    pd.testing.assert_frame_equal(streamed, table_of(result, format))


def test_an_unknown_format_names_the_known_ones(credit):
    with pytest.raises(InvalidInput, match="svg, png, html, csv"):
        reports.render(credit(1), "pdf")


def test_every_kind_of_result_has_a_presenter():
    assert PRESENTERS.keys() == KINDS.keys()


def test_a_csv_shows_each_rows_own_warnings(lab):
    table = data.credit()[0]
    model_id = lab.register(data.credit_pipeline(), table[:300])
    rows = table[:9].assign(Home=["houseboat"] * 7 + ["rent"] * 2, Age=[30] * 8 + ["old"])
    body = {"model_id": model_id, "instances": as_json(rows), "on_error": "skip"}
    found = table_of(lab.local.explain(body), "csv").groupby("instance")["warnings"].first()
    assert found[:7].str.contains("'houseboat'").all()
    assert pd.isna(found[7])
    assert "'old'" in found[8]


def test_a_table_of_importances_shows_the_results_warnings(credit):
    result = credit(method="tree_importance") | {"warnings": ["Mind this.", "And that."]}
    assert set(table_of(result, "csv")["warnings"]) == {"Mind this. And that."}
