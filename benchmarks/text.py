"""TF-IDF and logistic regression on 100 words, beside lime and shap's Partition explainer.

The error is the mean squared distance from the Shapley values, as 25 times the budget finds them.
"""

import tempfile
from pathlib import Path

import numpy as np
import shap
from lime.lime_text import LimeTextExplainer

from benchmarks.harness import Measurement, best_seconds
from tests.support.lab import Lab
from whyserve.demo.reviews import reviews

WORDS = 100


def run():
    given = reviews()
    score = given["model"].decision_function
    text = " ".join(" ".join(given["data"]).replace(".", "").replace(",", "").split()[:WORDS])
    partition = shap.Explainer(score, shap.maskers.Text(r"\W+"), silent=True)
    lime = LimeTextExplainer(bow=False, mask_string=" ", feature_selection="none", random_state=0)

    def by_lime():
        found = lime.explain_instance(text, lambda texts: score(texts)[:, None], labels=[0])
        return np.array([value for _, value in sorted(found.local_exp[0])])

    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        model_id = lab.register(**given)

        def ours(**options):
            result = lab.explain(model_id, [text], method="kernel_shap", options=options)
            parts = result["explanations"][0]["attributions"][0]["parts"]
            return np.array([part["attribution"] for part in parts])

        truth = ours(max_evaluations=200_000, tolerance=0)
        calls = {"ours": ours, "lime": by_lime, "Partition": lambda: partition([text]).values[0]}
        errors = {name: float(np.mean((call() - truth) ** 2)) for name, call in calls.items()}
        times = {name: 1e3 * best_seconds(call, least=3) for name, call in calls.items()}
    yield Measurement(f"TF-IDF, {WORDS} words", "ms", times.pop("ours"), times, 10)
    yield Measurement("The same", "squared error", errors.pop("ours"), errors, 1)
