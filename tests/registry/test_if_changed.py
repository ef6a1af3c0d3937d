"""A training job that runs twice, and what it says about a version."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRegressor

from whyserve import InvalidInput, Registry
from whyserve.registry.data import shuffled

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
LABELS = DATA["a"] * DATA["b"]
LINE = LinearRegression().fit(DATA, LABELS)

FAMILIES = {
    "forest": lambda n: make_pipeline(StandardScaler(), RandomForestRegressor(n, random_state=0)),
    "histogram": lambda n: HistGradientBoostingRegressor(max_iter=n, random_state=0),
    "xgboost": lambda n: XGBRegressor(n_estimators=n),
    "lightgbm": lambda n: LGBMRegressor(n_estimators=n, verbose=-1),
    "lambda": lambda n: make_pipeline(FunctionTransformer(lambda x: x**n), LinearRegression()),
}


@pytest.mark.parametrize("make", FAMILIES.values(), ids=FAMILIES)
def test_the_same_training_again_stores_nothing(lab, make):
    numbers = [
        lab.registry.register("m", make(n).fit(DATA, LABELS), DATA, if_changed=True).version
        for n in (2, 2, 3)
    ]
    assert numbers == [1, 1, 2]
    assert lab.registry.versions("m") == [1, 2]


@pytest.mark.parametrize("head", ["from util import f", "import util\nf = lambda: util.f()"])
def test_own_code_is_the_same_until_it_is_edited(lab, project, head):
    source = "\nclass Scorer:\n    def predict(self, rows):\n        return f() * rows['a']"
    numbers = []
    for rate in (3, 3, 4):
        project.write({"scoring.py": head + source, "util.py": f"def f(): return {rate}"})
        model = importlib.import_module("scoring").Scorer()
        numbers.append(lab.registry.register("m", model, DATA, if_changed=True).version)
    assert numbers == [1, 1, 2]


@pytest.mark.parametrize(
    "change",
    [{"data": DATA + 1}, {"labels": LABELS}, {"background": 5}, {"groups": {"g": ["a", "b"]}}],
)
def test_other_data_or_another_spec_is_a_change(lab, change):
    lab.registry.register("m", LINE, DATA)
    changed = {"data": DATA} | change
    assert lab.registry.register("m", LINE, **changed, if_changed=True).version == 2
    assert lab.registry.register("m", LINE, DATA, if_changed=True, groups=None).version == 3


def test_a_wider_range_outside_the_stored_sample_is_a_change(lab):
    data = pd.concat([DATA] * 100, ignore_index=True)
    first = lab.registry.register("line", LINE, data)
    data.loc[shuffled(len(data))[-1], "a"] = 99.0
    second = lab.registry.register("line", LINE, data, if_changed=True)
    assert np.array_equal(first.rows.sample, second.rows.sample)
    assert (second.version, second.fingerprint != first.fingerprint) == (2, True)


def test_a_damaged_version_is_replaced(lab):
    (lab.registry.register("m", LINE, DATA).folder / "model/estimator.pkl").write_bytes(b"")
    assert lab.registry.register("m", LINE, DATA, if_changed=True).version == 2


def test_tags_are_shown_and_change_nothing_else(lab):
    plain = lab.registry.register("m", LINE, DATA)
    tagged = lab.registry.register("m", LINE, DATA, tags={"git": "3f2a", "run": 7})
    assert tagged.tags == lab.registry.get("m").tags == {"git": "3f2a", "run": "7"}
    assert tagged.fingerprint == plain.fingerprint
    again = lab.registry.register("m", LINE, DATA, tags={"git": "other"}, if_changed=True)
    assert (again.version, again.tags) == (2, tagged.tags)


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("url", ["hdfs://host/models", "http://localhost:8000", "ftp://host/m"])
def test_a_url_never_becomes_a_folder(project, url, kind):
    with pytest.raises(InvalidInput, match="URL"):
        Registry(kind(url)).register("m", LINE, DATA)
    assert not list(project.folder.iterdir())
