import warnings

import pytest

from tests.methods.models import fitted
from tests.support.lab import Lab


class Shelf(Lab):
    def model(self, name):
        if name not in self.registry.model_ids():
            with warnings.catch_warnings(action="ignore"):
                self.registry.register(name, *fitted(name), background=8)
        return name


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    return Shelf(tmp_path_factory.mktemp("registry"))
