"""Each fault strikes while a chunk in the middle of a job is being computed."""

import os
import signal

from tests.support.faults import disk_full, is_gone
from tests.support.models import CRASH, actor_rows, assert_explains_actor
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


def test_a_model_that_always_crashes_fails_its_own_job(site):
    doomed, rows = site.start(actor_rows(3, {1: CRASH})), actor_rows(3)
    assert_explains_actor(site.result(site.start(rows))["explanations"], rows)
    error = site.ended(doomed)["error"]
    assert error["code"] == "worker_crashed"
    assert "3 tries" in error["detail"]


def test_a_full_disk_refuses_a_job_and_serves_the_rest(site):
    with disk_full(site.server.family()[:1]):
        rows = actor_rows(9)
        problem(site.post(rows), 503, "storage_failed")
        assert_explains_actor(site.server.explain("actor", rows)["explanations"], rows)
    assert_explains_actor(site.result(site.start(rows))["explanations"], rows)
