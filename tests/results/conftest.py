from tests.client.conftest import lender  # noqa: F401
