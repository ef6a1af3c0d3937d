"""Permutation importance of the credit Pipeline, beside scikit-learn's, on the same rows."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.inspection import permutation_importance

from benchmarks.harness import Measurement, best_seconds
from tests.support import data
from tests.support.lab import Lab

REPEATS = 5


def run():
    table, labels = data.credit()
    with tempfile.TemporaryDirectory() as folder:
        lab, pipeline = Lab(Path(folder)), data.credit_pipeline()
        start = time.perf_counter()
        model_id = lab.register(pipeline, table, labels=labels)
        lab.context(model_id)
        note = f"registered and loaded in {time.perf_counter() - start:.1f} s"
        for count in (len(table), 500):
            rows = table.sample(count, random_state=0)
            yield _measure(lab, model_id, pipeline, rows, labels[rows.index], note)


def _measure(lab, model_id, pipeline, rows, labels, note):
    def ours():
        options = {"metric": "auc", "repeats": REPEATS}
        return lab.explain(model_id, rows, labels=labels, method="permutation", options=options)

    def peer():
        return permutation_importance(
            pipeline, rows, labels, scoring="roc_auc", n_repeats=REPEATS, random_state=0
        )

    tracemalloc.start()
    found = {entry["feature"]: entry for entry in ours()["importances"]}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    theirs = peer()
    for name, mean, spread in zip(
        rows, theirs.importances_mean, theirs.importances_std, strict=True
    ):
        error = np.hypot(found[name]["stderr"], spread / np.sqrt(REPEATS - 1))
        assert abs(found[name]["importance"] - mean) <= 4 * error, f"{name} disagrees"
    return Measurement(
        f"credit Pipeline, {len(rows):,} rows, {REPEATS} repeats",
        "ms",
        best_seconds(ours, least=3) * 1e3,
        {"scikit-learn": best_seconds(peer, least=3) * 1e3},
        3,
        f"{note}; peak {peak / 2**20:.0f} MB",
    )
