"""Run the named benchmarks, or all of them, on one thread each, and print Markdown tables."""

import importlib
import os
import sys

from benchmarks.harness import TABLE_HEAD

ALL = (
    "trees",
    "explainer",
    "shipped",
    "linked",
    "questions",
    "real_columns",
    "serving",
    "monitoring",
    "cold_start",
    "registering",
    "object_store",
    "mixed_load",
    "recording",
    "reasons",
    "kernel_shap",
    "lime",
    "text",
    "permutation",
    "networks",
    "gates",
    "sequences",
    "jobs",
    "batches",
    "engines",
    "memory",
    "soak",
)

for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n\n{TABLE_HEAD}", flush=True)
    for measurement in importlib.import_module(f"benchmarks.{name}").run():
        print(measurement.as_row(), flush=True)
