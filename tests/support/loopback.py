"""A pytest plugin that fails a test if any of its processes tries to reach another machine.

`loopback.c` does the refusing. It must be loaded before the C library, so pytest starts again
with it preloaded. That needs Linux and a C compiler.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

LOG = "REFUSED_CONNECTIONS"
# For a program in Go, which bypasses the C library.
DEAD_PROXY = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9")
_CLOUD_ACCOUNTS = ("AWS_", "AZURE_", "GOOGLE_")
_QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}


def with_network():
    """The environment for an installer, which may reach its package registry."""
    return {name: value for name, value in os.environ.items() if name != LOG}


def take_refusals():
    log = Path(os.environ[LOG])
    lines = log.read_text().splitlines()
    log.write_text("")
    return list(dict.fromkeys(lines))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith(_CLOUD_ACCOUNTS)]:
        del os.environ[name]
    os.environ.update(_QUIET)
    if LOG not in os.environ:
        if sys.platform == "linux" and shutil.which("cc"):
            _start_again(config)
        if os.environ.get("CI"):
            raise pytest.UsageError("CI must keep the tests to loopback, which needs Linux and cc.")
        return
    first = Path(os.environ[LOG])
    if not first.exists():  # this is the process that was started again
        config.add_cleanup(lambda: shutil.rmtree(first.parent))
        first.touch()
    own = first.with_name(str(os.getpid()))  # each of xdist's workers answers for its own tests
    own.touch()
    os.environ[LOG] = str(own)


def _start_again(config):
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)  # PostgreSQL runs as another user
    library, source = folder / "loopback.so", Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
    preloaded = f"{library} {os.environ.get('LD_PRELOAD', '')}".strip()
    variables = {"LD_PRELOAD": preloaded, LOG: str(folder / "first")}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    yield
    if LOG in os.environ and (refusals := take_refusals()):
        pytest.fail("\n".join(refusals), pytrace=False)
