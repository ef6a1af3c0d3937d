"""Reasons for a text are its words, and for an image its regions."""

import numpy as np
import pandas as pd
import pytest

from tests.modalities.models import IMAGE, convolutions, only, photos
from whyserve import Explainer
from whyserve.core.pixel_maps import by_pixel

WORTH = {"lovely": 2.23, "fine": 1.0, "awful": -3.0, "slow": -1.5}
TEXT = "fine and lovely but awful, slow"


def score(texts):
    return np.array([sum(w * text.count(word) for word, w in WORTH.items()) for text in texts])


def reasons_of(result, *names):
    return [tuple(each[name] for name in names) for each in result.explanations[0]["reasons"]]


def test_words_are_reasons_though_their_sum_pushes_the_other_way():
    explainer = Explainer(score, ["so lovely", "awful"])
    result = explainer.explain(TEXT, reasons={})
    assert reasons_of(result, "text", "attribution", "part") == [
        ("“lovely” in text raised the score for y", pytest.approx(2.23), {"start": 9, "end": 15}),
        ("“fine” in text raised the score for y", pytest.approx(1), {"start": 0, "end": 4}),
    ]
    frame = result.to_frame().dropna(subset="reason")
    assert dict(zip(frame["value"], frame["reason"], strict=True)) == {"lovely": 1, "fine": 2}
    wide = explainer.transform([TEXT], reasons={"direction": "decrease", "count": 2}).to_pylist()
    assert [wide[0][f"reason_{n}_attribution"] for n in (1, 2)] == pytest.approx([-3, -1.5])


def test_words_compete_with_columns_and_a_coded_column_gives_one_reason():
    data = pd.DataFrame({"review": ["so lovely", "awful"], "stars": [0, 0], "age": [0, 0]})
    row = [{"review": TEXT, "stars": 2, "age": -1}]

    def reasons(wording, **asked):
        explainer = Explainer(
            lambda rows: score(rows["review"]) + rows["stars"] + rows["age"],
            data,
            free_text=["review"],
            reasons=wording,
        )
        return [value for (value,) in reasons_of(explainer.explain(row, reasons=asked), "value")]

    assert reasons({"stars": {"code": "A"}, "age": {"code": "A"}}, exclude=["age"]) == [
        "lovely",
        2,
        "fine",
    ]
    assert reasons({"review": {"code": "R"}}) == ["lovely", 2]
    assert reasons({"review": {"code": "R"}}, one_per_code=False) == ["lovely", 2, "fine"]


@pytest.mark.parametrize(
    "asked", [{"method": "deeplift"}, {"method": "exact_shap", "options": {"segments": 6}}]
)
def test_an_images_reasons_are_its_regions(asked):
    explainer = Explainer(convolutions(), photos(), image=IMAGE)
    found = []
    for direction in ("increase", "decrease"):
        result = explainer.explain(
            photos()[1], reasons={"direction": direction, "count": 20}, **asked
        )
        found += reasons_of(result, "attribution", "part", "value")
    _, entry = only(result)
    assert sum(value for value, _, _ in found) == pytest.approx(entry["attribution"], abs=1e-6)
    for value, part, name in found:
        left, top, right, bottom = part["box"]
        if "segment" in part:
            assert value == entry["parts"][part["segment"]]["attribution"]
        else:
            assert value == pytest.approx(by_pixel(entry)[top:bottom, left:right].sum())
        assert ("left" in name) == (left + right < 16)
        assert ("top" in name) == (top + bottom < 16)
