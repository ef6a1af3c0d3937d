"""Kernels are compiled before the first request, and kept wherever a folder can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whyserve

REQUESTS = """
import numpy as np
from numba.core import event
from tests.trees.made_trees import *

rng = np.random.default_rng(0)
METHOD.prepare(MadeModel([1.0], 5).context(random_rows(rng, 1, 5)))
with event.install_recorder("numba:compiler_lock") as compilations:
    model = MadeModel([random_tree(rng, 5, 5, stop=0)], 5)
    for variant in VARIANTS:
        for count in (1, 3000, 1):
            rows = np.asfortranarray(random_rows(rng, count, 5))
            rows.flags.writeable = False
            explain(model.context(rows[:1]), variant, rows)
print(len(compilations.buffer))
"""
LOAD = """
from whyserve.trees.conditions import _find_failures as kernel
print(len(kernel.signatures), len(kernel.stats.cache_hits))
"""


def run(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=inherited | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def read_only_install(tmp_path):
    """A file in the place of the cache's folder, since permissions don't hold root back."""
    package = tmp_path / "site" / "whyserve"
    shutil.copytree(Path(whyserve.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "trees" / "__pycache__").touch()
    return package.parent


def test_after_prepare_no_request_compiles():
    assert run(REQUESTS) == "0"


def test_a_read_only_install_keeps_kernels_in_the_users_cache(read_only_install, tmp_path):
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
    assert run(LOAD, PYTHONPATH=read_only_install, **home) == "1 0"
    assert run(LOAD, PYTHONPATH=read_only_install, **home) == "1 1"


def test_kernels_compile_where_nothing_can_be_written(read_only_install, tmp_path):
    (blocked := tmp_path / "file").touch()
    assert run(LOAD, PYTHONPATH=read_only_install, HOME=blocked, XDG_CACHE_HOME=blocked) == "1 0"
