"""docker-compose.yml's commands and environment, run as plain processes on loopback."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from tests.support.models import WAIT, Stage, actor_rows, assert_explains_actor
from tests.support.servers import ROOT, WHYSERVE, Redis, Server, Worker, free_port, wait_until
from whyserve import Registry
from whyserve.api.access import Access
from whyserve.config.settings import Settings
from whyserve.demo.requests import FIRST_REQUEST

TEXT = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r'"\1"', TEXT))["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def as_in_compose(process, service, **places):
    """Gives the process the service's own words, with this machine's places in them."""

    def local(word):
        return str(places.get(word, word))

    process.command = [*WHYSERVE, *map(local, SERVICES[service]["command"])]
    process.env |= {name: local(value) for name, value in SERVICES[service]["environment"].items()}
    process.env["WHYSERVE_WORKERS"] = "1"  # each process loads all the demo models
    return process


@pytest.fixture
def stack(tmp_path, demo_server):
    models, port = tmp_path / "models", free_port()
    shutil.copytree(demo_server.registry, models, ignore=shutil.ignore_patterns(".*"))
    with ExitStack() as running:
        redis = running.enter_context(Redis(tmp_path, *SERVICES["redis"]["command"][1:]))
        places = {"/models": models, "redis://redis:6379/0": redis.url}
        places |= {"0.0.0.0": "127.0.0.1", "8000": port}
        places["postgresql://whyserve@postgres:5432/whyserve"] = f"sqlite:///{tmp_path}/log"
        api = as_in_compose(Server(models), "api", **places)
        api.connect(port)
        own = places | {"8000": free_port()}
        running.enter_context(as_in_compose(Worker(models, None), "worker", **own))
        yield running.enter_context(api), redis


@pytest.mark.slow
def test_the_stack_serves_and_eviction_takes_no_job(stack, tmp_path):
    api, redis = stack
    wait_until(lambda: api.http.get("/readyz").json()["status"] == "ready")
    check = json.loads(re.search(r"^ +CMD (\[.*)", DOCKERFILE, re.MULTILINE)[1])
    port = {"WHYSERVE_PORT": api.url.rpartition(":")[2]}
    subprocess.run([sys.executable, *check[1:]], env=port, check=True)
    assert [api.explain(**FIRST_REQUEST)["explanations"][0]["cached"] for _ in "12"] == [
        False,
        True,
    ]

    stage, rows = Stage(Registry(api.registry), tmp_path), actor_rows(100, {70: WAIT})
    job = api.http.post("/jobs", json={"model_id": "actor", "instances": rows}).headers["location"]
    wait_until(stage.held)
    of_jobs = set(redis.client.keys("whyserve:jobs:*"))
    redis.client.config_set("maxmemory", "8mb")
    for at in range(400):
        redis.client.set(f"whyserve:cache:{at}", bytes(50_000), ex=600)
    assert redis.client.info()["evicted_keys"] > 0
    assert set(redis.client.keys("whyserve:jobs:*")) == of_jobs != set()
    stage.release()
    wait_until(lambda: api.http.get(job).json()["finished_at"])
    assert_explains_actor(api.http.get(f"{job}/result").json()["explanations"], rows)


def test_the_api_may_listen_in_its_container_and_is_published_on_loopback_alone():
    assert [service.get("ports") for service in SERVICES.values()] == [
        ["127.0.0.1:8000:8000"],
        None,
        None,
        None,
    ]
    assert "--no-auth" in SERVICES["api"]["command"]
    Access(Settings(host="0.0.0.0", no_auth=True)).check_site("localhost:8000", None)
