"""Traffic that was served elsewhere, its outcomes, and all that is measured of it."""

import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from tests.decisions.searching import contents, files_in
from tests.support import mortgages
from tests.support.lab import as_json
from tests.support.servers import wait_until
from tests.web.conftest import browser, visit  # noqa: F401
from whyserve import Forbidden, InvalidInput, NotFound
from whyserve.cli import app
from whyserve.results.differences import differences

LOGGED = {"record": True, "time_column": "at", "score_column": "served", "reasons": {}}


def record(bank, name, rows=None, **fields):
    rows = bank.traffic if rows is None else rows
    return bank.first.explain(name, rows.drop(columns="deny"), **LOGGED | fields)


def send_outcomes(bank, name, rows=None, client=None):
    rows = bank.traffic if rows is None else rows
    return (client or bank.first).outcomes(name, rows["application"], rows["deny"])


@pytest.fixture(scope="module")
def october(bank):
    record(bank, name := bank.fresh("october"))
    assert send_outcomes(bank, name) == {"matched": 900, "unmatched": 0}
    return name


def test_a_file_of_logs_keeps_its_times_and_is_recorded_once(bank):
    name, rows = bank.fresh("file"), bank.traffic[280:320].drop(columns="deny").copy()
    rows.loc[[283, 301], "served"] += 0.02
    text = rows.assign(at=rows["at"].dt.strftime("%d.%m.%Y %H:%M")).rename(columns=str.upper)
    form = {"model_id": name, "record": "true", "time_column": "at", "score_column": "served"}
    for _ in range(2):
        file = {"file": ("logs.csv", text.to_csv(sep=";", decimal=",", index=False))}
        job = bank.http.post("/jobs", files=file, data=form | {"date_order": "dmy"}).json()["id"]
        wait_until(lambda job=job: bank.http.get(f"/jobs/{job}").json()["finished_at"])
        result = bank.http.get(f"/jobs/{job}/result").json()
        assert result["details"]["score_mismatches"] == 2
        assert result["warnings"][-1].startswith("Instances 3, 21: The score that was served")
    assert len(bank.first.decisions(name)) == 40
    listed = bank.first.decisions(name, since="2026-10-02", until="2026-10-03")
    assert {entry["id"] for entry in listed} == set(rows["application"][20:].astype(str))
    assert listed[0]["time"].startswith("2026-10-02T09:00") != listed[0]["created_at"].startswith(
        "2026-10-02"
    )
    kept = bank.first.decision(listed[0]["record_id"])
    assert set(kept["attributes"]) == {"afam", "single"} and bank.first.verify(kept)

    again = record(
        bank, name, bank.traffic[318:322].assign(pirat=[9, *bank.traffic["pirat"][319:322]])
    )
    assert "Instance 0: A row with this id and time" in str(again["warnings"])
    assert len(bank.first.decisions(name)) == 42
    bank.admin.erase(int(bank.traffic["application"][319]))
    assert [row["instance"] for row in record(bank, name, bank.traffic[318:322]).skipped] == [1]


@pytest.mark.parametrize("method", ["performance", "fairness"])
def test_the_log_gives_what_the_method_gives_on_the_same_rows(bank, october, method):
    rows, options = bank.traffic, {"by": ["afam", "pirat"]}
    asked = {"method": method, "options": options, "labels": rows["deny"], "time_column": "at"}
    posted = bank.first.explain(october, rows.drop(columns=["deny", "served"]), **asked)
    found = getattr(bank.first, method)(october, **options)
    section = "disparities" if method == "fairness" else method
    assert list(differences(section, posted[section], found[section], 1e-9)) == []
    assert (found["details"]["records"], found["details"]["score_mismatches"]) == (900, 0)
    with pytest.raises(NotFound):
        getattr(bank.second, method)(october)
    with pytest.raises(InvalidInput, match="no 'email'"):
        getattr(bank.first, method)(october, by="email")


def test_drift_is_from_the_first_period_or_the_stored_sample(bank, october):
    rows = mortgages.features(bank.traffic.drop(columns=["at", "served"]))
    for period, given, options in [
        ({}, rows, {}),
        (
            {"since": "2026-10-03", "until": "2026-10-04"},
            rows.drop(range(300, 600)),
            {"reference": 300},
        ),
    ]:
        posted = bank.first.explain(october, given, method="drift", options=options)
        found = bank.first.drift(october, **period)
        assert list(differences("", posted["importances"], found["importances"], 1e-9)) == []
        assert found["details"]["psi"] == pytest.approx(posted["details"]["psi"])


def test_outcomes_join_whenever_they_come_and_keep_to_their_key(bank, tmp_path):
    name, rows = bank.fresh("late"), bank.traffic[:200]
    assert send_outcomes(bank, name, rows[:100]) == {"matched": 0, "unmatched": 100}
    record(bank, name, rows)
    wrong = rows.assign(deny="no")
    assert send_outcomes(bank, name, wrong, bank.second) == {"matched": 0, "unmatched": 200}
    assert "Only 100 of the 200 rows" in bank.first.performance(name)["warnings"][0]
    send_outcomes(bank, name, wrong[100:], bank.admin)
    typed = rows[100:][["application", "deny"]].rename(columns=str.title)
    typed.assign(Deny=typed["Deny"].str.upper()).to_csv(
        file := tmp_path / "late.csv", sep=";", index=False
    )
    words = ["decisions", "outcomes", name, str(file), "--url", bank.servers[0].url]
    assert "100 matched" in CliRunner().invoke(app, words, env={"WHYSERVE_API_KEY": "first"}).output
    area = roc_auc_score(rows["deny"], rows["served"])
    assert bank.first.performance(name)["details"]["metrics"]["auc"]["value"] == pytest.approx(
        area, abs=1e-3
    )
    for ids, labels, words in ([1, 1], ["yes", "no"], "twice"), ([1], ["maybe"], "unknown class"):
        with pytest.raises(InvalidInput, match=words):
            bank.first.outcomes(name, ids, labels)


def test_only_an_admin_reads_attributes_from_the_sample(bank, october):
    for key in ("first", "admin"):
        reply = bank.http.get(
            f"/models/{october}/sample", headers={"Authorization": f"Bearer {key}"}
        )
        assert ("afam" in reply.json()["instances"][0]) == (key == "admin")
    assert bank.first.model(october)["attributes"] == mortgages.ATTRIBUTES
    assert (
        bank.registry.register(october, bank.model, bank.past, target="deny").inherited[-1]
        == "attributes"
    )
    bank.registry.retire(october, 2)


@pytest.mark.parametrize("route", ["/explain", "/jobs", "/v1/models/{}:explain"])
@pytest.mark.parametrize(
    "fields",
    [
        {"method": "fairness"},
        {"method": "performance", "options": {"by": "afam"}},
        {"summarize": True, "group_by": "afam"},
    ],
)
def test_only_an_admin_groups_the_sample_by_an_attribute(bank, october, route, fields):
    def post(key, **more):
        body, headers = {"model_id": october} | fields | more, {"Authorization": f"Bearer {key}"}
        return bank.http.post(route.format(october), json=body, headers=headers)

    assert post("first").json()["code"] == "admin_only"
    if route == "/explain":
        own = bank.past[:50]
        assert post("admin").is_success
        assert post("first", instances=as_json(own), labels=list(own["deny"])).is_success


def test_a_review_of_the_sample_has_attributes_only_for_an_admin(bank):
    name = bank.fresh("undeployed")
    whole, limited = bank.admin.review(name), bank.first.review(name)
    assert (bool(whole["fairness"]), limited["fairness"]) == (True, None)
    assert "Only an admin" in str(limited["not_measured"])
    assert [entry["by"] for entry in limited["performance"]["performance"]] == [None]


def event(kind, number, data, structured=False, **more):
    fields = {"id": f"call-{number}", "type": f"org.kubeflow.serving.inference.{kind}"}
    fields |= {"source": "http://localhost:9081/", "specversion": "1.0", "component": "predictor"}
    fields |= {"time": pd.Timestamp("2026-10-05T10:00Z").to_pydatetime()} | more
    message = (to_structured_event if structured else to_binary_event)(CloudEvent(fields, data))
    return {"content": message.body, "headers": message.headers}


def test_events_in_any_order_and_repeated_are_recorded_once(bank):
    name, rows = bank.fresh("events"), bank.traffic[:6]
    named = as_json(rows.drop(columns=["deny", "at", "served"]))
    plain = as_json(mortgages.features(rows.drop(columns=["at", "served"])))
    risks = rows["served"].tolist()
    columns = [
        {"name": k, "shape": [2], "datatype": "BYTES", "data": [r[k] for r in plain[4:]]}
        for k in plain[0]
    ]
    scores = {
        "name": "p",
        "shape": [2, 2],
        "datatype": "FP64",
        "data": [x for r in risks[4:] for x in (1 - r, r)],
    }
    form = {"datacontenttype": "application/x-www-form-urlencoded"}  # as curl -d sends JSON
    sent = [
        event("response", 0, {"predictions": [risks[0], 0.99]}),
        event("request", 0, {"instances": named[:2]}, structured=True),
        event("request", 1, {"instances": [[*plain[2].values()]]}, **form),
        event("request", 2, {"instances": [plain[3] | {"pirat": "tbc"}]}),
        event("request", 3, {"inputs": columns}),
        event("request", 4, {"instances": ["raw text"]}, component="transformer"),
        event("response", 5, {"predictions": [0.5]}),
    ]
    late = [
        event("response", 1, {"predictions": ["no"]}),
        event("response", 3, {"outputs": [scores]}),
    ]
    for events in sent, late + sent:
        for at, each in enumerate(events):
            assert (
                bank.servers[at % 2].http.post(f"/models/{name}/events", **each).status_code == 202
            )
        wait_until(lambda: not bank.http.get(f"/models/{name}/events").json()["pending"])
    backlog = bank.http.get(f"/models/{name}/events").json()
    assert (backlog["failed"], backlog["without_request"]) == (1, 1)
    assert backlog["failures"][0]["id"] == "call-2"
    listed = {entry["id"]: entry for entry in bank.first.decisions(name)}
    assert set(listed) == {*rows["application"][:2], "call-1", "call-3/0", "call-3/1"}
    kept = bank.first.decision(listed[rows["application"][1]]["record_id"])
    assert kept.explanations[0]["served_score"] == 0.99 and bank.first.verify(kept)
    assert kept["attributes"]["afam"] == rows["afam"][1]
    assert listed["call-1"]["time"].startswith("2026-10-05T10:00")
    traffic = bank.first.review(name)["traffic"]
    assert (traffic["served_scores"], traffic["score_mismatches"]) == (5, 1)

    for subject in ("call-1", "call-2"):
        bank.admin.erase(subject)
    url = bank.servers[0].url.replace(
        "//", "//whyserve:first@"
    )  # all that KServe's logger can send
    for each in sent[2:4]:
        assert bank.http.post(f"{url}/models/{name}/events", **each).status_code == 202
    assert bank.http.get(f"{url}/models/{name}").status_code == 401
    assert [bank.http.get(f"/models/{name}/events").json()[k] for k in ("pending", "failed")] == [
        0,
        0,
    ]
    assert len(bank.first.decisions(name)) == 4
    for bad in ({"content": b"{}"}, event("request", 9, {"rows": []}), event("request", 9, "text")):
        assert bank.http.post(f"/models/{name}/events", **bad).status_code == 422


def gauges(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (s for family in families for s in family.samples)
    return [s for s in samples if "_monitor_" in s.name and s.labels["model"] == "watched"]


def test_a_monitor_keeps_each_period_once_and_follows_outcomes_and_erasure(bank):
    name, rows = bank.fresh("watched"), bank.traffic.copy()
    rows.loc[650, ["application", "afam"]] = 7_000_001, "lone-mark"
    record(bank, name, rows[300:])
    with pytest.raises(Forbidden):
        bank.first.set_monitor(name, "1d")
    bank.admin.set_monitor(name, "1d")

    def periods(check):
        return wait_until(lambda: check(found := bank.admin.monitor(name)["periods"]) and found)

    assert periods(lambda found: len(found) == 2)[0]["performance"] is None
    record(bank, name, rows[:300])
    send_outcomes(bank, name, rows)
    found = periods(lambda found: [each["rows_with_outcomes"] for each in found] == [300] * 3)
    assert [each["since"][:10] for each in found] == ["2026-10-03", "2026-10-02", "2026-10-01"]
    span = {"since": found[0]["since"], "until": found[0]["until"]}
    assert found[0]["fairness"]["disparities"] == bank.admin.fairness(name, **span)["disparities"]
    assert found[0]["drift"]["importances"] == bank.admin.drift(name, **span)["importances"]
    area = found[0]["performance"]["details"]["metrics"]["auc"]["value"]
    for server in bank.servers:
        wait_until(lambda server=server: area in [sample.value for sample in gauges(server)])
        assert {sample.labels.get("group") for sample in gauges(server)} == {None, "no", "yes"}

    assert "lone-mark" in str(found)
    bank.admin.erase(7_000_001)
    assert "lone-mark" not in str(bank.admin.monitor(name))
    periods(lambda found: [each["rows"] for each in found] == [299, 300, 300])
    assert send_outcomes(bank, name, rows[650:651]) == {"matched": 0, "unmatched": 1}
    stored = dict(contents(files_in(bank.registry.path)))
    assert [
        place for place, data in stored.items() if b"lone-mark" in data or b"7000001" in data
    ] == []
    bank.admin.delete_monitor(name)
    wait_until(lambda: not gauges(bank.servers[0]))


def test_the_review_and_the_challenger(bank):
    name = bank.fresh("reviewed")
    before = bank.first.review(name)
    assert before["traffic"]["rows"] == 0 and "training rows" in str(
        before["performance"]["warnings"]
    )
    assert {each["what"] for each in before["not_measured"]} >= {"drift", "reasons", "challenger"}
    explained = record(bank, name, bank.traffic.assign(single="<script>alert(1)</script>"))
    send_outcomes(bank, name, bank.traffic[:800])
    weak = mortgages.trained(bank.past[:60], 3)
    bank.registry.register(name, weak, bank.past, target="deny", background=20)

    rows = bank.traffic[:800].drop(columns=["at", "served"])
    areas = [
        roc_auc_score(rows["deny"], mortgages.risk(model, rows)) for model in (bank.model, weak)
    ]
    posted = bank.first.compare(
        name, rows.drop(columns="deny"), versions=[1, 2], labels=rows["deny"]
    )
    logged = bank.first.compare(name, versions=[1, 2], since="2026-10-01")
    review = bank.first.review(name, 1)
    for found in posted, logged, review["challenger"]:
        details = found["details"]
        assert [
            each["metrics"]["auc"]["value"] for each in details["performance"]
        ] == pytest.approx(areas)
        assert details["differences"]["auc"]["value"] == pytest.approx(areas[1] - areas[0])
        assert details["better"] == 1
    assert logged["details"]["rows"] == 900 and bank.first.verify(posted)

    declined = [entry for entry in explained.explanations if entry["decision"] == "decline"]
    firsts = pd.Series([entry["reasons"][0]["feature"] for entry in declined]).value_counts()
    (outcome,) = review["reasons"]["outcomes"]
    assert {e["feature"]: e["first"] for e in outcome["reasons"] if e["first"]} == firsts.to_dict()
    top = review["importances"]["importances"][0]
    frame = explained.to_frame().query("feature == @top['feature']")
    assert top["importance"] == pytest.approx(frame["attribution"].abs().mean())
    assert [each["what"] for each in review["not_measured"]] == ["Causes", "The data's origin"]
    page = bank.first.review(name, 1, format="html")
    assert page.count("<svg") > 8 and "<script" not in page and "src=" not in page
    assert pd.read_csv(
        io.StringIO(bank.http.get(f"/models/{name}/fairness?version=1&format=csv").text)
    ).size


def test_records_of_mixed_methods_all_count_and_say_so(bank):
    name = bank.fresh("mixed")
    record(bank, name, bank.traffic[:200], top_k=1)
    record(bank, name, bank.traffic[200:240], outputs=["no"], background=as_json(bank.past[:3]))
    record(
        bank,
        name,
        bank.traffic[:2].assign(at="2026-11-01"),
        method="anchors",
        reasons=None,
        score_column=None,
    )
    found = bank.first.fairness(name, by="afam")
    rows = bank.traffic[:240]
    rates = (rows["served"] < mortgages.THRESHOLD).groupby(rows["afam"]).mean()
    assert [e["metrics"]["favorable_rate"]["value"] for e in found["disparities"]] == pytest.approx(
        [*rates]
    )
    assert "those of 200 of the 240 records" in str(found["warnings"])
    entry = found["disparities"][1]
    assert np.sum([each["shift"] for each in entry["drivers"]]) == pytest.approx(
        entry["prediction_gap"]
    )


@contextmanager
def predict_server(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer(body)).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/models/m:predict"
        server.shutdown()


def test_a_remote_models_records_outlast_it(bank):
    rows = bank.traffic.drop(columns=["at", "served"])[["application", "afam", "pirat", "lvrat"]]

    def score(body):
        return {"predictions": [3 * pirat + lvrat for pirat, lvrat in body["instances"]]}

    with predict_server(score) as url:
        spec = {"remote": {"url": url, "protocol": "v1", "layout": "arrays"}, "background": 2}
        spec |= {"attributes": ["afam"], "id_column": "application"}
        bank.registry.register("remote", None, rows[:50], **spec)
        bank.first.explain("remote", rows[:120], record=True)
    bank.first.outcomes("remote", rows["application"], 3 * rows["pirat"] + rows["lvrat"] + 1)
    review = bank.first.review("remote")
    assert review["performance"]["details"]["metrics"]["bias"]["value"] == pytest.approx(-1)
    assert (review["drift"]["details"]["rows"], review["fairness"]["details"]["rows"]) == (120, 120)
    assert "compared with the earliest records" in review["drift"]["warnings"][0]
    assert "effects" in {each["what"] for each in review["not_measured"]}


def test_the_explorer_shows_all_three_and_offers_the_review(bank, october, visit):  # noqa: F811
    page = visit(bank.servers[0], "/", refusals=[401])
    page.evaluate("sessionStorage.setItem('whyserve-key', 'first')")
    page.goto(f"{bank.servers[0].url}/#model={october}&view=log")
    page.reload()
    for kind in ("performance", "rates", "drivers", "drift-over-time"):
        expect(page.locator(f"figure[data-kind={kind}] svg").first).to_be_visible()
    expect(page.get_by_role("group", name="Drift")).to_contain_text("2026-10-03")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save the review").click()
    assert "The reasons given" in saved.value.path().read_text("utf-8")
