import pytest
from typer.testing import CliRunner

from tests.support.data import credit, credit_pipeline
from tests.support.lab import Lab
from tests.support.servers import Server
from whyserve import Client
from whyserve.cli import app

USER_KEY, ADMIN_KEY = "user-key-0123456789abcdef", "admin-key-0123456789abcdef"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("WHYSERVE_URL", "WHYSERVE_REGISTRY", "WHYSERVE_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def lender(tmp_path_factory):
    """A registry that holds `credit`. Tests may add other models to it."""
    lab = Lab(tmp_path_factory.mktemp("lender"))
    rows, labels = credit()
    lab.registry.register(
        "credit",
        credit_pipeline(),
        rows,
        labels=labels,
        background=20,
        backgrounds={"approved": rows[labels == "good"].head(20)},
        groups={"Wealth": ["Assets", "Debt"]},
        reasons={"Income": {"code": "01", "text": "Income of {value} is low"}},
    )
    return lab


@pytest.fixture(scope="session")
def lender_server(lender):
    keys = {"WHYSERVE_API_KEYS": USER_KEY, "WHYSERVE_ADMIN_KEYS": ADMIN_KEY}
    with Server(lender.registry.path, env=keys) as server:
        yield server


@pytest.fixture
def client(lender_server):
    with Client(lender_server.url, USER_KEY) as client:
        yield client


@pytest.fixture
def applicants():
    """Row 29 has gaps in both number and text columns."""
    return credit()[0].iloc[[0, 29, 3, 7]].reset_index(drop=True)


@pytest.fixture
def whyserve(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        done = CliRunner().invoke(
            app, list(map(str, words)), env={"COLUMNS": "120"}, catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture(params=["registry", "url"])
def place(request, lender, monkeypatch):
    """The flags that reach the lender's models, without a server and with one."""
    if request.param == "registry":
        return ["--registry", lender.registry.path]
    monkeypatch.setenv("WHYSERVE_API_KEY", ADMIN_KEY)
    return ["--url", request.getfixturevalue("lender_server").url]
