"""Effects, anchors, LIME and drift on real columns, in CPU time.

It has no peer: run it on two versions of the code in turn.
"""

import tempfile
import time
import warnings

import xgboost
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Measurement
from tests.support import data
from tests.support.lab import Lab

ROWS = {"partial_dependence": 2_000, "ale": 2_000, "anchors": 5, "lime": 12, "drift": 500}


def _cpu_seconds(lab, model_id, rows, method):
    start = time.process_time()
    lab.explain(model_id, rows, method=method)
    return time.process_time() - start


def run():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        lab = Lab(folder)
        for load, model in (
            (data.credit, xgboost.XGBClassifier(n_estimators=100, n_jobs=1)),
            (data.caravan, LogisticRegression()),
        ):
            table, labels = load()
            table = data.as_numbers(table)
            model_id = lab.register(model.fit(table, labels.factorize()[0]), table)
            for method, count in ROWS.items():
                seconds = min(_cpu_seconds(lab, model_id, table[:count], method) for _ in range(4))
                yield Measurement(f"{method}, {load.__name__}, {count:,} rows", "ms", 1e3 * seconds)
