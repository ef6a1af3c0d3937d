"""Where Celery differs from the local engine. tests/integration runs every test on both."""

import psutil
import pytest

from tests.jobs.test_jobs import (  # noqa: F401
    test_a_job_shares_the_cache_and_is_read_in_pages,
    test_a_job_stops_at_its_timeout,
    test_a_row_that_the_model_refuses_fails_the_job_by_its_number,
    test_cancel_frees_the_worker,
)
from tests.support.faults import disk_full
from tests.support.models import actor_rows
from tests.support.problems import problem
from tests.support.servers import wait_until
from tests.support.sites import Midway

ENGINE = "celery"


def test_a_disk_that_fills_under_a_worker_fails_the_job_clearly(site):
    midway = Midway(site)
    with disk_full([psutil.Process(midway.child).parent()]):
        site.stage.release()
        assert site.ended(midway.job)["error"]["code"] == "storage_failed"


def test_a_killed_celery_process(site):
    midway = Midway(site)
    psutil.Process(midway.child).parent().kill()
    midway.assert_finishes()


@pytest.mark.parametrize("data", ["kept", "lost"])
def test_a_redis_restart(site, data):
    midway = Midway(site)
    if data == "lost":
        site.redis.client.flushall()
    site.redis.kill()
    problem(site.post(actor_rows(1)), 503, "jobs_unavailable")
    assert site.http.get(midway.job).json()["status"] == "running"
    if data == "kept":  # the chunk ends with nobody to tell
        told = site.worker.log().count("could not be updated")
        site.stage.release()
        wait_until(lambda: site.worker.log().count("could not be updated") > told)
    site.redis.start()
    midway.assert_finishes()
