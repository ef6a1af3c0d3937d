"""The registry and jobs on a real S3 server."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests.integration.postgres import Postgres
from tests.integration.s3 import BUCKET
from tests.storage import test_storage as promises
from tests.storage.test_storage import DATA, MODEL
from tests.support.lab import Lab
from tests.support.models import Stage, actor_rows, assert_explains_actor
from tests.support.servers import ROOT, WHYSERVE, Redis, Server, Worker, free_port, wait_until
from whyserve import Client, Conflict, Registry, Unavailable
from whyserve.storage import copies, open_storage

KILLED_BEFORE_THE_MANIFEST = """
import os, sys
from tests.storage.test_storage import DATA, MODEL
from whyserve import Registry
from whyserve.storage.bucket import BucketStorage

put = BucketStorage.put_if_absent
BucketStorage.put_if_absent = lambda s, k, p: os._exit(9) if "manifest" in k else put(s, k, p)
Registry(sys.argv[1]).register("m", MODEL, DATA)
"""


test_keys = promises.test_keys_are_put_listed_and_deleted
test_races = promises.test_one_of_many_writers_gets_a_key_or_a_folder
test_updates = promises.test_updates_at_once_all_count
test_update_and_delete = promises.test_an_update_brings_nothing_back
test_numbers = promises.test_a_registry_keeps_numbers_and_aliases
test_retire_or_promote = promises.test_of_a_retirement_and_a_promotion_at_once_one_is_refused
test_cancelled = promises.test_a_cancelled_job_keeps_no_rows_and_no_late_results


def test_a_killed_registration_leaves_no_version(location):
    run = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_MANIFEST, location], cwd=ROOT)
    assert run.returncode == 9
    assert Registry(location).model_ids() == []
    assert Registry(location).register("m", MODEL, DATA).version == 2
    assert Registry(location).register("m", MODEL, DATA, if_changed=True).version == 2


def test_a_download_is_checked_and_a_damaged_copy_is_fetched_again(location):
    version = Registry(location).register("m", MODEL, DATA)
    sample = version.rows.sample
    (version.folder / "rows.npz").write_bytes(b"damaged here")
    np.testing.assert_array_equal(Registry(location).get("m").rows.sample, sample)
    (version.folder / "rows.npz").unlink()
    open_storage(location).put("m/versions/1/rows.npz", b"damaged there")
    with pytest.raises(Unavailable, match=r"rows\.npz has changed"):
        Lab(location).explain("m", DATA[:1])


def test_the_local_copies_are_bounded_and_a_loaded_model_keeps_its_own(
    location, tmp_path, monkeypatch
):
    monkeypatch.setenv("WHYSERVE_LOCAL_MB", "1")
    monkeypatch.setattr(copies, "_FRESH_SECONDS", 0)
    lab, wide = Lab(location), np.random.default_rng(0).normal(size=(1_000, 40))
    lab.registry.register("loaded", MODEL, DATA)
    lab.explain("loaded", DATA[:1])
    versions = [lab.registry.register("m", lambda x: x[:, 0], wide) for _ in range(6)]
    for version in versions:
        assert version.rows.sample.shape == wide.shape
    files = [path for path in (tmp_path / "local").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 2**20
    assert not versions[0].folder.exists()
    assert (lab.registry.get("loaded").folder / "rows.npz").exists()
    assert lab.explain("m", wide[:1], model_version=1)["model"]["version"] == 1


def test_wrong_credentials_are_named_and_not_shown(location):
    env = os.environ | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    command = [*WHYSERVE, "models", "--registry", location]
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode
    assert f"s3://{BUCKET}" in run.stderr
    assert "403 Forbidden" in run.stderr
    assert "not-the-secret" not in run.stderr


def test_a_registry_goes_there_and_back(location, tmp_path):
    (first := Registry(tmp_path / "first")).register("m", MODEL, DATA)
    first.register("m", MODEL, DATA[:5])
    first.set_alias("m", "champion", 1)
    for move in ((first.path, location), (first.path, location), (location, tmp_path / "back")):
        subprocess.run([*WHYSERVE, "copy", *move], check=True)
    assert Registry(tmp_path / "back").get("m", "champion").manifest == first.get("m", 1).manifest
    assert Lab(location).explain("m", DATA) == Lab(first.path).explain("m", DATA)


def test_recording_needs_a_database(location):
    Registry(location).register("m", MODEL, DATA)
    with pytest.raises(Conflict, match="--database-url"):
        Lab(location).explain("m", DATA[:1], record=True)


@pytest.mark.parametrize("outage", ["killed", "paused"])
def test_loaded_models_answer_while_the_store_is_down(s3, location, tmp_path, outage):
    with Server(location, env=s3.variables(tmp_path / "own")) as server:
        client = Client(server.url)
        client.register("m", MODEL, DATA)
        Registry(location).set_alias("m", "champion", 1)
        wait_until(lambda: server.http.get("/models/m?version=champion").is_success)
        assert client.explain("m", DATA, job=True).explanations
        s3.kill() if outage == "killed" else s3.signal_all(signal.SIGSTOP)
        try:
            wait_until(lambda: server.http.get("/readyz").json()["store"] == "down")
            for at, version in enumerate((None, 1, "champion")):
                result = server.explain("m", [[at, 1.0]], model_version=version)
                assert result["explanations"][0]["prediction"] == pytest.approx(at)
            refused = server.http.post("/jobs", json={"model_id": "m"})
            assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")
        finally:
            s3.start() if outage == "killed" else s3.signal_all(signal.SIGCONT)
        wait_until(lambda: server.http.get("/readyz").json()["status"] == "ready")
        Registry(location).register("m", MODEL, DATA[:5])
        wait_until(lambda: server.explain("m", [[0, 0]])["model"]["version"] == 2)


def test_a_fleet_finishes_a_job_through_a_kill_of_each_part(s3, location, tmp_path):
    Stage(Registry(location), tmp_path)
    rows = actor_rows(6_000)
    with ExitStack() as stack:
        redis, database = stack.enter_context(Redis(tmp_path)), stack.enter_context(Postgres())

        def own(name):
            shared = {"WHYSERVE_JOB_LEASE_S": "3", "WHYSERVE_DATABASE_URL": database.url}
            return (
                s3.variables(tmp_path / name) | shared | {"WHYSERVE_METRICS_PORT": str(free_port())}
            )

        servers = [Server(location, "--redis-url", redis.url, env=own(name)) for name in "ab"]
        workers = [Worker(location, redis.url, own(name)) for name in "cd"]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(stack.enter_context, [*servers, *workers]))
        body = {"model_id": "actor", "instances": rows, "record": True}
        job = servers[0].http.post("/jobs", json=body).headers["location"]

        def status():
            return servers[1].http.get(job).json()

        def done():
            return status().get("progress", {"done": 0})["done"]

        for part in (workers[0], servers[0], s3, workers[1], servers[1]):
            before = wait_until(done)
            wait_until(lambda before=before: done() > before)
            assert status()["status"] == "running"
            part.kill()
            time.sleep(2)
            part.start()
        wait_until(lambda: status().get("finished_at"), 600)
        assert status()["status"] == "succeeded", status()
        explanations = servers[0].http.get(f"{job}/result").json()["explanations"]
        assert_explains_actor(explanations, rows)
        assert len(Client(servers[1].url).decisions(model_id="actor", limit=None)) == len(rows)
        assert not list(tmp_path.glob("*/copies/*/inputs"))  # no machine keeps a job's rows
