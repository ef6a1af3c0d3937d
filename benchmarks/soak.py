"""Five minutes of mixed requests and jobs, on Redis and Celery, with every answer checked.

The truth is computed beforehand in this process, with no cache and no worker.
"""

import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness import Measurement
from benchmarks.site import MemoryLog, Site
from tests.support import data
from tests.support.lab import Lab, as_json
from whyserve.demo.models import TRAINERS

SECONDS = 300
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


def _client(site, rows, truths, seed):
    rng, http, outcomes = random.Random(seed), site.server.http, Counter()
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        fields, truth = rng.choice(truths)
        chosen = rng.choices(range(ROWS), k=rng.choice([1, 1, 1, 20]))
        body = fields | {"instances": [rows[fields["model_id"]][at] for at in chosen]}
        how = {"json": body, "headers": rng.choice([{}, {"Cache-Control": "no-cache"}])}
        kind = rng.choices(["request", "job", "bad request"], [94, 3, 3])[0]
        if kind == "bad request":
            right = http.post("/explain", json=body | {"instances": [[1]]}).status_code == 422
        else:
            reply = http.post("/jobs" if kind == "job" else "/explain", **how)
            reply = http.get(site.finish(reply)) if kind == "job" else reply.raise_for_status()
            right = np.allclose(_numbers(reply.json()), truth[chosen], rtol=1e-6, atol=1e-6)
        outcomes[kind if right else "wrong"] += 1
    return outcomes


def run():
    with tempfile.TemporaryDirectory() as name:
        lab, rows = Lab(Path(name, "registry")), {}
        models = {model_id: TRAINERS[model_id]() for model_id in ("cancer", "diabetes")}
        models["credit"] = {"model": data.credit_pipeline(), "data": data.credit()[0]}
        for model_id, given in models.items():
            lab.registry.register(model_id, **given)
            rows[model_id] = as_json(given["data"][:ROWS])
        truths = [(f, _numbers(lab.explain(rows=rows[f["model_id"]], **f))) for f in REQUESTS]
        with (
            Site(Path(name), celery_workers=1) as site,
            MemoryLog(site, 1) as memory,
            ThreadPoolExecutor(CLIENTS) as clients,
        ):
            each = clients.map(lambda seed: _client(site, rows, truths, seed), range(CLIENTS))
            outcomes = sum(each, Counter())
    wrong = outcomes.pop("wrong", 0)
    note = ", ".join(f"{count:,} {kind}s" for kind, count in outcomes.most_common())
    yield Measurement(f"{CLIENTS} clients for {SECONDS} s", "wrong answers", wrong, note=note)
    minutes = [median(part) for part in np.array_split(memory, SECONDS // 60)]
    note = f"minute by minute: {', '.join(f'{size:.0f}' for size in minutes)}"
    yield Measurement("memory in the last minute", "MB", minutes[-1], note=note)
