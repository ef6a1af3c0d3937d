"""Explanations through real model servers equal those of the same model registered locally."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import joblib
import mlflow
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from tests.formats.remote.applicants import (
    applicants,
    assert_same_explanations,
    awkward_rows,
    scorecard,
)
from tests.formats.remote.explainer import Explainer
from tests.integration.environments import ENVIRONMENTS, pinned, python_environment
from tests.support.data import breast_cancer
from tests.support.lab import as_json
from tests.support.servers import Process, Server, free_port
from whyserve import RemoteModelError

HERE = Path(__file__).parent
REQUIREMENTS = {
    "mlflow": ["mlflow>=3", *pinned("scikit-learn", "pandas")],
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", *pinned("scikit-learn", "pandas")],
    "kserve": ["kserve==0.21.0", *pinned("scikit-learn")],
}
SLOW_TO_LOAD = """
import asyncio, os
from mlserver_sklearn import SKLearnModel

class Slow(SKLearnModel):
    async def load(self):
        while not os.path.exists("go"):
            await asyncio.sleep(0.1)
        return await super().load()
"""
METHODS = {
    "exact_shap": {},
    "kernel_shap": {"max_evaluations": 2000},
    "lime": {"samples": 500},
}


class ThirdPartyServer(Process):
    def __init__(self, environment, command, ready_url, folder):
        programs = python_environment(environment, *REQUIREMENTS[environment])
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        super().__init__(command, {"PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"}, folder)
        self.ready_url = ready_url

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(self.ready_url, trust_env=False).is_success
        return False


@contextmanager
def mlflow_serving(folder, model, **options):
    mlflow.sklearn.save_model(
        model, folder / "model", serialization_format="cloudpickle", pip_requirements=[], **options
    )
    port = free_port()
    command = ["mlflow", "models", "serve", "-m", "model", "--env-manager", "local", "-p", port]
    command += ["--host", "127.0.0.1"]
    base = f"http://127.0.0.1:{port}"
    with ThirdPartyServer("mlflow", command, f"{base}/ping", folder):
        yield {"url": f"{base}/invocations", "protocol": "mlflow"}


def forest(seed=0):
    table = breast_cancer()[0].to_numpy()
    model = RandomForestRegressor(10, max_depth=4, random_state=seed)
    return model.fit(table[:, 1:6], table[:, 0]), table[:, 1:6]


def mlserver_process(folder, port, ready_path):
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"metrics_endpoint": None, "parallel_workers": 0}
    (folder / "settings.json").write_text(json.dumps(settings))
    ready_url = f"http://127.0.0.1:{port}{ready_path}"
    return ThirdPartyServer("mlserver", ["mlserver", "start", "."], ready_url, folder)


@pytest.fixture(scope="module")
def mlserver(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlserver"), free_port()
    models = {"credit": scorecard(), "forest": forest()[0], "retrained": forest()[0]}
    for name, model in models.items():
        (folder / name).mkdir()
        joblib.dump(model, folder / name / "model.joblib")
        settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        settings["parameters"] = {"uri": "./model.joblib"}
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    base = f"http://127.0.0.1:{port}/v2/models"
    with mlserver_process(folder, port, "/v2/models/credit/ready"):
        yield SimpleNamespace(models=base, folder=folder)


@pytest.fixture(scope="module")
def kserve(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("kserve"), free_port()
    joblib.dump(scorecard(), folder / "model.joblib")
    flags = ["--model_name", "credit", "--model_file", "model.joblib", "--http_port", port]
    base = f"http://127.0.0.1:{port}"
    command = ["python", HERE / "kserve_predictor.py", *flags]
    with ThirdPartyServer("kserve", command, f"{base}/v1/models/credit", folder):
        yield base


def without_missing_strings():
    """KServe's pandas 2 hands a missing string to the model as None, which is another input."""
    table, labels = applicants()
    whole = table[["Home", "Job"]].notna().all(axis=1)
    return table[whole], labels[whole], awkward_rows().dropna(subset="Home")


def assert_like_the_local_scorecard(lab, remote, table, labels, rows):
    spec = {"labels": labels, "outputs": ["bad", "good"], "background": 10}
    served = lab.register(None, table, remote=remote, **spec)
    local = lab.register(scorecard(), table, **spec)
    for method, options in METHODS.items():
        request = {"method": method, "options": options, "units": "probability"}
        assert_same_explanations(
            lab.explain(served, rows, **request), lab.explain(local, rows, **request)
        )
    request = {"method": "permutation", "options": {"repeats": 2}, "units": "probability"}
    ours, theirs = (lab.explain(model, **request)["importances"] for model in (served, local))
    assert [i["feature"] for i in ours] == [i["feature"] for i in theirs]
    np.testing.assert_allclose([i["importance"] for i in ours], [i["importance"] for i in theirs])


def test_mlflow_serving_gives_the_local_explanations(lab, tmp_path):
    table, labels = applicants()
    signature = mlflow.models.infer_signature(table)
    options = {"signature": signature, "pyfunc_predict_fn": "predict_proba"}
    with mlflow_serving(tmp_path, scorecard(), **options) as remote:
        assert_like_the_local_scorecard(lab, remote, table, labels, awkward_rows())


def test_mlflow_serving_labels_is_told_how_to_serve_scores(lab, tmp_path):
    with (
        mlflow_serving(tmp_path, scorecard()) as remote,
        pytest.raises(RemoteModelError, match="pyfunc_predict_fn"),
    ):
        lab.register(None, applicants()[0], remote=remote)


def test_mlserver_gives_the_local_explanations(lab, mlserver):
    remote = {"url": f"{mlserver.models}/credit/infer", "protocol": "v2"}
    assert_like_the_local_scorecard(lab, remote, *applicants(), awkward_rows())


def test_mlserver_on_an_array_gives_the_local_tree_shap(lab, mlserver):
    model, table = forest()
    remote = {"url": f"{mlserver.models}/forest/infer", "protocol": "v2"}
    assert_same_explanations(
        lab.explain(lab.register(None, table, remote=remote), table[:3]),
        lab.explain(lab.register(model, table), table[:3], method="tree_shap"),
    )


def test_a_model_that_mlserver_reloads_is_not_answered_from_the_cache(lab, mlserver):
    table, url = forest()[1], f"{mlserver.models}/retrained"
    lab.registry.register("m", None, table, remote={"url": f"{url}/infer", "protocol": "v2"})
    body = {"model_id": "m", "instances": table[:1].tolist()}
    with Server(lab.registry.path) as server:
        assert [server.explain(**body)["explanations"][0]["cached"] for _ in "12"] == [False, True]
        joblib.dump(forest(seed=1)[0], mlserver.folder / "retrained" / "model.joblib")
        reload = url.replace("/v2/", "/v2/repository/") + "/load"
        httpx.post(reload, trust_env=False, timeout=60).raise_for_status()
        reply = server.http.post("/explain", json=body)
    assert (reply.status_code, reply.json()["code"]) == (502, "remote_model_changed")


def test_the_explainer_waits_while_mlserver_loads_its_model(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TO_LOAD)
    (model, table), port = forest(), free_port()
    joblib.dump(model, tmp_path / "model.joblib")
    settings = {"name": "slow", "implementation": "slow.Slow"}
    settings["parameters"] = {"uri": "./model.joblib"}
    (tmp_path / "model-settings.json").write_text(json.dumps(settings))
    np.savetxt(tmp_path / "rows.csv", table, delimiter=",", header="x0,x1,x2,x3,x4", comments="")
    flags = ["--data", tmp_path / "rows.csv", "--registry", tmp_path / "explainer"]
    explainer = Explainer("slow", f"127.0.0.1:{port}", *flags, "--predictor_protocol", "v2")
    is_listening = explainer.is_ready

    def is_ready():
        if "answered 400" in explainer.log():
            (tmp_path / "go").touch()
        return is_listening()

    explainer.is_ready = is_ready
    with mlserver_process(tmp_path, port, "/v2/health/live"), explainer:
        (explanation,) = explainer.explain("slow", table[:1].tolist())["explanations"]
    assert explanation["prediction"] == pytest.approx(model.predict(table[:1])[0])


@pytest.mark.parametrize(
    ("protocol", "path"), [("v1", "v1/models/credit:predict"), ("v2", "v2/models/credit/infer")]
)
def test_kserve_gives_the_local_explanations(lab, kserve, protocol, path):
    remote = {"url": f"{kserve}/{path}", "protocol": protocol, "batch_size": 128}
    assert_like_the_local_scorecard(lab, remote, *without_missing_strings())


def test_kserves_client_calls_our_explainer_of_kserves_predictor(lab, kserve, tmp_path):
    table, _, rows = without_missing_strings()
    spec = {"outputs": ["bad", "good"], "background": 10}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    table.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--data", tmp_path / "rows.csv", "--spec", tmp_path / "spec.json"]
    flags += ["--registry", tmp_path / "explainer"]
    with Explainer("credit", kserve.removeprefix("http://"), *flags) as explainer:
        client = [ENVIRONMENTS / "kserve/bin/python", HERE / "kserve_client.py"]
        body = json.dumps({"instances": as_json(rows)})
        reply = subprocess.check_output([*client, explainer.url, "credit", body])
    local = lab.explain(lab.register(scorecard(), table, **spec), rows, units="probability")
    assert_same_explanations(json.loads(reply.splitlines()[-1]), local)
