"""A retry must match the job that an earlier release stored."""

import pytest
from pydantic import BaseModel

from whyserve.engine.files import DataFile
from whyserve.engine.request import ExplainRequest
from whyserve.jobs.intake import JobSubmission
from whyserve.readers import Dialect

# Each digest is what the first release stored for the request.
STORED = {
    "b50f5ee534386e2da2f973862ea0c93ee99da3f51ef3ef1217411ebfcf3f7601": {},
    "405a4520d1ccf510bde16d2c9558c39273af85c2cab1564aeff4c63f5bcdad0e": {
        "instances": [{"b": 1, "a": 2.5}],
        "reasons": {},
        "seed": 0,
        "top_k": 2,
    },
    "5a9d085c5439cfef6861fa9bf24196f25edb9a4ffc0fb31f8b405bd77ca5b1e9": {
        "reasons": {"direction": "decrease", "count": 2},
        "options": {"x": 1},
    },
}


class Colour(BaseModel):
    name: str = "red"


class LaterRequest(ExplainRequest):
    loud: bool = False
    colour: Colour | None = None


def digest(request, table=None):
    return JobSubmission(request, table, "", "key", fresh=False).digest()


@pytest.mark.parametrize("stored", STORED)
def test_a_new_field_counts_only_when_it_is_used(stored):
    fields = {"model_id": "m", **STORED[stored]}
    assert digest(ExplainRequest(**fields)) == stored
    assert digest(LaterRequest(**fields)) == digest(LaterRequest(**fields, loud=False)) == stored
    changes = [{}, {"loud": True}, {"colour": {}}, {"colour": {"name": "blue"}}, {"seed": 1}]
    assert len({digest(LaterRequest(**fields | change)) for change in changes}) == len(changes)


def test_an_upload_keeps_its_digest(tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"a;b\n1,5;2\n")
    table = DataFile(tmp_path / "rows.csv", Dialect(na=["?"], decimal=","), "b")
    request = table.request(ExplainRequest(model_id="m"))
    stored = "fff84622f2bf92cc53b280cdf5bb79744d5e46fd55b14a3e2f2e5984e488d27f"
    assert digest(request, table) == stored
