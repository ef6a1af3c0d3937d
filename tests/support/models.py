"""Black-box models with known Shapley values, one of which misbehaves on request."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

CRASH, HANG, WAIT, REFUSE = 101.0, 102.0, 103.0, 104.0
COLUMNS = ["a", "b", "c", "cue"]


class Formula(RegressorMixin, BaseEstimator):
    def __init__(self, function=None):
        self.function = function

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, rows, labels=None):
        return self

    def predict(self, rows):
        return self.function(np.asarray(rows, dtype=float))


class Actor:
    """a·b + 3c, at a millisecond a row. The last column is a cue to crash, hang or wait.

    It is no scikit-learn estimator, so that the many processes that load it start sooner.
    """

    def __init__(self, stage=None):
        self.stage = stage

    def predict(self, rows):
        a, b, c, cue = np.asarray(rows, dtype=float).T
        if CRASH in cue:
            ctypes.string_at(0)
        if HANG in cue:
            Path(self.stage, f"{os.getpid()}.pid").touch()
            ctypes.CDLL(None).sleep(3600)
        if WAIT in cue and not Path(self.stage, "go").exists():
            Path(self.stage, f"{os.getpid()}.pid").touch()
            while not Path(self.stage, "go").exists():
                time.sleep(0.02)
        if REFUSE in cue:
            raise ValueError("this cue is not allowed")
        time.sleep(0.001 * len(a))
        return a * b + 3 * c


class Stage:
    """Registers an Actor as `actor`, and sees which processes it holds."""

    def __init__(self, registry, folder):
        self.folder = folder
        data = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 4)), columns=COLUMNS)
        registry.register("actor", Actor(str(folder)), data, background=[[0.0] * 4])

    def held(self):
        return sorted(int(path.stem) for path in self.folder.glob("*.pid"))

    def release(self):
        (self.folder / "go").touch()

    def reset(self):
        for path in self.folder.iterdir():
            path.unlink()


def actor_rows(count, cues=None):
    """Rows that no other call gives, so that none is in a cache."""
    start = 1 + time.time_ns() % 10**9 / 10**9
    return [[start + at, 2.0, -at / 7, (cues or {}).get(at, 0.0)] for at in range(count)]


def assert_explains_actor(explanations, rows):
    """Against a background of zeros, a and b share their product equally."""
    assert [explanation["instance"] for explanation in explanations] == list(range(len(rows)))
    for explanation, (a, b, c, _) in zip(explanations, rows, strict=True):
        found = {entry["feature"]: entry["attribution"] for entry in explanation["attributions"]}
        expected = [a * b / 2, a * b / 2, 3 * c, 0]
        np.testing.assert_allclose([found[name] for name in COLUMNS], expected, atol=1e-9)
