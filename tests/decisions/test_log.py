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
from tests.support.problems import problem
from tests.support.servers import WHYSERVE, Server, wait_until
from whyserve import Client, Conflict, Forbidden, NotFound, Registry
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.tables import metadata

KEYS = {"WHYSERVE_API_KEYS": "first,second", "WHYSERVE_ADMIN_KEYS": "admin"}


@pytest.fixture(scope="module")
def database_url():
    return None


@pytest.fixture(scope="module")
def server(lender, database_url):
    flags = ["--database-url", database_url] if database_url else []
    with Server(lender.registry.path, "--record", *flags, env=KEYS) as server:
        server.http.headers["Authorization"] = "Bearer first"
        server.clients = {key: Client(server.url, key) for key in ("first", "second", "admin")}
        yield server


def test_one_applicant_of_a_batch_is_found_and_verified_alone(server):
    client = server.clients["first"]
    result = client.explain(
        "credit", TABLE[:3], ids=["007", 7, "other"], reasons={}, summarize=True
    )
    (listed,) = client.decisions(id="007")
    entry = result.explanations[0]
    shared = ("record_id", "id", "created_at", "decision")
    assert listed == {name: entry[name] for name in shared} | {
        "model": {"id": "credit", "version": 1}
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
    assert client.verify(drift)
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
