"""tree_shap beside shap, shapiq, woodelf and XGBoost, on hotel rates with a background of 100.

Our time is the method's whole `explain`, the model's own prediction included. Each peer is built
and warmed before it is timed, and is asked for no check of its own.
"""

import importlib.util
import itertools
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import shap
import xgboost
from sklearn.ensemble import RandomForestRegressor

from benchmarks.harness import Measurement, best_seconds, in_turns
from tests.support import data
from tests.support.lab import Lab
from whyserve.core.batch import Batch
from whyserve.methods import METHODS

Explain = Callable[[np.ndarray], np.ndarray]

METHOD = METHODS["tree_shap"]
INTERVENTIONAL, PATH_DEPENDENT = "interventional", "path_dependent"
# Only woodelf shares work between rows. The others take the same time for each, so they are
# timed on this many of a batch's rows.
SAMPLED_ROWS = 128
AGREEMENT = 1e-4  # of the largest attribution: several peers work in float32


class Subject:
    """One registered model, with each peer's way to explain it."""

    def __init__(self, lab: Lab, name: str, model, table: np.ndarray) -> None:
        self.name, self.model = name, model
        self.context = lab.context(lab.register(model, table), method="tree_shap", instances=[])
        start = time.perf_counter()
        METHOD.prepare(self.context)
        self.prepared = f"prepared in {time.perf_counter() - start:.2f} s"

    def ours(self, variant: str) -> Explain:
        options = METHOD.options(variant=variant)

        def explain(rows):
            outputs = np.zeros((len(rows), 1), dtype=np.intp)
            return METHOD.explain(self.context, options, Batch(rows), outputs).values[:, 0]

        return explain

    def peers(self, variant: str) -> dict[str, Explain]:
        background = self.context.background if variant == INTERVENTIONAL else None
        explainer = shap.TreeExplainer(self.model, background)
        peers = {"shap": partial(explainer.shap_values, check_additivity=False)}
        if background is None and isinstance(self.model, xgboost.XGBModel):
            peers["XGBoost"] = partial(_contributions, self.model.get_booster())
        for name, build in ("shapiq", _shapiq), ("woodelf", _woodelf):
            if importlib.util.find_spec(name):  # they need Python 3.12
                peers[name] = build(self.model, background)
        return peers

    def batch(self, variant, rows, target=None, against=None) -> Measurement:
        """`against` names the one peer that the target is about; the others go in the note."""
        ours = self.ours(variant)
        expected, peers, faults = ours(rows), {}, []
        for name, peer in self.peers(variant).items():
            some = rows if name == "woodelf" else rows[:SAMPLED_ROWS]
            if name != "woodelf":  # it keeps nothing between calls
                peer(rows[:1])
            start = time.perf_counter()
            found = peer(some)
            peers[name] = 1e3 * (time.perf_counter() - start) / len(some)
            faults += self._peer_faults(name, some, found, expected[: len(some)])
        notes = [
            f"{name} {peers.pop(name):.3g}" for name in list(peers) if name != (against or name)
        ]
        notes += faults
        if variant == INTERVENTIONAL:
            notes.append(self.prepared)
        notes.append(f"{self.context.model._prepared.currsize / 2**20:.0f} MB kept")
        notes.append(f"{_peak_megabytes(partial(ours, rows)):.0f} MB peak")
        per_row = 1e3 * best_seconds(partial(ours, rows)) / len(rows)
        work = f"{self.name}, {variant}, {len(rows):,} rows"
        return Measurement(work, "ms/row", per_row, peers, target, "; ".join(notes))

    def _peer_faults(self, name, rows, found, expected) -> list[str]:
        """A peer may disagree only where it is plainly wrong: its values don't add up."""
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if error <= AGREEMENT:
            return []
        # What each row leaves of its prediction is the base value, which is one number.
        ours, theirs = (np.ptp(self.model.predict(rows) - v.sum(axis=1)) for v in (expected, found))
        if not ours < 1e-6 * theirs:
            raise AssertionError(f"{name} differs by {error:.2g} of the largest value")
        return [f"{name}'s sums are off by {theirs:.2g}, and ours by {ours:.0e}"]

    def one_row(self, variant, rows, target) -> Measurement:
        peers = self.peers(variant)
        peers.pop("woodelf", None)  # it takes seconds for any number of rows
        score = partial(self.context.model.score, units=self.context.units)
        contenders, new_rows = peers | {"ours": self.ours(variant), "model": score}, iter(rows)
        peer_ms = in_turns(
            {name: partial(_median_ms, call, new_rows) for name, call in contenders.items()}
        )
        ours, model = peer_ms.pop("ours"), peer_ms.pop("model")
        note = f"median, a new row each time; {model:.2g} ms is the model's own prediction"
        return Measurement(f"{self.name}, {variant}, one row", "ms", ours, peer_ms, target, note)


def _contributions(booster, rows):
    return booster.predict(xgboost.DMatrix(rows, nthread=1), pred_contribs=True)[:, :-1]


def _shapiq(model, background) -> Explain:
    import shapiq

    mode = "pathdependent" if background is None else "interventional"
    explainer = shapiq.TreeExplainer(
        model, mode=mode, reference_dataset=background, backend="shapiq"
    )

    def explain(rows):
        found = map(explainer.explain, rows)
        return np.array([[each[column,] for column in range(rows.shape[1])] for each in found])

    return explain


def _woodelf(model, background) -> Explain:
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, None if background is None else pd.DataFrame(background))
    return lambda rows: explainer.shap_values(pd.DataFrame(rows), verbose=False)


def _median_ms(explain: Explain, new_rows: Iterator[np.ndarray]) -> float:
    times = [time.perf_counter()]
    for row in itertools.islice(new_rows, 50):
        explain(row[None])
        times.append(time.perf_counter())
    return 1e3 * float(np.median([end - start for start, end in itertools.pairwise(times)]))


def _peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def run() -> Iterator[Measurement]:
    features, price = data.hotel_rates()
    table = data.as_numbers(features).to_numpy()
    rows = table[np.random.default_rng(0).integers(len(table), size=100_000)]

    def boosted(trees: int, depth: int):
        model = xgboost.XGBRegressor(n_estimators=trees, max_depth=depth, n_jobs=1)
        return model.fit(table, price)

    with tempfile.TemporaryDirectory() as folder:
        subject = partial(Subject, Lab(folder), table=table)
        shallow = subject("300 trees of depth 6", boosted(300, 6))
        yield shallow.batch(INTERVENTIONAL, rows[:1024], 50)
        yield shallow.batch(INTERVENTIONAL, rows, 3)
        yield shallow.one_row(INTERVENTIONAL, rows, 8)
        yield shallow.batch(PATH_DEPENDENT, rows[:1024], 15, against="XGBoost")
        yield shallow.one_row(PATH_DEPENDENT, rows, 3)

        deep = subject("100 trees of depth 10", boosted(100, 10))
        yield deep.batch(PATH_DEPENDENT, rows[:512], 8, against="XGBoost")
        yield deep.batch(INTERVENTIONAL, rows[:512], 3)

        forest = RandomForestRegressor(20, random_state=0).fit(table, price)
        full = subject("Forest of 20 full-depth trees", forest)
        yield full.batch(INTERVENTIONAL, rows[:512], 3)
        yield full.batch(PATH_DEPENDENT, rows[:512])
