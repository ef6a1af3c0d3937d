"""The lender's example, from a wheel and with only what its docstring says to install."""

import re
import shutil
import subprocess
import sys

from tests.integration.environments import python_environment
from tests.support.servers import ROOT


def test_the_lender_runs_as_one_file_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    script = shutil.copy(ROOT / "examples/lender.py", tmp_path)
    needed = re.search(r"pip install (.*)", (ROOT / "examples/lender.py").read_text())[1].split()
    wheel = [*tmp_path.glob("*.whl"), "--reinstall-package", "whyserve"]
    programs = python_environment("wheel", "-c", "constraints.txt", *wheel, *needed)
    printed = subprocess.check_output([programs / "python", "-I", script], cwd=tmp_path, text=True)
    assert "The recorded reasons hold." in printed
    assert "Erased 1 record." in printed
    replay = printed.rpartition("Replay it with: whyserve ")[2].split()
    subprocess.run([programs / "whyserve", *replay], cwd=tmp_path, check=True)
