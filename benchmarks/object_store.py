"""Warm /explain from a registry in S3, beside the same in a folder."""

import os
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.harness import Measurement
from benchmarks.serving import hotel_trees, in_turns_over_http
from tests.integration.s3 import S3
from tests.support.servers import Server
from whyserve import Registry
from whyserve.registry.copying import copy_registry


def run():
    with tempfile.TemporaryDirectory() as name, S3(folder := Path(name)) as s3:
        trees, env = hotel_trees(folder), s3.variables(folder / "local")
        with mock.patch.dict(os.environ, env):
            list(copy_registry(Registry(folder / "registry"), Registry(location := s3.location())))
        with Server(location, env=env) as ours, Server(folder / "registry") as local:
            contenders = [(server.url, trees.uncached_rows()) for server in (ours, local)]
            (mine, theirs), _ = in_turns_over_http(contenders, 1)
    yield Measurement("trees, uncached, p50", "ms", mine, {"a folder": theirs}, 0.95)
