"""A pipeline that reads two texts together, such as a cross-encoder."""

import numpy as np
import pandas as pd
import pytest

from tests.formats.transformers.architectures import scores_of, tiny
from tests.modalities.models import values_of
from tests.modalities.text.truth import without
from tests.support.truth import shapley_values
from whyserve import Explainer, WhyserveError

DATA = [
    {"text": "the film", "text_pair": "it is lovely"},
    {"text": "not good", "text_pair": "slow and awful"},
]
ROW = {"text": "was good", "text_pair": "not dull, lovely"}
ASKED = {"outputs": ["LABEL_0"], "units": "probability"}


def by_column(result):
    (explanation,) = result.explanations
    return explanation, {entry["feature"]: entry for entry in explanation["attributions"]}


@pytest.mark.parametrize(
    ("name", "data"), [("bert", DATA), ("bart", pd.DataFrame(DATA)[["text_pair", "text"]])]
)
def test_the_words_of_both_texts_play_one_game(name, data):
    pipeline = tiny(name)
    explainer = Explainer(pipeline, data)
    explanation, entries = by_column(explainer.explain([ROW], **ASKED))
    players = [(column, part) for column in ROW for part in entries[column]["parts"]]

    def row(present):
        gone = [player for player, stays in zip(players, present, strict=True) if not stays]
        return {c: without(ROW[c], [part for of, part in gone if of == c]) for c in ROW}

    truth = shapley_values(lambda masks: scores_of(pipeline, map(row, masks)), 5)
    assert explanation["prediction"] == pytest.approx(scores_of(pipeline, [ROW])[0], abs=1e-5)
    np.testing.assert_allclose([part["attribution"] for _, part in players], truth, atol=1e-5)

    explanation, entries = by_column(explainer.explain([ROW], method="deeplift", **ASKED))
    assert explanation["residual"] == pytest.approx(0, abs=1e-5)
    assert [np.count_nonzero(values_of(entries[column])) for column in ROW] == [2, 3]


@pytest.mark.parametrize(
    ("truncation", "read"), [(True, [3, 2]), ("only_first", [1, 4]), ("only_second", [4, 1])]
)
def test_each_text_is_cut_where_the_pipeline_cuts_it(truncation, read):
    pipeline = tiny("bert", truncation=truncation, max_length=8)
    row = {"text": "the film was good", "text_pair": "not dull and slow"}
    explanation, entries = by_column(Explainer(pipeline, DATA).explain([row], **ASKED))
    assert explanation["prediction"] == pytest.approx(scores_of(pipeline, [row])[0], abs=1e-5)
    found = [np.count_nonzero(values_of(entries[column])) for column in row]
    assert found == read or (truncation is True and found == read[::-1])


def test_a_second_text_is_never_dropped():
    pipeline = tiny("bert")
    with pytest.raises(WhyserveError, match="single texts"):
        Explainer(pipeline, ["the film", "not good"]).explain([ROW])
    with pytest.raises(WhyserveError, match="text_pair"):
        Explainer(pipeline, [{"query": "the film", "passage": "good"}])
