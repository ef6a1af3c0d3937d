"""kernel_shap against shap and shapiq: squared error at equal model rows, and time.

Every estimator sees the model as a black box. The truth for XGBoost is shap's interventional
TreeSHAP. The MLP has no exact method, so its truth is a far longer run of ours under another
seed, whose own small error counts against every estimator alike.
"""

import importlib.util
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np
import shap
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.harness import Measurement
from tests.support import data
from tests.support.lab import Lab, attributions

DATA = {
    "credit": data.credit,
    "lending": data.lending_club,
    "cancer": data.breast_cancer,
    "Caravan": data.caravan,
}
BACKGROUND = 50
INSTANCES = 4
BUDGET = 50_000
TRUTH_BUDGET = 1_500_000
PLOTTED_DATA = "lending"
PLOTTED_BUDGETS = (12_500, 25_000, BUDGET, 100_000)
IMAGE = Path(__file__).parents[1] / "docs/images/kernel-shap-error.png"


class Workload:
    """A fitted model with its background and the rows to explain."""

    def __init__(self, lab, data_name):
        self.lab, self.data_name = lab, data_name
        self.name = f"{type(self).__name__} on {data_name}"
        table, labels = DATA[data_name]()
        table = data.as_numbers(table)
        rows = StandardScaler().fit_transform(table.fillna(table.median()))
        rows = rows.astype(np.float32).astype(float)  # as the trees see them
        self.model = self.unfitted().fit(rows, np.unique(labels, return_inverse=True)[1])
        drawn = np.random.default_rng(0).permutation(rows)
        self.background, self.instances = drawn[:BACKGROUND], drawn[BACKGROUND:][:INSTANCES]
        self.model_id = lab.register(self.model, rows, background=self.background)
        self.truth = self.find_truth()


class XGBoost(Workload):
    units = "log_odds"

    def unfitted(self):
        return XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1)

    def predict(self, rows):
        return self.model.get_booster().inplace_predict(rows, predict_type="margin")

    def find_truth(self):
        return shap.TreeExplainer(self.model, self.background).shap_values(self.instances)


class MLP(Workload):
    units = "probability"

    def unfitted(self):
        return MLPClassifier((64, 32), max_iter=30, random_state=0)

    def predict(self, rows):
        return self.model.predict_proba(rows)[:, 1]

    def find_truth(self):
        return np.array([ours(self, row, TRUTH_BUDGET, seed=INSTANCES) for row in self.instances])


def ours(workload, row, budget, seed):
    options = {"max_evaluations": budget, "tolerance": 0}
    result = workload.lab.explain(
        workload.model_id,
        row[None],
        method="kernel_shap",
        options=options,
        units=workload.units,
        seed=seed,
    )
    assert result["explanations"][0]["diagnostics"]["evaluations"] <= budget
    return attributions(result).to_numpy()[0]


def of_shap(workload, row, budget, seed):
    np.random.seed(seed)
    explainer = shap.KernelExplainer(workload.predict, workload.background)
    return explainer.shap_values(row, nsamples=budget // BACKGROUND, l1_reg=False, silent=True)


def of_shapiq(estimator, workload, row, budget, seed):
    """As shap does for itself, leave out the features that equal the whole background."""
    varying = np.flatnonzero((workload.background != row).any(axis=0))

    def game(coalitions):
        keep = np.zeros((len(coalitions), 1, len(row)), dtype=bool)
        keep[:, 0, varying] = coalitions
        mixed = np.where(keep, row, workload.background).reshape(-1, len(row))
        return workload.predict(mixed).reshape(-1, BACKGROUND).mean(axis=1, dtype=float)

    found = estimator(len(varying), random_state=seed).approximate(budget // BACKGROUND, game)
    values = np.zeros(len(row))
    values[varying] = [found[(player,)] for player in range(len(varying))]
    return values


def shapiq_estimators():
    if not importlib.util.find_spec("shapiq"):  # it needs Python 3.12
        return {}
    from shapiq import approximator

    kinds = {
        "OddSHAP": partial(approximator.OddSHAP, tree_params={"n_jobs": 1}),
        "RegressionMSR": partial(approximator.RegressionMSR, index="SV"),
        "LeverageSHAP": approximator.LeverageSHAP,
    }
    return {name: partial(of_shapiq, kind) for name, kind in kinds.items()}


SHAPIQ = shapiq_estimators()
ESTIMATORS = {"whyserve": ours, "shap": of_shap} | SHAPIQ


class Trial(NamedTuple):
    error: float  # Σ(estimate − truth)² / Σ truth², as the mean over the instances
    seconds: float  # for one instance


def trial(workload, estimator, budget):
    start = time.perf_counter()
    found = [estimator(workload, row, budget, seed) for seed, row in enumerate(workload.instances)]
    seconds = (time.perf_counter() - start) / INSTANCES
    error = fmean(((found - workload.truth) ** 2).sum(axis=1) / (workload.truth**2).sum(axis=1))
    assert error < 0.5, f"{estimator} disagrees with the truth on {workload.name}"
    return Trial(error, seconds)


def plot(workloads):
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    for axes, workload in zip(figure.subplots(1, len(workloads)), workloads, strict=True):
        for (name, estimator), marker in zip(ESTIMATORS.items(), "osD^v", strict=False):
            errors = [trial(workload, estimator, budget).error for budget in PLOTTED_BUDGETS]
            axes.loglog(PLOTTED_BUDGETS, errors, marker=marker, label=name)
        axes.set(title=workload.name, xlabel="Model rows", ylabel="Relative squared error")
        axes.set_xticks(PLOTTED_BUDGETS, [f"{budget:,}" for budget in PLOTTED_BUDGETS])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(IMAGE, dpi=110)


def summary(trials):
    """Geometric means over the workloads. The best peer is chosen anew on each of them."""

    def mean(field, scale, *names):
        each = (min(getattr(found[name], field) for name in names) for found in trials)
        return scale * geometric_mean(each)

    error, work = mean("error", 1e5, "whyserve"), "geometric mean of the errors"
    yield Measurement(work, "×10⁻⁵", error, {"shap": mean("error", 1e5, "shap")}, 15)
    if SHAPIQ:
        best = mean("error", 1e5, "shap", *SHAPIQ)
        yield Measurement(work, "×10⁻⁵", error, {"the best peer": best}, 5)
    times = [mean("seconds", 1e3, name) for name in ("whyserve", "shap")]
    yield Measurement("geometric mean of the times", "ms/row", times[0], {"shap": times[1]}, 1)


def run():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        lab, trials = Lab(folder), []
        workloads = [kind(lab, name) for kind in (XGBoost, MLP) for name in DATA]
        for workload in workloads:
            ours(workload, workload.background[0], BUDGET, 0)  # loads the model
            found = {name: trial(workload, each, BUDGET) for name, each in ESTIMATORS.items()}
            trials.append(found)
            errors = {name: 1e5 * each.error for name, each in found.items()}
            note = ", ".join(f"{n} {1e3 * found[n].seconds:.0f} ms" for n in ("whyserve", "shap"))
            yield Measurement(workload.name, "×10⁻⁵", errors.pop("whyserve"), errors, note=note)
        yield from summary(trials)
        if SHAPIQ:
            plot([workload for workload in workloads if workload.data_name == PLOTTED_DATA])
