"""A lender whose October was served elsewhere, on two servers that share one log."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.support import mortgages
from tests.support.servers import Server
from whyserve import Client, Registry

KEYS = {"WHYSERVE_API_KEYS": "first,second", "WHYSERVE_ADMIN_KEYS": "admin"}


@pytest.fixture(scope="session")
def database_url():
    """SQLite in the registry. tests/integration runs the same tests on PostgreSQL."""
    return


@pytest.fixture(scope="module")
def bank(tmp_path_factory, database_url):
    past, new, model = mortgages.split_and_model()
    registry = Registry(tmp_path_factory.mktemp("bank"))
    days = pd.Timestamp("2026-10-01T09:00") + pd.to_timedelta(new.index // 300, "D")
    traffic = new.assign(at=days, served=mortgages.risk(model, new).round(5))
    env = KEYS | {"WHYSERVE_DATABASE_URL": database_url or ""}
    servers = [Server(registry.path, env=env) for _ in range(2)]

    def fresh(name):
        """A model of its own for each test."""
        registry.register(name, model, past, **mortgages.SPEC)
        return name

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        list(threads.map(stack.enter_context, servers))
        for server in servers:
            server.http.headers["Authorization"] = "Bearer first"
        clients = {key: Client(servers[0].url, key) for key in ("first", "second", "admin")}
        yield SimpleNamespace(
            registry=registry,
            servers=servers,
            http=servers[0].http,
            model=model,
            past=past,
            traffic=traffic,
            fresh=fresh,
            **clients,
        )
