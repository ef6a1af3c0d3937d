import pytest

from tests.decisions.lending import register_lender
from tests.support.lab import Lab


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("registry"))
    register_lender(lab.registry)
    return lab
