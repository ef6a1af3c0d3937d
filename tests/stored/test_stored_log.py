"""The log and the jobs of a format 2 server that was killed at work carry on in this release."""

import csv
import io
import re
from collections import Counter

import pytest

from tests.stored.additions import lost_values
from tests.stored.archives import EXPECTED, FORMAT_2, unpack_format_2
from tests.stored.keys import FIRST_KEY, KEYS, SECOND_KEY, as_admin, bearing
from tests.support.servers import Server, wait_until
from whyserve.service.verify import verify

FOR_EVER = {"WHYSERVE_JOB_RETENTION_S": "3000000000"}
JOB_NAMES = list(EXPECTED[FORMAT_2]["sqlite"]["job_ids"])


@pytest.fixture(scope="module")
def expected():
    return EXPECTED[FORMAT_2]["sqlite"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    registry = unpack_format_2(tmp_path_factory.mktemp("stored"))
    with as_admin(Server(registry, env=KEYS | FOR_EVER)) as server:
        yield server


def get(server, path, key=None):
    reply = server.http.get(path, headers=bearing(key) if key else None)
    assert reply.is_success, reply.text
    return reply.json()


def listed(server, key=None):
    return get(server, "/decisions?limit=500", key)["decisions"]


def ended(server, job_id):
    wait_until(lambda: get(server, f"/jobs/{job_id}")["finished_at"])
    return get(server, f"/jobs/{job_id}")


def test_each_record_is_whole_and_replays(server, expected):
    for record_id, record in expected["records"].items():
        # A record no longer quotes the values of its background, which are other people's.
        warnings = [re.sub(r"^(Background: [^:]*): .*", r"\1.", w) for w in record["warnings"]]
        found = get(server, f"/decisions/{record_id}")
        assert list(lost_values(record | {"warnings": warnings}, found)) == []
        assert get(server, f"/decisions/{record_id}/verify")["differences"] == []


@pytest.mark.parametrize(("key", "other"), [(FIRST_KEY, SECOND_KEY), (SECOND_KEY, FIRST_KEY)])
def test_a_key_has_its_own_records_in_their_order(server, expected, key, other):
    earlier = [entry for entry in listed(server, key) if entry["record_id"] in expected["records"]]
    assert list(lost_values(expected["listed"][key], earlier)) == []
    reply = server.http.get(f"/decisions/{earlier[0]['record_id']}", headers=bearing(other))
    assert reply.status_code == 404


def test_a_retry_gets_the_same_records(server, expected):
    def records(result):
        return [(entry["record_id"], entry["created_at"]) for entry in result["explanations"]]

    for retry in expected["retries"]:
        reply = server.http.post("/explain", json=retry["body"], headers=retry["headers"])
        assert reply.is_success, reply.text
        assert records(reply.json()) == records(retry["result"])
        changed = retry["body"] | {"seed": 1}
        assert (
            server.http.post("/explain", json=changed, headers=retry["headers"]).status_code == 409
        )


def test_a_job_posted_again_with_its_key_is_the_same_job(server, expected):
    for repeat in expected["repeats"]:
        reply = server.http.post("/jobs", json=repeat["body"], headers=repeat["headers"])
        assert reply.json().get("id") == repeat["id"], reply.text


@pytest.mark.parametrize("name", JOB_NAMES)
def test_a_job_ends_as_it_did_in_its_own_release(server, expected, name):
    job_id = expected["job_ids"][name]
    assert list(lost_values(expected["endings"][job_id], ended(server, job_id))) == []
    if job_id not in expected["jobs"]:
        return
    owner = SECOND_KEY if name.endswith("upload") else FIRST_KEY
    result, found = expected["jobs"][job_id], get(server, f"/jobs/{job_id}/result", owner)
    assert list(lost_values(result["request"], found["request"])) == []
    assert list(lost_values(result.get("skipped"), found.get("skipped"))) == []
    assert len(found["warnings"]) >= len(result["warnings"])
    replayable = result | {"request": result["request"] | {"instances": None}}
    verdict = verify(replayable, lambda _: found)
    if name == "waiting anchors":  # it starts again, with the rules that are now found
        assert "anchors was corrected" in " ".join(verdict.notes)
        assert [rule["id"] for rule in found["rules"]] == [rule["id"] for rule in result["rules"]]
        return
    assert verdict.differences == []
    kept = ("id", "record_id", *["created_at"] * name.startswith("finished"))
    for before, after in zip(result["explanations"], found["explanations"], strict=True):
        assert [before.get(key) for key in kept] == [after.get(key) for key in kept]

    table = server.http.get(f"/jobs/{job_id}/result?format=csv").text
    before, after = (list(csv.reader(io.StringIO(t))) for t in (expected["tables"][job_id], table))
    assert len(after) == len(before)
    assert set(after[0]) >= set(before[0])


def test_unfinished_jobs_record_each_row_once(server, expected):
    def records(entries):
        return sorted(
            (entry["record_id"], str(entry["id"]), entry["decision"]) for entry in entries
        )

    for job_id in expected["job_ids"].values():
        ended(server, job_id)
    assert records(listed(server)) == records(expected["listed_at_the_end"])


def test_monitoring_covers_the_records(server, expected):
    """They have no figures of their own, so it reads their JSON."""
    found = [entry for entry in listed(server) if entry["model"] == {"id": "lender", "version": 2}]
    review = get(server, "/models/lender/review?version=2")
    decisions = Counter(entry["decision"] for entry in found)
    assert Counter(review["traffic"]["decisions"]) == decisions
    drift = review["drift"]
    shifts = [entry["importance"] for entry in drift["importances"]]
    assert sum(shifts) == pytest.approx(drift["details"]["prediction_shift"], abs=1e-6)
