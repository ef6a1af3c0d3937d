from contextlib import ExitStack

import pytest

from tests.support.sites import Site


@pytest.fixture(scope="module")
def shared_site(request, tmp_path_factory):
    engine = getattr(request.module, "ENGINE", "local")
    env = getattr(request.module, "ENVIRONMENT", {})
    with ExitStack() as stack:
        yield Site(engine, tmp_path_factory.mktemp("site"), stack, env)


@pytest.fixture
def site(shared_site):
    shared_site.stage.reset()
    yield shared_site
    shared_site.stage.release()
