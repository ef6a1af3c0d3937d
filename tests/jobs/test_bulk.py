"""Folders as other tools write them, and `whyserve explain -o FOLDER/`."""

import json
import os
import signal
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from obstore.store import MemoryStore
from typer.testing import CliRunner

from tests.jobs.test_folders import assert_holds, write_rows
from tests.support.data import credit, credit_pipeline
from tests.support.models import WAIT, Stage, actor_rows
from tests.support.servers import WHYSERVE, Process, wait_until
from tests.support.tables import KEEP, accounts, assert_same
from whyserve import InvalidInput, Registry
from whyserve.cli import app
from whyserve.jobs.bulk import local
from whyserve.readers.parquet import ParquetReader
from whyserve.storage import providers
from whyserve.storage.data import open_data
from whyserve.workers.pool import InlineWorkers


class InThisProcess(InlineWorkers):
    def __init__(self, size):
        self.size = size

    async def close(self):
        pass


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    registry.register("credit", credit_pipeline(), credit()[0], id_column="key", background=10)
    return registry


@pytest.fixture
def explain(registry, tmp_path, monkeypatch):
    """From `in` to `out`, in parts of 7 rows. Gives the table, or else the error."""
    monkeypatch.setattr(local, "ProcessPool", InThisProcess)
    monkeypatch.setattr("whyserve.engine.plan.Plan.rows_within", lambda *_: 7)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()

    def explain(*flags, source="in", out="out/"):
        words = ["explain", "credit", source, "-o", out, "--registry", str(registry.path), *flags]
        reply = CliRunner().invoke(app, words, catch_exceptions=False)
        return reply.output if reply.exit_code else pq.read_table(out)

    return explain


def test_a_partitioned_folder_gives_the_explainers_table(explain, registry, tmp_path):
    rows = accounts(60).append_column("year", pa.array([2025] * 9 + [2026] * 51))
    homes = ["new york/5", *rows["Home"].to_pylist()[1:-1], None]
    rows = rows.set_column(1, "Home", pa.array(homes))
    pq.write_to_dataset(rows, "in", ["year", "Home"], row_group_size=4)
    for litter in ("_SUCCESS", ".part-0.crc", "year=2025_$folder$"):
        (tmp_path / "in" / litter).touch()
    keep = [*KEEP, "year", "Home"]
    found = explain("--keep", ",".join(keep), "--summarize").sort_by("key")
    assert_same(found, registry.explainer("credit").transform(rows, keep=keep))
    summary = json.loads((tmp_path / "out/_SUCCESS").read_text())
    assert summary["counts"] == {"rows": 60, "explained": 60, "skipped": 0, "warned": 1, "parts": 9}
    assert "'new york/5'" in summary["warnings"][0]
    means = {e["feature"]: e["importance"] for e in summary["importances"]}
    assert means["Age"] == pytest.approx(np.abs(found["attribution_Age"]).mean())


def test_a_huge_row_group_is_read_once_by_a_worker(explain, monkeypatch):
    pq.write_table(rows := accounts(50), "in/rows.parquet")
    starts, batches = [], ParquetReader.batches
    monkeypatch.setattr(ParquetReader, "batches", lambda s, at: starts.append(at) or batches(s, at))
    monkeypatch.setattr("whyserve.jobs.bulk.source._ROWS_AT_ONCE", 3)
    assert explain()["key"] == rows["key"]
    assert starts == [0]


def test_files_whose_columns_changed_over_time_give_one_schema(explain):
    rows = credit()[0][:9]
    old = rows[:8].rename(columns=str.upper).assign(key=np.arange(8, dtype="int32"))
    old.to_parquet("in/2025.parquet")
    pl.from_pandas(rows[8:].assign(key=2**40, note="new")).write_parquet("in/2026")
    pq.write_table(pa.table(old[:0]), "in/empty.parquet")
    found = explain("--keep", "note")
    assert found["key"].to_pylist() == [*range(8), 2**40]
    assert found["note"].to_pylist() == [None] * 8 + ["new"]
    rows.drop(columns="Age").to_parquet("in/2027.parquet")
    assert "column 'Age': 2027.parquet doesn't have it" in explain(out="other/")


@pytest.mark.parametrize("keys", [[Decimal(10**30 + 1), Decimal(7)], [2**62 + 1, None]])
def test_a_key_keeps_every_digit(explain, keys):
    pq.write_table(pa.table(credit()[0][:2]).append_column("key", pa.array(keys)), "in/a.parquet")
    found = explain("--on-error", "skip")
    assert found["key"].to_pylist() == keys
    assert found["exact"].to_pylist() == [True, keys[1] and True]


def test_a_saved_index_and_a_nullable_type_come_back(explain):
    rows = credit()[0][:2].assign(key=[1, 2], other=pd.array([2**62 + 1, None], "Int64"))
    rows.set_index("key").to_parquet("in/a.parquet")
    explain("--keep", "other")
    for name in ("other", "key"):
        pd.testing.assert_series_equal(pd.read_parquet("out")[name], rows[name])


def test_a_text_file_goes_to_parts_too(explain):
    rows = credit()[0][:20].assign(key=[f"00{at}" for at in range(20)])
    rows.to_csv("rows.csv", index=False)
    found = explain(source="rows.csv")
    assert (found["key"].to_pylist(), len(os.listdir("out"))) == (rows["key"].tolist(), 4)
    rows[:0].to_csv("rows.csv", index=False)
    assert "holds other files" in explain(source="rows.csv")
    assert explain(source="rows.csv", out="empty/").column_names == found.column_names


def test_a_row_of_totals_is_warned_of_by_its_label_in_a_kept_column(explain):
    rows = credit()[0][:4].assign(name=["a", "Grand Total", "b", "c"])
    rows[["name", *rows.columns[:-1]]].to_csv("rows.csv", index=False)
    found = explain("--keep", "name", source="rows.csv")
    assert found["warnings"].is_valid().to_pylist() == [False, True, False, False]


def test_no_rows_give_one_part_with_the_same_columns(explain):
    pq.write_table(accounts(2), "in/a.parquet")
    pq.write_table(accounts(2)[:0], "none.parquet")
    schema = explain("--keep", "owed").schema
    for out in ("none/", "wide.parquet"):
        empty = explain("--keep", "owed", source="none.parquet", out=out)
        assert (len(empty), empty.schema.equals(schema)) == (0, True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("in/rows.csv", "rows.csv can't be read as Parquet"),
        ("in/cut.parquet", "cut.parquet can't be read as Parquet"),
        ("in/_delta_log/0.json", "Delta table"),
        ("out/notes.txt", "holds other files, such as 'notes.txt'"),
        ("out/_SUCCESS", "holds other files"),
        ("out", "not a folder"),
    ],
)
def test_a_file_that_does_not_belong_is_named(explain, tmp_path, name, cause):
    pq.write_table(accounts(2), "in/a.parquet")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    before = set(tmp_path.rglob("*"))
    assert cause in explain()
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("source", "log", "cause"),
    [
        ("loans/data", "loans/metadata/00001-3f2a.metadata.json", "Iceberg table"),
        ("loans/data/year=2026", "loans/metadata/v1.gz.metadata.json", "Iceberg table"),
        ("loans/year=2026/month=3", "loans/_delta_log/0.json", "Delta table"),
        ("loans/2026/03", "loans/2026/03/.hoodie_partition_metadata", "Hudi table"),
    ],
)
def test_a_folder_inside_a_table_with_deleted_rows_is_refused(
    explain, tmp_path, source, log, cause
):
    for folder in (source, "loans/metadata"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / "loans/metadata/columns.json").touch()
    pq.write_table(accounts(2), f"{source}/a.parquet")
    assert len(explain(source=source, out="plain/")) == 2
    (tmp_path / log).parent.mkdir(exist_ok=True)
    (tmp_path / log).touch()
    for out in ("out/", "out.json"):
        assert cause in " ".join(explain(source=source, out=out).split())


def test_a_buckets_folder_inside_such_a_table_is_refused(monkeypatch):
    store = MemoryStore()
    monkeypatch.setattr(providers, "connect", lambda *_: store)
    store.put("loans/data/year=2026/a.parquet", b"rows")
    assert open_data("s3://lake/loans/data/year=2026").walk() == ["a.parquet"]
    store.put("loans/metadata/v1.metadata.json", b"{}")
    with pytest.raises(InvalidInput, match="Iceberg table"):
        open_data("s3://lake/loans/data/year=2026").walk()


def test_rows_are_not_read_twice_through_a_link_or_from_the_destination(explain, tmp_path):
    pq.write_to_dataset(accounts(2), "in/first")
    assert "lies in the source" in explain(out="in/out/")
    (tmp_path / "in/latest").symlink_to("first")
    assert "would come twice" in explain()


def test_a_run_is_done_once_and_mends_a_lost_part(explain, tmp_path):
    pq.write_table(accounts(20), "in/a.parquet")
    whole = explain()
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}
    assert explain() == whole
    assert times == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}
    max(times).unlink()
    assert explain() == whole
    for other in (["--keep", "Age"], ["--reasons", "2"], ["--units", "probability"]):
        assert "holds other files" in explain(*other)


def test_a_run_that_fails_at_once_leaves_the_folder_free(explain):
    credit()[0][:2].assign(Age="old").to_parquet("in/a.parquet")
    assert "'old'" in explain()
    credit()[0][:2].to_parquet("in/a.parquet")
    assert len(explain()) == 2


@pytest.mark.slow
def test_the_command_outlives_a_worker_and_resumes_after_its_own_death(tmp_path):
    (tmp_path / "stage").mkdir()
    stage = Stage(Registry(tmp_path / "models"), tmp_path / "stage")
    write_rows(tmp_path / "in.parquet", rows := actor_rows(60, {50: WAIT}))
    words = ["explain", "actor", "in.parquet", "-o", "out/", "--keep", "key", "--workers", 1]
    with (command := Process([*WHYSERVE, *words], cwd=tmp_path)):
        os.kill(wait_until(stage.held)[0], signal.SIGKILL)
        wait_until(lambda: len(stage.held()) > 1)
    assert 0 < len(pq.read_table(tmp_path / "out")) <= 50
    stage.release()
    with command:
        assert command.process.wait(120) == 0
    assert_holds(pq.read_table(tmp_path / "out"), rows)
    assert [name for name in os.listdir(tmp_path / "out") if name[:5] != "part-"] == ["_SUCCESS"]
