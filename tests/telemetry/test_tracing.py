import pytest

from whyserve.telemetry import tracing


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "whyserve"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=risk"}, "whyserve"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=risk,service.name=loans"}, "loans"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "service.name=loans", "OTEL_SERVICE_NAME": "cards"}, "cards"),
    ],
)
def test_a_service_name_that_is_given_is_kept(monkeypatch, variables, name):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert tracing.tracer.__wrapped__().resource.attributes["service.name"] == name
