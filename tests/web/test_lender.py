"""The explorer on a lender's model: two versions, a decision on the first class, and a log."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

from tests.support.servers import Server
from tests.web.pages import chart, control, execute, settled, tab, try_it_out, upload
from whyserve import Client, Registry

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"debt": RNG.uniform(0, 90, 2_000).round(1), "since": RNG.integers(1990, 2024, 2_000)}
)
LABELS = np.where(TABLE["debt"] + RNG.normal(0, 15, 2_000) > 55, "bad", "good")
MODELS = [
    LogisticRegression(C=c, max_iter=999).fit(TABLE[:rows], LABELS[:rows])
    for c, rows in ((1, 2_000), (1, 30))
]
DECISION = {
    "output": "bad",
    "threshold": 0.3,
    "above": "decline",
    "below": "approve",
    "adverse": "above",
}
LOGGED = TABLE[:60].assign(
    loan=[f"L{at:02}" for at in range(60)],
    decided=pd.date_range("2026-03-04", periods=60, freq="8h"),
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("lender"))
    for model in MODELS:
        registry.register("loans", model, TABLE[:300], decision=DECISION, id_column="loan")
    with Server(registry.path) as server, Client(server.url) as client:
        client.explain("loans", LOGGED, record=True, reasons={}, time_column="decided")
        yield server


@pytest.fixture
def explorer(visit, server):
    return lambda view, **how: settled(visit(server, f"/#model=loans&view={view}", **how))


def saved(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_text()


def test_a_batch_explains_the_decisions_class_and_its_report_has_every_row(explorer):
    page = explorer("batch")
    upload(page, TABLE)
    expect(chart(page, "importance")).to_contain_text("Importance for “bad”")
    report = saved(page, "HTML report")
    assert re.findall(r"<td>Row (\d+)</td>", report) == [*map(str, range(2_000))]
    assert "Each of the 2,000 explanations has a line" in report


def test_a_bad_cell_has_the_same_line_when_it_is_refused_and_when_it_is_skipped(explorer):
    page, table = explorer("batch", refusals=[422]), TABLE[:20].astype(object)
    table.iloc[7, 0] = "tbc"
    upload(page, table)
    expect(page.get_by_role("alert")).to_contain_text("Line 9 of the file, debt")
    page.get_by_role("button", name="Skip bad rows").click()
    expect(page.locator("tr", has_text="Row 7")).to_contain_text("Line 9 of the file, debt")
    expect(page.locator(".warning", has_text="Skipped")).to_contain_text("Row 7: ")


@pytest.mark.parametrize(("name", "said"), [("a.pdf", "Choose a CSV"), ("a.xlsx", "It is damaged")])
def test_a_wrong_file_is_refused_in_plain_words(explorer, name, said):
    page = explorer("batch", refusals=[422])
    upload(page, b"%PDF-1.4", name)
    expect(page.get_by_role("alert")).to_contain_text(said)


def test_versions_name_and_link_the_recorded_rows_and_the_stored_ones(explorer):
    page = explorer("versions")
    old, new = (model.predict_proba(TABLE[:60])[:, 0] >= 0.3 for model in MODELS)
    link = control(page, "From version 1 to 2").get_by_role("link").first
    loan = link.inner_text()
    assert loan in set(LOGGED["loan"][old != new])
    link.click()
    expect(control(page, "debt")).to_have_value(f"{LOGGED.set_index('loan')['debt'][loan]:g}")
    control(tab(page, "Versions"), "Rows").select_option(label="200 stored")
    control(settled(page), "Find in this table").fill("Sample 17 ")
    page.get_by_role("link", name="Sample 17", exact=True).click()
    expect(control(page, "Start from")).to_have_value("16")


def test_decisions_turn_both_ways_and_all_decisions_forgets_the_search(explorer):
    page = explorer("log", refusals=[404])
    first = control(page, "Decisions").get_by_role("link").first
    for button, newest in ("Older", "L51"), ("Older", "L43"), ("Newer", "L51"):
        page.get_by_role("button", name=button).click()
        expect(first).to_have_text(newest)
    control(page, "Id").fill("L00")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="L00").click()
    assert "4 March 2026" in saved(page, "Save the notice")  # when it was decided, not recorded
    page.get_by_role("link", name="All decisions").click()
    expect(first).to_have_text("L59")
    expect(control(page, "Id")).to_have_value("")


def test_weeks_start_on_monday(explorer):
    page = explorer("log", refusals=[404])
    control(page, "Measure by").select_option("week")
    weeks = control(page, "Drift").get_by_role("button")
    expect(weeks).to_have_text(["2026-03-02", "2026-03-09", "2026-03-16", "2026-03-23"])


def test_years_have_no_comma_and_rounding_is_no_value(explorer):
    page = explorer("row")
    control(page, "since").fill("1900")
    expect(page.get_by_text("Outside the stored sample: 1990 to 2023.")).to_be_visible()
    expect(settled(page).locator(".facts")).to_contain_text(re.compile("Residual0Answered"))
    expect(control(tab(page, "About"), "Columns")).to_contain_text("1990 to 2023")
    control(tab(page, "Overall"), "Feature").select_option(label="since")
    expect(chart(page, "dependence")).to_contain_text("2010")


def test_a_spec_can_be_typed_in_swagger(visit, server, tmp_path):
    skops.io.dump(MODELS[0], model := tmp_path / "model.skops")
    TABLE[:50].to_csv(data := tmp_path / "rows.csv", index=False)
    operation = try_it_out(page := visit(server, "/docs"), "/models/{id}/versions")
    operation.locator("[data-param-name=id] input").fill("typed")
    for name, file in ("model", model), ("data", data):
        operation.locator(f"[data-property-name={name}] input[type=file]").set_input_files(file)
    spec = operation.locator("[data-property-name=spec] input[type=text]")
    spec.press("Control+a")
    spec.press_sequentially(json.dumps({"id_column": "loan"}), delay=20)
    page.wait_for_timeout(500)  # Swagger UI takes what was typed only after a pause
    assert execute(page, operation).json()["id_column"] == "loan"
