"""Erasure reaches the log and the jobs that a format 2 server left, finished or not."""

import struct

from tests.decisions.searching import contents, files_in
from tests.stored.archives import EXPECTED, FORMAT_2, unpack_format_2
from tests.stored.keys import KEYS, as_admin
from tests.stored.test_stored_log import FOR_EVER, ended, get, listed
from tests.support.servers import Server

STORED = EXPECTED[FORMAT_2]["sqlite"]
# That release kept no ids of a background's rows, so nothing says whose this one is.
UNKNOWN = "only-background"


def places_of(subject, stored):
    texts = STORED["markers"][subject]
    markers = [*map(str.encode, texts), *(struct.pack("d", float(text)) for text in texts[1:])]
    return [place for place, content in stored.items() if any(m in content for m in markers)]


def test_each_subject_is_erased_and_the_others_stay(tmp_path):
    registry = unpack_format_2(tmp_path)
    erased = [name for name in STORED["markers"] if name not in ("kept", UNKNOWN)]
    before = dict(contents(files_in(registry)))
    assert [subject for subject in erased if not places_of(subject, before)] == ["skipped"]
    with as_admin(Server(registry, env=KEYS | FOR_EVER)) as server:
        for subject in erased:
            assert server.http.delete("/decisions", params={"id": subject}).status_code == 200
        paths = []
        for job_id in STORED["job_ids"].values():
            ended(server, job_id)
            paths += [f"/jobs/{job_id}", f"/jobs/{job_id}/result"]
        left = listed(server)
        paths += [f"/decisions/{record['record_id']}" for record in left]
        after = {path: server.http.get(path).content for path in paths}
        assert get(server, "/decisions?id=kept")["decisions"]
        # Nor did it keep the ids of a summary by groups, so only deleting the job removes those.
        cohorts = f"/jobs/{STORED['job_ids']['finished cohorts']}"
        assert server.http.delete(cohorts).is_success
        after[f"{cohorts}/result"] = server.http.get(f"{cohorts}/result").content
    after |= contents(files_in(registry))
    assert {subject: places for subject in erased if (places := places_of(subject, after))} == {}
    assert places_of("kept", after)
    others = {
        each
        for each, r in STORED["records"].items()
        if r["explanations"][0].get("id") not in erased
    }
    assert others <= {record["record_id"] for record in left}
    assert not {record["id"] for record in left} & set(erased)
