"""What comes before the first answer: checking and preparing a model, and how that grows."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from benchmarks.harness import Measurement
from whyserve import Registry

_WIDTHS = (250, 500, 1_000, 2_000)
_ROWS = 3_000

# Run in a fresh process, so that the time includes loading the compiled kernels.
_FIRST_ANSWER = """
import pickle, sys, time
from whyserve import Explainer
model, rows = pickle.load(sys.stdin.buffer)
start = time.perf_counter()
Explainer(model, rows).explain(rows[:1])
print(time.perf_counter() - start)
"""


def run() -> Iterator[Measurement]:
    yield from _first_answers()
    _registering_seconds(*_wide_pipeline(10, "linear", imputes=True))  # pays for the imports
    for final, imputes in (("linear", True), ("linear", False), ("trees", True)):
        for width in _WIDTHS:
            seconds = _registering_seconds(*_wide_pipeline(width, final, imputes=imputes))
            work = f"Register {width:,} columns, {final}, {'with' if imputes else 'no'} imputer"
            note = f"{1000 * seconds / width:.1f} ms a column"
            yield Measurement(work, "s of CPU", seconds, note=note)


def _first_answers() -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(20_000, 30))).add_prefix("x")
    labels = rows.x0 * rows.x1 + rows.sum(axis=1) / 3 + rng.normal(size=len(rows)) > 0
    models = {
        "XGBoost, 300 trees of depth 6": XGBClassifier(n_estimators=300, max_depth=6),
        "a linear Pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    }
    for name, model in models.items():
        given = pickle.dumps((model.fit(rows, labels), rows))
        command = [sys.executable, "-c", _FIRST_ANSWER]
        # The first run may compile.
        seconds = min(float(subprocess.check_output(command, input=given)) for _ in range(3))
        yield Measurement(f"`Explainer` to its first answer: {name}", "s", seconds)


def _wide_pipeline(width: int, final: str, *, imputes: bool) -> tuple[Any, pd.DataFrame]:
    """A fifth of its columns are text, with five categories each."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(_ROWS, width - width // 5))).add_prefix("n")
    texts = pd.DataFrame(rng.choice([*"abcde"], (_ROWS, width // 5))).add_prefix("t")
    labels = numbers.n0 + numbers.n1 > 0
    if imputes:
        numbers = numbers.mask(rng.random(numbers.shape) < 0.02)
    columns = make_column_transformer(
        (make_pipeline(*[SimpleImputer()] * imputes, StandardScaler()), list(numbers)),
        (OneHotEncoder(handle_unknown="ignore" if imputes else "error"), list(texts)),
    )
    last = LogisticRegression() if final == "linear" else XGBClassifier(n_estimators=20)
    rows = pd.concat([numbers, texts], axis=1)
    return make_pipeline(columns, last).fit(rows, labels), rows


def _registering_seconds(model: Any, rows: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        Registry(folder).register("wide", model, rows)
        return time.process_time() - start
