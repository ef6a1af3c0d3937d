"""Steps that the browser tests share."""

import os
import subprocess
import sys

from playwright.sync_api import expect


def settled(page):
    expect(page.locator("#output .card").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page


def chart(page, kind):
    return page.locator(f"figure[data-kind={kind}]").first


def control(page, label):
    return page.get_by_label(label, exact=True)


def in_a_terminal(program):
    """What a Python program prints where pandas has 80 columns."""
    env = os.environ | {"COLUMNS": "80", "LINES": "24"}
    return subprocess.check_output([sys.executable, "-c", program], text=True, env=env)


def upload(page, table, name="rows.csv"):
    content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.locator(".dropzone input").set_input_files(file)


def tab(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    return page


def copied(page, language):
    page.get_by_role("button", name=f"Copy as {language}").click()
    expect(page.get_by_text(f"Copied as {language}")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def try_it_out(page, path):
    operation = page.locator(f".opblock-post:has([data-path='{path}'])")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    return operation


def execute(page, operation):
    with page.expect_response(lambda response: response.request.method == "POST") as waiting:
        operation.get_by_role("button", name="Execute").click()
    return waiting.value
