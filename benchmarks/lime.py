"""LIME at default settings beside the lime package: time for a row, and squared error.

The two bin gaps, repeated values and rare categories differently, so each one's error is measured
against its own limit, as the variance over seeds. On continuous data the limits must agree.
"""

import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from lime.lime_tabular import LimeTabularExplainer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.harness import Measurement, best_seconds
from tests.support import data
from tests.support.lab import Lab, attributions

DATA_SETS = (data.credit, data.lending_club, data.breast_cancer, data.caravan)
ROWS = 12
SEEDS = 4


def run():
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        for load in DATA_SETS:
            table, labels = load()
            strings = list(table.select_dtypes(exclude="number"))
            numbers = data.as_numbers(table)
            numbers = numbers.fillna(numbers.median())  # lime takes no gaps
            categories = [numbers.columns.get_loc(name) for name in strings]
            for name, model, units, predict in _models(numbers.to_numpy(), labels.factorize()[0]):
                model_id = lab.register(
                    model, numbers.to_numpy(), categorical=[f"x{at}" for at in categories]
                )
                ours = partial(_ours, lab, model_id, units)
                peer = partial(_peer, lab.context(model_id).sample, categories, predict)
                rows = numbers.sample(ROWS, random_state=0).to_numpy()
                continuous = load is data.breast_cancer
                yield from _measure(f"{load.__name__}, {name}", ours, peer, rows, continuous)


def _models(rows, labels):
    trees = XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1).fit(rows, labels)
    margin = partial(trees.get_booster().inplace_predict, predict_type="margin")
    yield "XGBoost", trees, "log_odds", margin
    network = make_pipeline(StandardScaler(), MLPClassifier((64, 64), max_iter=20, random_state=0))
    with warnings.catch_warnings(action="ignore"):  # it needn't converge
        network.fit(rows, labels)
    yield "MLP", network, "probability", lambda batch: network.predict_proba(batch)[:, 1]


def _ours(lab, model_id, units, seed):
    def explain(rows):
        result = lab.explain(model_id, rows, method="lime", units=units, seed=seed)
        return attributions(result).to_numpy()

    return explain


def _peer(sample, categories, predict, seed):
    explainer = LimeTabularExplainer(
        sample,
        mode="regression",
        categorical_features=categories,
        feature_selection="none",
        random_state=seed,
    )

    def explain(rows):
        found = [dict(explainer.explain_instance(row, predict).local_exp[1]) for row in rows]
        return np.array([[values[at] for at in sorted(values)] for values in found])

    return explain


def _measure(work, ours, peer, rows, continuous):
    mine = np.array([ours(seed)(rows) for seed in range(SEEDS)])
    theirs, their_seconds = [], []
    for explain in map(peer, range(SEEDS)):
        start = time.perf_counter()
        theirs.append(explain(rows))
        their_seconds.append(time.perf_counter() - start)
    seconds = best_seconds(lambda: ours(0)(rows), budget=0, least=SEEDS)
    first_row = best_seconds(lambda: ours(SEEDS)(rows[:1]), budget=0)
    tracemalloc.start()
    ours(SEEDS + 1)(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note = f"first row, with the sample: {first_row:.2f} s; peak {peak / 2**20:.0f} MB"
    peers = {"lime": min(their_seconds) * 1e3 / ROWS}
    yield Measurement(f"{work}: time", "ms/row", seconds * 1e3 / ROWS, peers, 2, note)

    error, their_error = (np.var(found, axis=0, ddof=1).mean() for found in (mine, theirs))
    gap = ((mine.mean(axis=0) - np.mean(theirs, axis=0)) ** 2).mean()
    noise = (error + their_error) / SEEDS
    assert not continuous or gap < 1.5 * noise, f"{work}: the two disagree beyond their noise"
    likeness = np.corrcoef(mine.mean(axis=0).ravel(), np.mean(theirs, axis=0).ravel())[0, 1]
    note = f"the values correlate at {likeness:.3f}"
    peers = {"lime": their_error * 1e6}
    yield Measurement(f"{work}: squared error", "×10⁻⁶", error * 1e6, peers, 20, note)
