import asyncio
import json

import numpy as np
import pytest
from pandas import DataFrame
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.support import data
from tests.support.lab import as_json, attributions
from whyserve.api.replies import pages_response
from whyserve.core.errors import InvalidInput, TimedOut, TooLarge
from whyserve.engine.request import parse_body
from whyserve.service.compare.methods import compare
from whyserve.service.compare.schema import CompareRequest, Comparison
from whyserve.service.compare.versions import compare_versions

TABLE = np.random.default_rng(0).normal(size=(60, 4))
GAUSSIAN = {"method": "lime", "options": {"neighborhood": "gaussian", "standardize": False}}


def compared(lab, model_id, rows, **fields):
    request = parse_body(CompareRequest, {"model_id": model_id, "instances": rows, **fields})
    text = b"".join(asyncio.run(compare(lab.service, request)))
    Comparison.model_validate_json(text)
    result = json.loads(text)
    assert set(result) == set(Comparison.model_fields)
    return result


@pytest.fixture
def linear(lab):
    model = LinearRegression().fit(TABLE, TABLE @ [1, -2, 4, 3])
    return lab.register(model, TABLE, background=np.zeros((1, 4)))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_has_the_curve_and_areas_of_the_closed_form(lab, linear, sign):
    result = compared(lab, linear, [[sign] * 4], methods=["linear_shap"])
    deletion, curve = result["methods"][0]["deletion"], np.array([6, 2, -1, -2, 0])
    assert result["masked"] == [0, 1, 2, 3, 4]
    assert deletion["curve"] == pytest.approx(curve)
    assert deletion["predictions"][0] == pytest.approx(sign * curve)
    assert deletion["area"] == pytest.approx(np.trapezoid(curve, dx=0.25))
    assert result["random"]["area"] == pytest.approx(3)
    assert result["random"]["stderr"] == pytest.approx(0, abs=1e-9)


def test_real_applicants_by_the_default_methods(lab):
    table, pipeline = data.credit()[0], data.credit_pipeline()
    rows, background = table.iloc[[0, 2, 29]], table[100:120]
    model_id = lab.register(pipeline, table, background=background)
    result = compared(lab, model_id, as_json(rows))

    found = {entry["label"]: entry for entry in result["methods"]}
    assert list(found) == ["tree_shap", "kernel_shap", "lime"]
    values = {}
    for name, entry in found.items():
        alone = lab.explain(model_id, rows, method=name)
        values[name] = attributions(alone)
        assert entry["options"] == alone["options"]
        beside = attributions(alone | {"explanations": entry["explanations"]})
        assert beside.to_numpy() == pytest.approx(values[name].to_numpy())
        assert entry["deletion"]["area"] < result["random"]["area"]
        assert entry["seconds"] > 0
    assert found["kernel_shap"]["evaluations"] > 100 * found["tree_shap"]["evaluations"] > 0

    exact, lime = values["tree_shap"].abs(), values["lime"].abs()
    ranks = [spearmanr(exact.iloc[at], lime.iloc[at]).statistic for at in range(3)]
    tops = [
        exact.iloc[at].nlargest(4).index.isin(lime.iloc[at].nlargest(4).index) for at in range(3)
    ]
    assert result["agreement"][1] == {
        "methods": ["tree_shap", "lime"],
        "spearman": pytest.approx(np.mean(ranks)),
        "top_overlap": pytest.approx(np.mean(tops)),
    }

    own = values["tree_shap"].iloc[1]
    order, expected = (own * np.sign(own.sum())).sort_values(ascending=False).index, []
    for count in result["masked"]:
        mixed = background.assign(**rows.iloc[1][order[count:]])
        expected.append(pipeline.decision_function(mixed).mean())
    assert found["tree_shap"]["deletion"]["predictions"][1] == pytest.approx(expected)


def test_slopes_are_masked_by_size_and_say_so(lab, linear):
    result = compared(lab, linear, [[40, 10, 1, 2]], methods=["auto", GAUSSIAN])
    exact, slopes = result["methods"]
    assert (exact["label"], exact["method"], exact["warnings"]) == ("auto", "linear_shap", [])
    assert slopes["label"] == "lime (neighborhood=gaussian, standardize=false)"
    assert slopes["deletion"]["curve"] == pytest.approx([30, 26, 20, 40, 0])
    assert "by size" in slopes["warnings"][0]
    assert result["agreement"][0]["spearman"] == pytest.approx(-1)


def test_top_k_shortens_the_lists_but_not_the_judging(lab, linear):
    fields = {"methods": ["linear_shap", GAUSSIAN]}
    full = compared(lab, linear, [[40, 10, 1, 2]], **fields)
    short = compared(lab, linear, [[40, 10, 1, 2]], top_k=2, **fields)
    assert len(short["methods"][0]["explanations"][0]["attributions"]) == 2
    assert short["methods"][0]["deletion"] == full["methods"][0]["deletion"]
    assert short["agreement"][0]["top_overlap"] == 0


def test_rounding_breaks_no_tie_between_exact_methods(lab, linear):
    methods = ["linear_shap", "exact_shap"]
    tied = compared(lab, linear, [[1.2, 0.6, 0.3, 0.1]], methods=methods, top_k=2)["agreement"][0]
    assert (tied["spearman"], tied["top_overlap"]) == pytest.approx((1, 1))
    assert compared(lab, linear, [[0] * 4], methods=methods)["agreement"][0]["spearman"] is None


def test_each_output_and_group_is_masked_in_its_own_order(lab):
    model = LogisticRegression().fit(TABLE, TABLE[:, :3].argmax(axis=1))
    fields = {"outputs": ["2", "0"], "units": "probability", "groups": {"pair": ["x1", "x3"]}}
    model_id, rows = lab.register(model, TABLE), TABLE[:2].tolist()
    result = compared(lab, model_id, rows, methods=["exact_shap"], **fields)
    curves = np.array(result["methods"][0]["deletion"]["predictions"])
    assert result["masked"] == [0, 1, 2, 3]
    assert curves[:, 0] == pytest.approx(model.predict_proba(rows)[:, [2, 0]].ravel())
    alone = compared(lab, model_id, rows[1:], methods=["exact_shap"], **fields | {"outputs": ["0"]})
    assert alone["methods"][0]["deletion"]["predictions"][0] == pytest.approx(curves[3])


def test_a_wide_model_has_a_curve_of_few_points(lab):
    table = np.random.default_rng(0).normal(size=(20, 200))
    model_id = lab.register(LinearRegression().fit(table, table[:, 0]), table)
    result = compared(lab, model_id, table[:1].tolist(), methods=["auto"])
    assert (len(result["masked"]), result["masked"][-1]) == (33, 200)
    assert result["methods"][0]["deletion"]["area"] < result["random"]["area"]


@pytest.mark.parametrize(
    ("methods", "loc", "message"),
    [
        ([], ["methods"], "at least 1"),
        (["lime"] * 9, ["methods"], "at most 8"),
        (["lime", "lime"], ["methods", 1], "repeats"),
        (["lime", "shap"], ["methods", 1, "method"], "single rows are auto, linear_shap"),
        (["permutation"], ["methods", 0, "method"], "single rows are"),
        (["lime", "tree_shap"], ["methods", 1, "method"], "can't explain this"),
        ([{"method": "lime", "options": {"x": 1}}], ["methods", 0, "options", "x"], "no such"),
        (
            ["auto", {"method": "kernel_shap", "options": {"max_evaluations": 1}}],
            ["methods", 1, "options", "max_evaluations"],
            "at least",
        ),
    ],
)
def test_a_bad_method_is_pointed_at(lab, linear, methods, loc, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        compared(lab, linear, [[1] * 4], methods=methods)
    assert refusal.value.errors[0]["loc"] == loc


def test_its_limits_and_timeout_hold(lab, linear):
    with pytest.raises(TooLarge, match="1,000 rows"):
        compared(lab, linear, [[1] * 4] * 1001)
    with pytest.raises(TooLarge, match="model predictions"):
        heavy = [
            {"method": "lime", "options": GAUSSIAN["options"] | {"samples": 2**20, "scale": s}}
            for s in (1, 2)
        ]
        compared(lab, linear, [[1] * 4] * 1000, methods=heavy)
    with pytest.raises(TimedOut, match="fewer rows or methods"):
        compared(lab, linear, TABLE.tolist(), timeout_s=1e-6)


def test_methods_give_the_same_answer_in_several_parts(lab, linear, monkeypatch):
    def numbers():
        found = compared(lab, linear, TABLE[:7].tolist(), methods=["auto", "exact_shap"], top_k=2)
        return [
            [each["instance"], each["rest"], *(a["attribution"] for a in each["attributions"])]
            for method in found["methods"]
            for each in method["explanations"]
        ]

    at_once = numbers()
    monkeypatch.setattr("whyserve.service.compare.method_run.CHUNK_VALUES", 8)
    assert np.shape(at_once) == (14, 4)
    np.testing.assert_allclose(numbers(), at_once, atol=1e-12)


@pytest.fixture
def two_versions(lab):
    """The second lacks a column, so its rows are cut into other parts than the first's."""
    table = DataFrame(TABLE, columns=list("abcd"))
    for weights in ([1, -2, 4, 3], [2, -2, 1]):
        own = table.iloc[:, : len(weights)]
        lab.registry.register(
            "m", LinearRegression().fit(own, own @ weights), own, background=own[:1] * 0
        )

    async def reply(format="json", **fields):
        body = {"model_id": "m", "instances": as_json(table), "versions": [1, 2], **fields}
        pages = await compare_versions(lab.service, parse_body(CompareRequest, body))
        response = await pages_response(pages, format, lab.service.workers)
        pieces = getattr(response, "body_iterator", None)
        return b"".join([piece async for piece in pieces]) if pieces else response.body

    return lambda **fields: asyncio.run(reply(**fields))


def test_versions_are_compared_a_page_at_a_time(two_versions, monkeypatch):
    monkeypatch.setattr("whyserve.service.service._PART_VALUES", 56)
    ids, shifts = list(range(100, 160)), TABLE * [1, 0, -3, -3]
    result = json.loads(two_versions(ids=ids))
    found = [{s["feature"]: s["shift"] for s in entry["shifts"]} for entry in result["changes"]]
    np.testing.assert_allclose(DataFrame(found)[list("abcd")], shifts, atol=1e-9)
    assert [entry["id"] for entry in result["changes"]] == result["request"]["ids"] == ids
    np.testing.assert_allclose(DataFrame(result["request"]["instances"]), TABLE)
    means = {each["feature"]: each["mean_size"] for each in result["details"]["shifts"]}
    assert means == pytest.approx(dict(zip("abcd", abs(shifts).mean(axis=0), strict=True)))
    assert result["details"]["rows"] == 60
    assert two_versions(format="csv").count(b"\n") == 1 + shifts.size
    assert len(json.loads(two_versions(format="charts", top_k=1))["changes"]) == 60


def test_a_comparison_of_versions_obeys_its_timeout(two_versions):
    with pytest.raises(TimedOut):
        two_versions(timeout_s=1e-6)
