"""Jobs on the credit Pipeline: ten times the rows, and a second worker. No row is cached."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement
from benchmarks.site import MemoryLog, Site
from tests.support import data
from tests.support.lab import as_json
from whyserve import Registry

SIZES = (10_000, 100_000)
CPU_BOUND = {"model_id": "credit", "method": "kernel_shap", "options": {"tolerance": 0}}
CPU_BOUND_ROWS = 2_000


def _distinct_rows(count, seed=0):
    rows = data.credit()[0].sample(count, replace=True, random_state=seed)
    return rows.assign(Price=rows["Price"] + np.random.default_rng(seed).random(count))


def _file_job(folder, celery_workers, count):
    """Seconds from the upload to the last byte of the CSV result, and the peak memory."""
    with Site(folder, celery_workers) as site:
        http = site.server.http

        def explain(content):
            reply = http.post(
                "/jobs", files={"file": ("a.csv", content)}, data={"model_id": "credit"}
            )
            with http.stream("GET", site.finish(reply), params={"format": "csv"}) as result:
                return sum(part.count(b"\n") for part in result.iter_bytes())

        explain(_distinct_rows(10, seed=1).to_csv(index=False))
        content = _distinct_rows(count).to_csv(index=False)
        with MemoryLog(site, 0.1) as memory:
            start = time.perf_counter()
            assert explain(content) == 1 + 13 * count
            return time.perf_counter() - start, max(memory)


def _cpu_bound_job(folder, workers):
    with Site(folder, workers) as site:
        for seed, count in enumerate([CPU_BOUND_ROWS // 4, CPU_BOUND_ROWS]):  # the first warms up
            body = CPU_BOUND | {"instances": as_json(_distinct_rows(count, seed))}
            start = time.perf_counter()
            site.finish(site.server.http.post("/jobs", json=body))
        return time.perf_counter() - start


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Registry(folder / "registry").register(
            "credit", data.credit_pipeline(), _distinct_rows(999)
        )
        for engine, workers in ("local", 0), ("Celery", 1):
            small, large = (_file_job(folder, workers, count) for count in SIZES)
            for at, (what, unit, allowed) in enumerate([("time", "s", 11), ("memory", "MB", 1.5)]):
                yield Measurement(
                    f"{engine}, {SIZES[1]:,} rows: {what}",
                    unit,
                    large[at],
                    {f"{SIZES[0]:,} rows": small[at]},
                    1 / allowed,
                    f"{large[at] / small[at]:.2f} times as much; {allowed} are allowed",
                )
        one, two = (_cpu_bound_job(folder, workers) for workers in (1, 2))
        work = f"kernel_shap on {CPU_BOUND_ROWS:,} rows, two Celery workers"
        yield Measurement(work, "s", two, {"one worker": one}, 1.7)
