"""Steps that the browser tests share."""

from playwright.sync_api import expect


def settled(page):
    expect(page.locator("#output .card").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page


def chart(page, kind):
    return page.locator(f"figure[data-kind={kind}]").first


def control(page, label):
    return page.get_by_label(label, exact=True)


def copied(page, language):
    page.get_by_role("button", name=f"Copy as {language}").click()
    expect(page.get_by_text(f"Copied as {language}")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")
