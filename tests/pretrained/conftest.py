import pytest


@pytest.fixture(scope="module", autouse=True)
def model_downloads(fence):
    with fence.lowered():
        yield
