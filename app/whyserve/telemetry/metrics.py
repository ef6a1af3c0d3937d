"""Prometheus metrics. Labels come from fixed sets or the registry, never from a request."""

from functools import cache
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

REQUESTS = Counter("whyserve_requests", "HTTP requests.", ["route", "status"])
LATENCY = Histogram("whyserve_explain_seconds", "Time to explain.", ["method"], buckets=_SECONDS)
CACHE_HITS = Counter("whyserve_cache_hits", "Rows answered from the cache.")
CACHE_MISSES = Counter("whyserve_cache_misses", "Rows that were computed.")
MODEL_CALLS = Counter("whyserve_model_evaluations", "Rows scored by models.", ["method"])
QUEUE_DEPTH = Gauge("whyserve_queue_depth", "Calls that wait for a worker.")
QUEUE_WAIT = Histogram(
    "whyserve_queue_seconds", "Waits for a worker, of the requests that had one.", buckets=_SECONDS
)
WORKERS = Gauge("whyserve_workers", "Live processes that serve requests.")
ACTIVE_JOBS = Gauge("whyserve_active_jobs", "Jobs that are queued or running.")
CHUNKS = Counter("whyserve_job_chunks", "Chunks of jobs run, by how they ended.", ["outcome"])
CHUNK_SECONDS = Histogram("whyserve_job_chunk_seconds", "Time for a chunk.", buckets=_SECONDS)
DECISIONS = Counter("whyserve_decisions", "Rows decided.", ["model", "decision"])
ROWS = Counter("whyserve_rows", "Rows explained.", ["model"])
ROWS_OUTSIDE = Counter("whyserve_rows_outside", "Rows outside what registration saw.", ["model"])
RESIDUALS = Histogram(
    "whyserve_residual",
    "Absolute residuals of computed explanations.",
    ["method"],
    buckets=(1e-9, 1e-6, 1e-4, 1e-2, 1),
)


@cache
def labelled(metric: Any, *labels: str) -> Any:
    """A metric's child, without the lock and checks that `labels` takes on every request."""
    return metric.labels(*labels)
