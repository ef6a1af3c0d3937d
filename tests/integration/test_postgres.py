"""The decision log on PostgreSQL, and through kills of the server and the database."""

import itertools
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psycopg
import pytest

from tests.decisions.conftest import lender, server  # noqa: F401
from tests.decisions.lending import TABLE, applicants, register_lender
from tests.decisions.test_erasure import *  # noqa: F403
from tests.decisions.test_erasure import KEYED, OF_JOB, Jobs, append, request, subjects
from tests.decisions.test_log import *  # noqa: F403
from tests.integration.postgres import PgBouncer, Postgres
from tests.stored.archives import unpack_format_2
from tests.support.problems import problem
from tests.support.servers import WHYSERVE, Redis, Server, Worker, free_port, wait_until
from whyserve import Client, InvalidInput, Registry
from whyserve.decisions.log import DecisionLog
from whyserve.service.erasure import Eraser
from whyserve.service.recording import Origin


@pytest.fixture(scope="module")
def database():
    with Postgres() as database:
        yield database


@pytest.fixture(scope="module")
def database_url(database):
    return database.url


def sql(url, *statements):
    """The rows of the last one."""
    with psycopg.connect(url, autocommit=True) as connection:
        *_, last = map(connection.execute, statements)
        return last.fetchall() if last.description else None


def new_database(database, name, options=""):
    sql(database.url, f"CREATE DATABASE {name} {options}")
    return database.url.removesuffix("postgres") + name


def test_a_list_of_hosts_finds_the_one_that_is_up(database):
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{database.port}"
    url = new_database(database, "hosts").replace(f"127.0.0.1:{database.port}", hosts)
    with closing(DecisionLog(f"{url}?application_name=x", None)) as log:
        append(log, ["Łukasz"])
        assert subjects(log) == ["Łukasz"]


def test_replicas_share_a_pooler_in_transaction_mode():
    with Postgres() as database, PgBouncer(database) as pooler:
        logs = [DecisionLog(pooler.url, None) for _ in range(2)]
        for turn, log in enumerate(logs * 10):
            append(log, [turn, -1], Origin(key=str(turn)))
        assert Eraser(logs[0], Jobs(), None).erase("-1") == (20, True)
        assert subjects(logs[1]) == [*range(20)]


def test_a_database_that_cannot_hold_every_name_is_refused_at_the_start(database, tmp_path):
    url = new_database(database, "latin", "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    serve = [*WHYSERVE, "serve", "--port", "0", "--registry", tmp_path, "--database-url", url]
    refused = subprocess.run(serve, capture_output=True, text=True, timeout=120)
    assert refused.returncode
    assert "LATIN1" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_statistics_hold_nothing_of_an_erased_subject(database, tmp_path):
    def statistics():
        views = ("pg_stats", "pg_stats_ext", "pg_stats_ext_exprs")
        own = "SELECT s::text FROM {} s WHERE schemaname = 'public'"
        return str([sql(url, own.format(view)) for view in views])

    def add_own_statistics(name):
        sql(
            url,
            f"CREATE INDEX ON whyserve_decisions ((subject || '{name}'))",
            f"CREATE STATISTICS {name}_a ON (lower(subject)) FROM whyserve_decisions",
            f"CREATE STATISTICS {name}_b ON subject, decision FROM whyserve_decisions",
            "ANALYZE",
        )

    url, dump = (
        new_database(database, "released"),
        unpack_format_2(tmp_path, "postgres") / "log.sql",
    )
    subprocess.run([database.programs / "psql", "--quiet", "--file", dump, url], check=True)
    add_own_statistics("before")
    [(someone,)] = sql(url, "SELECT max(subject) FROM whyserve_decisions")
    assert someone in statistics()
    with closing(DecisionLog(url, None)) as log:
        log.identity()
        assert someone not in statistics()
        append(log, ["zed-mark", "zed-mark", "other"])
        add_own_statistics("after")
        assert "value of" not in statistics()
        assert Eraser(log, Jobs(), None).erase("zed-mark") == (2, True)
        assert "zed-mark" not in statistics()


def test_a_role_that_cannot_vacuum_says_so_and_the_owner_finishes(database):
    url = new_database(database, "roles")
    with closing(DecisionLog(url, None)) as owner:
        append(owner, ["ann"])
        grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk"
        sql(url, "CREATE ROLE clerk LOGIN", grant)
        with closing(DecisionLog(url.replace("whyserve@", "clerk@"), None)) as log:
            assert Eraser(log, Jobs(), None).erase("ann") == (1, False)
        assert sql(url, "SELECT subject FROM whyserve_erasures") == [(None,)]
        Eraser(owner, Jobs(), None).finish_pending()
        assert sql(url, "SELECT * FROM whyserve_erasures") == []


@pytest.mark.parametrize("origin", [KEYED, OF_JOB])
def test_an_erasure_sees_records_that_are_being_written(open_log, database, origin):
    writing, go = threading.Event(), threading.Event()

    def records():
        yield from request(["ann", *range(600)], origin).records()
        writing.set()
        go.wait()

    with ThreadPoolExecutor(2) as threads:
        (log := open_log()).identity()
        threads.submit(append, open_log(), [], origin, records=records)
        writing.wait()
        erasure = threads.submit(Eraser(log, Jobs("ann"), None).erase, "ann")
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: erasure.done() or sql(database.url, waiting))
        go.set()
    assert erasure.result().records == 1
    assert subjects(log) == [*range(600)]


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
    register_lender(Registry(tmp_path), id_column=None)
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
