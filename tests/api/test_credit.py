"""A lender's Pipeline, through the real server and a real Redis."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json, attributions
from tests.support.servers import Redis, Server, wait_until
from tests.support.truth import brute_force_shapley
from whyserve import Registry

DATA, LABELS = credit()
APPLICANTS = pd.concat([DATA[DATA[name].isna()][:1] for name in ("Home", "Income")])


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory, redis_server):
    folder = tmp_path_factory.mktemp("registry")
    Registry(folder).register("credit", credit_pipeline(), DATA, labels=LABELS, background=8)
    with Server(folder, "--redis-url", redis_server.url) as server:
        yield server


@pytest.mark.parametrize("method", ["auto", "exact_shap", "kernel_shap", "lime"])
def test_applicants_with_gaps_are_explained_and_then_cached(server, method):
    first, repeat = (server.explain("credit", as_json(APPLICANTS), method=method) for _ in range(2))
    served = [explanation["prediction"] for explanation in first["explanations"]]
    assert served == pytest.approx(credit_pipeline().decision_function(APPLICANTS), abs=1e-9)
    assert list(attributions(first).columns) == list(DATA.columns)
    assert not any(explanation["cached"] for explanation in first["explanations"])
    assert repeat["explanations"] == [e | {"cached": True} for e in first["explanations"]]


def test_permutation_is_measured_and_then_cached(server):
    first, repeat = (server.explain("credit", method="permutation") for _ in range(2))
    assert {entry["feature"] for entry in first["importances"]} == set(DATA.columns)
    assert (first["cached"], repeat) == (False, first | {"cached": True})


def test_probabilities_equal_brute_force_over_the_pipeline(server):
    groups = {"money": ["Income", "Assets", "Debt", "Expenses"], "loan": ["Amount", "Price"]}
    fields = {"groups": groups, "background": as_json(DATA[:3]), "units": "probability"}
    result = server.explain("credit", as_json(APPLICANTS[:1]), outputs=["bad"], **fields)
    truth = brute_force_shapley(credit_pipeline().predict_proba, APPLICANTS[:1], DATA[:3], groups)
    np.testing.assert_allclose(attributions(result).iloc[0], truth[:, 0], atol=1e-9)


def test_the_model_page_has_a_request_that_works(server):
    described = server.http.get("/models/credit").json()
    assert (described["auto"], described["outputs"]) == ("tree_shap", ["bad", "good"])
    assert "not a neural network" in described["methods"]["deep_shap"]["reason"]
    assert server.http.post("/explain", json=described["example"]).status_code == 200
    sample = server.http.get("/models/credit/sample?limit=200").json()
    assert server.explain("credit", method="single_feature_auc", **sample)["importances"]


def test_other_formats_hold_the_same_numbers(server):
    body = {"model_id": "credit", "instances": as_json(DATA[:1])}
    table = pd.read_csv(io.BytesIO(server.http.post("/explain?format=csv", json=body).content))
    (explanation,) = server.explain(**body)["explanations"]
    expected = [entry["attribution"] for entry in explanation["attributions"]]
    assert table["attribution"].tolist() == pytest.approx(expected)


def test_no_cache_and_the_metrics(server):
    names = ["cache_hits_total", "cache_misses_total", "model_evaluations_total", "residual_count"]
    before = np.array([server.metric(f"whyserve_{name}") for name in names])
    rows = as_json(DATA[50:53])
    for headers in ({}, {}, {"Cache-Control": "no-cache"}):
        server.explain("credit", rows, headers, method="kernel_shap")
    hits, misses, calls, residuals = [server.metric(f"whyserve_{n}") for n in names] - before
    assert (hits, misses, residuals) == (3, 6, 6)
    assert calls > 600
    assert server.metric('whyserve_explain_seconds_count{method="kernel_shap"}') >= 3


def test_readiness_tells_of_redis_and_answers_go_on(server, redis_server):
    assert server.http.get("/readyz").json() == {
        "status": "degraded",
        "workers": 1,
        "cache": "up",
        "job_workers": 0,
    }
    redis_server.kill()
    assert server.http.get("/readyz").json()["cache"] == "down"
    assert server.explain("credit", as_json(DATA[:1]))["explanations"][0]["exact"]
    redis_server.start()
    wait_until(lambda: server.http.get("/readyz").json()["cache"] == "up")
