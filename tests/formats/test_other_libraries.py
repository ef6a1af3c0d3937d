"""Models from the libraries that teams use beside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
from category_encoders import TargetEncoder
from feature_engine.encoding import MeanEncoder, RareLabelEncoder
from feature_engine.imputation import CategoricalImputer
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from skorch import NeuralNetClassifier, NeuralNetRegressor

from tests.formats.exactness import (
    FLOAT32,
    assert_exact,
    assert_exact_on,
    numbers,
    three_classes,
    with_category,
)
from whyserve.core.errors import InvalidInput

QUIET = {"max_epochs": 1, "verbose": 0, "train_split": None}


def test_a_skorch_regressor_is_a_regression(lab):
    class Local(torch.nn.Linear):  # no other process can import it
        def forward(self, rows):
            return 300 + super().forward(rows).tanh()

    table, target = (part.to_numpy(np.float32) for part in numbers())
    net = NeuralNetRegressor(Local(3, 1), **QUIET).fit(table, target[:, None])
    expected = {"method": "exact_shap", "units": "value", "tolerance": FLOAT32}
    assert lab.describe(assert_exact_on(lab, net, table, **expected))["task"] == "regression"


def test_a_skorch_classifier_ends_a_pipeline(lab):
    table, target = numbers()
    table = table.astype(np.float32)
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Softmax(dim=1))
    model = make_pipeline(StandardScaler(), NeuralNetClassifier(module, **QUIET))
    model.fit(table, three_classes(target).to_numpy())
    expected = {"method": "exact_shap", "units": "probability", "tolerance": FLOAT32}
    assert_exact_on(lab, model, table, model.predict_proba, **expected)


def noisy_classes():
    table, target = numbers()
    return table, target + np.random.default_rng(1).normal(size=len(table))


@pytest.mark.parametrize(
    ("fit", "task", "units"),
    [
        (lambda y, x: sm.OLS(y, x).fit(), "regression", "value"),
        (lambda y, x: sm.Logit(y > 2, x).fit(disp=0), "classification", "log_odds"),
        (lambda y, x: sm.Probit(y > 2, x).fit(disp=0), "classification", "margin"),
        (lambda y, x: sm.GLM(y > 2, x, sm.families.Binomial()).fit(), "classification", "log_odds"),
        (lambda y, x: sm.GLM(y.abs(), x, sm.families.Poisson()).fit(), "regression", "log_value"),
    ],
)
def test_a_statsmodels_fit_reads_its_columns_by_name(lab, fit, task, units):
    table, target = noisy_classes()
    table = sm.add_constant(table)
    results = fit(target, table)
    model_id = lab.register(results, table[["c", "a", "const", "b"]])
    assert lab.describe(model_id)["task"] == task
    rows, expected = table[:3], {"method": "linear_shap", "units": units}
    assert_exact(lab, model_id, lambda x: x @ results.params, rows, table[-6:], **expected)
    result = lab.explain(model_id, rows, units="value" if task == "regression" else "probability")
    served = [explanation["prediction"] for explanation in result["explanations"]]
    np.testing.assert_allclose(served, results.predict(rows))


def test_a_statsmodels_formula_is_explained_in_the_columns_that_it_reads(lab):
    table, target = noisy_classes()
    table["c"] = np.where(table.c > 1, "own", "rent")
    data = table.assign(bad=(target > 2).astype(int), unused=1.0)
    results = smf.logit("bad ~ np.log(a) * b + C(c)", data).fit(disp=0)
    model_id = lab.register(results, data)

    def log_odds(rows):
        return results.predict(rows, which="linear")

    assert_exact(lab, model_id, log_odds, table[:3], table[-6:], method="exact_shap")


def test_a_multinomial_logit_has_its_classes(lab):
    table, target = noisy_classes()
    results = sm.MNLogit(three_classes(target) * 10, table).fit(disp=0)
    model_id = assert_exact_on(lab, results, table, method="exact_shap", units="probability")
    assert lab.describe(model_id)["outputs"] == ["0", "10", "20"]


def test_a_statsmodels_model_that_was_never_fitted_says_so(lab):
    table, target = numbers()
    with pytest.raises(InvalidInput, match="Register what its fit returns"):
        lab.register(sm.OLS(target, table), table)


def test_a_sampler_leaves_tree_shap(lab):
    table, target = numbers()
    forest = RandomForestClassifier(3, max_depth=4, random_state=0)
    model = make_sampling_pipeline(StandardScaler(), SMOTE(random_state=0), forest)
    model.fit(table, target > 3)
    assert_exact_on(lab, model, table, model.predict_proba)


def test_feature_engine_steps_keep_tree_shap(lab):
    table, target = with_category()
    table["c"] = table.c.astype(object)
    steps = CategoricalImputer(), RareLabelEncoder(n_categories=2), MeanEncoder()
    model = make_pipeline(*steps, DecisionTreeRegressor(max_depth=5)).fit(table, target)
    assert_exact_on(lab, model, table)


@pytest.mark.parametrize("names", [[0, 1, 2], [2, 1, 0], [7, 1, 4]])
def test_category_encoders_on_columns_that_are_named_by_integers(lab, names):
    table, target = with_category()
    table = pd.DataFrame(dict(zip(names, [table.a, table.c.astype(object), table.b], strict=True)))
    model = make_pipeline(TargetEncoder(cols=[1]), DecisionTreeRegressor(max_depth=5))
    model.fit(table, target)
    model_id = lab.register(model, table[names[::-1]])
    named = table.rename(columns=str)

    def predict(rows):
        return model.predict(rows.rename(columns=int))

    assert_exact(lab, model_id, predict, named[:3], named[-6:])
    by_name = lab.explain(model_id, table[names[::-1]][:1])["explanations"][0]
    assert by_name["prediction"] == pytest.approx(model.predict(table[:1])[0])
