"""The guard that keeps the tests on this machine. Nothing here would leave it if that failed."""

import os
import socket
import subprocess
import sys
from datetime import timedelta

import pytest

from tests.support import loopback
from tests.support.servers import ROOT

FOREIGN = "127.1.0.1"  # a loopback address that the guard takes for another machine's

pytestmark = pytest.mark.skipif(loopback.LOG not in os.environ, reason="it needs Linux and cc")


@pytest.fixture
def port():
    """Of a listener at FOREIGN, which must hear nothing."""
    with socket.create_server((FOREIGN, 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def targets():
    return {line.rpartition(" ")[2] for line in loopback.take_refusals()}


def test_python_is_refused(port):
    with pytest.raises(OSError, match="unreachable"):
        socket.create_connection((FOREIGN, port))
    assert targets() == {FOREIGN}


def test_a_native_client_is_refused(port):
    store = pytest.importorskip("obstore.store").HTTPStore(
        f"http://{FOREIGN}:{port}",
        client_options={"allow_http": True},
        retry_config={"max_retries": 0, "retry_timeout": timedelta(seconds=1)},
    )
    with pytest.raises(Exception, match="error sending request"):
        store.head("key")
    assert targets() == {FOREIGN}


def test_a_name_is_not_looked_up():
    name = "x" * 300  # too long for any resolver to send
    with pytest.raises(socket.gaierror):
        socket.getaddrinfo(name.encode(), 80)
    assert targets() == {name}


def test_a_test_fails_though_its_subprocess_hides_the_error(port, tmp_path):
    quiet = f"import socket; socket.socket().connect_ex(({FOREIGN!r}, {port}))"
    (tmp_path / "test_quiet.py").write_text(
        f"import subprocess, sys\ndef test_it(): subprocess.run([sys.executable, '-c', {quiet!r}])"
    )
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.loopback", "test_quiet.py"]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 1
    assert f"tried to reach {FOREIGN}" in run.stdout
