"""Spark, Ray and Dask on this machine, and the manual's recipes for them.

The engines live in an environment of their own, where this file runs as a script:
`python engines.py ENGINE SCRIPT` starts two workers on loopback, and runs the script with
`recipe(explainer, fields)` at hand.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

ENGINES = ("Spark", "Ray", "Dask")
WORKERS = 2
MANUAL = Path(__file__).parents[2] / "docs" / "clusters.md"
_LOOPBACK = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # one machine, so it listens on loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
}


def environment():
    """The `bin` folder of the three engines, with this project. Spark needs Java 17 or later."""
    from tests.integration.environments import python_environment

    engines = "pyspark==4.3.0", "ray[data]==2.61.0", "dask[dataframe,distributed]==2026.11.0"
    return python_environment("engines", "-c", "constraints.txt", "-e", ".", *engines)


def run_on(engine, script, folder, programs):
    """Run a script in `folder`. The engine alone decides how many threads its workers get."""
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    # Without a cluster's file, Ray asks each cloud's metadata service where it is, even when its
    # usage statistics are off.
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    own = {"HOME": str(folder), "PYSPARK_PYTHON": str(programs / "python")}
    command = [programs / "python", "-P", __file__, engine, script]
    done = subprocess.run(
        command, cwd=folder, env=inherited | _LOOPBACK | own, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-6000:]


@contextmanager
def _spark():
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    builder = SparkSession.builder.master(f"local[{WORKERS}]").config(map=settings)
    with builder.getOrCreate() as spark:
        yield {"spark": spark}


@contextmanager
def _ray():
    import ray

    settings = {"num_cpus": WORKERS, "include_dashboard": False, "object_store_memory": 2**30}
    with tempfile.TemporaryDirectory() as short, ray.init("local", _temp_dir=short, **settings):
        yield {}


@contextmanager
def _dask():
    from distributed import Client

    with Client(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        yield {}


def _recipe(engine, names, explainer, fields):
    code = re.search(rf"## {engine}\n+```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    exec(code, names | {"explainer": explainer, "fields": fields})


if __name__ == "__main__":
    engine, script = sys.argv[1:]
    with {"Spark": _spark, "Ray": _ray, "Dask": _dask}[engine]() as names:
        runpy.run_path(script, {"recipe": partial(_recipe, engine, names)}, "__main__")
