"""Each fault strikes while a chunk in the middle of a job is being computed."""

import os
import signal

import psutil
import pytest

from tests.support.faults import disk_full, is_gone
from tests.support.models import CRASH, HANG, actor_rows, assert_explains_actor
from tests.support.problems import problem
from tests.support.servers import wait_until
from tests.support.sites import Midway


def test_a_killed_child(site):
    midway = Midway(site)
    os.kill(midway.child, signal.SIGKILL)
    midway.assert_finishes()


def test_a_killed_server(site):
    midway = Midway(site)
    children = site.server.children()
    site.server.process.kill()
    site.server.process.wait()
    wait_until(lambda: all(map(is_gone, children)))
    site.server.start()
    midway.assert_finishes()


def test_sigterm_drains(site):
    midway = Midway(site)
    site.worker.process.terminate()
    site.stage.release()
    assert site.worker.process.wait(60) == 0
    site.worker.start()
    midway.assert_finishes()


def test_a_model_that_always_crashes_fails_its_own_job(site):
    doomed, rows = site.start(actor_rows(3, {1: CRASH})), actor_rows(3)
    assert_explains_actor(site.result(site.start(rows))["explanations"], rows)
    error = site.ended(doomed)["error"]
    assert error["code"] == "worker_crashed"
    assert "3 tries" in error["detail"]


def test_a_model_that_always_hangs_fails_its_own_job(site):
    impatient = {"WHYSERVE_JOB_CHUNK_TIMEOUT_S": "0.5"}
    usual, site.worker.env = site.worker.env, site.worker.env | impatient
    site.worker.kill(), site.worker.start()
    error = site.ended(site.start(actor_rows(1, {0: HANG})))["error"]
    assert (error["code"], len(site.stage.held())) == ("timeout", 3)
    site.worker.env = usual
    site.worker.kill(), site.worker.start()


def test_a_full_disk_refuses_a_job_and_serves_the_rest(site):
    with disk_full(site.server.family()[:1]):
        rows = actor_rows(9)
        problem(site.post(rows), 503, "storage_failed")
        assert_explains_actor(site.server.explain("actor", rows)["explanations"], rows)
    assert_explains_actor(site.result(site.start(rows))["explanations"], rows)


def test_a_disk_that_fills_under_a_worker_fails_the_job_clearly(celery_site):
    midway = Midway(celery_site)
    with disk_full([psutil.Process(midway.child).parent()]):
        celery_site.stage.release()
        assert celery_site.ended(midway.job)["error"]["code"] == "storage_failed"


def test_a_killed_celery_process(celery_site):
    midway = Midway(celery_site)
    psutil.Process(midway.child).parent().kill()
    midway.assert_finishes()


def test_a_killed_worker(celery_site):
    midway = Midway(celery_site)
    celery_site.worker.kill()
    celery_site.worker.start()
    midway.assert_finishes()


@pytest.mark.parametrize("frozen", ["busy", "idle"])
def test_a_frozen_worker(celery_site, frozen):
    site, first = celery_site, celery_site.worker
    if frozen == "idle":  # Redis hands it a message that it never reads
        first.signal_all(signal.SIGSTOP)
        job = site.start(rows := actor_rows(100))
    else:
        midway = Midway(site)
        first.signal_all(signal.SIGSTOP)
        job, rows = midway.job, midway.rows
        site.stage.release()
    site.worker = site.add_worker()
    result = site.result(job)
    assert_explains_actor(result["explanations"], rows)
    first.signal_all(signal.SIGCONT)
    assert first.terminate() == 0
    assert site.result(job) == result


@pytest.mark.parametrize("data", ["kept", "lost"])
def test_a_redis_restart(celery_site, data):
    midway = Midway(celery_site)
    if data == "lost":
        celery_site.redis.client.flushall()
    celery_site.redis.kill()
    problem(celery_site.post(actor_rows(1)), 503, "jobs_unavailable")
    assert celery_site.http.get(midway.job).json()["status"] == "running"
    if data == "kept":  # the chunk ends with nobody to tell
        told = celery_site.worker.log().count("could not be updated")
        celery_site.stage.release()
        wait_until(lambda: celery_site.worker.log().count("could not be updated") > told)
    celery_site.redis.start()
    midway.assert_finishes()


def test_any_replica_answers_for_any_job(celery_site):
    midway, replica = Midway(celery_site), celery_site.add_server()
    celery_site.server.kill()
    celery_site.server, celery_site.http = replica, replica.http
    midway.assert_finishes()
