"""Ids and skipped rows, in every form that a result takes."""

import io
import json

import pandas as pd
import pytest

from tests.decisions.lending import TABLE, applicants
from tests.support.models import REFUSE, Stage, actor_rows
from whyserve import InvalidInput
from whyserve.cli.local import LocalRegistry
from whyserve.cli.rows import Rows
from whyserve.engine.request import ExplainRequest
from whyserve.presentation import reports
from whyserve.results.pages import joined, json_pieces
from whyserve.service.verify import verify

IDS = ["007", 7, "=1+1", "é"]


def with_bad_rows():
    rows = applicants(0, 4)
    return [rows[0] | {"Age": "old"}, rows[1], "nonsense", rows[3]]


def test_ids_come_back_unchanged_in_every_table(lender):
    result = lender.explain("credit", applicants(0, 4), ids=IDS, top_k=1)
    assert [entry["id"] for entry in result["explanations"]] == result["request"]["ids"] == IDS
    assert reports.to_frame(result)["id"].tolist() == IDS
    parquet = pd.read_parquet(io.BytesIO(reports.render(result, "parquet")))
    assert parquet["id"].tolist() == ["007", "7", "=1+1", "é"]
    assert set(parquet["decision"]) <= {"approve", "decline"}
    csv = pd.read_csv(io.BytesIO(reports.render(result, "csv")), dtype=str)
    assert csv["id"].tolist() == ["007", "7", "'=1+1", "é"]
    assert "Row 0 (007)" in reports.render(result, "html").decode()
    assert verify(result, lender.local.explain)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ids": [1]}, "1 ids for 2 rows"),
        ({"ids": [1, 2.5]}, "whole number"),
        ({"ids": [1, True]}, "whole number"),
        ({"ids": [1, "a\0b"]}, "one line"),
        ({"ids": [1, 2], "id_column": "Age"}, "not both"),
        ({"id_column": "absent"}, "no column"),
    ],
)
def test_bad_ids_are_refused(lender, fields, message):
    with pytest.raises(InvalidInput, match=message):
        lender.explain("credit", applicants(0, 2), **fields)


def test_bad_rows_are_skipped_and_the_others_are_as_alone(lender):
    result = lender.explain("credit", with_bad_rows(), ids=IDS, on_error="skip", top_k=1)
    alone = lender.explain("credit", applicants(0, 4), ids=IDS, top_k=1)["explanations"]
    assert result["explanations"] == alone[1::2]
    assert [(s["instance"], s["id"]) for s in result["skipped"]] == [(0, "007"), (2, "=1+1")]
    assert result["skipped"][0]["message"].startswith("Age: expected a number")
    assert result["warnings"][0].startswith("Instances 0, 2: Skipped")
    table = reports.to_frame(result).set_index("instance").sort_index()
    assert table["skipped"].notna().tolist() == [True, False, True, False]
    assert table["id"].tolist() == IDS
    assert verify(result, lender.local.explain)


@pytest.mark.parametrize("format", reports.MEDIA_TYPES)
def test_a_result_with_every_row_skipped_can_be_written(lender, format):
    result = lender.explain("credit", [[1]], on_error="skip", reasons={})
    assert (result["explanations"], len(result["skipped"])) == ([], 1)
    assert reports.render(result, format)


def test_a_row_that_the_model_refuses_is_skipped(lab, tmp_path):
    Stage(lab.registry, tmp_path)
    result = lab.explain("actor", actor_rows(9, {2: REFUSE, 7: REFUSE}), on_error="skip")
    assert [entry["instance"] for entry in result["skipped"]] == [2, 7]
    assert [entry["instance"] for entry in result["explanations"]] == [0, 1, 3, 4, 5, 6, 8]


def test_a_dataset_method_leaves_bad_rows_out(lender):
    result = lender.explain("credit", with_bad_rows(), method="drift", on_error="skip")
    good = lender.explain("credit", with_bad_rows()[1::2], method="drift")
    assert result["importances"] == good["importances"]
    assert [entry["instance"] for entry in result["skipped"]] == [0, 2]
    assert verify(result, lender.local.explain)


@pytest.mark.anyio
async def test_a_spooled_reply_holds_the_same(lender, monkeypatch):
    fields = {"instances": with_bad_rows(), "ids": IDS, "on_error": "skip"}
    whole = await lender.service.explain(ExplainRequest(model_id="credit", **fields))
    monkeypatch.setattr("whyserve.service.service._PART_VALUES", 1)
    assert await lender.service.explain(ExplainRequest(model_id="credit", **fields)) == whole


@pytest.mark.parametrize("dialect", [{"sep": ","}, {"sep": ";", "decimal": ","}])
def test_a_file_keeps_its_ids_and_loses_only_its_bad_rows(lender, tmp_path, monkeypatch, dialect):
    monkeypatch.setattr("whyserve.readers.request.CHUNK_CELLS", 30)
    table = TABLE[:6].assign(APPLICANT=["007", "7", "1e3", "NA", "", "0.10"], Price=1234.5)
    text = table.to_csv(index=False, **dialect).splitlines()
    text[2] = text[2].replace("1234", "12x4")
    (path := tmp_path / "rows.csv").write_text("\n".join(text))
    fields = {"model_id": "credit", "on_error": "skip"}
    rows = Rows(str(path), None, {}, [])
    pages = list(LocalRegistry(lender.registry.path).explain(fields, rows, print))
    result = joined(pages)
    assert [entry["id"] for entry in result["explanations"]] == ["007", "1e3", "NA", "0.10"]
    assert [(s["instance"], s["id"]) for s in result["skipped"]] == [(1, "7"), (4, None)]
    assert {row["Price"] for row in result["request"]["instances"] if row} == {1234.5}
    (file := io.BytesIO()).writelines(json_pieces(pages))
    assert json.loads(file.getvalue()) == result
    assert verify(result, lender.local.explain)
