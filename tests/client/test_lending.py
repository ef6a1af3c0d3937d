"""A lender's day through the client and the command line: versions, records and notices."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from tests.client.conftest import ADMIN_KEY
from whyserve import Client, Conflict, Forbidden, InvalidInput, NotFound
from whyserve.client import publishing
from whyserve.service.notices import reasons_request

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.integers(0, 100, (200, 3)), columns=["Income", "Debt", "<b>Age</b>"])
MODEL = XGBClassifier(n_estimators=5, max_depth=2).fit(
    DATA.to_numpy(), DATA["Debt"] > DATA["Income"]
)
DECISION = {"threshold": 0.4, "above": "decline", "below": "approve", "adverse": "above"}
POLICY = {
    "decision": DECISION,
    "id_column": "who",
    "reasons": {"Income": {"code": "R77", "text": "Income of {value} is <too low>"}},
    "backgrounds": {"few": DATA[:3]},
}
DECLINED, APPROVED = [5, 95, 40], [95, 5, 40]
REASONS = ["Income of 5 is <too low>", "Debt (95) counted towards this decision"]


@pytest.fixture(scope="module")
def admin(lender, lender_server):
    lender.registry.register("loans", MODEL, DATA, **POLICY)
    with Client(lender_server.url, ADMIN_KEY, retries=0) as client:
        yield client


def record(admin, row, id="A&1", section="explanations", **fields):
    result = admin.explain("loans", [row], ids=[id], record=True, **fields)
    return result[section][0]["record_id"]


def listed(page):
    return sorted(map(html.unescape, re.findall(r"<li[^>]*>(.*)</li>", page)), reverse=True)


def test_a_notice_has_the_decision_and_its_reasons_and_nothing_of_the_operators(admin):
    record_id = record(admin, DECLINED, reasons={})
    page, saved = admin.notice(record_id), admin.decision(record_id)
    assert listed(page) == REASONS
    for shown in ("A&amp;1", ">decline<", saved.explanations[0]["created_at"][:10]):
        assert shown in page
    body = page.partition("<body>")[2]
    for hidden in ("loans", "R77", record_id, "shap", "sha256", "score", "0.4", "<too", "http"):
        assert hidden not in body
    assert "too low" not in admin.notice(record(admin, APPROVED, reasons={}))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"reasons": {"direction": "decrease"}},
        {"reasons": {}, "outputs": [0], "top_k": 1},
        {"method": "lime", "options": {"neighborhood": "gaussian", "samples": 200}},
    ],
)
def test_a_notice_has_the_decisions_reasons_whatever_the_request_asked(admin, fields):
    assert listed(admin.notice(record(admin, DECLINED, **fields))) == REASONS


def test_a_notice_is_refused_where_it_would_mislead(admin, applicants):
    hidden = record(admin, DECLINED, reasons={"exclude": list(DATA)})
    with pytest.raises(Conflict, match="no feature"):
        admin.notice(hidden)
    undecided = admin.explain("credit", applicants[:1], record=True).explanations[0]["record_id"]
    with pytest.raises(InvalidInput, match="no `decision`"):
        admin.notice(undecided)


def test_reasons_that_an_earlier_release_worded_are_never_sent(admin):
    saved = admin.decision(record(admin, APPROVED, reasons={}))
    assert reasons_request(saved) is None
    saved.explanations[0]["reasons"][0]["text"] = "Income of 95 is too low"
    assert not admin.verify(saved)
    del saved["revision"]
    assert reasons_request(saved)["instances"] == saved["request"]["instances"]
    verdict = admin.verify(saved)
    assert verdict
    assert any("Reasons were corrected" in note for note in verdict.notes)


@pytest.mark.parametrize("job", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("method", "section"),
    [
        ("counterfactual", "counterfactuals"),
        ("anchors", "rules"),
        ("shap_interactions", "interactions"),
    ],
)
def test_any_row_method_is_recorded_with_its_decision(
    admin, whyserve, lender, method, section, job
):
    id = f"{method}-{job}"
    record_id = record(admin, DECLINED, id, section, method=method, job=job)
    assert [(r["record_id"], r["decision"]) for r in admin.decisions(id=id)] == [
        (record_id, "decline")
    ]
    saved = admin.decision(record_id)
    assert (saved[section][0]["id"], saved.method) == (id, method)
    assert admin.verify(saved)
    assert listed(admin.notice(record_id)) == REASONS
    assert id in whyserve("decisions", "show", record_id, "--registry", lender.registry.path).output
    assert admin.erase(id) == 1
    with pytest.raises(NotFound):
        admin.notice(record_id)


def test_the_command_writes_a_notice(admin, whyserve, place, tmp_path):
    record_id = record(admin, DECLINED)
    whyserve("decisions", "notice", record_id, "-o", "notice.html", *place)
    assert (tmp_path / "notice.html").read_text() == admin.notice(record_id)
    assert listed(whyserve("decisions", "notice", record_id, *place).output) == REASONS


@pytest.mark.slow
def test_the_client_inherits_promotes_and_retires(admin, client):
    admin.register("retrained", MODEL, DATA, **POLICY)
    admin.set_alias("retrained", "default", np.int64(1))
    second = admin.register("retrained", MODEL, DATA[:100], id_column=None)
    assert second.inherited == ["decision", "reasons", "backgrounds"]
    assert admin.model("retrained", 2)["backgrounds"]["few"] == 3
    assert admin.explain("retrained", [DECLINED]).model["version"] == 1
    with pytest.raises(Conflict, match="alias 'default'"):
        admin.retire("retrained", 1)
    with pytest.raises(Forbidden):
        client.register("retrained", MODEL, DATA)
    with pytest.raises(NotFound, match="no alias"):
        admin.delete_alias("retrained", "..")
    admin.delete_alias("retrained", "default")
    assert admin.explain("retrained", [DECLINED]).model["version"] == 2
    admin.retire("retrained", 1)
    assert admin.model("retrained")["versions"] == [2]


@pytest.mark.slow
def test_an_upload_that_is_overtaken_is_built_again(admin, lender, monkeypatch):
    build = publishing._bundle

    def overtaken(*arguments):
        monkeypatch.undo()
        lender.registry.register("raced", MODEL, DATA, decision=DECISION)
        return build(*arguments)

    monkeypatch.setattr(publishing, "_bundle", overtaken)
    assert admin.register("raced", MODEL, DATA).inherited == ["decision"]


@pytest.mark.slow
def test_the_command_inherits_what_its_spec_file_leaves_out(whyserve, lender, place, tmp_path):
    model_id = f"from-files{place[0]}"
    lender.registry.register(model_id, MODEL, DATA, **POLICY)
    MODEL.save_model("model.ubj")
    DATA.to_csv("rows.csv", index=False)
    (tmp_path / "spec.json").write_text('{"reasons": null}')
    command = ["register", model_id, "model.ubj", "--data", "rows.csv", "--spec", "spec.json"]
    assert "Inherited: decision, id_column, backgrounds" in whyserve(*command, *place).output
