"""The log and its erasure in one process, where a test can choose the order of events."""

import asyncio
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from whyserve import Conflict, InvalidInput
from whyserve.core.errors import Unavailable
from whyserve.core.ids import hashed_ids, instance_digest
from whyserve.core.periods import now
from whyserve.decisions import erasing, tables
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Append, Background, Record, Selection
from whyserve.service.erasure import Eraser, JobRows
from whyserve.service.recording import Origin

KEYED, OF_JOB = Origin(key="key"), Origin(job_id="job")


class Jobs:
    """One recorded job, whose rows have these ids."""

    def __init__(self, *ids):
        self.ids, self.digests, self.is_down = list(ids), set(), False

    def rows_of(self, subject, before):
        if self.is_down:
            raise Unavailable("The store is down.")
        instances = [at for at, each in enumerate(self.ids) if each == subject]
        return [JobRows("job", "", instances, True, set())]

    def erase(self, subject, rows, digests, before):
        self.digests |= digests
        for at in rows[0].instances:
            self.ids[at] = None
        return ["job"]

    def expire(self, before):
        pass


@pytest.fixture
def open_log(tmp_path, database_url):
    """Each call gives another replica's view of one empty log."""
    logs = [DecisionLog(database_url, tmp_path)]
    with logs[0]._open().writing(alone=True) as connection:
        for table in set(tables.metadata.sorted_tables) - {tables.identity}:
            connection.execute(table.delete())

    def opened():
        logs.append(DecisionLog(database_url, tmp_path))
        return logs[-1]

    yield opened
    for log in logs:
        log.close()


def request(subjects, origin=None, **fields):
    origin = origin or Origin()

    def records():
        for at, subject in enumerate(subjects):
            result = {"request": {"instances": [{"x": f"value of {subject}"}]}, "warnings": []}
            yield Record(origin.ids_of(at, None)[0], at, subject, "no", json.dumps(result))

    digest = "digest" * bool(origin.key or origin.job_id)
    return replace(Append(records, now(), "", "m", 1, digest, origin.job_id), **fields)


def append(log, *arguments, **fields):
    return asyncio.run(log.append(request(*arguments, **fields)))


def subjects(log):
    return sorted(record["id"] for record in log.page(Selection(), None, 10**6)[0])


def rows(log, table):
    return log.read(lambda connection: connection.execute(sa.select(table)).all())


def test_erasures_at_once_take_nobody_else(open_log):
    logs, kept = [open_log() for _ in range(3)], []
    with ThreadPoolExecutor(2) as threads:
        for turn in range(40):
            append(logs[0], [subject := f"gone {turn}"])
            erasures = [
                threads.submit(Eraser(log, Jobs(), None).erase, subject) for log in logs[1:]
            ]
            while not all(each.done() for each in erasures):
                append(logs[0], [other := uuid.uuid4().hex])
                kept.append(other)
            assert sum(each.result().records for each in erasures) == 1
    assert subjects(logs[0]) == sorted(kept)


def test_another_replica_finishes_an_erasure_and_spares_what_came_later(open_log):
    log, jobs = open_log(), Jobs("ann", "bob", "ann")
    append(log, ["ann"], KEYED)
    append(log, ["ann"], OF_JOB)
    jobs.is_down = True
    with pytest.raises(Unavailable):
        Eraser(log, jobs, None).erase("ann")
    assert append(log, jobs.ids, OF_JOB)[0] is None
    later = append(log, ["ann"])[0].record_id

    jobs.is_down = False
    Eraser(open_log(), jobs, None).finish_pending()
    assert jobs.ids == [None, "bob", None]
    assert jobs.digests == {instance_digest({"x": "value of ann"})}
    assert [r["record_id"] for r in log.page(Selection(subject="ann"), None, 9)[0]] == [later]
    assert rows(log, tables.erasures) == []
    assert [tuple(row)[1:] for row in rows(log, tables.tombstones)] == [(None,)] * 4


def test_a_second_try_erases_all_that_the_first_knew_of(open_log):
    log, jobs = open_log(), Jobs()
    append(log, ["ann"])
    log.begin_erasure("ann")
    assert Eraser(log, jobs, None).erase("ann") == (0, True)
    assert jobs.digests == {instance_digest({"x": "value of ann"})}


def test_a_job_does_not_record_a_row_that_was_erased_before_its_turn(open_log):
    log = open_log()
    Eraser(log, Jobs("ann", "bob"), None).erase("ann")
    stamps = append(log, ["ann", "bob"], OF_JOB)
    assert (stamps[0], subjects(log)) == (None, ["bob"])


def test_a_running_job_does_not_bring_its_background_back(open_log):
    log, posted = open_log(), [{"x": 1, "id": "ann"}, {"x": 2, "id": "bob"}]
    background = Background([{"x": 1}, {"x": 2}], hashed_ids(posted, "id"))
    log.begin_erasure("ann")
    record_id = append(log, ["cy"], OF_JOB, background=background)[0].record_id
    Eraser(log, Jobs(), None).finish_pending()
    assert json.loads(log.result(record_id, None))["request"]["background"] == [None, {"x": 2}]
    with pytest.raises(InvalidInput, match="background was erased"):
        append(log, ["cy", "di"], OF_JOB, background=background)


def test_an_expired_record_does_not_come_back_and_its_tombstone_goes_in_time(open_log, monkeypatch):
    log = open_log()
    eraser = Eraser(log, Jobs(), None)
    append(log, ["erased"], Origin(key="other"))
    eraser.erase("erased")
    append(log, range(1_200), KEYED)
    append(log, ["unfinished"], OF_JOB)
    moment = time.time()
    append(log, ["young"])
    eraser.expire(moment)
    with pytest.raises(Conflict, match="expired"):
        append(log, range(1_200), KEYED)
    assert append(log, ["unfinished"], OF_JOB) == {0: None}
    assert subjects(log) == ["young"]
    for_ever = [row for row in rows(log, tables.tombstones) if row.expired_at is None]
    monkeypatch.setattr(erasing, "now", lambda: now() + 31 * 86_400 * 10**6)
    eraser.expire(moment)
    assert sorted(rows(log, tables.tombstones)) == sorted(for_ever) != []


def test_a_background_is_kept_once_and_goes_with_its_last_record(open_log):
    log, background = open_log(), Background([{"x": at} for at in range(50)], [None] * 50)
    append(log, ["ann", "bob"], background=background)
    last = append(log, ["cy"], background=background)[0].record_id
    assert len(rows(log, tables.background_rows)) == 50
    eraser = Eraser(log, Jobs(), None)
    eraser.erase("ann")
    eraser.erase("bob")
    assert json.loads(log.result(last, None))["request"]["background"] == background.instances
    eraser.expire(time.time())
    assert rows(log, tables.background_rows) == rows(log, tables.backgrounds) == []


@pytest.mark.anyio
async def test_a_request_that_fails_or_leaves_writes_nothing_and_harms_no_other(open_log):
    log, reached, go = open_log(), threading.Event(), threading.Event()

    def slow():
        yield from request(range(600)).records()
        reached.set()
        go.wait()

    def broken():
        yield from request(range(600)).records()
        raise ValueError

    leaving = asyncio.create_task(log.append(request([], records=slow)))
    await asyncio.to_thread(reached.wait)
    group = [request(["ann"]), request([], records=broken), request(["bob"])]
    outcomes = asyncio.gather(*map(log.append, group), return_exceptions=True)
    leaving.cancel()
    await asyncio.sleep(0)
    go.set()
    assert [type(outcome) for outcome in await outcomes] == [dict, ValueError, dict]
    assert subjects(log) == ["ann", "bob"]


def test_only_a_silent_log_times_out(open_log, monkeypatch):
    monkeypatch.setattr("whyserve.decisions.writer.WAIT_SECONDS", 1)
    log = open_log()

    def pausing(seconds, times):
        for _ in range(times):
            time.sleep(seconds)
            yield from request(range(500)).records()

    append(log, [], records=lambda: pausing(0.15, 8))
    with pytest.raises(Unavailable, match="in time"):
        append(log, [], records=lambda: pausing(1.5, 1))
    asyncio.run(log.probe())
    assert len(subjects(log)) == 4_000


def test_jobs_are_erased_where_there_is_no_log():
    with closing(DecisionLog(None, None)) as log:
        assert Eraser(log, jobs := Jobs("ann", "bob"), None).erase("ann") == (0, True)
    assert jobs.ids == [None, "bob"]
