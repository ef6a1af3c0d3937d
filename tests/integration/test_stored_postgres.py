"""The tests of a format 2 log, on its dump from PostgreSQL."""

import subprocess

import pytest

from tests.integration.environments import conda_environment
from tests.integration.postgres import Postgres
from tests.stored.archives import EXPECTED, FORMAT_2, unpack_format_2
from tests.stored.keys import KEYS, as_admin
from tests.stored.test_stored_log import *  # noqa: F403
from tests.stored.test_stored_log import FOR_EVER
from tests.support.servers import Server


@pytest.fixture(scope="module")
def expected():
    return EXPECTED[FORMAT_2]["postgres"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    registry = unpack_format_2(tmp_path_factory.mktemp("stored"), "postgres")
    psql = [conda_environment("postgres", "postgresql") / "psql", "--set", "ON_ERROR_STOP=1"]
    with Postgres() as database:
        subprocess.run([*psql, "--quiet", "--file", registry / "log.sql", database.url], check=True)
        flags = ["--database-url", database.url]
        with as_admin(Server(registry, *flags, env=KEYS | FOR_EVER)) as server:
            yield server
