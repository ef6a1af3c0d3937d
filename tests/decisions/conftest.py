import pytest

from tests.decisions.lending import register_lender
from tests.support.lab import Lab
from tests.support.servers import Server
from whyserve import Client

pytest.register_assert_rewrite("tests.decisions.story")

KEYS = {"WHYSERVE_API_KEYS": "first,second", "WHYSERVE_ADMIN_KEYS": "admin"}


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("registry"))
    register_lender(lab.registry)
    return lab


@pytest.fixture(scope="module")
def database_url():
    """SQLite in the registry. tests/integration runs the same tests on PostgreSQL."""
    return


@pytest.fixture(scope="module")
def server(lender, database_url):
    flags = ["--database-url", database_url] if database_url else []
    with Server(lender.registry.path, "--record", *flags, env=KEYS) as server:
        server.http.headers["Authorization"] = "Bearer first"
        server.clients = {key: Client(server.url, key) for key in ("first", "second", "admin")}
        yield server
