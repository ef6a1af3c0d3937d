"""What is particular to a log in a file."""

import itertools
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.decisions.test_erasure import Jobs, append, subjects
from tests.support.servers import ROOT, WHYSERVE
from whyserve import Conflict
from whyserve.decisions import sqlite
from whyserve.decisions.log import DEFAULT_FILE, DecisionLog
from whyserve.decisions.records import Selection
from whyserve.service.erasure import Eraser


@pytest.fixture
def log(tmp_path):
    with closing(DecisionLog(None, tmp_path)) as log:
        yield log


def stored_bytes(folder):
    """Another process reads them, since closing the file here would drop SQLite's locks."""
    return subprocess.check_output(["cat", *(folder / ".decisions").iterdir()])


def test_nothing_waits_for_a_backup_and_the_scrub_follows_it(log, tmp_path):
    append(log, ["annika", "bob"])
    eraser = Eraser(log, Jobs(), None)
    with closing(sqlite3.connect(tmp_path / DEFAULT_FILE)) as backup:
        backup.execute("BEGIN")
        assert backup.execute("SELECT count(*) FROM whyserve_decisions").fetchone() == (2,)
        assert eraser.erase("annika") == (1, False)
        append(log, ["cy"])
        eraser.finish_pending()
        assert subjects(log) == ["bob", "cy"]
        assert b"value of annika" in stored_bytes(tmp_path)
    eraser.finish_pending()
    assert b"annika" not in stored_bytes(tmp_path)


def test_no_copy_stays_of_rows_that_were_moved_between_pages(log, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_WIPED_BYTES", 2**16)
    draw, gone = random.Random(0), set()
    live = [f"<{at}>" + "x" * draw.randrange(200) for at in range(6_000)]
    append(log, live)
    with log._open().writing(alone=True) as connection:
        for subject in draw.sample(live, 5_000):
            gone.add(re.match("<.*>", subject)[0].encode())
            connection.exec_driver_sql(
                "DELETE FROM whyserve_decisions WHERE subject = ?", (subject,)
            )
    assert log._open()._writer.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0] == 0
    log._open()._writer.rollback()
    assert gone & set(re.findall(rb"<\d+>", stored_bytes(tmp_path)))  # despite secure_delete
    kept = subjects(log)
    assert Eraser(log, Jobs(), None).erase("nobody") == (0, True)
    assert subjects(log) == kept
    append(log, [f"later {at}" for at in range(500)])  # from no page that was cached before
    assert log._open()._writer.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    log._open()._writer.rollback()
    assert not gone & set(re.findall(rb"<\d+>", stored_bytes(tmp_path)))


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o664, 0o660)])
def test_others_have_no_access_to_its_files(log, tmp_path, before, after):
    append(log, ["ann"])
    files = list((tmp_path / ".decisions").glob("log.sqlite*"))
    for file in files if before else ():
        file.chmod(before)
    with closing(DecisionLog(None, tmp_path)) as reopened:
        append(reopened, ["bob"])
    assert {"log.sqlite-wal", "log.sqlite-shm"} < {file.name for file in files}
    assert {file.stat().st_mode & 0o777 for file in files} == {after}


def test_a_second_machine_is_refused_until_the_first_has_stopped(log, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "this_machine", lambda: b"another machine")
        append(log, ["ann"])
    with closing(DecisionLog(None, tmp_path)) as here:
        with pytest.raises(Conflict, match="Another machine"):
            append(here, ["bob"])
        serve = [*WHYSERVE, "serve", "--record", "--port", "0", "--registry", tmp_path]
        refused = subprocess.run(serve, capture_output=True, text=True, timeout=120)
        assert refused.returncode
        assert "Another machine" in refused.stderr
        assert "Traceback" not in refused.stderr
        shutil.copytree(tmp_path / ".decisions", tmp_path / "moved" / ".decisions")
        with closing(DecisionLog(None, tmp_path / "moved")) as moved:
            assert subjects(moved) == ["ann"]
        log.close()
        append(here, ["bob"])


def test_a_write_waits_for_another_process_to_end_its_checkpoint(log, tmp_path, monkeypatch):
    append(log, ["ann"])
    script = (
        "import sys, pathlib; from whyserve.decisions.sqlite import Sqlite\n"
        "with Sqlite(pathlib.Path(sys.argv[1]))._turn(): print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / DEFAULT_FILE]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as other:
        other.stdout.readline()
        monkeypatch.setattr(sqlite, "_WAIT_SECONDS", 0.1)
        with pytest.raises(Exception, match="TimeoutError"):
            append(log, ["bob"])
        other.kill()
    append(log, ["cy"])
    assert subjects(log) == ["ann", "cy"]
    with pytest.raises(sa.exc.OperationalError, match="readonly"):
        log._open().engine.connect().exec_driver_sql("DELETE FROM whyserve_decisions")


def test_each_filter_is_served_by_its_index_in_order(log):
    plans = []

    @sa.event.listens_for(log._open().engine, "before_cursor_execute")
    def explain(connection, cursor, statement, parameters, *_):
        plans.append(str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall()))

    filters = {"subject": "s", "decision": "d", "model_id": "m", "owners": ["o"]}
    for count in range(1, 5):
        for names in itertools.combinations(filters, count):
            log.page(Selection(**{name: filters[name] for name in names}), "5-5", 10)
            assert f"by_{names[0].removesuffix('_id').removesuffix('s')} " in plans[-1], names
            assert "TEMP B-TREE" not in plans[-1], names
