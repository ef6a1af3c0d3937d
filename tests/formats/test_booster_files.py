"""Boosters' files as people name and keep them, and releases whose private names have moved."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import joblib
import lightgbm
import numpy as np
import pytest
import xgboost

from whyserve import InvalidInput
from whyserve.formats.lightgbm import dense as lightgbm_dense
from whyserve.formats.xgboost import dense as xgboost_dense

ROWS = np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32)
LABELS = ROWS[:, 0] * ROWS[:, 1]
ROWS[::7, 1] = np.nan
XGBOOST = xgboost.train({"nthread": 1}, xgboost.DMatrix(ROWS, LABELS), 3)
LIGHTGBM = lightgbm.train({"verbose": -1, "min_data": 5}, lightgbm.Dataset(ROWS, LABELS), 3)
TEXT = LIGHTGBM.model_to_string()
TREES = TEXT.partition("end of trees")[0]
XGBOOST_SAYS, LIGHTGBM_SAYS = XGBOOST.inplace_predict(ROWS[:8]), LIGHTGBM.predict(ROWS[:8])


def served(lab, path, content):
    path.write_bytes(content)
    result = lab.explain(lab.register(path, ROWS), ROWS[:8], method="tree_shap")
    return pytest.approx([e["prediction"] for e in result["explanations"]], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.bst", XGBOOST.save_raw("ubj"), XGBOOST_SAYS),
        ("a.model", XGBOOST.save_raw("json"), XGBOOST_SAYS),
        ("a.xgb", XGBOOST.save_raw("ubj"), XGBOOST_SAYS),
        ("b.model", TEXT.encode(), LIGHTGBM_SAYS),
        ("unmarked.txt", TEXT.replace("end of trees\n", "").encode(), LIGHTGBM_SAYS),
        ("only_trees.txt", TREES.encode(), LIGHTGBM_SAYS),
        ("unsized.txt", re.sub("tree_sizes=.*\n", "", TREES).encode(), LIGHTGBM_SAYS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_read_by_what_it_holds(lab, tmp_path, name, content, expected):
    assert served(lab, tmp_path / name, content) == expected.tolist()


@pytest.mark.parametrize("cut_at", ["Tree=2", "shrinkage", "leaf_weight"])
def test_a_lightgbm_file_that_was_cut_short_is_refused(lab, tmp_path, cut_at):
    with pytest.raises(InvalidInput, match="not a whole LightGBM"):
        served(lab, tmp_path / "cut.txt", TREES.rpartition(cut_at)[0].encode())


@pytest.mark.parametrize("start", [0, len("binf")])  # the oldest files have no mark
def test_the_old_binary_format_says_how_to_save_it_again(lab, tmp_path, start):
    content = Path(__file__).with_name("xgboost-2.1.4-binary.model").read_bytes()[start:]
    with pytest.raises(InvalidInput, match=r"old binary format.*3\.0.*save_model"):
        served(lab, tmp_path / "old.model", content)


def test_a_pickle_under_a_boosters_name_is_not_opened(lab, tmp_path):
    joblib.dump(XGBOOST, tmp_path / "a.model")
    with pytest.raises(InvalidInput, match=r"\.pkl for a pickle"):
        lab.register(tmp_path / "a.model", ROWS)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_public_calls_stand_in_for_private_ones(monkeypatch, classes, raw):
    labels = np.arange(len(ROWS)) % classes
    first = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(ROWS, labels).get_booster()
    second = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(ROWS, labels).booster_

    def predictors():
        return [
            xgboost_dense.dense_predictor(first, 2),
            lightgbm_dense.dense_predictor(second, second.num_model_per_iteration()),
        ]

    direct = predictors()
    for package, module in (("xgboost", "core"), ("lightgbm", "basic")):
        monkeypatch.setattr(sys.modules[package], module, SimpleNamespace())
    for private, public in zip(direct, predictors(), strict=True):
        assert type(private) is not type(public)
        np.testing.assert_array_equal(public(ROWS, raw), private(ROWS, raw), strict=True)
