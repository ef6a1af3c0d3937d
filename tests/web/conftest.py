import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.pages import settled

PATIENCE_MS = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Chromium asks its maker's servers all the same, so it may resolve no name but loopback's.
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it complains in the console, or asks another server."""
    faults = []

    def open_page(server, path, width=1280, refusals=()):
        def on_console(message):
            expected = any(str(status) in message.text for status in refusals)
            if message.type in ("error", "warning") and not expected:
                faults.append(message.text)

        def on_request(route):
            if route.request.url.startswith(f"{server.url}/"):
                return route.continue_()
            faults.append(route.request.url)
            return route.abort()

        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.route("**/*", on_request)
        page.goto(server.url + path)
        return page

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield open_page
    assert faults == []


@pytest.fixture
def explorer(visit, demo_server):
    """Opens a view of a demo model."""

    def open_view(model, view="row", **how):
        return settled(visit(demo_server, f"/#model={model}&view={view}", **how))

    return open_view
