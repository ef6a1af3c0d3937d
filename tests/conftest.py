import gc
import os

import pytest
from hypothesis import settings

from tests.support.lab import Lab
from tests.support.servers import Redis, Server
from whyserve.registry.trial import Trial

pytest_plugins = ["tests.support.loopback"]

gc.set_threshold(50_000)  # with so many libraries loaded, collections are slow

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    gc.freeze()  # or each eviction of a model walks every library that the tests import


@pytest.fixture(scope="session", autouse=True)
def no_fresh_process():
    """Hundreds of the tests' models hold a lambda, and each would start an interpreter."""
    start = Trial.start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trial, "start", lambda self, libraries: None)
        yield start


@pytest.fixture
def fresh_process(no_fresh_process, monkeypatch):
    """Registration tries a model in a fresh process, as it does for users."""
    monkeypatch.setattr(Trial, "start", no_fresh_process)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "registry")


@pytest.fixture
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def demo_server(tmp_path_factory):
    # Under xdist the parent folder is the whole run's, so the models are trained once.
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if os.environ.get("PYTEST_XDIST_WORKER") else folder
    with Server(shared / "demo", "--demo") as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"  # CI installs all that the tests need
    return report
