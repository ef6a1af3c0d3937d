"""One-row tree_shap over HTTP, alone and beside each kind of long work, on two workers.

All callers share one key, so only the cost of their work tells them apart.
"""

import json
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement
from benchmarks.serving import PROCESSES, hotel_trees
from benchmarks.traffic import drive
from tests.support.servers import Server

ALLOWED = 5
ROUNDS = 3
SECONDS = 1.5
ENDLESS = {"method": "kernel_shap", "options": {"max_evaluations": 20_000_000, "tolerance": 0}}


def _ask(server, path, body, stop, patience=600):
    """Sends the request again and again, and hangs up when it has waited for `patience`."""
    while not stop.is_set():
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as client:
            client.request("POST", path, body, {"Cache-Control": "no-cache"})
            client.sock.settimeout(0.1)
            deadline = time.monotonic() + patience
            while not stop.is_set() and time.monotonic() < deadline:
                with suppress(TimeoutError):
                    client.sock.recv(1, socket.MSG_PEEK)
                    client.sock.settimeout(None)
                    reply = client.getresponse()
                    content = reply.read()
                    assert reply.status == 200, content
                    break


def _run_job(server, body, stop):
    headers = {"Content-Type": "application/json", "Cache-Control": "no-cache"}
    job = server.http.post("/jobs", content=body, headers=headers).raise_for_status()
    stop.wait()
    server.http.delete(job.headers["location"]).raise_for_status()


def _loads(server, trees):
    def body(rows, **fields):
        return json.dumps({"model_id": trees.model_id, "instances": trees.rows[-rows:]} | fields)

    explain = partial(_ask, server, "/explain")
    loads = {
        "two rows of 20 million evaluations": [partial(explain, body(2, **ENDLESS))],
        "the same, hung up after 1 s and sent again": [
            partial(explain, body(2, **ENDLESS), patience=1)
        ],
        "20 rows of kernel_shap": [partial(explain, body(20, method="kernel_shap"))],
        "1,000 rows of tree_shap": [partial(explain, body(1000))],
        "/compare of 5 rows": [partial(_ask, server, "/compare", body(5))],
        "a job of kernel_shap": [partial(_run_job, server, body(2000, method="kernel_shap"))],
    }
    return loads | {"all of these": [client for load in loads.values() for client in load]}


@contextmanager
def _running(clients):
    with ExitStack() as stack:
        stop = threading.Event()
        for client in clients:
            (thread := threading.Thread(target=client, args=[stop])).start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        time.sleep(0.5)
        yield


def run():
    with tempfile.TemporaryDirectory() as name:
        trees = hotel_trees(Path(name))
        with Server(Path(name) / "registry", workers=PROCESSES) as server:
            children = server.children()

            def milliseconds(clients):
                with _running(clients):
                    return [1e3 * seen for seen in drive(server.url, rows, 1, SECONDS)[0]]

            rows = trees.uncached_rows()
            milliseconds([])
            for work, clients in _loads(server, trees).items():
                turns = [(milliseconds([]), milliseconds(clients)) for _ in range(ROUNDS)]
                alone, beside = map(np.concatenate, zip(*turns, strict=True))
                mine, floor = np.percentile(beside, 99), np.percentile(alone, 99)
                note = (
                    f"{mine / floor:.1f} times; p50 {np.median(beside):.2f} against "
                    f"{np.median(alone):.2f}; slowest {beside.max():.0f}"
                )
                yield Measurement(
                    f"p99 beside {work}", "ms", mine, {"alone": floor}, 1 / ALLOWED, note
                )
            assert all(child.is_running() for child in children), "a worker was replaced"
