"""A generated answer and its sources in the explorer."""

import pytest
from playwright.sync_api import expect

from tests.modalities.generation.models import ROW, parts_of, tiny
from tests.support.servers import Server
from tests.web.pages import control, settled
from whyserve import Client, Registry
from whyserve.demo.requests import SOURCES_EXAMPLE

MARKUP = "<img src=x onerror=alert(1)> {question}"


def figures(page):
    texts = settled(page).locator(".source b").all_inner_texts()
    return [float(text.replace("−", "-").split()[0]) for text in texts]


@pytest.mark.slow
def test_choosing_a_sentence_shows_what_it_rests_on(visit, tmp_path):
    Registry(tmp_path).register("answers", tiny(), [ROW])
    with Server(tmp_path) as server, Client(server.url) as client:
        assert server.http.post("/explain", json=SOURCES_EXAMPLE["value"]).is_success
        whole = client.explain("answers", [ROW])
        result = client.explain("answers", [ROW], options={"per": "sentence"}, record=True)
        record = f"&view=log&record={result.explanations[0]['record_id']}"
        for view in (record, ""):
            page = visit(server, f"/#model=answers{view}")
            assert figures(page) == pytest.approx(parts_of(whole)[0], rel=0.01)
            for each, expected in zip(result.explanations, parts_of(result), strict=True):
                sentence = page.get_by_role("button", name=each["answer"])
                sentence.click()
                assert figures(page) == pytest.approx(expected, rel=0.01)
                assert ("No source supports" in sentence.inner_text()) != each["supported"]

        page.get_by_role("button", name="Remove source 0").click()
        expect(page.locator(".source")).to_have_count(3)
        control(page, "Source 1").fill(MARKUP)
        control(page, "answer").fill("")
        control(page, "answer").blur()
        expect(page.locator(".source").nth(1)).to_contain_text(MARKUP)
        first, _, last = ROW["sources"][1:]
        own = client.explain("answers", [ROW | {"sources": [first, MARKUP, last], "answer": None}])
        expect(page.locator(".sentence").first).not_to_contain_text("1874.")
        assert figures(page) == pytest.approx(parts_of(own)[0], rel=0.01)
