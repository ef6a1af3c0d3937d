"""A status that is read at the worst moment. No loop moves the jobs, so each step is ours."""

from pathlib import Path

import pytest

from tests.support.models import Stage, actor_rows
from whyserve.cache.memory import MemoryCache
from whyserve.config.settings import Settings
from whyserve.core.errors import TimedOut
from whyserve.jobs.folder import JobFolder
from whyserve.jobs.intake import JobSubmission
from whyserve.jobs.local import LocalEngine
from whyserve.jobs.request import JobRequest
from whyserve.jobs.scheduler import Scheduler
from whyserve.jobs.service import JobService
from whyserve.jobs.stores import SqliteStore

pytestmark = pytest.mark.anyio


@pytest.fixture
async def just_failed(lab, tmp_path):
    """A job whose schedule has a failure that its folder hasn't, and who would write it there."""
    Stage(lab.registry, tmp_path)
    settings = Settings(registry=lab.registry.path)
    jobs = JobService(settings, lab.service, MemoryCache(1 * 2**20, 60))
    request = JobRequest(model_id="actor", instances=actor_rows(1))
    folder = await jobs.accept(JobSubmission(request, None, "", None, fresh=False))
    worker = Scheduler(settings, SqliteStore(Path(settings.registry, ".jobs")), LocalEngine(1))
    worker.store.update(folder.id, lambda schedule, _: schedule.abort(TimedOut("Too slow.")))
    return jobs, folder, worker


async def test_a_failure_is_on_disk_once_it_has_been_shown(just_failed):
    jobs, folder, _ = just_failed
    status = jobs.status(folder)
    assert (status["status"], status["error"]["detail"]) == ("failed", "Too slow.")
    assert folder.ending().error == status["error"]


async def test_a_job_that_ends_while_its_status_is_read_is_shown_as_ended(just_failed):
    jobs, folder, worker = just_failed

    class EndsAfterALook(JobFolder):
        def ending(self):
            seen = super().ending()
            worker.advance(self.id)
            return seen

    assert jobs.status(EndsAfterALook(folder.storage, folder.id))["status"] == "failed"
