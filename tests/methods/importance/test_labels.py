import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from whyserve.core.errors import InvalidInput

TABLE = np.arange(8.0).reshape(4, 2)


def classifier(lab, classes):
    return lab.register(LogisticRegression().fit(TABLE, np.repeat(classes, 2)), TABLE)


@pytest.mark.parametrize("method", ["permutation", "single_feature_auc", "feature_selection"])
@pytest.mark.parametrize(
    ("labels", "loc", "message"),
    [
        (["bad"] * 4, ["labels"], "all are 'bad'; give rows of at least two classes"),
        (["bad", "good"], ["labels"], "2 labels for 4 rows"),
        ([], ["labels"], "0 labels for 4 rows"),
        (["bad", "good", "fair", "bad"], ["labels", 2], "unknown class 'fair'.*bad, good"),
        (["bad", None, "good", "bad"], ["labels", 1], "can't be missing"),
        ([["bad", "good", "bad"]] * 4, ["labels"], "each row takes 1, not 3"),
        ([[1, 1]] * 4, ["labels", 0], "a row has one class.*multilabel"),
        (["bad", ["good", "bad"], "bad", "bad"], ["labels", 1], "unknown class"),
    ],
)
def test_bad_classes_are_refused_with_the_cause(lab, method, labels, loc, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        lab.explain(classifier(lab, ["bad", "good"]), TABLE, method=method, labels=labels)
    assert refusal.value.errors[0]["loc"] == loc


def test_numbers_are_not_guessed_to_be_named_classes(lab):
    """To a lender 1 is a default, which is the first class here."""
    with pytest.raises(InvalidInput, match=r"unknown class '1'.*bad, good"):
        lab.explain(
            classifier(lab, ["bad", "good"]), TABLE, method="permutation", labels=[1, 1, 0, 0]
        )


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [0.0, 1.0]])
@pytest.mark.parametrize(
    "pair", [(0, 1), (0.0, 1.0), ("0", "1"), ("0.0", "1.0"), (False, True), ("FALSE", " true")]
)
def test_a_class_may_be_written_in_any_usual_way(lab, classes, pair):
    labels = [pair[0], pair[0], pair[1], pair[1]]
    result = lab.explain(classifier(lab, classes), TABLE, method="permutation", labels=labels)
    assert result["details"]["baseline"][0]["score"] == 1


@pytest.mark.parametrize("label", ["many", "inf", 10**400, [1, 2]])
def test_a_regressions_bad_label_is_pointed_at(lab, label):
    model_id = lab.register(LinearRegression().fit(TABLE, range(4)), TABLE)
    with pytest.raises(InvalidInput, match="finite number") as refusal:
        lab.explain(model_id, TABLE, method="permutation", labels=[0, 1, label, 3])
    assert refusal.value.errors[0]["loc"] == ["labels", 2]


@pytest.mark.parametrize("labels", [[1, 1, 2, 2], ["low", "low", "High", "High"]])
def test_renamed_classes_answer_to_either_name(lab, labels):
    model = LogisticRegression().fit(TABLE, [1, 1, 2, 2])
    model_id = lab.register(model, TABLE, outputs=["low", "high"])
    result = lab.explain(model_id, TABLE, method="permutation", labels=labels)
    assert result["details"]["baseline"][0]["score"] == 1
