"""deep_shap beside captum and shap: a 64-256-256-1 ReLU network, with a background of 100.

Our time is the method's whole `explain`, the model's own prediction included.
"""

import tempfile
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import shap
import torch
from captum.attr import DeepLiftShap
from torch import nn

from benchmarks.harness import Measurement, best_seconds, in_turns
from tests.support.lab import Lab
from whyserve.core.batch import Batch
from whyserve.methods import METHODS

METHOD = METHODS["deep_shap"]


def _ms_a_row(explain, rows):
    return 1e3 * best_seconds(partial(explain, rows), budget=0.2) / len(rows)


def run():
    torch.manual_seed(0)
    layers = nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1)
    module, table = nn.Sequential(*layers).eval(), torch.randn(740, 64)
    background = table[:100]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        lab, start = Lab(folder), time.perf_counter()
        context = lab.context(lab.register(module, background.numpy()), instances=[])
        METHOD.prepare(context)
        prepared = f"registered and prepared in {time.perf_counter() - start:.1f} s"

        def ours(rows):
            outputs = np.zeros((len(rows), 1), dtype=np.intp)
            batch = Batch(rows.double().numpy())
            return METHOD.explain(context, METHOD.options(), batch, outputs).values

        def captum(rows):
            return DeepLiftShap(module).attribute(rows, background).detach().numpy()

        of_shap = partial(
            shap.DeepExplainer(module, background).shap_values, check_additivity=False
        )
        for count, target in (1, 5), (64, 5), (640, None):
            rows = table[100 : 100 + count]
            peers = {"captum": captum, "shap": of_shap} if target else {}
            for name, peer in peers.items():
                error = np.abs(np.ravel(peer(rows)) - ours(rows).ravel()).max()
                assert error < 1e-5, f"{name} disagrees"
            tracemalloc.start()
            ours(rows)
            note = f"{prepared}; peak {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB"
            tracemalloc.stop()
            contenders = peers | {"ours": ours}
            times = in_turns(
                {name: partial(_ms_a_row, explain, rows) for name, explain in contenders.items()}
            )
            mine = times.pop("ours")
            yield Measurement(f"a batch of {count}", "ms/row", mine, times, target, note)
