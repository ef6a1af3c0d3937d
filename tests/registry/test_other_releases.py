"""A registry that was written by other releases than those that serve it."""

import json
import pickle
import platform

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from whyserve import Unavailable, WhyserveError

ROWS = np.random.default_rng(0).normal(size=(30, 2))
LINE = LinearRegression().fit(ROWS, ROWS @ [3, 1])
SQUARES = FunctionTransformer(lambda rows: rows * np.abs(rows))  # only its pickle can run this


def rewrite(version, change):
    fields = json.loads((version.folder / "manifest.json").read_bytes())
    change(fields)
    (version.folder / "manifest.json").write_text(json.dumps(fields))


@pytest.fixture
def of_another_release(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn, "__version__", "1.2.0")
        patch.setattr(sklearn.base, "__version__", "1.2.0")
        return lab.register(LINE, ROWS), lab.register(make_pipeline(SQUARES, LINE), ROWS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
class TestAnotherScikitLearn:
    def test_it_is_served_if_it_predicts_the_same(self, lab, of_another_release):
        [explained] = lab.explain(of_another_release[0], [[2, 5]])["explanations"]
        assert explained["prediction"] == pytest.approx(11)

    @pytest.mark.parametrize(
        ("member", "changed"),
        [
            ("__setstate__", lambda self, state: pickle.loads(b"csklearn.gone\nThing\n.")),
            ("predict", lambda self, rows: self.renamed_),
            ("predict", lambda self, rows: np.zeros(len(rows))),
        ],
    )
    def test_or_its_weights_answer_or_both_are_named(
        self, lab, of_another_release, monkeypatch, member, changed
    ):
        monkeypatch.setattr(LinearRegression, member, changed)
        both = f"scikit-learn 1.2.0, and this is {sklearn.__version__}"
        with pytest.raises(WhyserveError, match=both):
            lab.explain(of_another_release[1], [[2, 5]])
        result = lab.explain(of_another_release[0], [[2, 5]])
        assert result["explanations"][0]["prediction"] == pytest.approx(11)
        assert "parsed trees or weights answer" in result["warnings"][0]


def test_bytecode_of_another_python_is_never_run(lab):
    own = make_pipeline(FunctionTransformer(lambda rows: rows * 2), LINE)
    for model_id, model in (("own", own), ("stock", LINE)):
        version = lab.registry.register(model_id, model, ROWS)
        rewrite(version, lambda fields: fields.update(python="3.9.1"))
    assert lab.explain("stock", [[2, 5]])["explanations"][0]["prediction"] == pytest.approx(11)
    with pytest.raises(Unavailable, match=f"Python 3.9.1, and this is {platform.python_version()}"):
        lab.explain("own", [[2, 5]])
