"""What a newcomer reads in the explorer, and what it offers them, on the demo's models."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.web.pages import chart, control, copied, in_a_terminal, settled


def choices(page, label):
    return control(page, label).locator("option:enabled").all_text_contents()


def having(**settings):
    return f"&with={quote(json.dumps(settings))}"


@pytest.mark.parametrize(
    ("method", "sentences"),
    [
        ("shap_interactions", ["Effects are in log-odds. A positive one raises", "10 of 1"]),
        pytest.param(
            "counterfactual", ["The cost says", "own, in log-odds"], marks=pytest.mark.slow
        ),
        pytest.param("anchors", ["Coverage is how", "Precision is how"], marks=pytest.mark.slow),
    ],
)
def test_the_chart_comes_first_and_each_figure_has_a_sentence(explorer, method, sentences):
    page = explorer("cancer", f"change{having(method=method)}")
    assert page.locator("#output .card").first.evaluate("card => card.tagName") == "FIGURE"
    for sentence in sentences:
        expect(page.locator("#output")).to_contain_text(sentence)
    assert page.locator("tbody tr").count() <= 10


def test_gradient_methods_are_compared_from_the_background_and_beat_chance(explorer):
    page = explorer(
        "penguins-senet",
        f"compare{having(methods=['deeplift', 'integrated_gradients', 'deep_shap'])}",
    )
    rows = control(page, "Cost and faithfulness").locator("tbody tr").all_inner_texts()
    *areas, chance = (float(row.split("\t")[1].split()[0]) for row in rows)
    assert len(areas) == 3
    assert max(areas) < chance
    assert sum("the background's mean" in row for row in rows) == 2
    expect(page.get_by_text("can't all be given the same reference")).to_be_visible()


def test_an_overlay_has_a_colour_scale_and_the_number_of_each_region(explorer):
    page = explorer("digit-pictures")
    control(page, "Method").select_option("exact_shap")
    control(page, "Reasons").select_option(label="what raised it")
    first = page.locator("ol li").first.inner_text()
    overlay = chart(settled(page), "overlay")
    expect(overlay.locator(".role-legend")).to_contain_text("Attribution (margin) of a region")
    page.get_by_text("Values", exact=True).click()
    listed = re.findall(r"region (\d+)", control(page, "Values").inner_text())
    assert re.search(r"Region (\d+)", first)[1] in listed
    assert set(overlay.locator(".role-mark text").all_text_contents()) == set(listed)


def test_no_choice_is_offered_that_can_only_fail(explorer):
    page = explorer("penguins")
    control(page, "Units").select_option(label="probability")
    control(page, "Method").select_option("tree_shap")
    assert choices(page, "Units") == ["margin"]
    expect(settled(page).locator(".facts")).to_contain_text("tree_shapUnitsmargin")

    page = explorer("diabetes", f"model{having(method='feature_selection')}")
    assert choices(page, "metric") == ["automatic", "r2", "rmse", "mae", "prediction_change"]
    assert choices(page, "rank_by") == ["permutation"]


@pytest.mark.slow
def test_advised_groups_are_taken_with_one_click(explorer):
    page = explorer("cancer", f"model{having(method='permutation')}")
    expect(page.locator(".warning", has_text="correlated")).not_to_contain_text("{")
    page.get_by_role("button", name="Group them").click()
    expect(chart(page, "importance")).to_contain_text("mean radius group")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "view", "figure"),
    [
        ("diabetes", "model", lambda result: result["importances"][0]["importance"]),
        ("penguins", "change", lambda result: result["counterfactuals"][0]["plans"][0]["cost"]),
        ("penguins", "compare", lambda result: result["methods"][0]["deletion"]["area"]),
        (
            "reviews",
            "row",
            lambda result: result["explanations"][0]["attributions"][0]["parts"][0]["attribution"],
        ),
    ],
)
def test_the_copied_python_prints_the_pages_numbers(explorer, model, view, figure):
    page = explorer(model, view)
    page.get_by_text("Request", exact=True).click()
    program = f"{copied(page, 'Python')}\nimport json; print(json.dumps(result))"
    *lines, last = in_a_terminal(program).splitlines()
    numbers = map(float, re.findall(r"-?\d+\.\d+(?:e-\d+)?", "\n".join(lines)))
    assert pytest.approx(figure(json.loads(last)), abs=1e-5) in numbers
    assert max(map(len, lines)) <= 80
