"""`auto` on calibrated, mixed and categorical models, beside sampling from their predictions.

The peer is `kernel_shap` at its defaults, with nothing known of the model but its `predict` and,
where it is column-wise, its encoding.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest, VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.harness import Measurement, in_turns
from tests.support import data
from tests.support.lab import Lab
from whyserve.core.batch import Batch
from whyserve.methods import METHODS
from whyserve.methods.auto import choose_method
from whyserve.methods.running import run_rows

TREES = {"n_estimators": 300, "max_depth": 6, "n_jobs": 1}
SAMPLED_ROWS, EXACT_ROWS = 6, 128


class Subject:
    def __init__(self, lab, model, table, units=None, **spec):
        start = time.perf_counter()
        model_id = lab.register(model, table, **spec)
        self.registered = f"registered in {time.perf_counter() - start:.1f} s"
        self.context = lab.context(model_id, units=units)
        self.method = choose_method(self.context)
        self.plain = replace(self.context, model=replace(self.context.model, structure=None))

    def explain(self, context, method, count):
        outputs = np.full((count, 1), len(context.model.outputs) - 1)
        return run_rows(context, method, method.options(), Batch(context.sample[-count:]), outputs)

    def timer(self, *, sampled=False):
        context = self.plain if sampled else self.context
        method = METHODS["kernel_shap"] if sampled else self.method
        count = EXACT_ROWS if method.needs else SAMPLED_ROWS
        self.explain(context, method, count)

        def milliseconds():
            start = time.perf_counter()
            self.explain(context, method, count)
            return (time.perf_counter() - start) * 1000 / count

        return milliseconds

    def against_sampling(self, work, target):
        ours = self.explain(self.context, self.method, SAMPLED_ROWS)
        theirs = self.explain(self.plain, METHODS["kernel_shap"], SAMPLED_ROWS)
        slack = 6 * np.nan_to_num(theirs.stderr) + 1e-3 * np.abs(theirs.values).max()
        assert (np.abs(ours.values - theirs.values) <= slack).all(), work
        times = in_turns({"ours": self.timer(), "sampling": self.timer(sampled=True)}, rounds=3)
        note = (
            f"{self.method.name}, {'exact' if ours.exact.all() else 'sampled'}; {self.registered}"
        )
        return Measurement(work, "ms a row", times.pop("ours"), times, target, note)

    def against(self, work, target, **others):
        timers = {name: subject.timer() for name, subject in ({"ours": self} | others).items()}
        times = in_turns(timers)
        return Measurement(work, "ms a row", times.pop("ours"), times, target, self.method.name)


def with_ratios(table):
    return table.assign(
        burden=table.Debt / table.Income,
        financed=table.Amount / table.Price,
        monthly=table.Amount / table.Time / table.Income,
    )


def run() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        yield from _credit(lab)
        yield from _lending(lab)
        yield from _hotel(lab)


def _credit(lab) -> Iterator[Measurement]:
    raw, labels = data.credit()
    table, bad = data.as_numbers(raw), labels == "bad"
    booster = XGBClassifier(**TREES).fit(table, bad)
    yield Subject(lab, booster, table, "probability").against_sampling("Probability, credit", 2)
    ratios = make_pipeline(FunctionTransformer(with_ratios), XGBClassifier(**TREES)).fit(table, bad)
    yield Subject(lab, ratios, table).against_sampling("Own ratio features, credit", 5)
    derived = {name: [name] for name in table} | {
        "burden": ["Debt", "Income"],
        "financed": ["Amount", "Price"],
        "monthly": ["Amount", "Time", "Income"],
    }
    yield Subject(lab, ratios, table, derived=derived).against_sampling("The same, declared", 5)
    texts = list(raw.select_dtypes(exclude="number"))
    filled = raw.fillna(dict.fromkeys(texts, "unknown"))
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    catboost = CatBoostClassifier(iterations=300, depth=6, cat_features=texts, **quiet)
    subject = Subject(lab, catboost.fit(filled, bad), filled)
    yield subject.against_sampling("CatBoost with categories, credit", 10)
    whole = table.fillna(table.median())
    smote = make_sampling_pipeline(SMOTE(random_state=0), XGBClassifier(**TREES)).fit(whole, bad)
    trees = Subject(lab, smote[-1], whole)
    yield Subject(lab, smote, whole).against("SMOTE Pipeline, credit", 0.9, its_trees=trees)
    forest = IsolationForest(random_state=0).fit(whole)
    subject = Subject(lab, forest, whole)
    subject.plain = subject.plain.black_box()
    yield subject.against_sampling("IsolationForest, credit", 5)


def _lending(lab) -> Iterator[Measurement]:
    table, labels = data.lending_club()
    table = data.as_numbers(table)
    model = CalibratedClassifierCV(XGBClassifier(**TREES), cv=5).fit(table, labels == "bad")
    yield Subject(lab, model, table).against_sampling("Calibrated, five folds, lending", 8)
    one = Subject(lab, model.calibrated_classifiers_[0].estimator, table)
    yield Subject(lab, model, table, "uncalibrated").against("uncalibrated", 1 / 6, one_fold=one)


def _hotel(lab) -> Iterator[Measurement]:
    table, prices = data.hotel_rates()
    table = data.as_numbers(table)
    members = [("a", XGBRegressor(**TREES)), ("b", LGBMRegressor(n_jobs=1, verbose=-1))]
    vote = VotingRegressor(members).fit(table, prices)
    parts = [Subject(lab, each, table).timer() for each in vote.estimators_]
    timers = {
        "ours": Subject(lab, vote, table).timer(),
        "its trees": lambda: sum(t() for t in parts),
    }
    times = in_turns(timers)
    yield Measurement("Voting regressor, hotel rates", "ms a row", times.pop("ours"), times, 0.9)
