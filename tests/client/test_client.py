import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.client.conftest import USER_KEY
from tests.support.data import credit, credit_pipeline
from tests.support.lab import attributions
from whyserve import Client, InvalidInput, NotFound, Unauthorized
from whyserve.client import jobs
from whyserve.core.python_values import as_instances

FORMS = {
    "frame": lambda rows: rows,
    "other order": lambda rows: rows.iloc[:, ::-1],
    "nullable types": lambda rows: rows.convert_dtypes(),
    "categories": lambda rows: rows.astype({"Home": "category", "Income": "float32"}),
    "array": lambda rows: rows.to_numpy(),
    "unnamed frame": lambda rows: pd.DataFrame(rows.to_numpy()),
    "records": lambda rows: rows.to_dict("records"),
    "columns": lambda rows: rows.to_dict("series"),
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_models_own_scores(client, applicants, form):
    result = client.explain("credit", FORMS[form](applicants))
    scores = credit_pipeline().decision_function(applicants)
    np.testing.assert_allclose([e["prediction"] for e in result.explanations], scores, atol=1e-6)


def test_one_row_needs_no_list(client, applicants):
    row, expected = applicants.iloc[1], attributions(client.explain("credit", applicants[1:2]))
    for form in (row, row.to_dict(), row.to_numpy(), row.tolist()):
        assert attributions(client.explain("credit", form)).equals(expected)


def test_values_keep_their_meaning_in_json():
    row = {
        "when": pd.Timestamp("2024-03-31 12:00", tz="UTC"),
        "day": datetime.date(2024, 3, 31),
        "never": pd.NaT,
        "money": decimal.Decimal("0.10"),
        "flag": np.True_,
    }
    sent = ["2024-03-31T12:00:00+00:00", "2024-03-31", None, 0.1, True]
    assert as_instances(pd.DataFrame([row])) == [dict(zip(row, sent, strict=True))]
    assert as_instances({"input": np.eye(2)}) == [{"input": [[1, 0], [0, 1]]}]


def test_infinity_is_not_sent_as_a_gap(client, applicants):
    applicants.loc[2, "Income"] = np.inf
    with pytest.raises(InvalidInput, match=r"instances\.2\.Income: expected a finite number"):
        client.explain("credit", applicants)


def test_a_background_and_labels_may_be_pandas(client, lender):
    rows, labels = (table.head(50) for table in credit())
    for fields in ({"background": rows.tail(3)}, {"method": "permutation", "labels": labels}):
        result, local = (way.explain("credit", rows, **fields) for way in (client, lender))
        assert result.importances == local["importances"]
        assert attributions(result).equals(attributions(local))


@pytest.mark.parametrize("body_bytes", [2**30, 0], ids=["as JSON", "as a file"])
def test_a_large_input_runs_as_a_job_with_the_same_result(client, lender, monkeypatch, body_bytes):
    monkeypatch.setattr(jobs, "_LARGEST_BODY_BYTES", body_bytes)
    submitted, submit = [], jobs.Job.of_body
    monkeypatch.setattr(jobs.Job, "of_body", lambda *given: submitted.append(1) or submit(*given))
    rows = credit()[0].head(1_200)
    result = client.explain("credit", rows, summarize=True)
    local = lender.explain("credit", rows, summarize=True)
    assert submitted
    assert [e["instance"] for e in result.explanations] == list(range(1_200))
    pd.testing.assert_frame_equal(attributions(result), attributions(local))
    pd.testing.assert_frame_equal(*(pd.DataFrame(r["importances"]) for r in (result, local)))
    assert result.request == local["request"]


def test_a_dataset_job_can_be_verified(client):
    rows, labels = (table.head(50) for table in credit())
    result = client.explain("credit", rows, method="permutation", labels=labels, job=True)
    assert client.verify(result)
    result.importances[0]["importance"] += 0.01
    assert not client.verify(result)


@pytest.mark.parametrize("job", [False, True])
def test_fresh_bypasses_the_cache(client, applicants, job):
    client.explain("credit", applicants)
    for fresh in (False, True):
        result = client.explain("credit", applicants, fresh=fresh, job=job)
        assert {e["cached"] for e in result.explanations} == {not fresh}


def test_errors_are_typed_and_point_to_the_cell(client, applicants):
    with pytest.raises(NotFound) as caught:
        client.explain("debit", applicants)
    assert caught.value.code == "model_not_found"
    with pytest.raises(InvalidInput) as caught:
        client.explain("credit", applicants.assign(Age=[30, 40, "old", 50]))
    assert caught.value.errors[0]["loc"] == ["instances", 2, "Age"]


def test_the_key_comes_from_the_environment(lender_server, monkeypatch):
    with Client(lender_server.url) as client, pytest.raises(Unauthorized):
        client.models()
    monkeypatch.setenv("WHYSERVE_API_KEY", USER_KEY + "\n")
    with Client(lender_server.url + "/") as client:
        assert "credit" in [model["id"] for model in client.models()]
        assert client.model("credit", 1)["outputs"] == ["bad", "good"]


def test_compare(client, applicants):
    methods = ["tree_shap", "lime"]
    found = client.compare("credit", applicants[:1], methods=methods)
    assert [entry["method"] for entry in found["methods"]] == methods


HEAVY = {"numba", "torch", "sklearn", "xgboost", "lightgbm", "scipy", "pandas", "numpy", "fastapi"}


@pytest.mark.parametrize(
    ("words", "also_unwanted"),
    [
        (["-c", "from whyserve import Client, Result; Client()"], set()),
        (["-m", "whyserve", "--help"], {"httpx", "pydantic"}),
        (["-m", "whyserve", "explain", "--help"], {"httpx"}),  # typer itself loads pydantic here
    ],
)
def test_nothing_heavy_is_imported(words, also_unwanted):
    command = [sys.executable, "-X", "importtime", *words]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}
    assert "whyserve" in imported
    assert not imported & (HEAVY | also_unwanted)
