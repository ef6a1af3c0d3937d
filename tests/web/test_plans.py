"""One plan, with the same digits in the explorer, the client and the terminal."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression

from tests.support.servers import WHYSERVE, Server
from tests.web.pages import control, settled
from whyserve import Client, Registry

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 300),
        "debt": RNG.uniform(0, 20_000, 300).round(2),
        "income": RNG.integers(20_000, 90_000, 300),
    }
).eval("dti = debt / income")
SPEC = {
    "decision": {"threshold": 0.5, "above": "decline", "below": "approve"},
    "actions": {
        "fixed": ["age", "income"],
        "constraints": {"debt": {"direction": "decrease"}},
        "relations": [["debt", "<=", "income"]],
    },
}


@pytest.mark.slow
def test_a_plan_is_the_same_everywhere(visit, tmp_path):
    model = LogisticRegression(max_iter=999).fit(
        TABLE, TABLE["debt"] + RNG.normal(0, 2_000, 300) > 12_000
    )
    with Server(tmp_path / "models") as server, Client(server.url) as client:
        Registry(server.registry).register("loans", model, TABLE, **SPEC)
        row = {"age": 40, "debt": 19_000.0, "income": 30_000, "dti": 19 / 30}
        result = client.explain("loans", [row], method="counterfactual")
        changes = result["counterfactuals"][0]["plans"][0]["changes"]
        debt, dti = (repr(change["to"]) for change in changes)
        assert len(debt) > 7  # more than a short form shows

        result.save(saved := tmp_path / "plan.json")
        (rows := tmp_path / "rows.json").write_text(json.dumps([row]))
        where = ["--url", server.url]
        explain = [*WHYSERVE, "explain", "loans", rows, "--method", "counterfactual", *where]
        assert f"→ {debt};" in subprocess.check_output(explain, text=True)
        subprocess.run([*WHYSERVE, "verify", saved, *where], check=True)

        page = settled(visit(server, "/#model=loans&view=row"))
        for name, value in row.items():
            control(page, name).fill(str(value))
        page.get_by_role("link", name="What would change it").click()
        expect(control(page, "mutable").get_by_label("age (fixed)")).to_be_disabled()
        control(page, "target class").select_option(label="approve")
        expect(settled(page).locator("td").first).to_contain_text(f"19000 → {debt}; dti: ")
        page.get_by_role("button", name="Apply").click()
        expect(control(page, "dti")).to_have_value(dti)
        expect(page.locator(".headline")).to_contain_text("approve")
        page = settled(visit(server, "/#model=loans&view=about"))
        expect(page.get_by_text("debt <= income")).to_be_visible()
