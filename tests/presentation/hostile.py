"""A model whose names, values and wording would each do harm if they were not kept as text."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

MARKUP = "<img src=x onerror=alert(1)>"
CLOSER = "</svg><script>alert(2)</script>"
FORMULA = "=SUM(1,2)"
QUOTES = "a.b[0] \\\"'$(id)`"
NUMBERS = [MARKUP, FORMULA, QUOTES, "__proto__", "{{ 7 * 7 }} 年収"]
CATEGORIES = ["@cmd", "+1+1", CLOSER, "constructor"]
CLASSES = ["<b>no</b>", "<i>yes</i>"]


def hostile_model():
    """The arguments of `register`, after the id."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, len(NUMBERS))).round(2), columns=NUMBERS)
    data[CLOSER] = np.resize(CATEGORIES, len(data))
    labels = np.where(data[NUMBERS].sum(axis=1) > 0, *CLASSES)
    encoder = make_column_transformer((OneHotEncoder(), [CLOSER]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(data, labels)
    reasons = {name: {"code": FORMULA, "text": MARKUP + " {value}"} for name in data}
    return {"model": model, "data": data, "labels": labels, "reasons": reasons}
