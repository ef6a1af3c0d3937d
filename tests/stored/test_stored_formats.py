"""What a released version stored must open in every later one.

`format-1.zip` holds a registry with a finished and an unfinished job, and the results that it
gave. Never make it again: for a new format version, add another archive beside it.
"""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.servers import Server, wait_until
from whyserve import Client
from whyserve.analyses.verify import verify

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    zipfile.ZipFile(request.param).extractall(folder)
    with Server(folder / "registry") as server:
        yield server, json.loads((folder / "expected.json").read_bytes())


def test_every_version_opens_and_its_saved_results_hold(stored):
    server, expected = stored
    with Client(server.url) as client:
        assert client.models() == expected["models"]
        for result in expected["results"]:
            assert client.verify(result).differences == []


def test_a_finished_job_is_read_and_an_unfinished_one_ends(stored):
    server, expected = stored
    for job_id, result in expected["jobs"].items():
        wait_until(lambda at=job_id: server.http.get(f"/jobs/{at}").json()["finished_at"])
        found = server.http.get(f"/jobs/{job_id}/result").json()
        assert verify(result, lambda _, found=found: found).differences == []
