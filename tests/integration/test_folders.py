"""Folders on Celery with two workers, and in a bucket that dies in mid-run."""

import io
import json
import uuid
from contextlib import ExitStack

import obstore
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.integration.s3 import BUCKET
from tests.jobs.conftest import site  # noqa: F401
from tests.jobs.test_folders import *  # noqa: F403
from tests.jobs.test_folders import assert_holds, post, write_rows
from tests.support.models import WAIT, actor_rows
from tests.support.problems import problem
from tests.support.servers import WHYSERVE, Process, wait_until
from tests.support.sites import Site

# ruff: noqa: F811

ROOT = f"s3://{BUCKET}/lake"


@pytest.fixture(scope="module")
def shared_site(s3, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    env = s3.variables(folder / "local") | {"WHYSERVE_DATA_ROOTS": f"{folder}/lake,{ROOT}"}
    with ExitStack() as stack:
        yield Site("celery", folder, stack, env)


class Bucket:
    """A source in the bucket, whose model is held at a row in the middle."""

    def __init__(self, s3, folder):
        self.s3, self.prefix = s3, f"lake/{uuid.uuid4().hex}"
        self.source, self.out = (f"s3://{BUCKET}/{self.prefix}/{name}" for name in ("in", "out/"))
        self.rows = actor_rows(150, {70: WAIT})
        for first, city in (0, "Le%20Mans"), (100, "Oslo"):
            write_rows(folder / "a.parquet", self.rows[first : first + 100], first)
            s3.store.put(f"{self.prefix}/in/city={city}/a.parquet", folder / "a.parquet")

    def assert_is_whole(self):
        found = obstore.list(self.s3.store, f"{self.prefix}/out").collect()
        last, *parts = (bytes(self.s3.store.get(each["path"]).bytes()) for each in found)
        assert json.loads(last)["counts"]["parts"] == len(parts)
        table = pa.concat_tables(pq.read_table(io.BytesIO(part)) for part in parts)
        assert_holds(table, self.rows)
        return table


def test_a_worker_and_the_store_are_killed_in_mid_job(site, s3, tmp_path):
    bucket = Bucket(s3, tmp_path)
    job = site.accepted(post(site, bucket.source, bucket.out))
    wait_until(site.stage.held)
    second = site.add_worker()
    site.worker.kill()
    wait_until(lambda: len(site.stage.held()) > 1)
    s3.kill()
    site.stage.release()
    wait_until(lambda: "waits" in second.log())
    assert site.http.get(job).json()["status"] == "running"
    s3.start(), site.worker.start()
    site.result(job)
    second.kill()
    bucket.assert_is_whole()


def test_the_store_is_killed_under_the_command(site, s3, tmp_path):
    bucket = Bucket(s3, tmp_path)
    words = ["explain", "actor", bucket.source, "-o", bucket.out, "--keep", "key,city"]
    with Process([*WHYSERVE, *words, "--registry", site.registry.path], site.env) as command:
        wait_until(site.stage.held)
        s3.kill()
        site.stage.release()
        wait_until(lambda: "Waiting" in command.log())
        s3.start()
        assert command.process.wait(300) == 0
    assert bucket.assert_is_whole()["city"].unique().to_pylist() == ["Le Mans", "Oslo"]


def test_one_object_is_a_source_and_a_root_is_a_whole_prefix(site, s3, tmp_path):
    bucket = Bucket(s3, tmp_path)
    result = site.result(
        site.accepted(post(site, f"{bucket.source}/city=Oslo/a.parquet", bucket.out))
    )
    assert result["counts"]["rows"] == 50
    problem(post(site, bucket.source, bucket.out), 409, "destination_not_empty")
    problem(post(site, f"{ROOT}-twin/in", bucket.out), 403, "outside_data_roots")
    problem(post(site, f"{ROOT}/../in", bucket.out), 422)
    assert "no such" in problem(post(site, f"{ROOT}/absent", bucket.out), 422)["detail"]
