"""One suite for both engines. Here it runs on the local one, and in tests/integration on both."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json
from tests.support.models import (
    COLUMNS,
    HANG,
    REFUSE,
    WAIT,
    Formula,
    actor_rows,
    assert_explains_actor,
)
from tests.support.problems import problem
from tests.support.servers import wait_until
from whyserve.config.settings import Settings
from whyserve.jobs.scheduler import Scheduler

ENVIRONMENT = {"WHYSERVE_MAX_JOBS": "3"}
DATA, LABELS = credit()
FRESH = {"Cache-Control": "no-cache"}


@pytest.fixture
def lender(site):
    if "credit" not in site.registry.model_ids():
        site.registry.register("credit", credit_pipeline(), DATA, labels=LABELS, background=10)
    return site


def rounded(value):
    """Another batch size may sum in another order."""
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 10))


def upload(site, name, content, **form):
    return site.http.post("/jobs", files={"file": (name, content)}, data=form)


def test_a_job_shares_the_cache_and_is_read_in_pages(site):
    rows = actor_rows(80)
    site.server.explain("actor", rows[:5])
    job = site.start(rows)
    whole = site.result(job)
    assert_explains_actor(whole["explanations"], rows)
    assert [e["cached"] for e in whole["explanations"]] == [True] * 5 + [False] * 75
    assert site.server.explain("actor", rows[-1:])["explanations"][0]["cached"]
    paged, path = [], f"{job}/result?limit=23"
    while path:
        page = site.http.get(path).json()
        paged, path = paged + page["explanations"], page["page"]["next"]
    assert paged == whole["explanations"]
    assert site.http.get(f"{job}/result?offset=80").json()["explanations"] == []
    assert site.http.delete(job).json()["status"] == "succeeded"


@pytest.mark.parametrize(
    "fields",
    [
        {"top_k": 3, "reasons": {"count": 2}, "background": as_json(DATA[:2]), "outputs": ["bad"]},
        {"method": "kernel_shap", "options": {"max_evaluations": 900}, "seed": 3},
        {"method": "permutation", "labels": LABELS[:40].tolist()},
    ],
    ids=lambda fields: fields.get("method", "auto"),
)
def test_a_job_gives_what_explain_gives(lender, fields):
    rows = as_json(DATA[:40].assign(Job=lambda table: table["Job"].replace("fixed", "new\ttrade")))
    result = lender.result(lender.start(rows, "credit", **fields))
    direct = lender.server.explain("credit", rows, FRESH, **fields)
    for field in ("explanations", "importances", "details", "warnings", "options", "model"):
        assert rounded(result[field]) == rounded(direct[field])


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_file_goes_in_and_a_file_comes_out(lender, format):
    content = DATA.to_parquet() if format == "parquet" else DATA.to_csv(sep=";").encode()
    reply = upload(lender, f"rows.{format}", content, model_id="credit", summarize="true")
    result = lender.result(job := lender.accepted(reply))
    streamed = io.BytesIO(lender.http.get(f"{job}/result?format={format}").content)
    table = getattr(pd, f"read_{format}")(streamed)
    assert len(table) == DATA.size
    by_row = table.groupby("instance")
    totals = by_row["attribution"].sum() + by_row["base_value"].first()
    np.testing.assert_allclose(totals, credit_pipeline().decision_function(DATA), atol=1e-6)
    means = table["attribution"].abs().groupby(table["feature"]).mean().to_dict()
    assert {e["feature"]: e["importance"] for e in result["importances"]} == pytest.approx(means)
    if lender.redis:
        client = lender.redis.client
        kept = [key for key in client.scan_iter(count=5000) if b":cache:" not in key]
        assert sum(client.memory_usage(key) or 0 for key in kept) < 20_000


def test_a_files_target_column_gives_the_labels(lender):
    content = DATA[:200].assign(Status=LABELS).to_csv(index=False)
    form = {"request": '{"model_id": "credit", "method": "permutation"}', "target": "Status"}
    result = lender.result(lender.accepted(upload(lender, "rows.csv", content, **form)))
    fields = {"method": "permutation", "labels": LABELS[:200].tolist()}
    direct = lender.server.explain("credit", as_json(DATA[:200]), FRESH, **fields)
    assert (result["importances"], result["options"]) == (direct["importances"], direct["options"])


def test_bad_input_is_refused_and_no_job_is_made(site):
    before = set(site.registry.path.glob(".jobs/*/job.json"))
    fault = problem(site.post([*actor_rows(2), [1, "x", 3, 4]]), 422)["errors"][0]
    assert fault["loc"] == ["instances", 2, "b"]
    problem(site.post(actor_rows(1), "absent"), 404)
    problem(site.http.post("/jobs", files={"model_id": (None, "actor")}), 422)
    problem(upload(site, "rows.csv", "a,b,c\n", model_id="actor"), 422)
    long = pd.DataFrame(np.zeros((1_000_001, 4)), columns=COLUMNS).to_parquet()
    assert "1,000,000" in problem(upload(site, "r.parquet", long, model_id="actor"), 413)["detail"]
    assert set(site.registry.path.glob(".jobs/*/job.json")) == before


def test_an_idempotency_key_gives_one_job(site):
    rows, key = actor_rows(2), {"Idempotency-Key": "nightly"}
    with ThreadPoolExecutor(2) as threads:
        (job,) = set(threads.map(lambda _: site.start(rows, headers=key), range(2)))
    site.result(job)
    assert site.post(rows, headers=key).json()["status"] == "succeeded"
    problem(site.post(rows[::-1], headers=key), 409, "idempotency_key_reused")


def test_a_job_keeps_its_version_and_its_result_outlives_it(site):
    data = np.zeros((2, 1))
    site.registry.register("moving", Formula(lambda x: x[:, 0]), data)
    blocker = site.start(actor_rows(1, {0: WAIT}))
    wait_until(site.stage.held)
    job = site.start([[5.0]], "moving")
    site.registry.register("moving", Formula(lambda x: -x[:, 0]), data)
    assert site.http.get(job).json()["status"] == "queued"
    problem(site.http.get(f"{job}/result"), 409, "job_not_finished")
    problem(site.http.delete("/models/moving/versions/1"), 409, "version_in_use")
    site.stage.release()
    site.ended(job), site.ended(blocker)
    assert site.http.delete("/models/moving/versions/1").status_code == 204
    assert site.result(job)["explanations"][0]["prediction"] == 5


def test_a_big_job_starves_nothing_and_jobs_are_bounded(site):
    big = [site.start(actor_rows(20_000)) for _ in range(2)]
    wait_until(lambda: site.http.get(big[0]).json()["progress"]["done"])
    rows = actor_rows(2)
    assert_explains_actor(site.result(site.start(rows))["explanations"], rows)
    assert_explains_actor(site.server.explain("actor", rows, FRESH)["explanations"], rows)
    big.append(wait_until(lambda: site.post(actor_rows(20_000)).headers.get("location")))
    problem(site.post(rows), 503, "overloaded")
    for job in big:
        status = site.http.delete(job).json()
        assert status["status"] == "cancelled"
        assert status["progress"]["done"] < 10_000


def test_cancel_frees_the_worker(site):
    job = site.start(actor_rows(1, {0: HANG}))
    (stuck,) = wait_until(site.stage.held)
    assert site.http.delete(job).json()["status"] == "cancelled"
    wait_until(lambda: not psutil.pid_exists(stuck), 15)  # before the chunk's own timeout
    problem(site.http.get(f"{job}/result"), 409, "job_cancelled")
    assert site.result(site.start(actor_rows(1)))


def test_a_row_that_the_model_refuses_fails_the_job_by_its_number(site):
    job = site.start(actor_rows(50, {45: REFUSE}))
    assert site.ended(job)["error"]["errors"][0]["loc"] == ["instances", 45]
    assert "not allowed" in problem(site.http.get(f"{job}/result"), 409, "job_failed")["detail"]


def test_a_job_stops_at_its_timeout(site):
    status = site.ended(site.start(actor_rows(20_000), timeout_s=1))
    assert (status["status"], status["error"]["status"]) == ("failed", 504)


def test_a_damaged_result_is_not_served_and_an_old_job_is_deleted(site):
    site.result(job := site.start(actor_rows(2)))
    folder = site.registry.path / ".jobs" / job.rpartition("/")[2]
    chunk = folder / "chunks" / "0"
    whole = chunk.read_bytes()
    for damaged in (whole[:-20] + bytes(20), whole[:-20], b""):
        chunk.write_bytes(damaged)
        for format in ("json", "csv", "parquet"):
            problem(site.http.get(f"{job}/result?format={format}"), 503, "damaged_job")
    os.utime(folder / "ending.json", (0, 1))
    settings = Settings(registry=site.registry.path)
    Scheduler(settings, Mock(ids=list), Mock()).sweep()  # as a server that has just started
    assert not folder.exists()
    assert "7 days" in problem(site.http.get(job), 404)["detail"]
