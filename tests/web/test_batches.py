"""The explorer's Batch view: kept columns, the wide table, and folders."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.models import COLUMNS, Stage, actor_rows
from tests.support.servers import Server
from whyserve import Registry

pytestmark = pytest.mark.slow


def test_a_file_and_a_folder_give_the_wide_table(visit, tmp_path):
    Stage(registry := Registry(tmp_path / "models"), tmp_path)
    rows = pd.DataFrame(actor_rows(5), columns=COLUMNS).assign(account=range(70, 75))
    rows.to_parquet(source := tmp_path / "rows.parquet")
    with Server(registry.path, "--data-roots", tmp_path) as server:
        page = visit(server, "/#model=actor&view=batch", refusals=[403])
        page.get_by_label("Columns to keep").fill("account")
        page.locator("input[type=file]").set_input_files(source)
        with page.expect_download() as download:
            page.get_by_role("button", name="Wide CSV").click()
        assert pd.read_csv(download.value.path())["account"].tolist() == [*range(70, 75)]
        page.get_by_text("Parquet folders").click()
        page.get_by_label("Source").fill(str(source))
        for destination, shown in ("../out", "--data-roots."), ("out", "are explained in"):
            page.get_by_label("Destination").fill(str(tmp_path / destination))
            page.get_by_role("button", name="Run", exact=True).click()
            expect(page.locator("#output")).to_contain_text(shown)
    assert pd.read_parquet(tmp_path / "out")["account"].tolist() == [*range(70, 75)]
