"""A job's long and wide tables, over HTTP, from the client and from the command line."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json
from tests.support.problems import problem
from tests.support.tables import KEEP, accounts, assert_same
from whyserve import Client
from whyserve.cli import app
from whyserve.presentation import reports

DATA = credit()[0]
SPEC = {"decision": {"output": "bad", "threshold": 0.4}, "id_column": "key", "background": 10}


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def lender(shared_site):
    shared_site.registry.register("credit", credit_pipeline(), DATA, **SPEC)
    shared_site.explainer = shared_site.registry.explainer("credit")
    return shared_site


def run(site, name, content, **fields):
    form = {"request": json.dumps({"model_id": "credit", **fields})}
    site.result(
        job := site.accepted(site.http.post("/jobs", files={"file": (name, content)}, data=form))
    )
    return job


def download(site, job, format="parquet", layout="wide"):
    reply = site.http.get(f"{job}/result", params={"format": format, "layout": layout})
    assert reply.status_code == 200, reply.text
    return pq.read_table(io.BytesIO(reply.content)) if format == "parquet" else reply.text


@pytest.mark.slow
def test_a_large_job_keeps_types_and_leaves_the_cache_alone(lender):
    rows, cached = accounts(10_500), as_json(DATA[:1])
    misses = lender.server.metric("whyserve_cache_misses_total")
    counted = lender.server.metric("whyserve_rows_total")
    job = run(lender, "rows.parquet", parquet(rows), keep=KEEP)
    assert lender.server.metric("whyserve_cache_misses_total") == misses
    assert lender.server.metric("whyserve_rows_total") == counted + len(rows)
    assert not lender.server.explain("credit", cached)["explanations"][0]["cached"]
    assert_same(wide := download(lender, job), lender.explainer.transform(rows, keep=KEEP))
    truth = credit_pipeline().decision_function(rows.select(list(DATA)).to_pandas())
    total = wide.to_pandas(ignore_metadata=True).filter(regex="attribution_|base_value").sum(axis=1)
    np.testing.assert_allclose(total, -truth, atol=1e-6)
    assert json.loads(wide.schema.metadata[b"whyserve"])["method"] == "tree_shap"
    assert download(lender, job, layout="long")["id"][-1].as_py() == 2**62 + len(rows) - 1
    text = pd.read_csv(io.StringIO(download(lender, job, "csv")), dtype=str)
    assert text.loc[1, ["key", "branch", "tags"]].tolist() == [str(2**62 + 1), "'=cmd", '["a","1"]']


@pytest.mark.parametrize(
    "fields",
    [
        {"outputs": ["good", "bad"], "top_k": 3, "groups": {"means": ["Income", "Assets"]}},
        {"reasons": {"count": 2}},
        {"method": "kernel_shap", "options": {"max_evaluations": 500}},
    ],
    ids=str,
)
def test_json_rows_give_both_tables_with_their_bad_rows(lender, fields):
    rows = DATA[:6].assign(key=list("abcdef"), branch=[1, 2, None, 4, 5, 6], Home="houseboat")
    rows = as_json(rows.assign(Age=[30, "old", 31, 32, 33, 34]))
    fields = fields | {"on_error": "skip"}
    result = lender.result(job := lender.start(rows, "credit", keep=["branch"], **fields))
    long = pq.read_table(io.BytesIO(reports.render(result, "parquet")))
    assert_same(download(lender, job, layout="long"), long)
    fields.pop("top_k", None)
    expected = lender.explainer.transform(rows, keep=["branch"], **fields)
    assert_same(download(lender, job), expected)
    body = {"model_id": "credit", "instances": rows, **fields}
    direct = lender.http.post("/explain?format=parquet&layout=wide", json=body)
    assert_same(pq.read_table(io.BytesIO(direct.content)), expected.drop_columns("branch"))


def test_a_text_files_kept_columns_stay_as_written_but_for_features(lender):
    rows = DATA[:3].assign(key=["007", "08", "9"], zip=["01234", "", "NA"], Price=[1.5, 2.5, 3.5])
    content = rows.rename(columns={"zip": "ZIP "}).to_csv(index=False, sep=";", decimal=",")
    form = {"model_id": "credit", "keep": "zip, Price"}
    job = lender.accepted(lender.http.post("/jobs", files={"file": ("a.csv", content)}, data=form))
    lender.result(job)
    kept = download(lender, job).select(range(3)).to_pydict()
    assert kept == {
        "zip": ["01234", None, "NA"],
        "Price": [1.5, 2.5, 3.5],
        "key": ["007", "08", "9"],
    }


def test_no_rows_give_the_same_columns(lender):
    job = run(lender, "rows.parquet", parquet(accounts(3)[:0]), keep=KEEP)
    assert_same(download(lender, job), lender.explainer.transform(accounts(3), keep=KEEP)[:0])
    assert lender.result(job)["explanations"] == []
    assert download(lender, job, "csv", "long").count("\n") == 1
    assert lender.server.explain("credit", [], id_column="key")["explanations"] == []


def test_what_has_no_wide_table_is_refused(lender):
    rows = as_json(DATA[:2].assign(exact=1))
    assert "'x'" in problem(lender.post(rows, "credit", keep=["x"]), 422)["detail"]
    assert "its own" in problem(lender.post(rows, "credit", keep=["exact"]), 422)["detail"]
    problem(lender.post(rows, "credit", keep=["Age"], method="tree_importance"), 422)
    lender.result(job := lender.start(rows, "credit", method="tree_importance"))
    assert (
        "importances"
        in problem(lender.http.get(f"{job}/result?layout=wide&format=csv"), 422)["detail"]
    )
    problem(lender.http.get(f"{job}/result?layout=wide"), 422)
    twice = {"model_id": "credit", "id_column": ["a", "b"]}
    reply = lender.http.post("/jobs", files={"file": ("a.csv", "a,b")}, data=twice)
    assert "once" in problem(reply, 422)["detail"]


@pytest.mark.parametrize("count", [5, 0])
@pytest.mark.slow
def test_the_client_gives_the_explainers_table(lender, count):
    keys = pd.array([1, None, 3, 4, 5], "Int64")  # the second is no id
    frame = DATA[:5].assign(key=keys, note="n").set_axis(list("vwxyz"))[:count]
    fields = {"keep": ["note"], "outputs": ["good", "bad"], "on_error": "skip"}
    with Client(lender.server.url) as client, warnings.catch_warnings(action="ignore"):
        found = client.transform("credit", frame, **fields)
        assert isinstance(client.transform("credit", pl.from_pandas(frame[:0])), pl.DataFrame)
    pd.testing.assert_frame_equal(found, lender.explainer.transform(frame, **fields), atol=1e-9)


@pytest.mark.parametrize("place", ["--registry", "--url"])
def test_the_command_line_reads_a_partitioned_folder(lender, tmp_path, place):
    rows = accounts(12).sort_by("Marital")
    pq.write_to_dataset(rows, tmp_path / "in", partition_cols=["Marital"])
    where = [place, lender.server.url if place == "--url" else lender.registry.path]

    def explain(*flags):
        words = ["explain", "credit", tmp_path / "in", *where, *flags]
        return CliRunner().invoke(app, list(map(str, words)))

    reply = explain("-o", tmp_path / "wide.parquet", "--keep", "opened,Marital", "--keep", "owed")
    assert "Wrote 12 explanations" in reply.output
    expected = lender.explainer.transform(rows, keep=["opened", "Marital", "owed"])
    found = pq.read_table(tmp_path / "wide.parquet")
    assert_same(found.drop_columns("Marital"), expected.drop_columns("Marital"))
    assert found["Marital"].to_pylist() == rows["Marital"].to_pylist()
    assert explain("-o", tmp_path / "long.parquet").exit_code == 0
    assert pq.read_table(tmp_path / "long.parquet")["id"].unique() == rows["key"].combine_chunks()
    reply = explain("--id-column", "key", "--id-column", "branch")
    assert (reply.exit_code, "once" in reply.output) == (2, True)
