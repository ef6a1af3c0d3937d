import numpy as np
import pytest


@pytest.fixture
def numbers():
    return np.random.default_rng(0).normal(size=(40, 3))
