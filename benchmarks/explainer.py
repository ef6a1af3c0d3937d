"""The Explainer beside its own kernel and shap: XGBoost, 300 trees of depth 6, on hotel rates.

The kernel is the attribution arrays with the model's own prediction, on rows already parsed.
"""

import itertools
import time
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import shap
import xgboost

from benchmarks.harness import Measurement, in_turns
from tests.support import data
from whyserve import Explainer
from whyserve.core.batch import Batch
from whyserve.methods import METHODS
from whyserve.registry.loading import default_context

BATCH_ROWS = 200_000
METHOD = METHODS["tree_shap"]


def kernel_of(explainer):
    context, options = default_context(explainer._snapshot.loaded), METHOD.options()

    def kernel(rows):
        outputs = np.zeros((len(rows), 1), dtype=np.intp)
        return METHOD.explain(context, options, Batch(rows), outputs).values[:, 0]

    return kernel


def median_ms(call, rows, count=100):
    seen = []
    for row in itertools.islice(rows, count):
        start = time.perf_counter()
        call(row)
        seen.append(time.perf_counter() - start)
    return 1e3 * median(seen)


def _batches(explainer, kernel, table):
    frame = table.sample(BATCH_ROWS, replace=True, random_state=0).reset_index(drop=True)
    rows, frame = np.ascontiguousarray(frame, float), frame.assign(account=np.arange(BATCH_ROWS))
    transform = partial(explainer.transform, keep=["account"], progress=False)
    found = transform(frame[:1000]).filter(like="attribution_")
    np.testing.assert_allclose(found, kernel(rows[:1000]), atol=1e-9)
    calls = {"kernel": (kernel, rows), "pandas": (transform, frame)}
    calls["Arrow"] = transform, pa.table(frame)
    ms = in_turns(
        {name: partial(median_ms, call, [given]) for name, (call, given) in calls.items()}, 3
    )
    floor = ms.pop("kernel")
    for name, ours in ms.items():
        work, note = (
            f"transform, {BATCH_ROWS:,} rows, {name}",
            f"{ours / floor:.2f} times the kernel",
        )
        yield Measurement(work, "ms", ours, {"kernel": floor}, 1 / 1.3, note)


def _one_row(explainer, kernel, model, table, background):
    peer = partial(shap.TreeExplainer(model, background).shap_values, check_additivity=False)
    frames = [table[at : at + 1] for at in range(1100)]
    forms = {
        "a DataFrame": frames,
        "an array": [frame.to_numpy() for frame in frames],
        "a dict": [frame.to_dict("records")[0] for frame in frames],
    }
    calls = {name: (explainer.explain, rows) for name, rows in forms.items()}
    calls |= {"kernel": (kernel, forms["an array"]), "shap": (peer, frames)}
    ms = in_turns(
        {name: partial(median_ms, call, iter(rows)) for name, (call, rows) in calls.items()}
    )
    for name in forms:
        work, note = (
            f"explain, one row as {name}",
            f"{ms[name] / ms['kernel']:.2f} times the kernel",
        )
        yield Measurement(work, "ms", ms[name], {"kernel": ms["kernel"]}, 1 / 2, note)
    work = "explain, one row as a DataFrame"
    yield Measurement(work, "ms", ms["a DataFrame"], {"shap": ms["shap"]}, 10)


def run():
    features, price = data.hotel_rates()
    table = data.as_numbers(features)
    model = xgboost.XGBRegressor(n_estimators=300, max_depth=6, n_jobs=1).fit(table, price)
    background = table.sample(100, random_state=0)
    explainer = Explainer(model, table, background=background)
    yield from _one_row(explainer, kernel := kernel_of(explainer), model, table, background)
    yield from _batches(explainer, kernel, table)
