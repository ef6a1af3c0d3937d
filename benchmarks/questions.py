"""Counterfactuals, interactions and partial dependence, beside the libraries that offer them.

Trees are XGBoost, 300 of depth 6. Every plan is scored by the model, and costed by one formula.
"""

import contextlib
import importlib.util
import io
import tempfile
import time
import warnings
from functools import partial
from statistics import mean

import numpy as np
import pandas as pd
import xgboost
from sklearn.inspection import partial_dependence
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Measurement, best_seconds
from tests.support import data
from tests.support.lab import Lab
from whyserve.methods import METHODS

MUTABLE = ["Seniority", "Time", "Expenses", "Income", "Assets", "Debt", "Amount", "Price"]
RISK, DECLINED = 0.3, 30
TREES = {"n_estimators": 300, "max_depth": 6, "n_jobs": 1}


def _timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


class Lender:
    def __init__(self, lab, model):
        table, status = data.credit()
        self.table = data.as_numbers(table).dropna().reset_index(drop=True)
        self.bad = (status[table.notna().all(axis=1)] == "bad").astype(int).to_numpy()
        self.model = model.fit(self.table, self.bad)
        self.rows = self.table[model.predict_proba(self.table)[:, 1] > 0.5][:DECLINED]
        options = {"target": {"max": RISK}, "mutable": MUTABLE}
        asked = {"method": "counterfactual", "units": "probability", "options": options}
        self.explain = partial(lab.explain, lab.register(model, self.table), **asked)
        self.scales = pd.Series(self.explain(self.rows[:1])["details"]["scales"])

    def ours(self, row):
        (entry,) = self.explain(row)["counterfactuals"]
        self.statuses.append(entry["status"])
        changes = entry["plans"][0]["changes"] if entry["plans"] else []
        return row.assign(**{change["feature"]: float(change["to"]) for change in changes})

    def treecf(self, backend):
        import treecf

        ranges = [treecf.Range(name, *self.table[name].agg(["min", "max"])) for name in MUTABLE]
        frozen = [treecf.Freeze(name) for name in self.table if name not in MUTABLE]
        explainer = treecf.Explainer(
            self.model, None, ranges + frozen, normalizers=self.scales.to_dict()
        )
        target = treecf.Target.probability(op="<=", value=RISK)

        def plan(row):
            found = explainer.explain(row.to_numpy()[0], target, backend=backend, seed=0)
            return (
                pd.DataFrame([found.x_cf], row.index, row.columns)
                if hasattr(found, "x_cf")
                else row
            )

        return plan

    def dice(self):
        import dice_ml

        table = dice_ml.Data(
            dataframe=self.table.assign(bad=self.bad),
            continuous_features=list(self.table),
            outcome_name="bad",
        )
        explainer = dice_ml.Dice(
            table, dice_ml.Model(self.model, backend="sklearn"), method="random"
        )
        asked = {
            "desired_class": 0,
            "features_to_vary": MUTABLE,
            "stopping_threshold": RISK,
            "random_seed": 0,
        }

        def plan(row):
            with contextlib.redirect_stderr(io.StringIO()):
                found = explainer.generate_counterfactuals(row, total_CFs=1, **asked)
            return (
                found.cf_examples_list[0].final_cfs_df[list(row)].astype(float).set_axis(row.index)
            )

        return plan

    def trial(self, plan):
        """Milliseconds a row, the mean cost of the valid plans, and how many are valid."""
        self.statuses = []
        plan(self.rows[:1])
        plans, seconds = _timed(
            lambda: pd.concat(plan(self.rows[at : at + 1]) for at in range(DECLINED))
        )
        valid = self.model.predict_proba(plans)[:, 1] <= RISK
        costs = ((plans - self.rows).abs() / self.scales).sum(axis=1)
        return 1e3 * seconds / DECLINED, mean(costs[valid]), int(valid.sum())

    def compare(self, name, peers, targets):
        ms, cost, valid = self.trial(self.ours)
        proved = self.statuses[1:].count("optimal")
        note = f"cost {cost:.2f}, {valid} of {DECLINED} valid, {proved} proved"
        for (peer, plan), target in zip(peers.items(), targets, strict=True):
            theirs, their_cost, their_valid = self.trial(plan)
            notes = f"{note}; theirs cost {their_cost:.2f}, {their_valid} valid"
            yield Measurement(
                f"counterfactuals, {name}", "ms/row", ms, {peer: theirs}, target, notes
            )


def _interactions(lab, model_id, model, table):
    method, rows = METHODS["shap_interactions"], table[:1024]
    context, outputs = (
        lab.context(model_id, method=method.name, instances=[]),
        np.zeros((1024, 1), np.intp),
    )
    ours = partial(method.measure, context, method.options(), rows, outputs)
    found, first = _timed(ours)
    peers, note = {}, f"the first call, which builds tables, takes {first:.2f} s"
    if importlib.util.find_spec("woodelf"):  # they need Python 3.12
        import shapiq
        from woodelf import WoodelfExplainer

        explainer = shapiq.TreeExplainer(
            model,
            max_order=2,
            index="SII",
            mode="interventional",
            reference_dataset=context.background,
            backend="shapiq",
        )
        explainer.explain(rows[0])
        theirs, seconds = _timed(lambda: [explainer.explain(row) for row in rows[:64]])
        peers["shapiq"] = 1e3 * seconds / 64
        pairs = np.triu_indices(table.shape[1], 1)
        error = np.abs(
            found[0].pairs[0][pairs]
            - [theirs[0][pair] for pair in zip(*(p.tolist() for p in pairs), strict=True)]
        )
        woodelf = WoodelfExplainer(model, pd.DataFrame(context.background))
        halves, seconds = _timed(
            lambda: woodelf.shap_interaction_values(pd.DataFrame(rows), verbose=False)
        )
        peers["woodelf"] = 1e3 * seconds / 1024
        for own, other in zip(found, halves, strict=True):
            assert np.allclose(own.pairs[0][pairs], 2 * other[pairs], atol=1e-3), (
                "woodelf disagrees"
            )
        note += f"; shapiq is up to {error.max():.3g} from woodelf and us"
    return Measurement(
        "interactions, 1,024 rows", "ms/row", 1e3 * best_seconds(ours) / 1024, peers, 20, note
    )


def _dependence(lab, model_id, model, table):
    rows = table[:2_000]
    ours = partial(lab.explain, model_id, rows, method="partial_dependence")
    grids = {
        at: [x for x in entry["grid"] if x is not None]
        for at, entry in enumerate(ours()["effects"])
    }
    by_brute = partial(partial_dependence, model, rows, method="brute", kind="average")
    theirs, seconds = _timed(
        lambda: [by_brute([at], custom_values={at: grid}) for at, grid in grids.items()]
    )
    for entry, other in zip(ours()["effects"], theirs, strict=True):
        assert np.allclose(
            entry["values"][: len(other["average"][0])], other["average"][0], rtol=1e-5
        )
    peers = {"scikit-learn": seconds}
    if importlib.util.find_spec("woodelf"):
        from woodelf.pdp import woodelf_pdp

        peers["woodelf"] = _timed(
            lambda: woodelf_pdp(model, pd.DataFrame(rows), k=20, verbose=False)
        )[1]
    return Measurement(
        "partial dependence, 26 features, 2,000 rows", "s", best_seconds(ours), peers, 30
    )


def run():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        lab = Lab(folder)
        features, price = data.hotel_rates()
        table = data.as_numbers(features).to_numpy()
        model = xgboost.XGBRegressor(**TREES).fit(table, price)
        model_id = lab.register(model, table)
        yield _interactions(lab, model_id, model, table)
        yield _dependence(lab, model_id, model, table)

        trees = Lender(lab, xgboost.XGBClassifier(**TREES))
        peers = {f"treecf {name}": trees.treecf(name) for name in ("genetic", "exact")}
        yield from trees.compare("trees", peers | {"DiCE": trees.dice()}, (1, 20, 1))
        network = Lender(
            lab, make_pipeline(StandardScaler(), MLPClassifier((32, 32), random_state=0))
        )
        yield from network.compare("an MLP", {"DiCE": network.dice()}, (1,))
