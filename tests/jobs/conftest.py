from contextlib import ExitStack

import pytest

from tests.support.sites import Site


@pytest.fixture(scope="module", params=["local", "celery"])
def shared_site(request, tmp_path_factory):
    with ExitStack() as stack:
        env = getattr(request.module, "ENVIRONMENT", {})
        yield Site(request.param, tmp_path_factory.mktemp("site"), stack, env)


@pytest.fixture
def site(shared_site):
    shared_site.stage.reset()
    yield shared_site
    shared_site.stage.release()


@pytest.fixture(scope="module")
def shared_celery_site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site("celery", tmp_path_factory.mktemp("site"), stack, {})


@pytest.fixture
def celery_site(shared_celery_site):
    shared_celery_site.stage.reset()
    return shared_celery_site
