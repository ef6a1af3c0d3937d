"""Crashes, hangs and load, with real processes."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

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
    """Both workers have loaded the model, though the last test may have killed one."""
    server.stage.reset()
    with requests_under_way(server) as send:
        hold_both_workers(server, send)
    server.stage.reset()
    return server.stage


@contextmanager
def requests_under_way(server):
    """Sends requests that must succeed once the block ends and the stage is released."""
    sent = []
    with ThreadPoolExecutor() as threads:

        def send(rows):
            sent.append((rows, threads.submit(server.explain, "actor", rows)))

        try:
            yield send
        finally:
            server.stage.release()
    for rows, request in sent:
        assert_explains_actor(request.result()["explanations"], rows)


def hold_both_workers(server, send):
    for count in (1, 2):
        send(actor_rows(1, {0: WAIT}))
        wait_until(lambda n=count: len(server.stage.held()) == n, what=f"worker {count}")


def post(server, rows, **fields):
    return server.http.post("/explain", json={"model_id": "actor", "instances": rows} | fields)


def assert_serves(server):
    rows = actor_rows(3)
    assert_explains_actor(server.explain("actor", rows)["explanations"], rows)


def test_a_crash_fails_its_own_request_alone(server, stage):
    with requests_under_way(server) as send:
        send(actor_rows(1, {0: WAIT}))
        wait_until(stage.held)
        problem(post(server, actor_rows(1, {0: CRASH})), 503, "worker_crashed")
    assert_serves(server)


def test_idle_workers_that_die_are_replaced(server, stage):
    for child in (children := server.children()):
        child.kill()
    wait_until(lambda: not any(child.is_running() for child in children))
    assert_serves(server)


def test_a_timeout_stops_native_code_and_keeps_finished_rows(server, stage):
    rows = actor_rows(40, {39: HANG})
    problem(post(server, rows, timeout_s=5), 504, "timeout")
    (stuck,) = stage.held()
    wait_until(lambda: not psutil.pid_exists(stuck))
    assert server.explain("actor", rows[:1])["explanations"][0]["cached"]


def test_work_stops_when_its_client_has_gone(server, stage):
    body = {"model_id": "actor", "instances": actor_rows(1, {0: HANG}), "timeout_s": 3600}
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as client:
        client.request("POST", "/explain", json.dumps(body))
        (stuck,) = wait_until(stage.held)
    wait_until(lambda: not psutil.pid_exists(stuck))


def test_a_full_queue_refuses_new_work_but_not_probes_or_cached_rows(server, stage):
    known = actor_rows(1)
    server.explain("actor", known)
    with requests_under_way(server) as send:
        hold_both_workers(server, send)
        send(actor_rows(1))
        wait_until(lambda: server.metric("whyserve_queue_depth") == 1, what="a queued call")
        problem(post(server, actor_rows(1)), 503, "overloaded")
        assert server.http.get("/healthz").json() == {"status": "ok"}
        assert server.explain("actor", known)["explanations"][0]["cached"]


def test_a_wait_in_the_queue_is_reported_as_one(server, stage):
    waits = server.metric("whyserve_queue_seconds_sum")
    with requests_under_way(server) as send:
        hold_both_workers(server, send)
        reply = post(server, actor_rows(1), timeout_s=0.2)
    problem(reply, 504, "timeout")
    assert "waiting in the queue" in reply.json()["detail"]
    assert "The work took" not in reply.json()["detail"]
    assert float(reply.headers["server-timing"].removeprefix("queue;dur=")) > 100
    wait_until(lambda: server.metric("whyserve_queue_seconds_sum") > waits + 0.1)
    wait_until(lambda: any(line.get("queue_ms", 0) > 100 for line in server.log_lines()))


def test_a_large_batch_uses_every_worker(server, stage):
    with requests_under_way(server) as send:
        send(actor_rows(20, dict.fromkeys(range(20), WAIT)))
        wait_until(lambda: len(stage.held()) == 2)


def test_sigterm_drains(server, stage):
    with requests_under_way(server) as send:
        send(actor_rows(1, {0: WAIT}))
        wait_until(stage.held)
        family = server.family()
        os.killpg(server.process.pid, signal.SIGTERM)
        wait_until(lambda: not server.is_ready())
    assert server.process.wait(60) == 0
    assert not any(member.is_running() for member in family)
