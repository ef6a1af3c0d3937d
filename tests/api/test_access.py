import json
import subprocess

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

from tests.support.models import CRASH, REFUSE, Actor, Stage, actor_rows
from tests.support.problems import problem
from tests.support.servers import WHYSERVE, Server, wait_until
from whyserve import InvalidInput, Registry
from whyserve.api.access import Access
from whyserve.config.settings import Settings
from whyserve.core.errors import Forbidden

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
KEYS = {"WHYSERVE_API_KEYS": "secret-one, secret-two", "WHYSERVE_ADMIN_KEYS": "secret-admin"}
ONE, TWO, ADMIN = ({"Authorization": f"Bearer secret-{n}"} for n in ("one", "two", "admin"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    Stage(Registry(folder), tmp_path_factory.mktemp("stage"))
    with Server(folder, env=KEYS) as server:
        yield server


def upload(server, model, data=DATA, headers=ADMIN, model_id="sent", name=None, **spec):
    files = {
        "model": (name or model.name, model.read_bytes()),
        "data": ("data.csv", data.to_csv(index=False, sep=";", decimal=",")),
    }
    form = {"spec": json.dumps(spec)}
    return server.http.post(f"/models/{model_id}/versions", files=files, data=form, headers=headers)


@pytest.fixture
def booster(tmp_path):
    model = XGBRegressor(n_estimators=3, n_jobs=1).fit(DATA, DATA["a"])
    model.save_model(tmp_path / "model.json")
    return model, tmp_path / "model.json"


def test_every_route_but_the_probes_and_pages_needs_a_key(server):
    document = server.http.get("/openapi.json").json()
    assert document["components"]["securitySchemes"]["key"] == {"type": "http", "scheme": "bearer"}
    public = set()
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            for headers in (
                {},
                {"Authorization": "Bearer secret"},
                {"Authorization": "secret-one"},
            ):
                reply = server.http.request(verb, path, headers=headers)
                if "security" in operation:
                    problem(reply, 401)
                    assert reply.headers["www-authenticate"] == "Bearer"
                else:
                    public.add(path)
    assert public == {"/healthz", "/readyz", "/metrics"}
    assert all(server.http.get(path).is_success for path in (*public, "/", "/docs"))


def test_an_admin_uploads_promotes_and_retires_and_no_one_else(server, booster):
    model, path = booster
    problem(upload(server, path, headers=ONE), 403, "admin_only")
    reply = upload(server, path, DATA.assign(y=1.0), name="../../x.json", target="y", background=7)
    assert reply.status_code == 201, reply.text
    assert (reply.json()["version"], reply.json()["backgrounds"]) == (1, {"default": 7})
    alias, version = "/models/sent/aliases/champion", "/models/sent/versions/1"
    problem(server.http.put(alias, json={"version": 1}, headers=ONE), 403)
    assert server.http.put(alias, json={"version": 1}, headers=ADMIN).status_code == 200
    result = server.explain("sent", DATA[:1].to_dict("records"), ONE, model_version="champion")
    assert result["explanations"][0]["prediction"] == pytest.approx(model.predict(DATA[:1])[0])
    problem(server.http.delete(version, headers=ADMIN), 409, "version_in_use")
    for path in (alias, version):
        problem(server.http.delete(path, headers=ONE), 403)
        assert server.http.delete(path, headers=ADMIN).status_code == 204
    problem(server.http.get("/models/sent", headers=ONE), 404)


def test_an_upload_can_neither_run_code_nor_read_the_servers_files(server, booster, tmp_path):
    joblib.dump(LinearRegression().fit(DATA, DATA["a"]), tmp_path / "model.joblib")
    assert "--trust-uploads" in problem(upload(server, tmp_path / "model.joblib"), 403)["detail"]
    problem(upload(server, tmp_path / "model.joblib", trust=True), 422)
    DATA.to_csv(private := tmp_path / "private.csv", index=False)
    for spec in ({"background": str(private)}, {"backgrounds": {"b": str(private)}}):
        assert "not a path" in problem(upload(server, booster[1], **spec), 422)["detail"]
    form = {"model": str(booster[1])}
    files = {"data": ("data.csv", DATA.to_csv())}
    problem(server.http.post("/models/m/versions", data=form, files=files, headers=ADMIN), 422)
    problem(upload(server, booster[1], model_id=".jobs"), 422)
    assert not list(server.registry.glob(".staging-*"))


def test_a_version_registered_from_python_is_served_with_no_restart(server):
    for factor in (1, 2):
        model = LinearRegression().fit(DATA, factor * DATA["a"])
        number = Registry(server.registry).register("live", model, DATA).version
        wait_until(
            lambda n=number: server.http.get("/models/live", headers=ONE).json()["version"] == n
        )
        explanation = server.explain("live", [[1, 0]], ONE)["explanations"][0]
        assert explanation["prediction"] == pytest.approx(factor)


def test_a_job_is_visible_to_its_own_key_and_to_admins(server):
    body, repeat = {"model_id": "actor", "instances": actor_rows(1)}, {"Idempotency-Key": "same"}
    mine, theirs = (
        server.http.post("/jobs", json=body, headers=key | repeat).headers["location"]
        for key in (ONE, TWO)
    )
    assert mine != theirs
    for verb, path in (("GET", mine), ("GET", f"{mine}/result"), ("DELETE", mine)):
        problem(server.http.request(verb, path, headers=TWO), 404, "job_not_found")
    wait_until(lambda: server.http.get(mine, headers=ONE).json()["status"] == "succeeded")
    assert server.http.get(f"{mine}/result", headers=ADMIN).status_code == 200
    assert not [
        p for p in server.registry.rglob("*") if p.is_file() and b"secret" in p.read_bytes()
    ]


def test_logs_are_json_with_request_ids_and_without_keys_or_values(server):
    for row in ([8675309.0, 1, 1, 0], [8675309.0, 1, 1, REFUSE], ["8675309", 1, 1, 0]):
        body = {"model_id": "actor", "instances": [row]}
        reply = server.http.post("/explain?key=secret-one", json=body, headers=ONE)
    forged = server.http.get("/models/8675309", headers=ONE | {"X-Request-ID": 'a"}{b'})
    chosen = server.http.get("/models", headers=ONE | {"X-Request-ID": "trace-7"})
    assert chosen.headers["x-request-id"] == "trace-7"
    assert forged.headers["x-request-id"].isalnum()
    wait_until(lambda: "trace-7" in server.log())
    by_id = {line.get("request_id"): line for line in server.log_lines()}
    line = by_id[reply.headers["x-request-id"]]
    assert (line["route"], line["status"]) == ("/explain", 422)
    assert "secret" not in server.log()
    assert "8675309" not in server.log()


@pytest.mark.slow
def test_each_key_has_its_own_rate_limit_and_a_trusted_upload_may_crash(tmp_path):
    joblib.dump(Actor(str(tmp_path)), tmp_path / "actor.pkl")
    flags = ["--rate-limit", "3/hour", "--trust-uploads", "--max-upload-mb", 1]
    with Server(tmp_path / "registry", *flags, env=KEYS) as server:
        *allowed, refused = (server.http.get("/models", headers=ONE) for _ in range(4))
        assert [reply.status_code for reply in allowed] == [200] * 3
        problem(refused, 429, "rate_limited")
        assert 3000 < int(refused.headers["retry-after"]) <= 3600
        assert server.http.get("/models", headers=TWO).status_code == 200
        rows = pd.DataFrame(actor_rows(3, {1: CRASH}), columns=list("abcd"))
        problem(upload(server, tmp_path / "actor.pkl", rows), 422, "unreadable_upload")
        assert upload(server, tmp_path / "actor.pkl", rows.drop(1)).json()["version"] == 1
        problem(upload(server, tmp_path / "actor.pkl", pd.concat([rows] * 20_000)), 413)


def test_without_keys_a_web_page_cannot_drive_the_service(demo_server):
    get, own = demo_server.http.get, demo_server.url
    problem(get("/models", headers={"Host": "rebound.example:8000"}), 403, "foreign_host")
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1", f"{own}.example"):
        problem(get("/models", headers={"Origin": origin}), 403, "foreign_origin")
    assert get("/models", headers={"Origin": own}).status_code == 200
    assert get("/models", headers={"Host": "localhost:8000"}).status_code == 200


def test_no_auth_answers_to_private_names_and_listed_ones_alone():
    access = Access(Settings(host="0.0.0.0", no_auth=True, allowed_hosts="*.corp.example"))
    for host in ("api:8000", "10.0.0.5", "[::1]:80", "x.ml.svc.cluster.local", "ml.corp.example"):
        access.check_site(host, None)
    for host in ("rebound.example", "localhost.example", "corp.example.net", "[bad"):
        with pytest.raises(Forbidden):
            access.check_site(host, None)
    with pytest.raises(InvalidInput, match="--no-auth"):
        Access(Settings(host="10.0.0.5"))


def test_serve_refuses_to_listen_beyond_loopback_without_keys(tmp_path):
    command = [*WHYSERVE, "serve", "--host", "0.0.0.0", "--port", "0", "--registry", tmp_path]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert refused.returncode != 0
    assert "WHYSERVE_API_KEYS" in refused.stderr
    assert "Traceback" not in refused.stderr
