"""Crashes, hangs and load, with real processes."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.models import CRASH, HANG, WAIT, Stage, actor_rows, assert_explains_actor
from tests.support.problems import problem
from tests.support.servers import Server, wait_until
from whyserve import Registry


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    stage = Stage(Registry(folder), tmp_path_factory.mktemp("stage"))
    with Server(folder, "--max-queue", 1, workers=2) as server:
        server.stage = stage
        yield server


@pytest.fixture
def stage(server):
    server.stage.reset()
    yield server.stage
    server.stage.release()


def post(server, rows, **fields):
    return server.http.post("/explain", json={"model_id": "actor", "instances": rows} | fields)


def assert_serves(server):
    rows = actor_rows(3)
    assert_explains_actor(server.explain("actor", rows)["explanations"], rows)


def test_a_crash_fails_its_own_request_alone(server, stage):
    with ThreadPoolExecutor() as threads:
        bystander = threads.submit(post, server, actor_rows(1, {0: WAIT}))
        wait_until(stage.held)
        problem(post(server, actor_rows(1, {0: CRASH})), 503, "worker_crashed")
        stage.release()
        assert bystander.result().status_code == 200
    assert_serves(server)


def test_idle_workers_that_are_killed_fail_no_request(server):
    wait_until(lambda: len(server.children()) == 2)
    for child in server.children():
        child.kill()
    assert_serves(server)


def test_a_timeout_stops_native_code_and_keeps_finished_rows(server, stage):
    wait_until(lambda: post(server, actor_rows(40), timeout_s=2).status_code == 200)
    rows = actor_rows(40, {39: HANG})
    problem(post(server, rows, timeout_s=5), 504, "timeout")
    (stuck,) = stage.held()
    wait_until(lambda: not psutil.pid_exists(stuck))
    assert server.explain("actor", rows[:1])["explanations"][0]["cached"]


def test_work_stops_when_its_client_has_gone(server, stage):
    assert_serves(server)
    body = {"model_id": "actor", "instances": actor_rows(1, {0: HANG}), "timeout_s": 3600}
    while not stage.held():
        with pytest.raises(httpx.ReadTimeout):
            server.http.post("/explain", json=body, timeout=2)
    wait_until(lambda: not psutil.pid_exists(stage.held()[0]))


def test_a_full_queue_refuses_new_work_but_not_probes_or_cached_rows(server, stage):
    known = actor_rows(1)
    server.explain("actor", known)
    with ThreadPoolExecutor() as threads:
        admitted = []
        for load in range(1, 5):
            admitted.append(threads.submit(post, server, actor_rows(1, {0: WAIT})))
            wait_until(lambda n=load: len(stage.held()) + server.metric("whyserve_queue") == n)
        problem(post(server, actor_rows(1)), 503, "overloaded")
        assert server.http.get("/healthz").json() == {"status": "ok"}
        assert server.explain("actor", known)["explanations"][0]["cached"]
        stage.release()
        assert [request.result().status_code for request in admitted] == [200] * 4


def test_a_large_batch_uses_every_worker(server, stage):
    with ThreadPoolExecutor() as threads:
        rows = actor_rows(20, dict.fromkeys(range(20), WAIT))
        batch = threads.submit(post, server, rows)
        wait_until(lambda: len(stage.held()) == 2)
        stage.release()
        assert_explains_actor(batch.result().json()["explanations"], rows)


def test_sigterm_drains(server, stage):
    with ThreadPoolExecutor() as threads:
        under_way = threads.submit(post, server, actor_rows(1, {0: WAIT}))
        wait_until(stage.held)
        family = server.family()
        os.killpg(server.process.pid, signal.SIGTERM)
        wait_until(lambda: not server.is_ready())
        stage.release()
        assert under_way.result().status_code == 200
    assert server.process.wait(60) == 0
    assert not any(member.is_running() for member in family)
