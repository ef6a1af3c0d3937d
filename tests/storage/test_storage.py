"""What every storage promises, and that the registry and the jobs ask for no more."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import NoneType
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.servers import wait_until
from whyserve import Conflict, NotFound, Registry
from whyserve.jobs.folder import RECORD, JobFolder
from whyserve.jobs.record import Ending, JobRecord
from whyserve.registry import registry as registry_module
from whyserve.storage import objects, open_storage
from whyserve.storage.objects import ObjectStorage

DATA = np.random.default_rng(0).normal(size=(8, 2))
MODEL = LinearRegression().fit(DATA, DATA[:, 0])


class Memory(ObjectStorage):
    """As bare as an object store: no folders, renames or locks."""

    def __init__(self, home):
        self.home, self.objects, self.lock = home, {}, threading.Lock()

    def get(self, key):
        if key not in self.objects:
            raise FileNotFoundError(key)
        return self.objects[key][0]

    def put(self, key, content):
        self.objects[key] = content, time.time()

    def put_if_absent(self, key, content):
        entry = content, time.time()
        return self.objects.setdefault(key, entry) is entry

    def update(self, key, change):
        with self.lock:
            if key in self.objects and (content := change(self.get(key))) is not None:
                self.put(key, content)
            return key in self.objects

    def list(self, prefix=""):
        return list({name.split("/")[0] for name in self._below(prefix)})

    def delete(self, key):
        for name in [key, *(f"{key}/{name}" for name in self._below(key))]:
            with self.lock:
                self.objects.pop(name, None)

    def modified(self, key):
        return self.objects.get(key, (None, None))[1]

    def whole_folders(self, prefix, last):
        times = {name: self.modified(f"{prefix}/{name}/{last}") for name in self.list(prefix)}
        return {name: at for name, at in times.items() if at}

    def folder_for(self, prefix, stored_at):
        folder = self.home / ".copies" / prefix
        for name in self._below(prefix):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.get(f"{prefix}/{name}"))
        return folder

    def _below(self, prefix):
        start = prefix and f"{prefix}/"
        return [key.removeprefix(start) for key in list(self.objects) if key.startswith(start)]


@pytest.fixture(params=[open_storage, Memory])
def storage(request, tmp_path):
    return request.param(tmp_path / "stored")


def registry_on(storage, monkeypatch):
    monkeypatch.setattr(registry_module, "open_storage", lambda _: storage)
    return Registry(storage.home)


def built(folder, content):
    (folder / "inputs").mkdir(parents=True)
    (folder / "inputs" / "rows").write_bytes(content)
    (folder / RECORD).write_bytes(content)
    return folder


def holding(storage, prefix=""):
    """The names below a prefix that hold something."""
    keys = {name: f"{prefix}/{name}".strip("/") for name in storage.list(prefix)}
    return [name for name, key in keys.items() if storage.modified(key) or holding(storage, key)]


def test_keys_are_put_listed_and_deleted(storage):
    assert (storage.list(), storage.modified("a/b")) == ([], None)
    for key in ("a/b", "a/c/d", "ab"):
        storage.put(key, b"old")
    storage.put("a/b", b"new")
    assert storage.get("a/b") == b"new"
    assert storage.modified("a/b") == pytest.approx(time.time(), abs=60)
    assert (sorted(storage.list()), sorted(storage.list("a"))) == (["a", "ab"], ["b", "c"])
    for key in ("a", "a", "never/there"):
        storage.delete(key)
    assert holding(storage) == ["ab"]
    with pytest.raises(FileNotFoundError):
        storage.get("a/c/d")


def test_one_of_many_writers_gets_a_key_or_a_folder(storage, tmp_path):
    def race(content):
        folder = built(tmp_path / content.decode(), content)
        return storage.put_if_absent("key", content), storage.put_folder("job", folder, RECORD)

    contents = [b"%d" % number for number in range(8)]
    with ThreadPoolExecutor(8) as threads:
        won_key, won_folder = zip(*threads.map(race, contents), strict=True)
    assert (sum(won_key), sum(won_folder)) == (1, 1)
    assert storage.get("key") == contents[won_key.index(True)]
    assert storage.get("job/inputs/rows") == contents[won_folder.index(True)]


def test_updates_at_once_all_count(storage):
    storage.put("job/count", b"0")

    def add_one(_):
        return storage.update("job/count", lambda count: b"%d" % (int(count) + 1))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(add_one, range(20)))
    assert storage.update("job/count", lambda _: None)
    assert storage.get("job/count") == b"20"


@pytest.mark.parametrize("deleted", ["job", "job/results/0"])
def test_an_update_brings_nothing_back(storage, deleted):
    storage.put("job/results/0", b"old")
    deleting = threading.Timer(0, storage.delete, [deleted])

    def change(_):
        deleting.start()
        deleting.join(0.3)  # where there are locks, it waits for the update
        return b"new"

    storage.update("job/results/0", change)
    deleting.join()
    assert not storage.update("job/results/0", lambda _: b"newer")
    assert storage.modified(deleted) is None


@pytest.mark.parametrize("write", ["put(key, b'secret')", "update(key, lambda _: b'secret')"])
def test_an_update_clears_what_a_killed_writer_left(tmp_path, write):
    (storage := open_storage(tmp_path)).put("job/0", b"secret too")
    killed = (
        "import os, sys; from whyserve.storage import open_storage; key = 'job/0'\n"
        f"os.fsync = lambda _: os._exit(9); open_storage(sys.argv[1]).{write}"
    )
    assert subprocess.run([sys.executable, "-c", killed, tmp_path]).returncode == 9
    assert len(storage.list("job")) == 2
    storage.update("job/0", lambda _: b"erased")
    assert (storage.list("job"), storage.get("job/0")) == (["0"], b"erased")


def test_a_registry_keeps_numbers_and_aliases(storage, monkeypatch):
    registry = registry_on(storage, monkeypatch)
    with ThreadPoolExecutor(3) as threads:
        made = list(threads.map(lambda _: registry.register("m", MODEL, DATA), range(3)))
    assert sorted(version.version for version in made) == [1, 2, 3]
    registry.set_alias("m", "champion", 2)
    registry.retire("m", 3)
    assert registry.register("m", MODEL, DATA).version == 4
    assert (registry.model_ids(), registry.versions("m")) == (["m"], [1, 2, 4])
    assert registry.get("m", "champion").rows.sample.shape == DATA.shape
    registry.delete_alias("m", "champion")
    assert registry.aliases("m") == {}


@pytest.mark.parametrize("failing", ["rows.npz", "manifest.json"])
def test_a_version_that_stops_halfway_is_never_seen(tmp_path, monkeypatch, failing):
    class Stops(Memory):
        def put(self, key, content):
            self.put_if_absent(key, content) or super().put(key, content)

        def put_if_absent(self, key, content):
            if key == f"m/versions/1/{failing}":
                raise SystemExit
            return super().put_if_absent(key, content)

    registry = registry_on(Stops(tmp_path), monkeypatch)
    with pytest.raises(SystemExit):
        registry.register("m", MODEL, DATA)
    assert registry.model_ids() == []
    registry.register("m", MODEL, DATA)
    assert registry.versions("m") == [2]


def test_a_cancelled_job_keeps_no_rows_and_no_late_results(storage, tmp_path):
    fields = {"owner": "", "digest": "", "created_at": 0, "header": {}, "timeout_s": None}
    fields |= dict.fromkeys(("has_ids", "is_dataset", "fresh"), False)
    fields |= dict.fromkeys(("rows", "values_per_row", "chunk_rows", "chunk_seconds"), 2)
    folder, chunk = JobFolder(storage, "job"), Mock(content=b"rows", computed_at=0)
    record = JobRecord(**fields).model_dump_json().encode()
    assert folder.create(built(tmp_path / "job", record)) and not folder.has_started()
    folder.mark_started()
    folder.write_chunk(0, chunk)
    assert folder.has_started() and folder.rows_done() == 2
    folder.end(Ending(status="cancelled", done=1))
    folder.end(Ending(status="succeeded", done=2))
    folder.write_chunk(1, chunk)
    assert folder.ending().status == "cancelled"
    assert {"inputs", "chunks"}.isdisjoint(holding(storage, "job"))


def test_of_a_retirement_and_a_promotion_at_once_one_is_refused(storage, monkeypatch):
    registry, put = registry_on(storage, monkeypatch), storage.put
    monkeypatch.setattr(storage, "put", lambda *entry: (time.sleep(0.2), put(*entry)))
    for _ in range(2):
        registry.register("m", MODEL, DATA)
    with ThreadPoolExecutor(2) as threads:
        retiring = threads.submit(registry.retire, "m", 1)
        promoting = threads.submit(registry.set_alias, "m", "champion", 1)
    errors = type(retiring.exception()), type(promoting.exception())
    assert (errors, registry.versions("m"), registry.aliases("m")) in [
        ((NoneType, NotFound), [2], {}),
        ((Conflict, NoneType), [1, 2], {"champion": 1}),
    ]


def test_the_lock_of_a_killed_process_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "_LEASE_SECONDS", 0.2)
    storage = Memory(tmp_path)
    (first := storage.exclusive()).__enter__()
    with storage.exclusive():
        held = dict(storage.objects)
        first.__exit__(None, None, None)  # it was only frozen, and must not free another's
        assert storage.objects == held


def test_a_slow_upload_keeps_its_claim_recent(tmp_path, monkeypatch):
    class Slow(Memory):
        def put_file(self, key, path):
            start = time.time()
            wait_until(lambda: self.claimed_at("job") > start, 10)
            super().put_file(key, path)

    monkeypatch.setattr(objects, "_RENEWAL_SECONDS", 0.01)
    assert Slow(tmp_path).put_folder("job", built(tmp_path / "job", b"rows"), RECORD)
