"""The tests of jobs on both engines, and those that start many processes."""

import time
from contextlib import ExitStack

import pytest

from tests.jobs.conftest import site  # noqa: F401
from tests.jobs.test_faults import *  # noqa: F403
from tests.jobs.test_jobs import *  # noqa: F403
from tests.jobs.test_jobs import ENVIRONMENT
from tests.support.faults import FAULTS
from tests.support.models import HANG, actor_rows
from tests.support.sites import Midway, Site

# ruff: noqa: F811


@pytest.fixture(scope="module", params=["local", "celery"])
def shared_site(request, tmp_path_factory):
    with ExitStack() as stack:
        yield Site(request.param, tmp_path_factory.mktemp("site"), stack, ENVIRONMENT)


def test_sigterm_drains(site):
    midway = Midway(site)
    site.worker.process.terminate()
    site.stage.release()
    assert site.worker.process.wait(60) == 0
    site.worker.start()
    midway.assert_finishes()


def test_a_model_that_always_hangs_fails_its_own_job(site):
    impatient = {"WHYSERVE_JOB_CHUNK_TIMEOUT_S": "0.5"}
    usual, site.worker.env = site.worker.env, site.worker.env | impatient
    site.worker.kill(), site.worker.start()
    error = site.ended(site.start(actor_rows(1, {0: HANG})))["error"]
    assert (error["code"], len(site.stage.held())) == ("timeout", 3)
    site.worker.env = usual
    site.worker.kill(), site.worker.start()


@pytest.mark.parametrize("fault", ["server paused", "child paused"])
def test_a_pause_that_outlasts_the_lease(site, fault):
    midway = Midway(site)
    with FAULTS[fault](site):
        time.sleep(3)
    midway.assert_finishes()


def test_a_server_that_comes_back_without_its_schedules(site):
    midway = Midway(site)
    with FAULTS["server killed"](site):
        for path in site.registry.path.glob(".jobs/schedules.sqlite*"):
            path.unlink()
    midway.assert_finishes()
