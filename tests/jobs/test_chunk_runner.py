"""One chunk, run by hand after something has happened to its job."""

import pytest

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json
from tests.support.searches import FEATURES, fitted, searches
from whyserve.cache.memory import MemoryCache
from whyserve.config.settings import Settings
from whyserve.jobs import chunk_runner
from whyserve.jobs.chunk_runner import ChunkRunner
from whyserve.jobs.intake import JobSubmission
from whyserve.jobs.request import JobRequest
from whyserve.jobs.service import JobService
from whyserve.methods import METHODS

pytestmark = pytest.mark.anyio


@pytest.fixture
async def accepted(lab):
    """A job's folder, and a call that runs its chunk until the job ends and gives its error."""
    table, cache = credit()[0], MemoryCache(1 * 2**20, 60)
    rows = as_json(table[:1].assign(Home="houseboat"))
    request = JobRequest(model_id=lab.register(credit_pipeline(), table[:300]), instances=rows)
    jobs = JobService(Settings(registry=lab.registry.path), lab.service, cache)
    folder = await jobs.accept(JobSubmission(request, None, "", None, fresh=False))
    runner = ChunkRunner(jobs._scheduler, lab.registry, cache, lab.service.log)

    async def error():
        while not folder.ending():
            await runner.run(folder.id, 0)
        return jobs.status(folder)["error"]

    jobs._scheduler.engine.send = lambda job_id, chunk: None
    yield folder, error
    await runner.pool.close()


async def test_a_job_never_mixes_two_revisions_of_its_method(accepted, monkeypatch):
    monkeypatch.setattr(type(METHODS["tree_shap"]), "revision", 99)
    assert (await accepted[1]())["code"] == "method_changed"


async def test_a_job_with_too_many_rows_draws_whole_queries(lab, monkeypatch):
    monkeypatch.setattr(chunk_runner, "DATASET_VALUES", 100 * len(FEATURES))
    rows = searches().sample(frac=1, random_state=0)
    model = fitted("lightgbm", searches())
    request = JobRequest(
        model_id=lab.register(model, rows, target="grade", query_column="search"),
        instances=as_json(rows.drop(columns="grade")),
        labels=rows["grade"].tolist(),
        method="performance",
    )
    jobs = JobService(Settings(registry=lab.registry.path), lab.service, MemoryCache(2**20, 60))
    jobs._scheduler.engine.send = lambda job_id, chunk: None
    folder = await jobs.accept(JobSubmission(request, None, "", None, fresh=False))
    drawn = rows.iloc[chunk_runner._inputs(folder, 0, lab.service.plan(request)).instances]
    assert 85 < len(drawn) == rows["search"].isin(drawn["search"]).sum() <= 100
    assert "whole queries" in folder.job.header["warnings"][0]


async def test_a_damaged_file_of_rows_is_called_damage(accepted):
    folder, error = accepted
    path = folder.storage.home / folder.key("inputs", 0)
    path.write_bytes(path.read_bytes().replace(b"houseboat", b"houseboot"))
    assert (await error())["code"] == "damaged_job"
