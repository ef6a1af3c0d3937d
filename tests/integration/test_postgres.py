"""The decision log on PostgreSQL, and through kills of the server and the database."""

import itertools
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.decisions.conftest import lender  # noqa: F401
from tests.decisions.lending import TABLE, applicants, register_lender
from tests.decisions.test_log import *  # noqa: F403
from tests.integration.postgres import Postgres
from tests.support.problems import problem
from tests.support.servers import Redis, Server, Worker, wait_until
from whyserve import Client, InvalidInput, Registry


@pytest.fixture(scope="module")
def database_url():
    with Postgres() as database:
        yield database.url


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_every_200_has_its_record_once(tmp_path, kind):
    register_lender(Registry(tmp_path))
    rows, answered, numbers = applicants(0, 500), {}, itertools.count()
    stop, statuses = threading.Event(), Counter()

    def call():
        while not stop.is_set():
            at = next(numbers)
            body = {"model_id": "credit", "instances": [rows[at % 500]] * 2, "ids": [at, -at - 1]}
            while at not in answered:
                with suppress(httpx.TransportError):
                    key = {"Idempotency-Key": str(at)}
                    reply = server.http.post("/explain", json=body, headers=key)
                    statuses[reply.status_code] += 1
                    if reply.status_code == 200:
                        answered[at] = reply.json()["explanations"]
                        break
                time.sleep(0.05)

    def more_answers():
        count = len(answered)
        wait_until(lambda: len(answered) > count + 100)

    with Postgres() as database:
        flags = ["--database-url", database.url] if kind == "postgres" else []
        with Server(tmp_path, "--record", *flags) as server, ThreadPoolExecutor(8) as threads:
            callers = [threads.submit(call) for _ in range(8)]
            try:
                for victim in (server, database, server, database):
                    more_answers()
                    victim.kill()
                    time.sleep(1)
                    victim.start()
                more_answers()
            finally:
                stop.set()
            [caller.result() for caller in callers]
            listed = Client(server.url).decisions(limit=None)
    stamps = ("id", "record_id", "created_at", "decision")
    expected = [tuple(map(e.get, stamps)) for entries in answered.values() for e in entries]
    assert sorted(tuple(map(record.get, stamps)) for record in listed) == sorted(expected)
    assert set(statuses) == ({200, 503} if kind == "postgres" else {200})


def test_a_frozen_database_gives_503_and_a_job_waits_for_it(tmp_path):
    register_lender(Registry(tmp_path))
    with Postgres() as database, Redis(tmp_path) as redis:
        log = {"WHYSERVE_DATABASE_URL": database.url}
        with Server(tmp_path, "--record", "--redis-url", redis.url, env=log) as server:
            client, body = Client(server.url), {"model_id": "credit", "instances": applicants(0, 1)}
            database.signal_all(signal.SIGSTOP)
            problem(server.http.post("/explain", json=body), 503, "log_unavailable")
            problem(server.http.get("/readyz"), 503, "not_ready")
            database.signal_all(signal.SIGCONT)
            with Worker(tmp_path, redis.url), pytest.raises(InvalidInput, match="--database-url"):
                client.explain("credit", TABLE[:5], job=True)

            body = {"model_id": "credit", "instances": applicants(0, 4_000), "ids": [*range(4_000)]}
            job = server.http.post("/jobs", json=body).headers["location"]
            database.kill()
            with Worker(tmp_path, redis.url, log) as worker:
                wait_until(lambda: worker.log().count("The decision log failed") > 4)
                database.start()
                wait_until(lambda: server.http.get(job).json()["finished_at"])
            ids = [record["id"] for record in client.decisions(limit=None)]
            assert sorted(each for each in ids if each is not None) == body["ids"]
