from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from tests.presentation.hostile import hostile_model
from tests.support import data
from tests.support.lab import Lab


@pytest.fixture(scope="session")
def reports_lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("reports"))


@pytest.fixture(scope="session")
def credit(reports_lab):
    """Explains the first rows of the credit data."""
    features, labels = (part[:600] for part in data.credit())
    model_id = reports_lab.register(data.credit_pipeline(), features, labels=labels, background=20)

    def explain(rows=None, **fields):
        return reports_lab.explain(model_id, rows and features[:rows], **fields)

    return explain


@pytest.fixture(scope="session")
def hostile(reports_lab):
    spec = hostile_model()
    model_id = reports_lab.register(**spec)
    return lambda rows, **fields: reports_lab.explain(model_id, spec["data"][:rows], **fields)


@pytest.fixture(scope="session")
def digits(reports_lab):
    """Explains rows of a ten-class model, with each row's 64 pixels as one tensor if asked."""
    pixels, labels = load_digits(return_X_y=True)
    model = LogisticRegression(tol=0.01).fit(pixels / 16, labels)
    model_id = reports_lab.register(model, pixels / 16, background=10)

    @cache
    def explain(rows, shape=None):
        result = reports_lab.explain(model_id, pixels[:rows] / 16)
        for explanation in result["explanations"] if shape else ():
            entries = sorted(explanation["attributions"], key=lambda e: int(e["feature"][1:]))
            elements, values = (
                np.reshape([entry[key] for entry in entries], shape)
                for key in ("attribution", "value")
            )
            tensor = {"feature": "input", "value": values.tolist(), "stderr": None}
            tensor |= {"attribution": float(elements.sum()), "elements": elements.tolist()}
            explanation["attributions"] = [tensor]
        return result

    return explain
