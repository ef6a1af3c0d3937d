"""`against` on a server: the cache, jobs, records, and the erasure of a rival."""

import pytest

from tests.decisions.lending import TABLE, named
from tests.decisions.searching import contents, files_in
from tests.support.lab import attributions
from whyserve import InvalidInput


@pytest.mark.parametrize("job", [False, True])
def test_the_cache_tells_rivals_apart_and_a_result_replays(server, lender, job):
    client, rows = server.clients["first"], named(TABLE.iloc[[int(job)] * 2])
    rivals = named(TABLE[10:12])
    for order in (rivals, rivals[::-1]):
        result = client.explain("credit", rows, against=order, job=job, record=False)
        own = lender.registry.explainer("credit").explain(rows, against=order)
        assert attributions(result).equals(attributions(own))
    assert all(each["cached"] for each in result["explanations"])
    assert not result["warnings"]
    assert client.verify(result)
    table = client.transform("credit", rows, against=order, record=False)
    assert table["attribution_Income"].tolist() == attributions(own)["Income"].tolist()


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
def test_an_erased_rival_is_nowhere(server, lender, job, by_id):
    client, marker = server.clients["first"], f"marker{job}{by_id}"
    gone = TABLE[20:21].assign(Home=marker)
    if not by_id:  # it is known by the values of that person's own record
        client.explain("credit", gone.assign(applicant=f"id-{marker}"))
    rivals = TABLE[20:22].assign(Home=[marker, "rent"])
    rivals = rivals.assign(applicant=[f"id-{marker}", "kept"]) if by_id else rivals
    result = client.explain("credit", named(TABLE[:2]), against=rivals, job=job)
    job_id = client.jobs()[0]["id"] if job else None
    lost, kept = (each["record_id"] for each in result["explanations"])
    assert client.decision(lost)["request"]["against"][0]["Home"] == marker
    assert client.verify(client.decision(lost))

    server.clients["admin"].erase(f"id-{marker}")
    found = contents(files_in(lender.registry.path))
    assert not [name for name, content in found if marker.encode() in content]
    assert client.verify(client.decision(kept))
    with pytest.raises(InvalidInput, match="erased"):
        client.verify(client.decision(lost))
    if job:
        left = server.http.get(f"/jobs/{job_id}/result").json()
        assert [each["instance"] for each in left["explanations"]] == [1]
        assert left["request"]["against"] == [None, result["request"]["against"][1]]
