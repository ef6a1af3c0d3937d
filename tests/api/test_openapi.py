import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import Server
from whyserve import Registry
from whyserve.demo.models import TRAINERS

# Its own check for server errors also objects to the 504 of a tiny timeout_s. The log shows 500s.
CHECKS = "status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_reply_off_the_schema(tmp_path):
    registry = Registry(tmp_path / "registry")
    for model_id in ("penguins", "diabetes"):
        registry.register(model_id, **TRAINERS[model_id]())
    with Server(registry.path) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks", CHECKS]
        command += ["--seed", "0", "--max-examples", "10", "--generation-database", "none"]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        run = subprocess.run(
            [*command, f"{server.url}/openapi.json"], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout[-8000:]
        statuses = [line["status"] for line in server.log_lines() if "status" in line]
    assert statuses.count(200) > 30
    assert 500 not in statuses
