"""A parser that is wrong only on unusual rows must still be caught at registration."""

from dataclasses import replace

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from tests.formats.exactness import assert_exact_on, numbers, reason_against
from whyserve.core.errors import InvalidInput
from whyserve.formats.lightgbm.text import Document
from whyserve.formats.tabular.predictor import TabularPredictor

TABLE, TARGET = numbers()


def flip_gaps(trees):
    return replace(trees, missing_left=~trees.missing_left)


def lower_thresholds(trees):
    return replace(trees, threshold=trees.threshold - 1e-12)


def forget_zeros(trees):
    return replace(trees, exceptions=trees.exceptions + 9)


def with_fault(monkeypatch, part, fault):
    """Spoil the encoding, the trees or the linear part, as a parser gives it."""

    def spoiled(*arguments):
        found = sound(*arguments)
        if part == "encoding":
            return fault(found)
        return replace(found, **{part: fault(getattr(found, part))})

    parser = "parse_encoding" if part == "encoding" else "parse_structure"
    sound = getattr(TabularPredictor, parser)
    monkeypatch.setattr(TabularPredictor, parser, spoiled)


@pytest.mark.parametrize(
    ("fault", "probe"),
    [
        (flip_gaps, "missing numbers"),
        (forget_zeros, "zeros"),
        (lower_thresholds, "boundary values"),
    ],
)
def test_wrong_trees_are_off_with_the_reason_and_auto_answers(lab, monkeypatch, fault, probe):
    table = TABLE - 1
    model = LGBMRegressor(n_estimators=5, zero_as_missing=True, verbose=-1).fit(table, TARGET)
    with_fault(monkeypatch, "trees", fault)
    model_id = assert_exact_on(lab, model, table, method="exact_shap")
    assert reason_against(lab, model_id, "tree_shap").endswith(f"on {probe}")
    with pytest.raises(InvalidInput, match="differs from the model's own predictions"):
        lab.explain(model_id, table[:1], method="tree_shap")


def test_a_column_that_refuses_gaps_does_not_spare_the_others_from_them(lab, monkeypatch):
    before = make_column_transformer((SplineTransformer(), ["c"]), remainder="passthrough")
    model = make_pipeline(before, RandomForestRegressor(3, random_state=0)).fit(TABLE, TARGET)
    with_fault(monkeypatch, "trees", flip_gaps)
    assert "missing numbers" in reason_against(lab, lab.register(model, TABLE), "tree_shap")


def test_wrong_weights_are_off(lab, monkeypatch):
    with_fault(monkeypatch, "linear", lambda sound: replace(sound, weights=-sound.weights))
    model_id = assert_exact_on(lab, Ridge().fit(TABLE, TARGET), TABLE, method="exact_shap")
    assert "differs" in reason_against(lab, model_id, "linear_shap")


def test_an_encoding_with_the_wrong_raw_columns_is_off_with_all_that_rests_on_it(lab, monkeypatch):
    with_fault(monkeypatch, "encoding", lambda e: replace(e, source=np.roll(e.source, 1)))
    model_id = assert_exact_on(lab, Ridge().fit(TABLE, TARGET), TABLE, method="exact_shap")
    assert "failed its check" in reason_against(lab, model_id, "linear_shap")


def test_a_booster_whose_saved_copy_predicts_differently_is_refused(lab, monkeypatch):
    model = LGBMRegressor(n_estimators=5, verbose=-1).fit(TABLE, TARGET)
    shortened = model.booster_.model_to_string(num_iteration=2)
    assert len(Document.parse(shortened).trees) == 2
    monkeypatch.setattr(model.booster_, "model_to_string", lambda: shortened)
    with pytest.raises(InvalidInput, match="predicts differently"):
        lab.register(model, TABLE)
