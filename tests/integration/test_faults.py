"""Each part fails alone, at the default leases, while a chunk is ending. The others live on."""

import signal
import sys
import time
from contextlib import ExitStack

import pytest

from tests.support.faults import FAULTS, is_gone
from tests.support.models import actor_rows, assert_explains_actor
from tests.support.servers import WHYSERVE, wait_until
from tests.support.sites import Midway, Site

DEFAULT_LEASES = {"WHYSERVE_JOB_LEASE_S": ""}
OUTAGE_SECONDS = 2

# A worker whose present connection takes no more messages after SIGUSR2, though it stays open.
DEAFENED_WORKER = """
import runpy, signal
from kombu.transport.virtual import QoS

seen, deaf, usual = set(), set(), QoS.can_consume
QoS.can_consume = lambda qos: seen.add(qos) or (qos not in deaf and usual(qos))
signal.signal(signal.SIGUSR2, lambda *_: deaf.update(seen))
runpy.run_module("whyserve", run_name="__main__")
"""


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site("celery", tmp_path_factory.mktemp("site"), stack, DEFAULT_LEASES)


@pytest.fixture
def site(shared_site):
    shared_site.stage.reset()
    wait_until(lambda: job_workers(shared_site) == 1)
    yield shared_site
    shared_site.stage.release()


def job_workers(site):
    return site.http.get("/readyz").json()["job_workers"]


def assert_explains(site):
    rows = actor_rows(2)
    assert_explains_actor(site.server.explain("actor", rows)["explanations"], rows)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_goes_on_and_each_row_comes_once(site, fault):
    midway = Midway(site)
    with FAULTS[fault](site):
        site.stage.release()
        if not fault.startswith("server"):
            assert_explains(site)
        time.sleep(OUTAGE_SECONDS)
    wait_until(lambda: site.http.get(midway.job).json()["finished_at"], 30, "the job to resume")
    midway.assert_finishes()
    assert_explains(site)
    for part in (site.server, site.worker, site.redis):
        assert part.process.poll() is None


@pytest.mark.parametrize("fault", [name for name in FAULTS if name.startswith("Redis")])
def test_an_idle_worker_outlives_a_long_fault_of_redis(site, fault):
    with FAULTS[fault](site):
        time.sleep(12)  # past the timeout of the worker's socket
        assert site.http.get("/readyz").json()["status"] == "degraded"
        assert site.post(actor_rows(1)).json()["code"] == "jobs_unavailable"
    job = site.start(rows := actor_rows(100))
    wait_until(lambda: site.http.get(job).json()["finished_at"], 30, "the job to run")
    assert_explains_actor(site.result(job)["explanations"], rows)


@pytest.mark.parametrize("fault", ["worker paused", "worker's consumer paused"])
def test_a_paused_worker_is_not_counted(site, fault):
    with FAULTS[fault](site):
        wait_until(lambda: job_workers(site) == 0, 15)
    wait_until(lambda: job_workers(site) == 1, 15)


@pytest.mark.parametrize("fault", ["child paused", "worker's slot paused"])
def test_a_process_that_stays_frozen_is_replaced(site, fault):
    midway = Midway(site)
    with FAULTS[fault](site):
        midway.assert_finishes()


def test_a_worker_that_is_killed_leaves_no_process_behind(site):
    family = site.worker.family()
    with FAULTS["worker killed"](site):
        wait_until(lambda: all(map(is_gone, family)), 15)


def test_a_killed_worker(site):
    midway = Midway(site)
    site.worker.kill()
    site.worker.start()
    midway.assert_finishes()


@pytest.mark.parametrize("frozen", ["busy", "idle"])
def test_a_frozen_worker(site, frozen):
    first = site.worker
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


def test_any_replica_answers_for_any_job(site):
    midway, replica = Midway(site), site.add_server()
    site.server.kill()
    site.server, site.http = replica, replica.http
    midway.assert_finishes()


def test_a_worker_that_stops_consuming_heals_itself(site):
    site.worker.kill()
    site.worker.command[: len(WHYSERVE)] = [sys.executable, "-c", DEAFENED_WORKER]
    site.worker.start()
    midway = Midway(site)
    site.worker.process.send_signal(signal.SIGUSR2)
    midway.assert_finishes()
    assert "isn't taking them" in site.worker.log()
