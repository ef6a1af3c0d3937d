import html
import json
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from tests.support.data import credit, credit_pipeline
from whyserve import InvalidInput, Result
from whyserve.presentation import saving

matplotlib.use("Agg")
ROWS = credit()[0].head(40)


@pytest.fixture(scope="module")
def result(lender):
    return Result(lender.explain("credit", ROWS))


PLOTS = {
    "waterfall": lambda found: shap.plots.waterfall(found[29], max_display=20, show=False),
    "beeswarm": lambda found: shap.plots.beeswarm(found, show=False),
    "bar": lambda found: shap.plots.bar(found, show=False),
    "bar of a row": lambda found: shap.plots.bar(found[0], show=False),
    "scatter": lambda found: shap.plots.scatter(found[:, "Income"], color=found, show=False),
    "scatter of text": lambda found: shap.plots.scatter(found[:, "Home"], show=False),
    "heatmap": lambda found: shap.plots.heatmap(found, show=False),
    "violin": lambda found: shap.plots.violin(found, show=False),
    "force": lambda found: shap.plots.force(found[0], matplotlib=True, show=False),
}


@pytest.mark.parametrize("name", PLOTS)
def test_shaps_own_plots_draw_it(result, name):
    PLOTS[name](result.to_shap())
    texts = " ".join(text.get_text() for text in pyplot.gcf().findobj(matplotlib.text.Text))
    pyplot.close("all")
    assert {"scatter of text": "owner", "force": "Home = rent"}.get(name, "Income") in texts


def test_to_shap_adds_up_to_the_models_own_score_in_column_order(result):
    found = result.to_shap()
    scores = credit_pipeline().decision_function(ROWS)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), scores, atol=1e-6)
    assert found.feature_names == [{"Assets": "Wealth"}.get(c, c) for c in ROWS if c != "Debt"]
    np.testing.assert_array_equal(found[:, "Income"].data, ROWS["Income"])


def test_to_shap_equals_shaps_own_explanation_of_several_classes(lender):
    rows, labels = load_iris(return_X_y=True, as_frame=True)
    model = LogisticRegression(max_iter=500).fit(rows, labels)
    model_id = lender.register(model, rows, background=rows[::3])
    result = Result(lender.explain(model_id, rows[::20], outputs=["0", "1", "2"]))
    ours, theirs = result.to_shap(), shap.LinearExplainer(model, rows[::3])(rows[::20])
    for field in ("values", "base_values", "data"):
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-9)
    np.testing.assert_array_equal(result.to_shap("2").values, ours[:, :, "2"].values)


@pytest.mark.parametrize(
    ("fields", "cause"), [({"top_k": 3}, "top_k"), ({"method": "tree_importance"}, "add up")]
)
def test_to_shap_refuses_what_shap_would_misdraw(lender, fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        Result(lender.explain("credit", ROWS[:1], **fields)).to_shap()


def test_it_is_the_json_with_attributes(result):
    assert result.method == result["method"] == "tree_shap"
    assert json.loads(json.dumps(result)) == pickle.loads(pickle.dumps(result)) == result
    assert repr(result) == "<Result of credit, version 1 · tree_shap: 40 explanations>"
    frame = result.to_frame()
    assert frame.query("feature == 'Age'")["value"].tolist() == ROWS["Age"].tolist()


def test_a_notebook_shows_charts(lender, result, tmp_path):
    assert "Job = freelance" in result.plot(0)._repr_svg_()
    result.plot().save(tmp_path / "all.png")
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")
    view = Result(lender.explain("credit", ROWS[:1].assign(Job='"><script>')))._repr_html_()
    assert view.count("<") == 2
    assert "<svg" in html.unescape(view)
    assert "<script>" not in html.unescape(view)


def test_a_failure_while_saving_keeps_the_earlier_file(result, tmp_path):
    def pages():
        yield result
        raise InvalidInput("a later row is bad")

    result.save(tmp_path / "out.csv")
    with pytest.raises(InvalidInput):
        saving.save(pages(), tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert len(pd.read_csv(tmp_path / "out.csv")) == 40 * 12


def test_a_picture_of_some_rows_says_so(result, tmp_path, monkeypatch):
    monkeypatch.setattr("whyserve.results.pages.MAX_DRAWN_ATTRIBUTIONS", 100)
    saving.save([result, result], tmp_path / "out.svg")
    assert "first 40 rows" in (tmp_path / "out.svg").read_text("utf-8")
