"""A forecaster in the explorer."""

import pytest
from playwright.sync_api import expect

from tests.web.pages import chart, control, settled


@pytest.mark.slow
def test_a_forecast_is_explained_by_the_chosen_axis(explorer):
    page = explorer("demand")
    expect(chart(page, "heatmap")).to_contain_text("series=temp")
    control(page, "Explain by").select_option(label="3 × lag")
    expect(chart(page, "outputs")).to_contain_text("lag=-3..-1")
    page.reload()
    expect(chart(settled(page), "waterfall")).to_contain_text("day 1")
    expect(chart(page, "waterfall")).to_contain_text("lag=-6..-4")
    expect(control(explorer("penguins"), "Explain by")).to_be_hidden()
