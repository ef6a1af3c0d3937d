"""A real S3 server, behind a proxy that counts, slows, freezes and garbles its calls."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.storage.test_storage import DATA, MODEL, built
from tests.support.http import http_server
from tests.support.servers import Server, wait_until
from whyserve import Registry
from whyserve.jobs.folder import RECORD
from whyserve.registry import catalog
from whyserve.storage import StoreDown, bucket, open_storage

FAILURE = 500, {}, b""


class Proxy:
    def __init__(self, target):
        self.target, self.calls = target.removeprefix("http://"), []
        self.bytes_per_second, self._link = None, threading.Lock()
        self.thawed = threading.Event()
        self.thawed.set()
        self.reply = lambda request, forward: forward()

    def __call__(self, request):
        self.calls.append(f"{request.command} {request.path}")
        body = bytearray()
        while part := request.rfile.read(min(2**16, request.length - len(body))):
            body += part
            if self.bytes_per_second:
                with self._link:
                    time.sleep(len(part) / self.bytes_per_second)

        def forward():
            with closing(HTTPConnection(self.target)) as connection:
                connection.request(request.command, request.path, body, dict(request.headers))
                reply = connection.getresponse()
                headers = {name.lower(): value for name, value in reply.getheaders()}
                headers.pop("transfer-encoding", None)
                return reply.status, headers, reply.read()

        self.thawed.wait()
        return self.reply(request, forward)

    def lose_replies(self, count, instead=FAILURE, to=""):
        """The next puts to such a path land, but their replies don't come back."""
        lost = [instead] * count

        def reply(request, forward):
            real = forward()
            return lost.pop() if lost and request.command == "PUT" and to in request.path else real

        self.reply = reply
        return lost


@pytest.fixture
def proxy(s3, location, monkeypatch):
    with http_server(own := Proxy(s3.url)) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        yield own
        own.thawed.set()


@pytest.fixture
def storage(proxy, location):
    return open_storage(location)


@pytest.fixture
def server(proxy, location):
    Registry(location).register("m", MODEL, DATA)
    with Server(location, env={"WHYSERVE_LOCAL_DIR": os.environ["WHYSERVE_LOCAL_DIR"]}) as own:
        yield own


@pytest.mark.parametrize(("count", "instead"), [(1, FAILURE), (4, FAILURE), (1, None)])
def test_a_writer_knows_its_own_write(storage, proxy, count, instead):
    lost = proxy.lose_replies(count, instead)
    assert storage.put_if_absent("key", b"1") and not lost
    proxy.lose_replies(1, instead)
    assert not storage.put_if_absent("key", b"1")
    lost = proxy.lose_replies(count, instead)
    assert storage.update("key", lambda content: content + b"2") and not lost
    assert storage.get("key") == b"12"


@pytest.mark.parametrize("to", [".claimed", "manifest.json", ".lease"])
def test_a_lost_reply_costs_no_number_and_holds_no_lock(location, proxy, to):
    lost, registry = proxy.lose_replies(1, to=to), Registry(location)
    assert registry.register("m", MODEL, DATA).version == 1
    registry.set_alias("m", "champion", 1)
    assert (registry.aliases("m"), registry.storage.get(".lease")) == ({"champion": 1}, b"")
    assert not lost


@pytest.mark.parametrize("to", [".claimed", "ending.json"])
def test_a_job_with_a_lost_reply_is_accepted_and_keeps_no_rows(server, storage, proxy, to):
    lost = proxy.lose_replies(1, to=to)
    body = {"model_id": "m", "instances": DATA.tolist()}
    job = server.http.post("/jobs", json=body, headers={"Idempotency-Key": "once"}).json()["id"]
    wait_until(lambda: server.http.get(f"/jobs/{job}").json()["status"] == "succeeded")
    wait_until(lambda: "inputs" not in storage.list(f".jobs/{job}"))
    assert not lost


def test_an_upload_that_an_outage_cuts_short_gives_its_claim_up(storage, proxy, tmp_path):
    folder, working = built(tmp_path / "job", b"rows"), proxy.reply
    proxy.reply = lambda _, forward: forward() if len(proxy.calls) == 1 else FAILURE
    with pytest.raises(StoreDown):
        storage.put_folder("job", folder, RECORD)
    proxy.reply = working
    wait_until(lambda: storage.put_folder("job", folder, RECORD), 30)
    assert storage.get("job/inputs/rows") == b"rows"


def test_an_upload_may_take_longer_than_a_reply(storage, proxy, tmp_path, monkeypatch):
    """64 MB at 20 Mbit/s, ten times as fast and with a tenth of the patience."""
    monkeypatch.setattr(bucket, "_PATIENCE_SECONDS", 2)
    monkeypatch.setattr(bucket, "_SLOWEST_BYTES_PER_SECOND", 1_250_000)
    proxy.bytes_per_second, content = 25e6, os.urandom(64 * 2**20)
    (path := tmp_path / "model").write_bytes(content)
    storage.put_file("file", path)
    assert storage.put_if_absent("at-once", content)
    assert storage.get("file") == storage.get("at-once") == content


def test_loaded_models_answer_while_calls_to_the_store_hang(server, proxy):
    rows = [[at, 1.0] for at in range(150)]
    server.explain("m", rows)
    proxy.thawed.clear()
    job = {"model_id": "m", "instances": rows}
    calls = [lambda: server.http.post("/jobs", json=job), lambda: server.http.get("/models")] * 45
    with ThreadPoolExecutor(len(calls)) as threads:
        before, hung = len(proxy.calls), [threads.submit(call) for call in calls]
        try:
            wait_until(lambda: len(proxy.calls) >= before + 4)
            assert len(server.explain("m", rows, timeout_s=10)["explanations"]) == 150
            assert server.explain("m", [[0.5, 0.5]] * 150, timeout_s=10)["explanations"]
            assert server.http.get("/methods").is_success
            assert server.http.get("/readyz").is_success
            assert not all(call.done() for call in hung)
        finally:
            proxy.thawed.set()


def test_calls_to_the_store_do_not_grow_with_the_registry(location, proxy):
    def calls_of(action):
        proxy.calls.clear()
        action()
        return len(proxy.calls)

    def promote(number):
        served.set_alias("m", "champion", number)
        served.forget()  # as a server does when it notices
        assert served.at_hand("m", "champion").version == number

    served, writer = Registry(location), Registry(location)
    served.watch()
    for model_id in ["m"] * 40 + list("abcdefgh"):
        served.get(model_id, writer.register(model_id, MODEL, DATA).version)
        served.get(model_id)
    served.set_alias("m", "champion", 1)
    served.get("m", "champion")
    assert calls_of(lambda: promote(2)) <= 15
    catalog.list_models(served)
    assert calls_of(lambda: catalog.list_models(served)) == 1
    writer.retire("a", 1)
    writer.set_alias("b", "champion", 1)
    models = {model["id"]: model["aliases"] for model in catalog.list_models(served)["models"]}
    assert (len(models), models["b"], models["m"]) == (8, {"champion": 1}, {"champion": 2})


def test_no_emptied_directory_is_left(storage):
    """SeaweedFS has real directories, as Azure does with a hierarchical namespace."""
    for key in ("job/inputs/rows", "job/results/0", "job/job.json", "jobs"):
        storage.put(key, b"")
    storage.delete("job/inputs/rows")
    storage.delete("job")
    assert storage.list() == ["jobs"]
