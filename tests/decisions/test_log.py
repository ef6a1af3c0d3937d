"""The log through a real server. Here it is on SQLite, and in tests/integration on PostgreSQL."""

import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.decisions.lending import TABLE, applicants, named, register_lender
from tests.support.models import WAIT, Stage, actor_rows
from tests.support.problems import problem
from tests.support.servers import WHYSERVE, Server, wait_until
from whyserve import Conflict, Forbidden, InvalidInput, NotFound, Registry
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.tables import metadata


def test_one_applicant_of_a_batch_is_found_and_verified_alone(server):
    client = server.clients["first"]
    result = client.explain(
        "credit", TABLE[:3], ids=["007", 7, "other"], reasons={}, summarize=True
    )
    (listed,) = client.decisions(id="007")
    entry = result.explanations[0]
    shared = ("record_id", "id", "created_at", "decision")
    assert listed == {name: entry[name] for name in shared} | {
        "model": {"id": "credit", "version": 1},
        "time": entry["created_at"],
    }
    assert [record["id"] for record in client.decisions(id=7)] == [7]
    record = client.decision(result.explanations[2]["record_id"])
    assert record.explanations == [result.explanations[2] | {"instance": 0}]
    count = len(client.decisions(limit=None))
    assert client.verify(record)
    assert client.verify(result)
    assert server.http.get(f"/decisions/{entry['record_id']}/verify").json()["holds"]
    assert (
        entry["record_id"] in server.http.get(f"/decisions/{entry['record_id']}?format=html").text
    )
    client.explain("credit", TABLE[:1], record=False)
    client.explain("credit", summarize=True, top_k=1)
    assert len(client.decisions(limit=None)) == count


def test_the_list_is_filtered_and_paged(server):
    client = server.clients["second"]
    early, late = (client.explain("credit", named(TABLE[a : a + 15])).explanations for a in (0, 15))
    listed, path = [], "/decisions?limit=7&model_id=credit"
    while path:
        page = server.http.get(path, headers={"Authorization": "Bearer second"}).json()
        listed, path = listed + page["decisions"], page["page"]["next"]
    assert [r["record_id"] for r in listed] == [e["record_id"] for e in reversed(early + late)]
    moment = late[0]["created_at"]
    assert client.decisions(since=moment) == listed[:15]
    assert client.decisions(until=moment) == listed[15:]
    assert client.decisions(decision="decline") == [r for r in listed if r["decision"] == "decline"]
    assert client.decisions("other") == client.decisions(id="a\0") == []
    with pytest.raises(NotFound):
        server.clients["first"].decision(listed[0]["record_id"])
    assert server.clients["admin"].decision(listed[0]["record_id"])
    problem(server.http.get("/decisions?since=yesterday"), 422)
    problem(
        server.http.post(
            "/explain", json={"model_id": "credit", "method": "permutation", "record": True}
        ),
        422,
    )


def test_a_retry_records_once_even_after_a_new_version(server, lender):
    register_lender(lender.registry, "retried", id_column=None)
    key, rows = {"Idempotency-Key": "k"}, applicants(0, 2)

    def stamps(_=None):
        result = server.explain("retried", rows, key)
        return result["model"], [(e["record_id"], e["created_at"]) for e in result["explanations"]]

    with ThreadPoolExecutor(6) as threads:
        first, *others = threads.map(stamps, range(6))
    register_lender(lender.registry, "retried", background=5, id_column=None)
    wait_until(lambda: server.http.get("/models/retried").json()["version"] == 2)
    assert [*others, stamps()] == [first] * 6
    other = {"model_id": "retried", "instances": applicants(0, 3)}
    problem(server.http.post("/explain", json=other, headers=key), 409, "idempotency_key_reused")
    assert len(server.clients["first"].decisions("retried")) == 2

    admin = {"Authorization": "Bearer admin"}
    problem(server.http.delete("/models/retried/versions/1", headers=admin), 409, "version_in_use")
    with pytest.raises(Conflict, match="recorded"):
        lender.registry.retire("retried", 1)
    assert server.http.delete("/models/retried/versions/2", headers=admin).status_code == 204


@pytest.mark.slow
def test_a_job_records_its_rows_and_erasure_leaves_no_copy(server, lender, database_url):
    client, secret = server.clients["first"], 918273.25
    table = TABLE[100:104].assign(applicant=["a1", "Zed-1", "a3", "a4"], Price=[1, secret, 3, "?"])
    form = {"request": json.dumps({"model_id": "credit", "on_error": "skip"})}
    files = {"file": ("rows.csv", table.to_csv(index=False))}
    job = server.http.post("/jobs", files=files, data=form).headers["location"]
    wait_until(lambda: server.http.get(job).json()["finished_at"])
    assert f"/jobs/{client.jobs()[0]['id']}" == job
    assert server.clients["second"].jobs() == []
    result = server.http.get(f"{job}/result").json()
    assert [entry["id"] for entry in result["skipped"]] == ["a4"]
    assert client.verify(result)
    assert client.decisions(id="Zed-1")[0]["record_id"] == result["explanations"][1]["record_id"]
    row = result["request"]["instances"][1:2]
    server.explain("credit", row, ids=["Zed-1"], units="probability")

    with pytest.raises(Forbidden):
        client.erase("Zed-1")
    assert server.clients["admin"].erase("Zed-1") == 2
    assert client.decisions(id="Zed-1") == []
    assert len(client.decisions(id="a3")) == 1
    download = server.http.get(f"{job}/result?format=csv").text
    assert "Zed-1" not in download
    assert set(pd.read_csv(io.StringIO(download))["instance"]) == {0, 1, 2, 3}
    for path in lender.registry.path.rglob(".decisions/*"):
        assert b"918273" not in path.read_bytes()
        assert b"Zed-1" not in path.read_bytes()


def test_a_key_is_held_to_the_version_that_it_named(server, lender):
    for background in (4, 5):
        register_lender(lender.registry, "named", background=background)
    admin = {"Authorization": "Bearer admin"}

    def promote(alias, version):
        path = f"/models/named/aliases/{alias}"
        assert server.http.put(path, json={"version": version}, headers=admin).is_success

    def answer(key, version):
        body = {"model_id": "named", "instances": applicants(0, 1), "ids": ["v"]}
        body["model_version"] = version
        reply = server.http.post("/explain", json=body, headers={"Idempotency-Key": key})
        return reply.json()["model"]["version"] if reply.is_success else reply.json()["code"]

    refused = "idempotency_key_reused"
    promote("live", 1)
    promote("next", 2)
    assert [answer("number", v) for v in (1, 2, "2", "next", "live", None)] == [
        *(1, refused, refused, refused, 1, 1)
    ]
    assert answer("alias", "live") == 1
    promote("live", 2)
    assert [answer("alias", v) for v in ("live", 1, 2, "next")] == [1, 1, refused, refused]
    assert len(server.clients["first"].decisions("named")) == 2


def test_an_erased_record_stays_erased_through_a_retry(server):
    body = {"model_id": "credit", "instances": applicants(0, 2), "ids": ["gone", "stays"]}

    def post(key):
        return server.http.post("/explain", json=body, headers={"Idempotency-Key": key})

    assert post("once").is_success
    assert server.clients["admin"].erase("gone") == 1
    assert "gone" not in str(problem(post("once"), 409, "record_erased"))
    assert server.clients["admin"].decisions(id="gone") == []
    assert len(server.clients["admin"].decisions(id="stays")) == 1
    assert post("anew").is_success
    assert len(server.clients["admin"].decisions(id="gone")) == 1


@pytest.mark.parametrize("route", ["/explain", "/jobs"])
def test_rows_without_the_registered_id_are_not_recorded(server, route):
    body = {"model_id": "credit", "instances": applicants(0, 2)}
    assert "'applicant'" in str(problem(server.http.post(route, json=body), 422))
    body["instances"][0]["applicant"] = "only one"
    problem(server.http.post(route, json=body), 422)
    assert server.clients["admin"].decisions(id="only one") == []


def test_a_file_without_the_registered_id_is_not_recorded(server):
    form = {"request": json.dumps({"model_id": "credit"})}
    files = {"file": ("rows.csv", TABLE[:2].to_csv(index=False))}
    assert "'applicant'" in str(problem(server.http.post("/jobs", files=files, data=form), 422))


def test_a_request_that_times_out_leaves_no_record(server, lender, tmp_path):
    stage = Stage(lender.registry, tmp_path)
    done = actor_rows(1) * 13_000  # more than one part of a reply
    server.explain("actor", done[:1], record=False)
    body = {"model_id": "actor", "instances": done + actor_rows(1, {0: WAIT}), "timeout_s": 2}
    problem(server.http.post("/explain", json=body), 504)
    stage.release()
    assert server.clients["admin"].decisions("actor") == []


def test_a_background_is_erased_by_its_ids_or_by_its_values(server):
    client, admin = server.clients["first"], server.clients["admin"]
    rows = applicants(200, 205)
    rows[1]["Job"] = "lighthouse keeper"
    background = [rows[0] | {"applicant": "by id"}, rows[1], rows[1] | {"applicant": "twin"}]
    client.explain("credit", rows[1:2], ids=["by values"])
    result = client.explain("credit", rows[3:], ids=["b3", "b4"], background=background)
    record_id = result.explanations[0]["record_id"]
    record = client.decision(record_id)
    assert record.request["background"] == (shown := result.request["background"])
    assert "lighthouse" in str(result.warnings)
    assert "'Job'" in str(record.warnings)
    assert "lighthouse" not in str(record.warnings)
    assert client.verify(record)

    assert admin.erase("by id") == 0
    assert client.decision(record_id).request["background"] == [None, *shown[1:]]
    assert admin.erase("by values") == 1
    record = client.decision(record_id)
    assert record.request["background"] == [None, None, shown[2]]
    assert "lost 2 rows to erasure" in record.warnings[-1]
    refusal = problem(server.http.get(f"/decisions/{record_id}/verify"), 422, "not_replayable")
    assert "background has been erased" in refusal["detail"]
    with pytest.raises(InvalidInput, match="background has been erased"):
        client.verify(record)
    assert server.http.get(f"/decisions/{record_id}?format=html").is_success

    again = client.explain("credit", rows[3:4], ids=["b5"], background=background)
    assert client.verify(client.decision(again.explanations[0]["record_id"]))


def test_keys_have_caches_of_their_own(server):
    def cached(key):
        result = server.clients[key].explain("credit", TABLE[at : at + 1], record=False, job=job)
        return result.explanations[0]["cached"]

    for job in (False, True):
        at = 777 + job
        assert [cached(key) for key in ("first", "second", "first")] == [False, False, True]


def test_drift_over_the_log_and_the_counts(server, lender):
    register_lender(lender.registry, "moving", id_column=None)
    client = server.clients["first"]
    with pytest.raises(NotFound, match="two recorded rows"):
        client.drift("moving")
    client.explain("moving", TABLE.sample(200, random_state=0))
    late = client.explain("moving", TABLE[:200].assign(Time=400, Seniority=0)).explanations
    moment = late[0]["created_at"]
    assert client.drift("moving", until=moment).details["drifted"] == []
    drift = client.drift("moving", since=moment)
    assert drift.details["drifted"][0] == "Seniority"
    assert drift.details["reference_rows"] == 200
    assert drift["request"]["instances"] == []
    assert "first period" in drift.warnings[-1]
    stored = client.drift("moving", since=moment, reference="default")
    assert (stored.details["reference_rows"], stored.details["drifted"][0]) == (2_000, "Seniority")
    assert server.metric('whyserve_rows_outside_total{model="moving"}') == 200
    declined = len(client.decisions("moving", decision="decline", limit=None))
    assert server.metric('whyserve_decisions_total{decision="decline",model="moving"}') == declined


def test_the_command_lists_shows_verifies_and_erases(server, tmp_path):
    def run(*words):
        env = server.env | {"WHYSERVE_URL": server.url, "WHYSERVE_API_KEY": "admin"}
        return subprocess.check_output([*WHYSERVE, "decisions", *words], env=env, text=True)

    (entry,) = server.explain("credit", applicants(0, 1), ids=["[b]cli"], reasons={})[
        "explanations"
    ]
    assert entry["record_id"] in run("--id", "[b]cli")
    assert f"Decision: {entry['decision']}" in run("show", entry["record_id"])
    assert "holds" in run("verify", entry["record_id"])
    assert "Erased 1 record" in run("erase", "[b]cli")


def test_the_migrations_give_the_tables_that_the_code_uses(tmp_path, database_url):
    with DecisionLog(database_url, tmp_path)._open().engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": "whyserve_migrations"}
        )
        assert compare_metadata(context, metadata) == []


@pytest.mark.slow
def test_no_answer_without_its_record_and_none_kept_past_its_time(tmp_path):
    register_lender(Registry(tmp_path))
    (blocked := tmp_path / ".decisions").write_text("a file, where the log's folder should be")
    with Server(tmp_path, "--record", env={"WHYSERVE_DECISION_RETENTION_S": "1"}) as server:
        body = {"model_id": "credit", "instances": applicants(0, 1), "ids": ["Zed-2"]}
        for route in ("/explain", "/jobs"):
            problem(server.http.post(route, json=body), 503, "log_unavailable")
        assert server.explain(**body, record=False)
        blocked.unlink()
        assert server.explain(**body)["explanations"][0]["record_id"]
        wait_until(lambda: not server.http.get("/decisions").json()["decisions"])
        wait_until(lambda: all(b"Zed-2" not in path.read_bytes() for path in blocked.iterdir()))
