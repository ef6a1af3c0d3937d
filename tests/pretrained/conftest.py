import pytest

from tests.support import loopback


@pytest.fixture(scope="module", autouse=True)
def model_downloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(loopback.LOG, raising=False)
        yield
