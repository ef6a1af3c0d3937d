"""Small tables, and the comparison of served explanations with brute force."""

import numpy as np
import pandas as pd

from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley

FLOAT32, FLOAT64 = 1e-5, 1e-9


def numbers(count=200):
    """Three columns, and a positive target in which all three interact."""
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 2, (count, 3)), columns=list("abc"))
    return table, table.a * table.b * table.c + table.a + 0.1


def with_category(labels=("e", "d", "c", "b", "a")):
    """The category comes last, with its labels out of order and an effect that isn't monotone."""
    table, target = numbers(300)
    codes = np.random.default_rng(1).integers(-1, len(labels), len(table))
    table["c"] = pd.Categorical.from_codes(codes, list(labels))
    return table, target + np.array([3, 0, 5, 1, 4, 2])[codes] * (1 + table.b)


def three_classes(target):
    return pd.qcut(target, 3, labels=False)


def assert_exact(
    lab, model_id, predict, rows, background, *, method="tree_shap", units=None, tolerance=FLOAT64
):
    """`auto` picks the method, and gives the model's prediction and its Shapley values."""
    scores = np.asarray(predict(rows)).reshape(len(rows), -1)
    outputs = lab.describe(model_id)["outputs"][-scores.shape[1] :]
    result = lab.explain(model_id, rows, background=background, outputs=outputs)
    assert result["method"] == method
    assert units in (None, result["units"])
    each = [rows.iloc[[at]] for at in range(len(rows))] if hasattr(rows, "iloc") else rows
    truth = np.stack([brute_force_shapley(predict, row, background) for row in each])
    truth = truth.reshape(*truth.shape[:2], -1).transpose(0, 2, 1).reshape(scores.size, -1)
    close = {"rtol": 0, "atol": tolerance * np.abs(scores).max()}
    served = [explanation["prediction"] for explanation in result["explanations"]]
    np.testing.assert_allclose(served, scores.ravel(), **close)
    np.testing.assert_allclose(attributions(result), truth, **close)
    return result


def assert_exact_on(lab, model, table, predict=None, *, rows=None, spec=None, **expected):
    """Register the model, and explain some of its training rows against others."""
    model_id = lab.register(model, table, **spec or {})
    rows = table[:5] if rows is None else rows
    assert_exact(lab, model_id, predict or model.predict, rows, table[-6:], **expected)
    return model_id


def reason_against(lab, model_id, method):
    return lab.describe(model_id)["methods"][method]["reason"]


def margin_of(estimator):
    return lambda rows: estimator.predict(rows, output_margin=True)


def raw_score_of(estimator):
    return lambda rows: estimator.predict(rows, raw_score=True)
