"""Monitoring on PostgreSQL."""

import pytest

from tests.integration.postgres import Postgres
from tests.monitoring.conftest import bank  # noqa: F401
from tests.monitoring.test_rankers import *  # noqa: F403
from tests.monitoring.test_traffic import *  # noqa: F403

pytestmark = []  # and not that of the rankers' tests


@pytest.fixture(scope="module")
def database_url():
    with Postgres() as database:
        yield database.url
