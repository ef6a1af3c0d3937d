import pytest

from tests.integration.s3 import S3
from whyserve.storage import open_storage


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def location(s3, tmp_path, monkeypatch):
    for name, value in s3.variables(tmp_path / "local").items():
        monkeypatch.setenv(name, value)
    return s3.location()


@pytest.fixture
def storage(location):
    return open_storage(location)
