"""The variables that Kubernetes adds to each container for a Service named whyserve."""

import os
import subprocess

import pytest

from tests.support.servers import WHYSERVE

LINKS = {"WHYSERVE_PORT": "tcp://127.0.0.1:8000", "WHYSERVE_SERVICE_PORT": "8000"}


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_the_services_address_is_not_taken_for_our_port(command, tmp_path):
    """Every bad setting is named at once, so the port is sound if only the other one is."""
    arguments = [*WHYSERVE, command, "--workers", "0"]
    run = subprocess.run(
        arguments, env=os.environ | LINKS, cwd=tmp_path, capture_output=True, text=True
    )
    assert "workers" in run.stderr
    assert "port" not in run.stderr.lower()
