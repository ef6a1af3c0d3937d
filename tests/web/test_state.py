"""The explorer shows, sends and applies what the user last chose, and nothing older."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.pages import chart, control, copied, settled, tab
from whyserve.demo.requests import EXPLAIN_EXAMPLES


def held_requests(page, pattern):
    """Those that match wait until the test lets them go."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_a_mistyped_number_and_its_error_outlast_a_change_of_view_and_a_reload(explorer):
    page, sent = explorer("penguins"), []
    control(page, "body_mass_g").clear()
    control(page, "body_mass_g").press_sequentially("4,500")
    expect(page.get_by_role("alert")).to_contain_text("body_mass_g: write a number")
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    for step in (lambda: tab(page, "Compare methods"), page.reload, lambda: tab(page, "Why")):
        step()
        expect(page.get_by_role("alert")).to_contain_text("body_mass_g: write a number")
        expect(control(page, "body_mass_g")).to_have_value("4,500")
        expect(control(page, "body_mass_g")).to_have_attribute("aria-invalid", "true")
    assert sent == []
    control(page, "body_mass_g").fill("4500.")
    expect(chart(page, "waterfall")).to_contain_text("body_mass_g = 4500")
    expect(control(page, "body_mass_g")).to_have_value("4500.")


def test_a_plan_is_applied_only_to_its_own_row(explorer, demo_server):
    page = explorer("penguins", "change")
    held = held_requests(page, "**/explain?*")
    with page.expect_request("**/explain?*"):
        control(page, "Start from").select_option(label="Sample 2")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    held[0].continue_()
    page.unroute("**/explain?*")
    page.get_by_role("button", name="Apply").click()

    (row,) = held[0].request.post_data_json["instances"]
    assert row == demo_server.http.get("/models/penguins").json()["samples"][1]
    (found,) = demo_server.explain("penguins", [row], method="counterfactual")["counterfactuals"]
    changes = {change["feature"]: change["to"] for change in found["plans"][0]["changes"]}
    assert json.loads(control(settled(page), "The row as JSON").input_value()) == row | changes
    expect(page.locator(".field.changed label")).to_have_text(sorted(changes, key=list(row).index))
    page.get_by_role("button", name="Undo").click()
    expect(control(page, "Start from")).to_have_value("1")


def test_on_a_phone_apply_shows_the_answer_and_what_changed(explorer):
    page = explorer("penguins", "change", width=360)
    for card in ("Question", "Row"):
        page.get_by_text(card, exact=True).click()
    plan = page.locator("td").first.inner_text()
    page.get_by_role("button", name="Apply").click()
    expect(settled(page).locator(".headline")).to_be_in_viewport(ratio=1)
    expect(page.locator(".chip.changed")).to_have_text(plan.split("; "))
    expect(page.locator(".chip.changed").first).to_be_in_viewport()


def test_the_same_image_can_be_chosen_again_after_a_sample(explorer):
    page = explorer("digit-pictures")
    three = base64.b64decode(EXPLAIN_EXAMPLES["grad_cam"]["value"]["instances"][0]["image"]["b64"])
    answer, sample = page.locator(".headline dd"), page.locator(".headline dd").inner_text()
    assert sample != "3"
    for _ in range(2):
        file = {"name": "mine.png", "mimeType": "image/png", "buffer": three}
        control(page, "Your image").set_input_files(file)
        expect(answer).to_have_text("3")
        expect(page.get_by_text("mine.png")).to_be_visible()
        expect(chart(page, "overlay").locator("image")).to_have_count(2)
        assert control(page, "Your image").input_value() == ""  # or a browser fires no change
        page.get_by_role("button", name="Sample 1", exact=True).click()
        expect(answer).to_have_text(sample)
        expect(page.get_by_text("mine.png")).to_have_count(0)


def test_the_output_of_overall_outlasts_a_reload_and_a_change_of_method(explorer):
    page = explorer("penguins", "model")
    control(page, "Output").select_option(label="Gentoo")
    for step in (
        page.reload,
        lambda: control(page, "Method").select_option("permutation"),
        page.reload,
    ):
        step()
        expect(control(settled(page), "Output")).to_have_value("Gentoo")
        expect(chart(page, "importance")).to_contain_text("Importance for “Gentoo”")


def test_a_row_is_explained_against_another_with_both_values(explorer, demo_server):
    page = explorer("penguins")
    control(page, "Method").select_option("lime")
    control(page, "Explain against").select_option(label="another row")
    expect(page.get_by_role("option", name="lime")).to_be_disabled()
    control(page, "body_mass_g").last.fill("3210")
    row, other = demo_server.http.get("/models/penguins").json()["samples"][:2]
    other["body_mass_g"] = 3210
    (truth,) = demo_server.explain("penguins", [row], background=[other])["explanations"]
    mass = next(e["attribution"] for e in truth["attributions"] if e["feature"] == "body_mass_g")
    page.reload()
    cells = control(settled(page), "Both rows").locator("tr", has_text="body_mass_g").locator("td")
    expect(cells).to_have_text(["body_mass_g", f"{row['body_mass_g']:g}", "3210", f"{mass:+.3g}"])
    expect(chart(page, "waterfall")).to_contain_text(f"body_mass_g: 3210 → {row['body_mass_g']:g}")
    page.get_by_role("button", name="Swap the two rows").click()
    expect(cells.nth(1)).to_have_text("3210")


@pytest.mark.slow
def test_a_link_that_was_cut_short_explains_no_other_row(explorer):
    page = explorer('diabetes&row={"age":41,"se')
    expect(page.get_by_role("alert")).to_contain_text("must be one JSON object")
    expect(control(page, "The row as JSON")).to_have_value('{"age":41,"se')
    control(page, "Start from").select_option(label="Sample 3")
    expect(chart(page, "waterfall")).to_be_visible()


@pytest.mark.slow
def test_an_upload_goes_on_in_another_view_and_each_job_names_its_own_file(explorer, demo_server):
    page = explorer("diabetes", "batch")
    rows = demo_server.http.get("/models/diabetes").json()["samples"]

    def send(name, count):
        lines = "\n".join(map(json.dumps, rows[:count])).encode()
        page.locator(".dropzone input").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": lines}
        )

    send("first.jsonl", 3)
    job = page.locator(".card", has_text="Job succeeded")
    expect(job).to_contain_text(re.compile("3 of 3 rows.*first.jsonl"))
    page.evaluate(
        """() => {
            const [plain, gate] = [fetch, new Promise((open) => (window.letGo = open))];
            window.fetch = async (path, how) => {
                if (how.method === "POST") await gate;
                return plain(path, how);
            };
        }"""
    )
    send("second.jsonl", 5)
    tab(tab(page, "About"), "Batch")
    expect(page.locator("#output")).to_contain_text("Sending second.jsonl")
    expect(job).to_have_count(0)
    tab(page, "About").evaluate("letGo()")
    expect(page).to_have_url(re.compile("job="))
    page.go_back()
    expect(job).to_contain_text(re.compile("5 of 5 rows.*second.jsonl"))
    page.reload()
    page.get_by_role("link", name="first.jsonl").click()
    expect(job).to_contain_text(re.compile("3 of 3 rows.*first.jsonl"))
    expect(page.locator("#output")).not_to_contain_text("second.jsonl")
    settled(page).get_by_text("Request", exact=True).click()
    assert "first.jsonl" in copied(page, "curl")
