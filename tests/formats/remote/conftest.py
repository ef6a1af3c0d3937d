import numpy as np
import pytest

from tests.formats.remote.model_server import ModelServer


@pytest.fixture
def model_server():
    """It starts with a linear model of three columns."""
    server = ModelServer()
    server.predict = lambda rows: np.asarray(rows) @ [1.0, 2.0, 3.0]
    yield server
    server.stop()


@pytest.fixture
def no_waiting(monkeypatch):
    """The pauses between tries, recorded in place of being slept."""
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": pauses.append}))
    return pauses
