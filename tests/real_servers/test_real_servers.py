"""Explanations through real model servers equal those of the same model registered locally.

run.sh installs the servers and runs these.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import joblib
import mlflow
import numpy as np
import pytest
import tenacity
from sklearn.ensemble import RandomForestRegressor

from tests.integrations.applicants import (
    applicants,
    assert_same_explanations,
    awkward_rows,
    scorecard,
)
from tests.support.data import breast_cancer
from whyserve import RemoteModelError

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[1] / ".venv-integrations"
METHODS = {
    "exact_shap": {},
    "kernel_shap": {"max_evaluations": 2000},
    "lime": {"samples": 500},
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(environment, command, ready_url, folder, **variables):
    programs = ENVIRONMENTS / environment / "bin"
    variables["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with (folder / "server.log").open("w+") as log:
        server = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            for attempt in tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(httpx.HTTPError),
                wait=tenacity.wait_fixed(0.5),
                stop=tenacity.stop_after_delay(180),
            ):
                with attempt:
                    assert server.poll() is None, (folder / "server.log").read_text()
                    httpx.get(ready_url, trust_env=False).raise_for_status()
            yield
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@contextmanager
def mlflow_serving(folder, model, **options):
    mlflow.sklearn.save_model(
        model, folder / "model", serialization_format="cloudpickle", pip_requirements=[], **options
    )
    port = free_port()
    command = ["mlflow", "models", "serve", "-m", "model", "--env-manager", "local", "-p", port]
    base = f"http://127.0.0.1:{port}"
    with serving("mlflow", command, f"{base}/ping", folder, MLFLOW_DISABLE_TELEMETRY="true"):
        yield {"url": f"{base}/invocations", "protocol": "mlflow"}


def forest():
    table = breast_cancer()[0].to_numpy()
    model = RandomForestRegressor(10, max_depth=4, random_state=0)
    return model.fit(table[:, 1:6], table[:, 0]), table[:, 1:6]


@pytest.fixture(scope="module")
def mlserver(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlserver"), free_port()
    for name, model in {"credit": scorecard(), "forest": forest()[0]}.items():
        (folder / name).mkdir()
        joblib.dump(model, folder / name / "model.joblib")
        settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        settings["parameters"] = {"uri": "./model.joblib"}
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"metrics_endpoint": None, "parallel_workers": 0}
    (folder / "settings.json").write_text(json.dumps(settings))
    base = f"http://127.0.0.1:{port}/v2/models"
    with serving("mlserver", ["mlserver", "start", "."], f"{base}/credit/ready", folder):
        yield base


@pytest.fixture(scope="module")
def kserve(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("kserve"), free_port()
    joblib.dump(scorecard(), folder / "model.joblib")
    flags = ["--model_name", "credit", "--model_file", "model.joblib", "--http_port", port]
    base = f"http://127.0.0.1:{port}"
    command = ["python", HERE / "kserve_predictor.py", *flags]
    with serving("kserve", command, f"{base}/v1/models/credit", folder):
        yield base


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
    remote = {"url": f"{mlserver}/credit/infer", "protocol": "v2"}
    assert_like_the_local_scorecard(lab, remote, *applicants(), awkward_rows())


def test_mlserver_on_an_array_gives_the_local_tree_shap(lab, mlserver):
    model, table = forest()
    remote = {"url": f"{mlserver}/forest/infer", "protocol": "v2"}
    assert_same_explanations(
        lab.explain(lab.register(None, table, remote=remote), table[:3]),
        lab.explain(lab.register(model, table), table[:3], method="tree_shap"),
    )


@pytest.mark.parametrize(
    ("protocol", "path"), [("v1", "v1/models/credit:predict"), ("v2", "v2/models/credit/infer")]
)
def test_kserve_gives_the_local_explanations(lab, kserve, protocol, path):
    # KServe's pandas 2 hands a missing string to the model as None, which is another input.
    table, labels = (
        part[applicants()[0][["Home", "Job"]].notna().all(axis=1)] for part in applicants()
    )
    remote = {"url": f"{kserve}/{path}", "protocol": protocol, "batch_size": 128}
    assert_like_the_local_scorecard(
        lab, remote, table, labels, awkward_rows().dropna(subset="Home")
    )
