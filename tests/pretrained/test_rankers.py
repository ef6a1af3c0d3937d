"""A published cross-encoder as a ranker. The passages and their grades are model-written."""

import numpy as np
import pandas as pd
import pytest
import transformers

from tests.support.searches import measured, ndcg_by_query
from whyserve import Explainer

PASSAGES = [
    "Berlin has 3,520,031 inhabitants.",
    "Berlin is known for its museums.",
    "Water boils at 100 degrees Celsius.",
    "Water covers most of the Earth.",
    "Paris has 2,102,650 inhabitants.",
]
GRADES = {
    "Berlin population": [2, 0, 0, 0, 1],
    "boiling point of water": [0, 0, 2, 1, 0],
    "what to see in Germany": [1, 2, 0, 0, 0],
}
PAIRS = [{"text": query, "text_pair": passage} for query in GRADES for passage in PASSAGES]
ROWS = pd.DataFrame(PAIRS).assign(grade=np.concatenate([*GRADES.values()]))


@pytest.mark.parametrize("settings", [{}, {"function_to_apply": "none"}])
def test_ms_marco_is_measured_by_query_and_says_why_one_passage_is_above(settings):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    pipeline = transformers.pipeline("text-classification", name, device="cpu", **settings)
    logits = [each["score"] for each in pipeline(PAIRS, function_to_apply="none")]
    explainer = Explainer(pipeline, ROWS, target="grade", query_column="text")
    truth = ndcg_by_query(ROWS, logits, by="text").mean()
    assert measured(explainer.explain(method="performance")) == pytest.approx(truth)
    found = explainer.explain(method="permutation").importances
    assert min(entry["importance"] for entry in found) > 0.1

    (why,) = explainer.explain(PAIRS[:1], against=PAIRS[4:5]).explanations
    passage, query = why["attributions"]
    assert (query["attribution"], passage["feature"]) == (0, "text_pair")
    assert passage["attribution"] == pytest.approx(logits[0] - logits[4], abs=1e-3)
    assert max(passage["parts"], key=lambda part: part["attribution"])["text"] == "Berlin"
