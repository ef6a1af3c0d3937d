"""What the charts say, from their data and from the pictures as they are drawn."""

import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.presentation.hostile import CLOSER, FORMULA, MARKUP, QUOTES
from whyserve.core.wording import number
from whyserve.presentation import reports
from whyserve.presentation.charts.labels import shortened
from whyserve.presentation.wording import with_error

SVG = "{http://www.w3.org/2000/svg}"
SAMPLED = {"method": "kernel_shap", "options": {"max_evaluations": 2000}}


def charts(result, kind=None):
    specs = json.loads(reports.render(result, "charts"))["charts"]
    return [spec for spec in specs if kind in (None, spec["usermeta"]["kind"])]


def notes(spec):
    return " ".join(spec["title"]["subtitle"])


def picture(result):
    return ElementTree.fromstring(reports.render(result, "svg"))


def words(svg):
    return [text for element in svg.iter(f"{SVG}text") for text in element.itertext()]


@pytest.mark.parametrize("fields", [{}, {"top_k": 3}, SAMPLED, {"method": "lime"}])
def test_a_waterfall_leads_from_the_base_value_to_the_prediction(credit, fields):
    result = credit(1, **fields)
    (explanation,), (spec,) = result["explanations"], charts(result, "waterfall")
    bars = spec["data"]["values"]
    assert (bars[0]["end"], bars[-1]["end"]) == (
        explanation["base_value"],
        explanation["prediction"],
    )
    assert [bar["start"] for bar in bars[1:]] == pytest.approx([bar["end"] for bar in bars[:-1]])
    for bar, entry in zip(bars[1:], explanation["attributions"], strict=False):
        assert bar["end"] - bar["start"] == pytest.approx(entry["attribution"])
        assert bar["high"] - bar["low"] == pytest.approx(2 * 1.96 * (entry["stderr"] or 0))


def test_drawn_bars_are_as_long_as_their_attributions(credit):
    result = credit(1, top_k=5)
    bars = [
        path for path in picture(result).iter(f"{SVG}path") if " = " in path.get("aria-label", "")
    ]
    lengths = []
    for bar in bars:
        xs = [float(x) for x, _ in re.findall(r"(-?[\d.]+),(-?[\d.]+)", bar.get("d"))[::1]]
        lengths.append(max(xs) - min(xs))
    values = np.array([entry["attribution"] for entry in result["explanations"][0]["attributions"]])
    np.testing.assert_allclose(
        lengths / np.max(lengths), abs(values) / abs(values).max(), atol=0.01
    )
    assert [bar.get("fill") == "#d55e00" for bar in bars] == (values > 0).tolist()


def test_slopes_are_never_stacked(credit):
    result = credit(1, method="lime", options={"neighborhood": "gaussian", "samples": 200})
    (spec,) = charts(result)
    assert spec["usermeta"]["kind"] == "slopes"
    assert {bar["start"] for bar in spec["data"]["values"]} == {0}


def test_a_summary_has_bars_a_beeswarm_and_a_dependence_plot_for_each_feature(credit):
    result = credit(50, summarize=True)
    frame = reports.to_frame(result)
    means = frame["attribution"].abs().groupby(frame["feature"]).mean().sort_values(ascending=False)
    bars, swarm, *dependences = charts(result)
    assert [bar["end"] for bar in bars["data"]["values"]] == pytest.approx(means.tolist())
    assert sorted(dot["attribution"] for dot in swarm["data"]["values"]) == sorted(
        frame["attribution"]
    )
    assert [spec["usermeta"]["feature"] for spec in dependences] == means.index.tolist()
    (income,) = (spec for spec in dependences if spec["usermeta"]["feature"] == "Income")
    known = frame[frame["feature"] == "Income"].dropna(subset="value")
    drawn = [[dot["value"], dot["attribution"]] for dot in income["data"]["values"]]
    assert drawn == known[["value", "attribution"]].to_numpy().tolist()
    assert f"Not drawn: {50 - len(known)} row" in notes(income)


def test_charts_say_what_they_leave_out(credit, digits):
    many = credit(600, top_k=2)
    assert "300 rows, out of 600" in notes(charts(many, "beeswarm")[0])
    assert "only its top 2" in notes(charts(many, "beeswarm")[0])
    page = credit(10) | {"page": {"offset": 0, "limit": 10, "total": 5000, "next": "/next"}}
    assert "one page of the job's 5,000" in notes(charts(page, "beeswarm")[0])
    assert re.search(r"Only 4 of \d+ outputs", notes(charts(digits(30))[0]))


def test_the_selection_curve_has_the_results_points(credit):
    result = credit(method="feature_selection", options={"references": 2})
    (spec,) = charts(result, "selection")
    drawn = [(point["features"], point["score"]) for point in spec["data"]["values"]]
    assert drawn == [(point["features"], point["score"]) for point in result["details"]["curve"]]
    text = " ".join(words(picture(result)))
    assert f"{len(result['details']['selected'])} of 13 features selected" in text
    assert "not retrained" in text


@pytest.mark.parametrize(
    ("shape", "channels"), [((8, 8), ()), ((1, 8, 8), (0,)), ((2, 4, 8), (0,)), ((8, 4, 2), (2,))]
)
def test_a_heat_map_is_laid_out_like_its_input(digits, shape, channels):
    result = digits(1, shape)
    (spec,) = charts(result, "heatmap")
    expected = np.sum(result["explanations"][0]["attributions"][0]["elements"], axis=channels)
    drawn = np.full(expected.shape, np.nan)
    for cell in (spec.get("hconcat") or spec["vconcat"])[1]["data"]["values"]:
        drawn[cell["y"], cell["x"]] = cell["value"]
    np.testing.assert_allclose(drawn, expected)


def test_a_large_image_is_drawn_in_blocks_that_keep_its_total(digits):
    result = json.loads(json.dumps(digits(1, (8, 8))))
    image = np.random.default_rng(0).random((3, 130, 100))
    result["explanations"][0]["attributions"][0] |= dict.fromkeys(
        ["value", "elements"], image.tolist()
    )
    (spec,) = charts(result)
    cells = spec["hconcat"][1]["data"]["values"]
    assert len(cells) <= 64 * 64
    assert sum(cell["value"] for cell in cells) == pytest.approx(image.sum())
    assert "Each cell sums 3 × 2 elements" in notes(spec)


@pytest.mark.parametrize("rows", [1, 20])
def test_names_stay_text_in_an_svg(hostile, rows):
    svg = picture(hostile(rows, summarize=rows > 1))
    tags = {element.tag.removeprefix(SVG) for element in svg.iter()}
    assert not tags & {"script", "img", "image", "b", "i", "a", "foreignObject"}
    for name in (MARKUP, FORMULA, QUOTES, CLOSER[:20]):
        assert any(text.startswith(name) for text in words(svg))


def test_characters_that_xml_forbids_do_not_break_a_picture(credit):
    result = credit(1) | {"warnings": ["bell\x07"]}
    result["explanations"][0]["output"] = "null\x00"
    result["explanations"][0]["attributions"][0] |= {"feature": "a\x1b\ufffeb", "value": "x" * 9999}
    assert any(text.startswith("a b = xxx") for text in map(_spaced, words(picture(result))))


def _spaced(text):
    return " ".join(text.split())


def test_a_png_is_the_svg_at_twice_the_size_with_its_model_and_method(credit):
    result = credit(1)
    svg, image = picture(result), Image.open(io.BytesIO(reports.render(result, "png")))
    assert image.size == (2 * int(svg.get("width")), 2 * int(svg.get("height")))
    assert {(0xD5, 0x5E, 0), (0, 0x72, 0xB2)} <= {
        c for _, c in image.convert("RGB").getcolors(2**16)
    }
    assert f"{result['model']['id']}, version 1 · tree_shap" in words(svg)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (number(1234567.891), "1,234,568"),
        (number(-0.000012345), "−1.23e−05"),
        (number(-0.0, sign="+"), "0"),
        (with_error(0.5, None), "+0.5"),
        (with_error(1.5, 0.00245), "+1.5000 ± 0.0048"),
        (with_error(-1234.56, 60), "−1,235 ± 118"),
        (with_error(0.25, 1e-9), "+0.25 ± 2e−09"),
        (with_error(0.25, 1.9e-16), "+0.25"),
    ],
)
def test_numbers_read_well(text, expected):
    assert text == expected


@pytest.mark.parametrize("limit", [24, 40])
def test_a_shortened_label_keeps_its_numbers_whole_and_its_name_apart(limit):
    names = [f"{which} concave points of the nuclei" for which in ("mean", "worst")]
    labels = [f"{names[0]} = 0.05598", f"{names[1]} = 0.05598", f"0.125 < {names[0]} ≤ 0.25"]
    first, second, third = shortened(labels, limit)
    assert first != second
    assert first.endswith(" = 0.05598")
    assert re.fullmatch(r"0\.125 < .* ≤ 0\.25", third)


def test_a_shortened_label_is_not_taken_for_a_column_that_is_not_drawn():
    names = [
        f"customer_{what}_balance_in_the_last_{days}_days"
        for what in ("low", "high")
        for days in (3, 30, 300)
    ]
    for name in names:
        (short,) = shortened([name], 24, among=names)
        pattern = ".*".join(short.split("…"))
        assert [other for other in names if re.fullmatch(pattern, other)] == [name]
        assert len(short) <= 24


def test_rounding_is_drawn_as_zero_but_a_small_model_keeps_its_numbers(credit):
    result = json.loads(json.dumps(credit(1, top_k=3)))
    (explanation,) = result["explanations"]
    explanation["attributions"][2] |= {"attribution": 2e-16, "value": 3e-17}
    sent = json.loads(reports.render(result, "charts"))
    assert sent["explanations"] == result["explanations"]
    assert sent["charts"][0]["data"]["values"][3]["tip"].endswith(" = 3e-17: 0")

    explanation |= {"prediction": 1e-15, "base_value": 8e-16, "rest": 0.0, "residual": 0.0}
    del explanation["attributions"][:2]
    assert charts(result)[0]["data"]["values"][1]["text"] == "+2e−16"
