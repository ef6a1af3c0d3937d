"""A key's name owns its records and jobs."""

import pytest
from pydantic import ValidationError

from tests.decisions.lending import applicants
from tests.support.servers import Server, wait_until
from whyserve.api.access import Access
from whyserve.config.settings import Settings

BODY = {"model_id": "credit", "instances": applicants(0, 1), "record": True}


def caller(key, **settings):
    return Access(Settings(**settings)).identify(f"Bearer {key}".encode())


def test_a_name_outlasts_its_keys_and_any_text_is_still_a_key():
    old = caller("a=b:c==", api_keys="a=b:c==", key_names="risk=a=b:c==")
    new = caller("new", api_keys="new,other", key_names="risk = new")
    assert old.owner in new.sees
    assert old.owner not in caller("other", api_keys="new,other", key_names="risk=new").sees
    assert caller("risk=new", api_keys="risk=new").owner != new.owner


@pytest.mark.parametrize("names", ["secret", "secret==", "a=secret,b=secret", "a b=secret"])
def test_names_that_cannot_be_read_are_refused(names):
    with pytest.raises(ValidationError) as refusal:
        Settings(key_names=names)
    assert "secret" not in str(refusal.value.errors(include_input=False))


def test_an_unnamed_keys_records_and_jobs_follow_it_to_a_name(lender):
    def call(method, path, key, **fields):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": "once"}
        return server.http.request(method, path, headers=headers, **fields)

    def post(path, key):
        return call("POST", path, key, json=BODY | {"ids": [path]}).json()

    before = {"WHYSERVE_API_KEYS": "old"}
    with Server(lender.registry.path, "--private-cache", env=before) as server:
        (entry,), job = post("/explain", "old")["explanations"], post("/jobs", "old")["id"]
        wait_until(lambda: call("GET", f"/jobs/{job}", "old").json()["finished_at"])
    after = {"WHYSERVE_API_KEYS": "new,other", "WHYSERVE_KEY_NAMES": "risk=old,risk=new"}
    with Server(lender.registry.path, "--shared-cache", env=after) as server:
        assert call("GET", "/decisions", "old").status_code == 401
        assert post("/explain", "new")["explanations"][0]["record_id"] == entry["record_id"]
        assert post("/jobs", "new")["id"] == job
        for key, found in {"new": True, "other": False}.items():
            assert len(call("GET", "/decisions", key).json()["decisions"]) == 2 * found
            assert len(call("GET", "/jobs", key).json()["jobs"]) == found
            for path in (f"/decisions/{entry['record_id']}", f"/jobs/{job}/result"):
                assert call("GET", path, key).is_success == found
        assert post("/explain", "other")["explanations"][0]["cached"]
