import os

import pytest
from hypothesis import settings

from tests.support.lab import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "registry")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"  # CI installs all that the tests need
    return report
