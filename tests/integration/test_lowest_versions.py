"""The main job, with the oldest release of each dependency that pyproject.toml allows."""

import re
import subprocess

import pytest

from tests.integration.environments import python_environment
from tests.support.servers import ROOT, Redis, Server, Worker, wait_until

REGISTER = """
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier
from whyserve import Registry

rows, labels = load_wine(return_X_y=True, as_frame=True)
for name, model in {"forest": RandomForestClassifier(20), "boosted": XGBClassifier()}.items():
    Registry("models").register(name, model.fit(rows, labels), rows, labels=labels)
rows[:50].to_csv("rows.csv", index=False)
"""


@pytest.fixture(scope="module")
def programs():
    return python_environment("lowest", "--resolution", "lowest-direct", "--upgrade", "-e", ".")


def test_each_dependency_is_at_its_bound(programs):
    """Where another package needs a newer one, our own bound would never have been tried."""
    listing = (
        "import importlib.metadata as m; [print(d.name, d.version) for d in m.distributions()]"
    )
    lines = subprocess.check_output([programs / "python", "-c", listing], text=True).splitlines()
    installed = dict(line.lower().replace("_", "-").split() for line in lines)
    required = (ROOT / "pyproject.toml").read_text().partition("[project.optional")[0]
    bounds = re.findall(r'^    "([\w-]+)(?:\[\w+\])?>=([\d.]+)', required, re.MULTILINE)
    assert len(bounds) > 30
    above = {
        name: installed[name]
        for name, bound in bounds
        if name in installed and not f"{installed[name]}.".startswith(f"{bound}.")
    }
    assert above == {}


def test_a_model_is_registered_served_run_as_a_job_and_verified(programs, tmp_path):
    def run(program, *arguments):
        return subprocess.check_output([programs / program, *arguments], cwd=tmp_path, text=True)

    run("python", "-c", REGISTER)
    assert "--registry" in run("whyserve", "serve", "--help")
    with Redis(tmp_path) as redis:
        server = Server(tmp_path / "models", "--redis-url", redis.url)
        worker = Worker(tmp_path / "models", redis.url)
        server.command[0] = worker.command[0] = str(programs / "python")
        with server, worker:
            wait_until(lambda: server.http.get("/readyz").json()["status"] != "degraded")
            assert "/explain" in server.http.get("/openapi.json").json()["paths"]
            for model in ("forest", "boosted"):
                example = server.http.get(f"/models/{model}").json()["example"]
                first, again = (server.explain(**example)["explanations"][0] for _ in range(2))
                assert (first["exact"], first["cached"], again["cached"]) == (True, False, True)
                for out in ("all.csv", "all.parquet", "all.json"):
                    run("whyserve", "explain", model, "rows.csv", "--url", server.url, "-o", out)
                assert "holds" in run("whyserve", "verify", "all.json", "--url", server.url)
