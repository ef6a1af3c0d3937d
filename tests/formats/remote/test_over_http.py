"""Remote models and KServe's routes, through a real server with its cache and its workers."""

import json
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from tests.formats.remote.explainer import Explainer
from tests.formats.remote.model_server import ModelServer, Reply, read_rows
from tests.support.lab import attributions
from tests.support.servers import wait_until
from whyserve.cli.kserve import with_command

WEIGHTS = np.array([1.0, 2.0, 3.0])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)).round(3), columns=[*"abc"])
USER, ADMIN = ({"Authorization": f"Bearer {key}"} for key in ("user-key", "admin-key"))


def linear(rows):
    return np.asarray(rows) @ WEIGHTS


def assert_true_values(result, rows):
    np.testing.assert_allclose(attributions(result), (rows - TABLE.mean().to_numpy()) * WEIGHTS)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder, predictor = tmp_path_factory.mktemp("explainer"), ModelServer()
    TABLE.to_csv(folder / "rows.csv", index=False)
    # The predictor is still starting, for longer than one call's retries last.
    starting = [Reply({"error": "Model m not found"}, 404), Reply(b"", 503)]
    starting += [Reply({"error": "Model m is not ready yet."}, 400)] * 4  # as MLServer answers
    predictor.answer = lambda body: starting.pop(0) if starting else None
    predictor.predict, address = linear, f"127.0.0.1:{predictor.server_port}"
    flags = ["--data", folder / "rows.csv", "--registry", folder / "r", "--remote-hosts", address]
    keys = {"WHYSERVE_API_KEYS": "user-key", "WHYSERVE_ADMIN_KEYS": "admin-key"}
    with ExitStack() as running:
        running.callback(predictor.stop)
        server = running.enter_context(Explainer("m", address, *flags, env=keys))
        server.http.headers.update(USER)
        yield server, predictor


@pytest.fixture
def server(deployment):
    return deployment[0]


@pytest.fixture
def predictor(deployment):
    predictor = deployment[1]
    yield predictor
    predictor.predict, predictor.answer = linear, lambda body: None


def register(server, model_id, remote, headers=ADMIN):
    return server.http.post(
        f"/models/{model_id}/versions",
        files={"data": ("rows.csv", TABLE.to_csv(index=False))},
        data={"spec": json.dumps({"remote": remote})},
        headers=headers,
    )


def outcome(reply):
    return reply.status_code, reply.json().get("code")


@pytest.mark.parametrize(
    "instances",
    [
        [[1, 2, 3], [4, 5, 6]],
        [{"c": 3, "a": 1, "b": 2}, {"a": 4, "b": 5, "c": 6}],
        [{"a": [1, 4], "b": [2, 5], "c": [3, 6]}],
        [{"a": [1], "b": [2], "c": [3]}, {"a": [4], "b": [5], "c": [6]}],
    ],
)
def test_kserves_explain_takes_the_body_of_predict(server, instances):
    result = server.http.post("/v1/models/m:explain", json={"instances": instances}).json()
    assert result["predictions"] == [{"y": pytest.approx(14)}, {"y": pytest.approx(32)}]
    assert_true_values(result, np.array([[1, 2, 3], [4, 5, 6]]))


def test_kserves_explain_takes_the_fields_of_explain(server):
    body = {"instances": [[1, 2, 3]], "method": "kernel_shap", "top_k": 1}
    result = server.http.post("/v1/models/m:explain", json=body).json()
    assert result["method"] == "kernel_shap"
    assert [a["feature"] for a in result["explanations"][0]["attributions"]] == ["c"]


@pytest.mark.parametrize(
    ("name", "body", "status", "message"),
    [
        ("other", {"instances": [[1, 2, 3]]}, 404, "no model 'other'"),
        ("m", {"instances": [[1, 2, 3]], "model_id": "other"}, 422, "another model"),
        ("m", {"instances": [{"a": [1, 4], "b": [2], "c": [3]}]}, 422, "one length"),
        ("m", {"instances": [{"a": [1], "b": [2], "c": [3]}, 7]}, 422, "instances.1"),
        ("m", {"instances": [[1, 2]]}, 422, "instances.0"),
        ("m", {"instances": [{}]}, 422, "instances.0"),
        ("m", {"instances": [[1, 2, 3]], "remote": {}}, 422, "remote"),
    ],
)
def test_kserves_explain_names_bad_input(server, name, body, status, message):
    reply = server.http.post(f"/v1/models/{name}:explain", json=body)
    assert reply.status_code == status
    assert message in reply.json()["detail"]


def test_kserves_probe_says_whether_the_model_is_there(server):
    assert server.http.get("/v1/models/m").json() == {"name": "m", "ready": True}
    assert server.http.get("/v1/models/other").status_code == 404


@pytest.mark.parametrize(
    ("given", "command"),
    [
        ("--model_name m --http_port 8080", "kserve --model_name m --http_port 8080"),
        ("serve --no-auth --model_name=m", "kserve --no-auth --model_name=m"),
        ("kserve --model_name m", "kserve --model_name m"),
        ("serve --port 8080", "serve --port 8080"),
        ("", ""),
    ],
)
def test_kserves_flags_choose_the_command(given, command):
    assert with_command(given.split()) == command.split()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/explain", {"instances": [[7, 7, 7]]}),
        ("/explain", {"method": "permutation", "instances": TABLE.to_numpy().tolist()}),
        ("/compare", {"instances": [[7, 7, 7]], "methods": ["exact_shap", "kernel_shap"]}),
    ],
    ids=["rows", "dataset", "compare"],
)
@pytest.mark.parametrize("change", ["everywhere", "on some rows"])
def test_the_cache_is_not_served_once_the_model_changes(server, predictor, path, body, change):
    labels = {"labels": linear(TABLE).tolist()} if "method" in body else {}
    body = {"model_id": "m", **body, **labels}
    server.http.post(path, json=body).raise_for_status()
    hits = server.metric("whyserve_cache_hits_total")
    server.http.post(path, json=body).raise_for_status()
    assert (server.metric("whyserve_cache_hits_total") > hits) == (path == "/explain")

    moved = {"everywhere": lambda rows: 0.01, "on some rows": lambda rows: rows["a"] > 1}[change]
    predictor.predict = lambda rows: linear(rows) + moved(rows)
    assert outcome(server.http.post(path, json=body)) == (502, "remote_model_changed")
    predictor.predict = linear
    server.http.post(path, json=body).raise_for_status()


def test_a_cached_row_is_not_reused_once_its_own_prediction_has_changed(server, predictor):
    row = [50.0, 1.0, 1.0]  # far from the stored rows, which therefore show no change
    before, again = (server.explain("m", [row])["explanations"][0] for _ in range(2))
    assert again["cached"]
    predictor.predict = lambda rows: linear(rows) + 10 * (rows["a"] == 50)
    (after,) = server.explain("m", [row])["explanations"]
    assert not after["cached"]
    assert after["prediction"] == pytest.approx(before["prediction"] + 10)
    assert after["residual"] == pytest.approx(0, abs=1e-9)


def test_a_job_is_not_answered_from_the_cache_once_the_model_changes(server, predictor):
    server.explain("m", [[8, 8, 8]])
    predictor.predict = lambda rows: 2 * linear(rows)
    job = server.http.post("/jobs", json={"model_id": "m", "instances": [[8, 8, 8]]})

    def ended():
        state = server.http.get(job.headers["Location"]).json()
        return state["status"] not in ("queued", "running") and state

    state = wait_until(ended)
    assert (state["status"], state["error"]["code"]) == ("failed", "remote_model_changed")


FAULTS = {
    "NaN": lambda scores: Reply({"predictions": [*scores[1:], float("nan")]}),
    "too few rows": lambda scores: Reply({"predictions": scores[1:]}),
    "labels": lambda scores: Reply({"predictions": ["good"] * len(scores)}),
    "refusal": lambda scores: Reply({"error": "no"}, 400),
    "another replica": lambda scores: Reply({"predictions": [2 * score for score in scores]}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_wrong_is_cached(server, predictor, fault):
    """Only the calls with the request's own row go wrong, so the checks around them pass."""
    row = [100 + list(FAULTS).index(fault), 0.5, 0.25]

    def answer(body):
        rows = read_rows(body)
        is_mixed = (rows["a"] == row[0]).any() and len(rows) > 2
        return FAULTS[fault](linear(rows).tolist()) if is_mixed else None

    predictor.answer = answer
    reply = server.http.post("/explain", json={"model_id": "m", "instances": [row]})
    assert reply.status_code == 502, reply.text
    predictor.answer = lambda body: None
    result = server.explain("m", [row])
    assert not result["explanations"][0]["cached"]
    assert_true_values(result, np.array([row]))


def test_an_admin_registers_a_listed_host_and_a_slow_one_gives_504(server, predictor):
    assert register(server, "slow", predictor.remote(timeout_s=2)).status_code == 201
    assert_true_values(server.explain("slow", [[1, 2, 3]]), np.array([[1, 2, 3]]))
    predictor.answer = lambda body: predictor.stopping.wait() and None
    reply = server.http.post("/explain", json={"model_id": "slow", "instances": [[1, 2, 3]]})
    assert outcome(reply) == (504, "remote_model_timeout")


def test_a_url_needs_an_admin_key_and_a_listed_host(server, predictor, model_server):
    predictor.calls.clear()
    assert register(server, "x", predictor.remote(), {"Authorization": ""}).status_code == 401
    assert outcome(register(server, "x", predictor.remote(), USER)) == (403, "admin_only")
    assert outcome(register(server, "x", model_server.remote())) == (403, "remote_host_not_allowed")
    assert not predictor.calls
    assert not model_server.calls
