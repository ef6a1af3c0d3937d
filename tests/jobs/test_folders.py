"""Parquet folders in and out, as jobs. tests/integration runs these on Celery and a bucket too."""

import json
import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.models import COLUMNS, REFUSE, WAIT, actor_rows
from tests.support.problems import problem
from tests.support.servers import wait_until
from whyserve import Client, Conflict


@pytest.fixture
def lake(site):
    """An empty folder under the server's one root."""
    return Path(tempfile.mkdtemp(dir=site.lake))


def write_rows(path, rows, first=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = dict(zip(COLUMNS, np.array(rows).reshape(-1, 4).T, strict=True))
    pq.write_table(pa.table({"key": first + np.arange(len(rows))} | columns), path)


def post(site, source, destination, **fields):
    return site.post(None, source=str(source), destination=str(destination), keep=["key"], **fields)


def assert_holds(table, rows):
    """Every row once and in order. Against zeros, a and b share their product equally."""
    a, b, c, _ = np.array(rows).T
    assert table["key"].to_pylist() == list(range(len(rows)))
    found = [table[f"attribution_{name}"] for name in "abc"]
    np.testing.assert_allclose(found, [a * b / 2, a * b / 2, 3 * c], atol=1e-9)


def test_a_killed_worker_loses_no_row_and_a_cancelled_run_resumes(site, lake):
    rows, out = actor_rows(90, {70: WAIT}), lake / "out"
    write_rows(lake / "in/day=2/a.parquet", rows[:40])
    write_rows(lake / "in/day=10/a.parquet", rows[40:], 40)
    job = site.accepted(post(site, lake / "in", out))
    (child,) = wait_until(site.stage.held)
    problem(post(site, lake / "in", out, seed=1), 409, "destination_not_empty")
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: len(site.stage.held()) > 1)
    assert site.http.delete(job).json()["status"] == "cancelled"
    before = {path: path.stat().st_mtime_ns for path in out.glob("part-*")}
    assert before
    assert not (out / "_SUCCESS").exists()
    site.stage.release()
    result = site.result(job := site.accepted(post(site, lake / "in", out)))
    assert_holds(pq.read_table(out), rows)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    *parts, last = sorted(
        out.iterdir(), key=lambda path: (path.stat().st_mtime_ns, path.name[0] == "_")
    )
    assert (last.name, len(parts)) == ("_SUCCESS", result["counts"]["parts"])
    summary = json.loads(last.read_text())
    assert summary["counts"] == result["counts"]
    assert (summary["counts"]["rows"], summary["model"]) == (90, result["model"])
    assert str(out) in problem(site.http.get(f"{job}/result?format=csv"), 422)["detail"]
    site.http.delete(job)
    assert last.exists()


@pytest.mark.slow
def test_a_source_that_changes_is_never_mixed_in(site, lake):
    write_rows(source := lake / "in.parquet", actor_rows(60, {50: WAIT}))
    job = site.accepted(post(site, source, lake / "out"))
    wait_until(site.stage.held)
    write_rows(source, actor_rows(60))
    site.stage.release()
    assert site.ended(job)["error"]["code"] == "source_changed"
    assert not (lake / "out/_SUCCESS").exists()
    problem(post(site, source, lake / "out"), 409, "destination_not_empty")


@pytest.mark.slow
def test_a_bad_row_stops_a_run_which_goes_on_with_skip(site, lake):
    write_rows(lake / "in/a.parquet", actor_rows(40))
    write_rows(lake / "in/b.parquet", actor_rows(5, {2: REFUSE}), 40)
    error = site.ended(job := site.accepted(post(site, lake / "in", lake / "out")))["error"]
    assert "row 3 of b.parquet" in error["detail"]
    with Client(site.server.url) as client:
        places = lake / "in", lake / "out"
        summary = client.transform_folder("actor", *places, keep="key", on_error="skip")
        assert (summary["counts"]["explained"], summary["counts"]["skipped"]) == (44, 1)
        with pytest.raises(Conflict, match="skipped bad rows"):
            client.transform_folder("actor", *places, keep="key")
    table = pq.read_table(lake / "out")
    assert table["key"].to_pylist() == list(range(45))
    assert table.filter(table["warnings"].is_valid())["key"].to_pylist() == [42]
    assert site.http.delete("/decisions?id=anyone").is_success
    assert "withheld" in site.http.get(job).json()["error"]["detail"]


def test_nothing_outside_the_roots_is_read_or_written(site, lake, tmp_path):
    write_rows(tmp_path / "a.parquet", actor_rows(1))
    write_rows(inside := lake / "in/a.parquet", actor_rows(1))
    (lake / "link").symlink_to(tmp_path)
    (lake / "linked").mkdir()
    (lake / "linked/a.parquet").symlink_to(tmp_path / "a.parquet")
    dots = f"{lake}/{os.path.relpath(tmp_path, lake)}"
    for place in (tmp_path, dots, lake / "link", f"{site.lake}-twin", tmp_path / "absent", "in"):
        problem(post(site, place, lake / "out"), 403, "outside_data_roots")
        problem(post(site, inside, f"{place}/out"), 403, "outside_data_roots")
    problem(post(site, lake / "linked", lake / "out"), 403, "outside_data_roots")
    for place in (f"file://{inside}", "", "a\0b"):
        problem(post(site, place, lake / "out"), 422)
    assert os.listdir(tmp_path) == ["a.parquet"]
    assert not (lake / "out").exists()


@pytest.mark.slow
def test_a_link_that_is_made_in_mid_run_leads_nowhere(site, lake, tmp_path):
    write_rows(lake / "in.parquet", actor_rows(1, {0: WAIT}))
    job = site.accepted(post(site, lake / "in.parquet", lake / "out"))
    wait_until(site.stage.held)
    (lake / "out").rename(lake / "moved")
    (lake / "out").symlink_to(tmp_path)
    site.stage.release()
    assert site.ended(job)["error"]["code"] == "outside_data_roots"
    assert not os.listdir(tmp_path)


def test_a_request_that_cannot_be_a_run_is_refused(site, lake):
    write_rows(lake / "in/a.parquet", actor_rows(1))
    problem(site.post(None, source=str(lake / "in")), 422)
    for fields in ({"record": True}, {"top_k": 1}, {"ids": [1]}):
        problem(post(site, lake / "in", lake / "out", **fields), 422)
