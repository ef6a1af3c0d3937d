"""POST /explain beside FastAPI around shap, over loopback. Each has two computing processes.

"Uncached" requests each hold a new row, so the cache is read, missed and written as usual.
"""

import itertools
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import joblib
import numpy as np
import xgboost

from benchmarks.explainer import kernel_of
from benchmarks.explainer import median_ms as kernel_ms
from benchmarks.harness import Measurement, in_turns
from benchmarks.traffic import drive, request
from tests.support import data
from tests.support.lab import as_json, attributions
from tests.support.servers import Process, Redis, Server, free_port
from whyserve import Registry

PROCESSES = 2
CONNECTIONS = 16
ROUNDS = 5  # the contenders take turns, so that a slow spell of the machine hits them all
NEW_ROWS = 40_000


class Peer(Server):
    def __init__(self, models, processes=PROCESSES):
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", "benchmarks.peer_service:app", "--port", port]
        command += ["--workers", processes, "--no-access-log", "--timeout-worker-healthcheck", 60]
        Process.__init__(self, command, {"PEER_MODELS": str(models)})
        self.connect(port)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.post("/empty").is_success
        return False


class Subject:
    def __init__(self, folder, model_id, model, table, varied):
        self.model_id, background = model_id, table.sample(100, random_state=0)
        self.registry = folder / "registry"
        Registry(self.registry).register(model_id, model, table, background=background)
        joblib.dump((model, background), folder / model_id)
        rows = table.sample(NEW_ROWS, replace=True, random_state=1)
        self.rows = as_json(rows.assign(**{varied: rows[varied] + np.arange(NEW_ROWS) / NEW_ROWS}))
        self._requests = [request("/explain", self.body(row)) for row in self.rows]

    def body(self, row):
        return {"model_id": self.model_id, "instances": [row]}

    def new_rows(self):
        return iter(self._requests)

    def uncached_rows(self):
        """Without end, so the cache is told not to answer."""
        fresh = b"\r\nCache-Control: no-cache\r\n"
        return itertools.cycle([sent.replace(b"\r\n", fresh, 1) for sent in self._requests])

    def one_row(self):
        return itertools.repeat(self._requests[0])


def in_turns_over_http(contenders, connections):
    """Each contender's median latency in ms, and its median requests a second."""
    latencies, rates = ([[] for _ in contenders] for _ in range(2))
    for url, requests in contenders:
        drive(url, requests, CONNECTIONS, 0.5)  # warms every process
    for _ in range(ROUNDS):
        for at, (url, requests) in enumerate(contenders):
            seen, rate = drive(url, requests, connections, 1)
            latencies[at] += seen
            rates[at].append(rate)
    return [1e3 * median(seen) for seen in latencies], list(map(median, rates))


def _check_agreement(ours, peer, subject):
    row = subject.rows[-1]
    mine = attributions(ours.explain(subject.model_id, [row])).iloc[0]
    (theirs,) = httpx.post(f"{peer.url}/explain", json=subject.body(row), trust_env=False).json()
    # The peer credits one-hot columns, which are other players, so there only the total agrees.
    pairs = [(mine[name], theirs[name]) for name in mine.index if name in theirs]
    for found, expected in [*pairs, (mine.sum(), sum(theirs.values()))]:
        assert abs(found - expected) < 1e-4 * mine.abs().max(), "the peer disagrees"


def _against_shap(ours, peer, trees, credit):
    contenders = [(server.url, trees.new_rows()) for server in (ours, peer)]
    (mine, theirs), _ = in_turns_over_http(contenders, 1)
    yield Measurement("trees, uncached, p50", "ms", mine, {"FastAPI + shap": theirs}, 5)
    _, (mine, theirs) = in_turns_over_http(contenders, CONNECTIONS)
    yield Measurement(
        f"trees, uncached, {CONNECTIONS} connections",
        "ms/request",
        1e3 / mine,
        {"FastAPI + shap": 1e3 / theirs},
        5,
        f"{mine:.0f} against {theirs:.0f} requests/s",
    )
    (mine, theirs), _ = in_turns_over_http(
        [(server.url, credit.new_rows()) for server in (ours, peer)], 1
    )
    yield Measurement("credit Pipeline, uncached, p50", "ms", mine, {"FastAPI + shap": theirs}, 5)


def _cached(name, ours, peer, subject, allowed):
    empty = itertools.repeat(request("/empty", {}))
    (mine, floor), _ = in_turns_over_http([(ours.url, subject.one_row()), (peer.url, empty)], 1)
    note = f"{mine / floor:.1f} times the empty route; {allowed} are allowed"
    work = f"cached in {name}, p50"
    return Measurement(work, "ms", mine, {"empty FastAPI route": floor}, 1 / allowed, note)


def _through_httpx(ours, peer, subject):
    """As most callers see it, with a real client's own time on both sides."""
    with httpx.Client(trust_env=False) as http:
        rows = iter(subject.rows[NEW_ROWS // 2 :])

        def median_ms(url):
            seen = []
            for body in map(subject.body, itertools.islice(rows, 300)):
                start = time.perf_counter()
                http.post(url, json=body).raise_for_status()
                seen.append(time.perf_counter() - start)
            return 1e3 * median(seen)

        urls = {"ours": f"{ours.url}/explain", "empty": f"{peer.url}/empty"}
        contenders = {name: partial(median_ms, url) for name, url in urls.items()}
        kernel = kernel_of(Registry(subject.registry).explainer(subject.model_id))
        arrays = (np.array([[*row.values()]], float) for row in subject.rows)
        contenders["kernel"] = partial(kernel_ms, kernel, arrays)
        mine, floor, own = in_turns(contenders).values()
    note = f"{mine:.2f} ms in all, with a kernel of {own:.2f}"
    work = f"{subject.model_id}, through httpx, p50 beyond an empty route and the kernel"
    beyond = mine - floor - own
    return Measurement(work, "ms", beyond, {"empty FastAPI route": floor}, 1 / 0.85, note)


def hotel_trees(folder, trees=300, depth=6):
    features, price = data.hotel_rates()
    table = data.as_numbers(features)
    boosted = xgboost.XGBRegressor(n_estimators=trees, max_depth=depth, n_jobs=1).fit(table, price)
    return Subject(folder, f"trees-{trees}-{depth}", boosted, table, "historical_adr")


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trees = hotel_trees(folder)
        shapes = [hotel_trees(folder, 100, 4), trees, hotel_trees(folder, 100, 10)]
        pipeline, applicants = data.credit_pipeline(), data.credit()[0]
        credit = Subject(folder, "credit", pipeline, applicants.astype({"Price": float}), "Price")
        with Peer(folder) as peer:
            with Server(folder / "registry", workers=PROCESSES) as ours:
                for subject in (trees, credit):
                    _check_agreement(ours, peer, subject)
                yield from _against_shap(ours, peer, trees, credit)
                yield from (_through_httpx(ours, peer, subject) for subject in shapes)
                yield _cached("memory", ours, peer, trees, 3)
            with (
                Redis(folder) as redis,
                Server(folder / "registry", "--redis-url", redis.url, workers=PROCESSES) as ours,
            ):
                yield _cached("Redis", ours, peer, trees, 4)
                (mine,), _ = in_turns_over_http([(ours.url, trees.new_rows())], 1)
                yield Measurement("trees, uncached, with Redis, p50", "ms", mine)
