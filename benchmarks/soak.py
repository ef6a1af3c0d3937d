"""Mixed requests and jobs, on Redis and Celery, with every answer checked.

Five calm minutes show whether memory grows. Then each part fails in turn, under the same load.
The truth is computed beforehand in this process, with no cache and no worker.
"""

import random
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import numpy as np

from benchmarks.harness import Measurement
from benchmarks.site import MemoryLog, Site
from tests.support import data
from tests.support.faults import FAULTS
from tests.support.lab import Lab, as_json
from tests.support.servers import wait_until
from whyserve.demo.models import TRAINERS

SECONDS = 300
OUTAGE_SECONDS = 3
CLIENTS = 6
ROWS = 200
REQUESTS = [
    {"model_id": "credit"},
    {"model_id": "credit", "method": "kernel_shap", "options": {"max_evaluations": 6000}},
    {"model_id": "credit", "method": "lime"},
    {"model_id": "cancer"},
    {"model_id": "cancer", "method": "tree_shap", "options": {"variant": "path_dependent"}},
    {"model_id": "diabetes"},
]


def _numbers(result):
    def of(explanation):
        entries = sorted(explanation["attributions"], key=lambda entry: entry["feature"])
        return [explanation["prediction"], *(entry["attribution"] for entry in entries)]

    return np.array([of(explanation) for explanation in result["explanations"]])


class _Load:
    """Clients that check each answer. `patient` ones try again, as the docs tell them to."""

    def __init__(self, site, rows, truths, patient):
        self._site, self._rows, self._truths, self._patient = site, rows, truths, patient
        self.outcomes = []

    @contextmanager
    def running(self):
        stop = threading.Event()

        def client(rng):
            while not stop.is_set():
                self.ask(rng.choices(["request", "job", "bad request"], [94, 3, 3])[0], rng)

        with ThreadPoolExecutor(CLIENTS) as threads:
            clients = threads.map(client, map(random.Random, range(CLIENTS)))
            try:
                yield
            finally:
                stop.set()
            list(clients)

    def ask(self, kind, rng):
        fields, truth = rng.choice(self._truths)
        chosen = rng.choices(range(ROWS), k=rng.choice([1, 1, 1, 20]))
        body = fields | {"instances": [self._rows[fields["model_id"]][at] for at in chosen]}
        headers = rng.choice([{}, {"Cache-Control": "no-cache"}])
        if kind == "bad request":
            body["instances"] = [[1]]
            right = self._send("POST", "/explain", json=body).status_code == 422
        else:
            reply = (self._job if kind == "job" else self._explain)(body, headers)
            found, expected = _numbers(reply.raise_for_status().json()), truth[chosen]
            right = found.shape == expected.shape and np.allclose(found, expected, 1e-6, 1e-6)
        self.outcomes.append(kind if right else "wrong")

    def wrong_answers(self, work):
        counts = Counter(self.outcomes)
        wrong = counts.pop("wrong", 0)
        note = ", ".join(f"{count:,} {kind}s" for kind, count in counts.most_common())
        return Measurement(work, "wrong answers", wrong, note=note)

    def _explain(self, body, headers):
        return self._send("POST", "/explain", json=body, headers=headers)

    def _job(self, body, headers):
        headers["Idempotency-Key"] = uuid.uuid4().hex
        accepted = self._send("POST", "/jobs", json=body, headers=headers).raise_for_status()
        job = accepted.headers["location"]
        wait_until(lambda: self._send("GET", job).json()["finished_at"], what="a job's end")
        return self._send("GET", f"{job}/result")

    def _send(self, verb, path, **how):
        def attempt():
            with suppress(httpx.TransportError if self._patient else ()):
                reply = self._site.server.http.request(verb, path, **how)
                if not (self._patient and reply.status_code == 503):
                    return reply
            self.outcomes.append("repeated attempt")
            return None

        return wait_until(attempt, what="an answer")


def _calm(site, load):
    with MemoryLog(site, 1) as memory, load.running():
        time.sleep(SECONDS)
    yield load.wrong_answers(f"{CLIENTS} clients for {SECONDS} s")
    minutes = [median(part) for part in np.array_split(memory, max(1, SECONDS // 60))]
    note = f"minute by minute: {', '.join(f'{size:.0f}' for size in minutes)}"
    yield Measurement("memory in the last minute", "MB", minutes[-1], note=note)


def _with_faults(site, load):
    rng, waits = random.Random(CLIENTS), {}
    with load.running():
        for name, fault in FAULTS.items():
            with fault(site):
                time.sleep(OUTAGE_SECONDS)
            mended = time.monotonic()
            load.ask("job", rng)
            waits[name] = time.monotonic() - mended
    yield load.wrong_answers(f"{CLIENTS} clients through {len(FAULTS)} faults")
    worst = max(waits, key=waits.get)
    yield Measurement("from a fault's end to a finished job", "s", waits[worst], note=worst)


def run():
    with tempfile.TemporaryDirectory() as name:
        lab, rows = Lab(Path(name, "registry")), {}
        models = {model_id: TRAINERS[model_id]() for model_id in ("cancer", "diabetes")}
        models["credit"] = {"model": data.credit_pipeline(), "data": data.credit()[0]}
        for model_id, given in models.items():
            lab.registry.register(model_id, **given)
            rows[model_id] = as_json(given["data"][:ROWS])
        truths = [(f, _numbers(lab.explain(rows=rows[f["model_id"]], **f))) for f in REQUESTS]
        with Site(Path(name), celery_workers=1, redis_flags=["--appendonly", "yes"]) as site:
            yield from _calm(site, _Load(site, rows, truths, patient=False))
            yield from _with_faults(site, _Load(site, rows, truths, patient=True))
