"""A multi-label model has a probability and a threshold for each label, whichever way it comes."""

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
from catboost import CatBoostClassifier
from scipy.special import expit
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve import Explainer, InvalidInput

X, Y = make_multilabel_classification(80, 4, n_classes=3, random_state=0)
X = (X / 10).astype(np.float32)
NAMES = ["toxic", "threat", "spam"]
WEIGHTS = np.random.default_rng(0).normal(size=(4, 3))


def skorch_net():
    torch.manual_seed(0)
    loss = torch.nn.BCEWithLogitsLoss
    return skorch.NeuralNet(torch.nn.Linear(4, 3), loss, max_epochs=1, verbose=0, train_split=None)


def of_each_label(model, rows):
    found = model.predict_proba(rows.astype(np.float32))
    if isinstance(found, list):
        return np.column_stack([each[:, 1] for each in found])
    return found[:, 1] if found.ndim == 3 else found


MODELS = {
    "one against the rest": lambda: OneVsRestClassifier(LogisticRegression()),
    "multi-output": lambda: MultiOutputClassifier(LogisticRegression()),
    "chain": lambda: ClassifierChain(LogisticRegression()),
    "forest": lambda: RandomForestClassifier(3, max_depth=3, random_state=0),
    "perceptron": lambda: MLPClassifier((4,), max_iter=5, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1),
    "catboost": lambda: CatBoostClassifier(
        3, depth=2, loss_function="MultiLogloss", verbose=0, allow_writing_files=False
    ),
    "skorch": skorch_net,
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_each_label_is_explained_in_its_own_probability(lab, name):
    model = MODELS[name]().fit(X, Y.astype(np.float32) if name == "skorch" else Y)
    model_id = lab.register(model, X, labels=Y, outputs=NAMES, background=X[:5])
    assert lab.describe(model_id)["task"] == "multilabel"
    result = lab.explain(model_id, X[9:10], units="probability")
    assert [each["output"] for each in result["explanations"]] == NAMES
    for at, values in enumerate(attributions(result).to_numpy()):
        truth = brute_force_shapley(
            lambda rows, at=at: of_each_label(model, rows)[:, at], X[9], X[:5]
        )
        assert values == pytest.approx(truth, abs=1e-5)


def test_an_estimators_method_may_give_a_table_for_each_label(lab):
    model = MODELS["forest"]().fit(X, Y)
    model_id = lab.register(model.predict_proba, X, task="multilabel")
    found = [each["prediction"] for each in lab.explain(model_id, X[:1])["explanations"]]
    assert found == pytest.approx(of_each_label(model, X[:1])[0])


def logits(rows):
    return (np.asarray(rows) - 1.2) @ WEIGHTS


SETS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in Y]
TABLE = pd.DataFrame(X.astype(float), columns=[*"abcd"])


def registered(lab, **spec):
    return lab.register(logits, TABLE, task="multilabel", outputs=NAMES, **spec)


@pytest.mark.parametrize(
    "labels", [Y, Y > 0, SETS, pd.Series(Y.tolist()), pd.DataFrame(Y).astype(str)]
)
def test_labels_are_indicators_or_names(lab, labels):
    stored = lab.registry.get(registered(lab, labels=labels)).rows
    order = [np.flatnonzero((row == TABLE.to_numpy()).all(axis=1))[0] for row in stored.sample]
    assert stored.labels.tolist() == Y[order].tolist()


@pytest.mark.parametrize(
    ("labels", "message"), [([["rude"], []] * 40, "unknown class 'rude'"), (2 * Y, "a 0 or a 1")]
)
def test_other_labels_are_refused(lab, labels, message):
    with pytest.raises(InvalidInput, match=message):
        registered(lab, labels=labels)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        (None, roc_auc_score),
        ("log_loss", log_loss),
        ("accuracy", lambda y, p: accuracy_score(y, p >= 0.5)),
    ],
)
def test_metrics_are_those_of_each_label(lab, metric, score):
    options = {"metric": metric} if metric else {}
    result = lab.explain(registered(lab, labels=SETS), method="permutation", options=options)
    expected = [score(Y[:, at], expit(logits(TABLE))[:, at]) for at in range(3)]
    assert [each["score"] for each in result["details"]["baseline"]] == pytest.approx(expected)


def test_a_threshold_is_held_against_a_labels_probability(lab):
    model_id = registered(lab, decision={"output": "spam", "threshold": 0.5})
    found = lab.explain(model_id, TABLE)["explanations"]
    own = expit(logits(TABLE))[:, 2]
    assert [each["decision_score"] for each in found] == pytest.approx(own)
    assert [each["decision"] == "above" for each in found] == (own >= 0.5).tolist()


BY_LABEL = {"threshold": 0.5, "thresholds": {"threat": 0.3}, "above": "flag", "below": "pass"}
FLAGGED = expit(logits(TABLE)) >= [0.5, 0.3, 0.5]


def deciding(**spec):
    return Explainer(logits, TABLE, task="multilabel", outputs=NAMES, decision=BY_LABEL, **spec)


def test_each_label_has_its_own_decision_and_reasons():
    assert 0 < FLAGGED[:, 1].mean() < 1 and ((logits(TABLE) >= 0) != FLAGGED).any()
    explainer, expected = deciding(), np.where(FLAGGED, "flag", "pass").ravel().tolist()
    result = explainer.explain(TABLE, reasons={})
    assert [each["decision"] for each in result["explanations"]] == expected
    assert explainer.transform(TABLE)["decision"].tolist() == expected
    signs = {
        (each["decision"], reason["attribution"] > 0)
        for each in result["explanations"]
        for reason in each["reasons"]
    }
    assert signs == {("flag", True), ("pass", False)}
    assert "0.3 for threat" in explainer.explain(TABLE[:1])._repr_html_()


def test_a_plan_crosses_the_threshold_of_the_label_that_is_named():
    explainer, row = deciding(), TABLE[FLAGGED[:, 1]][:1]
    with pytest.raises(InvalidInput, match="name one label"):
        explainer.explain(row, method="counterfactual")
    (found,) = explainer.explain(row, method="counterfactual", outputs=["threat"])[
        "counterfactuals"
    ]
    changed = row.assign(**{each["feature"]: each["to"] for each in found["plans"][0]["changes"]})
    assert 0.25 < expit(logits(changed))[0, 1] < 0.3


def test_accuracy_is_at_each_labels_threshold():
    result = deciding(labels=Y).explain(method="permutation", options={"metric": "accuracy"})
    found = [each["score"] for each in result["details"]["baseline"]]
    assert found == pytest.approx((FLAGGED == Y).mean(axis=0))


@pytest.mark.parametrize(
    "decision", [{"thresholds": {"rude": 0.2}}, {"thresholds": {"spam": 2}}, {"output": "spam"}]
)
def test_thresholds_that_cant_apply_are_refused(lab, decision):
    with pytest.raises(InvalidInput, match="threshold"):
        registered(lab, decision=BY_LABEL | decision)
