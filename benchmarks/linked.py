"""Trees in probability, and calibrated, in a batch: CPU time and error at the default settings.

The error is the root mean square of ‖estimate − truth‖ / ‖truth‖, where the truth is a run with 30
times the budget and another seed. With `BASELINE` set to the `app` folder of another checkout,
that one is the peer, and the two take turns.
"""

import gc
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest
from xgboost import XGBClassifier

from benchmarks.harness import Measurement
from tests.support import data
from whyserve import Explainer

ROWS, TURNS = 32, 3
TRUTH = {"method": "kernel_shap", "options": {"max_evaluations": 1_500_000, "tolerance": 0}}


def _cases():
    booster = XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1)
    for name, (table, labels) in (("credit", data.credit()), ("lending", data.lending_club())):
        table, bad = data.as_numbers(table), (labels == "bad").astype(int)
        yield f"Probability, {name}", booster.fit(table, bad), table, "probability"
        for method in ("sigmoid", "isotonic"):
            model = CalibratedClassifierCV(booster, method=method, cv=5).fit(table, bad)
            yield f"Five folds, {method}, {name}", model, table, "probability"
    table = data.as_numbers(data.credit()[0]).dropna()
    yield "IsolationForest, credit", IsolationForest(random_state=0).fit(table), table, None


def _timed(explainer, rows, fields):
    explainer.transform(rows, **fields)
    gc.collect()
    start = time.process_time()
    table = explainer.transform(rows, **fields)
    return 1e3 * (time.process_time() - start) / len(rows), table


def _errors(table, truth):
    values, errors = (table.filter(like=name).to_numpy() for name in ("attribution_", "stderr_"))
    error = np.sqrt((((values - truth) ** 2).sum(axis=1) / (truth**2).sum(axis=1)).mean())
    if not errors.size:
        assert error < 1e-9
        return "exact"
    return (
        f"error {error:.2%}, {(np.abs(values - truth) <= 1.96 * errors + 1e-9).mean():.1%} covered"
    )


def run() -> Iterator[Measurement]:
    baseline = os.environ.get("BASELINE")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    for work, model, table, units in _cases():
        explainer, rows = Explainer(model, table), table.sample(ROWS, random_state=1)
        fields = {"units": units, "outputs": None if units is None else ["1"]}
        ours, theirs = [_timed(explainer, rows, fields)], []
        if baseline:
            command, own = [sys.executable, "-m", __name__], os.environ | {"PYTHONPATH": baseline}
            with subprocess.Popen(command, env=own, **pipes) as peer:
                for _ in range(TURNS):
                    pickle.dump((model, table, rows, fields), peer.stdin)
                    peer.stdin.flush()
                    theirs.append(pickle.load(peer.stdout))
                    ours.append(_timed(explainer, rows, fields))
        asked = {} if ours[0][1]["exact"].all() else TRUTH
        truth = explainer.transform(rows, seed=1, **fields, **asked).filter(like="attribution_")
        note, peers = _errors(ours[0][1], truth.to_numpy()), {}
        if theirs:
            note += f"; the baseline: {_errors(theirs[0][1], truth.to_numpy())}"
            peers = {"baseline": min(ms for ms, _ in theirs)}
        yield Measurement(work, "ms a row", min(ms for ms, _ in ours), peers, 3, note)


if __name__ == "__main__":  # the baseline's process
    explainer = None
    while sys.stdin.buffer.peek(1):
        model, table, rows, fields = pickle.load(sys.stdin.buffer)
        explainer = explainer or Explainer(model, table)
        pickle.dump(_timed(explainer, rows, fields), sys.stdout.buffer)
        sys.stdout.flush()
