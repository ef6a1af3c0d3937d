import gc
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

from whyserve.core.errors import InvalidInput
from whyserve.registry.snapshot import Snapshot

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=[*"abc"])
TARGET = DATA @ [1.0, 2.0, 3.0]

SCORING = """
from pathlib import Path

def score(rows):
    import util
    return rows["a"] * util.FACTOR * float((Path(__file__).parent / "rate.txt").read_text())
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def predictions(snapshot):
    model = snapshot.loaded.model
    return model.score_rows(DATA.to_numpy(), model.units[0])[:, 0]


@pytest.mark.parametrize("model", [LinearRegression(), XGBRegressor(n_estimators=5)])
def test_it_is_the_registered_version_whatever_becomes_of_the_model(lab, scratch, model):
    expected = model.fit(DATA, TARGET).predict(DATA)
    snapshot = Snapshot.build(model, DATA, TARGET, background=10)
    stored = lab.registry.register("m", model, DATA, labels=TARGET, background=10)
    model.fit(DATA, -TARGET)
    assert not [*scratch.iterdir()]
    assert snapshot.loaded.version.fingerprint == stored.fingerprint
    np.testing.assert_array_equal(snapshot.loaded.version.rows.sample, stored.rows.sample)
    np.testing.assert_allclose(predictions(snapshot), expected, rtol=1e-6)


def test_a_refused_model_leaves_nothing(scratch):
    with pytest.raises(InvalidInput, match="changes from call to call"):
        Snapshot.build(lambda rows: np.random.default_rng().random(len(rows)), DATA)
    with pytest.raises(InvalidInput, match="backgound"):
        Snapshot.build(LinearRegression().fit(DATA, TARGET), DATA, backgound=3)
    assert not [*scratch.iterdir()]


def test_a_stored_version_outlives_its_registry_and_is_loaded_once(lab, scratch):
    version = lab.registry.register("m", LinearRegression().fit(DATA, TARGET), DATA)
    pickled = pickle.dumps(Snapshot.of(version))
    lab.registry.retire("m", 1)
    loaded = pickle.loads(pickled).loaded
    assert pickle.loads(pickled).loaded is loaded
    assert (loaded.version.model_id, loaded.version.version) == ("m", 1)
    np.testing.assert_allclose(predictions(pickle.loads(pickled)), TARGET)
    assert not [*scratch.iterdir()]


def test_own_code_works_without_its_modules_and_goes_with_the_model(project, scratch):
    project.write({"scoring.py": SCORING, "util.py": "FACTOR = 2", "rate.txt": "3"})
    snapshot = Snapshot.build(__import__("scoring").score, DATA, code="rate.txt")
    project.remove()
    np.testing.assert_allclose(predictions(snapshot), 6 * DATA["a"])
    assert all(".code" in str(path) for path in scratch.rglob("*") if path.is_file())

    script = (
        "import pickle, sys, numpy; model = pickle.load(sys.stdin.buffer).loaded.model; "
        "print(model.score_rows(numpy.ones((1, 3)), 'value').item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(snapshot))
    assert float(printed) == 6

    del snapshot
    gc.collect()
    assert not [*scratch.iterdir()]
