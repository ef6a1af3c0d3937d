"""Series and windows of an LSTM, beside shap's KernelSHAP on the same game at equal model rows.

The model is that of examples/forecast.py, on 14 days of 3 series. The truth is from every
coalition. One background row, the mean, is the game that timeshap plays.
"""

import warnings
from statistics import fmean

import numpy as np
import shap
import torch

from benchmarks.harness import Measurement
from examples import forecast
from whyserve import Explainer
from whyserve.core.axes import features_by

INSTANCES, SEEDS = 4, 3
CHOICES = {"14 days": "lag", "3 series in 5 windows": {"lag": 3, "series": 1}}


def _values(result, names):
    found = (
        {a["feature"]: a["attribution"] for a in e["attributions"]} for e in result.explanations
    )
    return np.array([[own[name] for name in names] for own in found])


def _of_shap(model, row, background, of_position, evaluations, seed):
    """shap masks a row of switches, and each of its coalitions is scored on all the background."""

    def worth(switches):
        kept = switches[:, None, of_position].reshape(-1, 1, *row.shape) > 0
        mixed = torch.tensor(np.where(kept, row, background)).float()
        with torch.no_grad():
            return model(mixed.flatten(0, 1)).reshape(len(kept), -1).double().mean(1).numpy()

    np.random.seed(seed)
    whole = np.ones(of_position.max() + 1)
    samples = evaluations // len(background)
    explainer = shap.KernelExplainer(worth, 0 * whole[None])
    return explainer.shap_values(whole, nsamples=samples, l1_reg=False, silent=True)


def run():
    windows, following = forecast.load()
    model = forecast.train_lstm(windows, following)
    drawn = np.random.default_rng(0).permutation(windows)
    rows, explainer = drawn[-INSTANCES:], Explainer(model, windows, axes=forecast.AXES)
    games = [(drawn[:25], 12_500), (windows.mean(axis=0)[None], 2_000)]
    for background, evaluations in games:
        for label, by in CHOICES.items():
            names, of_position = features_by(forecast.AXES, by)
            asked = {"by": by, "background": background, "progress": False}
            truth = _values(explainer.explain(rows, method="exact_shap", **asked), names)
            asked |= {"options": {"max_evaluations": evaluations, "tolerance": 0}}
            ours, theirs = [], []
            for seed in range(SEEDS):
                found = explainer.explain(rows, method="kernel_shap", seed=seed, **asked)
                ours.append(np.mean((_values(found, names) - truth) ** 2))
                with warnings.catch_warnings(action="ignore"):
                    peer = [
                        _of_shap(model, row, background, of_position, evaluations, seed)
                        for row in rows
                    ]
                theirs.append(np.mean((peer - truth) ** 2))
            work = f"{label}, a background of {len(background)}, {evaluations:,} model rows"
            yield Measurement(work, "squared error", fmean(ours), {"shap": fmean(theirs)}, 10)
