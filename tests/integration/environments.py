"""Other people's programs, each installed in an environment of its own and kept between runs."""

import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.loopback import with_network
from tests.support.servers import ROOT

ENVIRONMENTS = ROOT / ".venv-integrations"


def install(*command):
    subprocess.run(command, check=True, cwd=ROOT, env=with_network())


def python_environment(name, *arguments, python=sys.executable) -> Path:
    """The `bin` folder of a virtual environment, after `uv pip install ARGUMENTS` in the root."""
    folder, uv = ENVIRONMENTS / name, [sys.executable, "-m", "uv", "--quiet"]
    install(*uv, "venv", "--allow-existing", "--python", python, folder)
    install(*uv, "pip", "install", "--python", folder, *arguments)
    return folder / "bin"


def conda_environment(name, *packages, under=ENVIRONMENTS) -> Path:
    """The `bin` folder of conda-forge's packages. This needs micromamba."""
    folder = under / name
    action = "install" if (folder / "conda-meta").exists() else "create"
    where = ["--prefix", folder, "--channel", "conda-forge"]
    install("micromamba", action, "--quiet", "--yes", *where, *packages)
    return folder / "bin"


def debian_package(name) -> Path:
    """The `bin` folder of a package of Debian's, unpacked and not installed."""
    if not (folder := ENVIRONMENTS / f"{name}-deb").exists():
        with tempfile.TemporaryDirectory() as download:
            install("env", "-C", download, "apt-get", "download", "-qq", name)
            install("dpkg-deb", "--extract", *Path(download).glob("*.deb"), folder)
    return folder / "usr" / "bin"


def pinned(*names):
    """The project's own versions, for a server that unpickles what the tests train."""
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]
