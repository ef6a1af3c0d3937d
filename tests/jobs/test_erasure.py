"""Erasure from jobs, with each step of a worker run by hand, so that every order can be tried."""

import itertools
import time

import numpy as np
import orjson
import pytest

from tests.support.data import credit, credit_pipeline
from tests.support.lab import Lab, as_json
from whyserve import InvalidInput, NotFound
from whyserve.cache.memory import MemoryCache
from whyserve.config.settings import Settings
from whyserve.jobs.chunk_runner import ChunkRunner
from whyserve.jobs.folder import JobFolder
from whyserve.jobs.intake import JobSubmission
from whyserve.jobs.request import JobRequest
from whyserve.jobs.results import Results
from whyserve.jobs.service import JobService
from whyserve.results.differences import differences
from whyserve.service.erasure import Eraser

pytestmark = pytest.mark.anyio

HOME, NUMBER = "boat-of-the-subject", 987654.125
MARKERS = (b"id-of-the-subject", HOME.encode(), b"987654", np.float64(NUMBER).tobytes())
SUBJECT = MARKERS[0].decode()
ROWS, LABELS = as_json(credit()[0].head(6)), credit()[1].head(6).tolist()
ROWS[3] |= {"Home": HOME, "Assets": NUMBER}
IDS = [0, 1, 2, SUBJECT, 4, 5]


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("registry"))
    lab.registry.register("m", credit_pipeline(), credit()[0][100:400], background=10)
    return lab


class Site:
    def __init__(self, lab):
        self.lab, cache = lab, MemoryCache(0, 1)
        self.jobs = JobService(Settings(registry=lab.registry.path), lab.service, cache)
        self.jobs._scheduler.engine.send = lambda job_id, chunk: None
        self.runner = ChunkRunner(self.jobs._scheduler, lab.registry, cache, lab.service.log)
        self.runner._service = lab.service  # which computes in this process

    async def post(self, **fields):
        request = JobRequest(**{"model_id": "m", "instances": ROWS, "ids": IDS} | fields)
        return await self.jobs.accept(JobSubmission(request, None, "", None, fresh=False))

    async def finish(self, folder):
        while not folder.ending():
            for chunk in range(folder.job.chunks):
                await self.runner.run(folder.id, chunk)
        return self.fresh(folder)

    def fresh(self, folder):
        return JobFolder(folder.storage, folder.id)

    def erase(self):
        Eraser(self.lab.service.log, self.jobs, None).erase(SUBJECT)

    def result(self, folder):
        return orjson.loads(Results(self.fresh(folder)).page(0, None))

    def markers_in(self, folder):
        files = (path for path in (folder.storage.home / folder.id).rglob("*") if path.is_file())
        content = b"".join(path.read_bytes() for path in files)
        return [marker for marker in MARKERS if marker in content]


@pytest.fixture
async def site(registered, monkeypatch):
    monkeypatch.setattr("whyserve.engine.plan.Plan.rows_within", lambda *_: 2)
    site = Site(registered)
    yield site
    for job_id in site.jobs._scheduler.present():
        site.jobs._scheduler.folder(job_id).delete()


def without_the_subject(site, **fields):
    """What a request gives whose row is skipped."""
    rows, ids = [*ROWS[:3], None, *ROWS[4:]], [*IDS[:3], 3, *IDS[4:]]
    return site.lab.explain("m", rows, ids=ids, on_error="skip", **fields)


@pytest.mark.parametrize("moment", ["queued", "computed", "about to be put", "put", "finished"])
async def test_an_erasure_holds_at_any_moment_of_a_job(site, moment, monkeypatch):
    fields = {"summarize": True, "reasons": {}}
    folder = await site.post(**fields)
    write, put = JobFolder.write_chunk, JobFolder._put_chunk

    def write_chunk(self, number, chunk):
        if (moment, number) == ("computed", 1):
            site.erase()
        write(self, number, chunk)

    def put_chunk(self, name, content):
        if (moment, name) == ("about to be put", 1):
            site.erase()
        put(self, name, content)
        if (moment, name) == ("put", 1):
            site.erase()

    monkeypatch.setattr(JobFolder, "write_chunk", write_chunk)
    monkeypatch.setattr(JobFolder, "_put_chunk", put_chunk)
    assert site.markers_in(folder) != []
    if moment == "queued":
        site.erase()
        assert site.markers_in(folder) == []
    await site.finish(folder)
    if moment == "finished":
        assert HOME in site.result(folder)["warnings"][0]
        site.erase()
    found, expected = site.result(folder), without_the_subject(site, **fields)
    assert site.markers_in(folder) == []
    assert found["skipped"] == [{"instance": 3, "id": None, "message": "It was erased."}]
    for name in ("explanations", "importances", "details", "warnings"):
        assert list(differences(name, found[name], expected[name], 1e-9)) == []


@pytest.mark.parametrize("updates", range(1, 5))
async def test_an_interrupted_erasure_hides_the_row_and_can_be_finished(site, updates, monkeypatch):
    folder = await site.finish(await site.post(summarize=True))
    storage, calls = type(folder.storage), itertools.count()
    update = storage.update

    def dying(*given):
        if next(calls) == updates:
            raise SystemExit
        return update(*given)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(storage, "update", dying)
        site.erase()
    assert HOME not in str(site.result(folder))
    site.erase()
    assert site.markers_in(folder) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "counterfactual"},
        {"method": "anchors"},
        {"method": "shap_interactions"},
        {"method": "lime", "options": {"samples": 500}},
        {"summarize": True, "group_by": "Home"},
        {"method": "permutation", "labels": LABELS},
        {"instances": [*ROWS[:3], ROWS[3] | {"Age": HOME}, *ROWS[4:]], "on_error": "skip"},
        {"instances": ROWS[3:4], "ids": [SUBJECT], "summarize": True},
        {"background": ROWS[2:5]},
    ],
    ids=lambda fields: " ".join(fields),
)
async def test_every_kind_of_job_loses_the_subject(site, fields):
    folder = await site.finish(await site.post(**fields))
    assert site.markers_in(folder) != []
    before = site.result(folder)
    site.erase()
    after = site.result(folder)
    assert site.markers_in(folder) == []
    assert not [marker for marker in MARKERS if marker in orjson.dumps(after)]
    for section in ("explanations", "counterfactuals", "rules", "interactions"):
        others = [entry for entry in before.get(section, ()) if entry["id"] != SUBJECT]
        assert after.get(section, []) == others
    if len(fields.get("ids", IDS)) == 1:
        assert (after["importances"], after["details"]["summary"]) == ([], [])


async def test_effects_are_withdrawn_since_their_curves_show_rows(site):
    options = {"features": ["Assets"], "ice": 6}
    folder = await site.finish(await site.post(method="partial_dependence", options=options))
    site.erase()
    with pytest.raises(NotFound, match="erased"):
        site.result(folder)
    assert site.markers_in(folder) == []


async def test_a_failed_jobs_error_no_longer_quotes_the_row(site, monkeypatch):
    def refuse(*_):
        raise InvalidInput(f"The model refused {HOME}.", code="model_refused_input")

    monkeypatch.setattr("whyserve.engine.execute.run_rows", refuse)
    folder = await site.finish(await site.post(instances=ROWS[3:4], ids=[SUBJECT]))
    assert HOME in folder.ending().error["detail"]
    site.erase()
    assert site.jobs.status(folder)["error"]["code"] == "model_refused_input"
    assert site.markers_in(folder) == []


async def test_expiry_goes_by_each_chunks_own_time_and_spares_jobs_with_no_subjects(site):
    folder, nameless = await site.post(summarize=True), await site.post(ids=None)
    await site.finish(nameless)
    for chunk in (0, 1):
        await site.runner.run(folder.id, chunk)
        site.jobs._scheduler.advance(folder.id, window=3)
    cutoff = time.time()
    site.jobs.expire(cutoff)
    await site.finish(folder)
    assert [entry["id"] for entry in site.result(folder)["explanations"]] == [4, 5]
    assert site.markers_in(folder) == []
    site.jobs.expire(time.time())
    assert site.result(folder)["explanations"] == site.result(folder)["importances"] == []
    assert len(site.result(nameless)["explanations"]) == 6


async def test_deleting_a_finished_job_removes_its_result_and_a_retry_brings_nothing_back(site):
    request = JobRequest(model_id="m", instances=ROWS, background=ROWS[3:5])
    submission = JobSubmission(request, None, "", "once", fresh=False)
    folder = await site.finish(await site.jobs.accept(submission))
    site.jobs.cancel(folder)
    again = await site.jobs.accept(submission)
    status = site.jobs.status(again)
    assert (status["id"], status["status"], status["result_deleted"]) == (
        folder.id,
        "succeeded",
        True,
    )
    with pytest.raises(NotFound):
        site.result(folder)
    assert site.markers_in(folder) == []


@pytest.mark.parametrize(
    "cause", ["erased while queued", "erased", "expired", "expired with no ids"]
)
async def test_kept_columns_go_with_their_rows(site, cause):
    rows = [row | {"note": f"note {at}"} for at, row in enumerate(as_json(credit()[0].head(6)))]
    rows[3]["note"] = HOME
    ids = None if "no ids" in cause else IDS
    folder = await site.post(instances=rows, ids=ids, keep=["note"])
    if "queued" not in cause:
        await site.finish(folder)
    assert HOME.encode() in site.markers_in(folder)
    site.erase() if "erased" in cause else site.jobs.expire(time.time())
    assert site.markers_in(folder) == []
    file = b"".join(Results(await site.finish(folder)).file("csv", "wide"))
    notes = [line.split(b",")[0] for line in file.splitlines()[1:]]
    left = [b'"note %d"' % at if at != 3 and "erased" in cause else b"" for at in range(6)]
    assert notes == left
